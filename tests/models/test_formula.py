"""Formulas mean what they do in R, and anything else is refused at its place."""

from contextlib import suppress

import numpy as np
import pytest

from uqzoo import InputError
from uqzoo.models.additive.formula import check_columns, parse
from uqzoo.models.additive.syntax import quoted
from uqzoo.models.additive.terms import (
    Autoregression,
    Fixed,
    Group,
    Others,
    Season,
    Smooth,
    Trend,
    Variable,
    evaluate,
)

x, z = Variable.of("x"), Variable.of("z")
slope = (Fixed((x,)),)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1", ""),
        ("y ~ a:b + a + b + b:a", "a b a:b"),
        ("~ a * b * c - a:b:c", "a b c a:b a:c b:c"),
        ("(a + b + c)^2", "a b c a:b a:c b:c"),
        ("(a + b) / c", "a b a:b:c"),
        ("a / b / c", "a a:b a:b:c"),
        ("a * (b + c)", "a b c a:b a:c"),
        ("poly(x, 3, raw=TRUE) + I(x^2)", "x I(x**2) I(x**3)"),
        ("factor(g) + np.log(x) + Sepal.Length + _id", "C(g) log(x) Sepal.Length _id"),
    ],
)
def test_fixed_terms_expand_and_are_ordered_as_in_r(text, names):
    assert [term.name for term in parse(text).terms] == names.split()


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("(x | g)", [Group(("g",), slope)]),
        ("(0 + x | g) + (1 | g)", [Group(("g",), slope, False), Group(("g",))]),
        ("(x || g)", [Group(("g",), slope, correlated=False)]),
        ("(1 | g/h)", [Group(("g",)), Group(("g", "h"))]),
        ("(x | g) + (z | g)", [Group(("g",), slope), Group(("g",), (Fixed((z,)),), False)]),
        ("s(g, bs='re') + te(x, z, k=5)", [Group(("g",)), Smooth((x, z), k=5)]),
        ("s(x, by=`my z`)", [Smooth((x,), Variable.of("my z"))]),
        ("s(.) - x", [Others(True, ("x",))]),
        ("trend(t, by=g, damping=.9) + ar(t)", [Trend("t", "g", 0.9), Autoregression("t")]),
        ("season(t, '28 days', drift=FALSE)", [Season("t", "28 days", drift=False)]),
        ("season(t, period=12, harmonics=2)", [Season("t", 12, harmonics=2)]),
    ],
)
def test_other_terms(text, terms):
    assert list(parse(text).terms) == terms


def test_the_intercept_and_the_target():
    texts = ["x", "0 + x", "x - 1", "-1 + x", "x + 0", "0 + x + 1", "(0 + x | g)"]
    assert [parse(text).intercept for text in texts] == [1, 0, 0, 0, 0, 1, 1]
    assert parse("`body mass` ~ x").target == "body mass"


@pytest.mark.parametrize("text", ["-x**2", "2**-x", "x**2**3", "1e-3 * x - x / 2 / x", "+x - -x"])
def test_arithmetic_has_pythons_precedence(text):
    (variable,) = parse(f"I({text})").variables
    assert evaluate(variable.expression, lambda *_: 3.0, np) == pytest.approx(eval(text, {"x": 3}))
    assert parse(variable.name).variables == [variable]


@pytest.mark.parametrize("name", ["a b", "1st", "x.1", ".", "TRUE", "a+b", "größe", "it's"])
def test_any_column_can_be_named(name):
    assert parse(quoted(name)).variables == [Variable.of(name)]


@pytest.mark.parametrize(
    ("text", "place", "says"),
    [
        ("x + __import__('os')", "__import__", "run no code"),
        ("I(x.sum())", "x.sum", "run no code"),
        ("log(x).real", ".real", "cannot stand here"),
        ("x[0]", "[", "no meaning"),
        ("x + offset(log(t))", "offset", "exposure_column"),
        ("cbind(k, n) ~ x", "cbind", "trials_column"),
        ("k | trials(n) ~ x", "|", "trials_column"),
        ("log(y) ~ x", "log", "transform='log'"),
        ("x + sqr(z)", "sqr", "sqrt()"),
        ("body mass", "mass", "backquotes"),
        ("x + `z", "`", "never closed"),
        ("y ~ x | g", "|", "parentheses"),
        ("x^2", "^", "I(x**2)"),
        ("g:s(x)", "s(", "by=g"),
        ("s(x, bs='cc')", "'cc'", "season"),
        ("s(x, k=2.5)", "2.5", "whole number"),
        ("s(x, kk=2)", "kk", "'k'"),
        ("s(x) + s(x, k=4)", "s(x, k", "twice"),
        ("season(t, '12')", "'12'", "period"),
        ("-x:z + z", "-", "I(-x)"),
        ("x + 2", "2", "column"),
        ("I(x > 2)", ">", "Make a column"),
        ("C(g) + g:x", "g)", "copy"),
        ("y ~ x + y + z", "y + z", "target"),
    ],
)
def test_an_error_points_to_the_place(text, place, says):
    with pytest.raises(InputError) as refused:
        parse(text)
    problem, shown, caret = str(refused.value).splitlines()
    assert says in problem
    assert shown[caret.index("^") :].startswith(place)


def test_text_of_any_size_or_shape_is_read_or_refused():
    assert len(parse(" + ".join(f"x{i}" for i in range(900))).terms) == 900
    huge = ["(" * 5000 + "x" + ")" * 5000, "x + " * 9000, "*".join("abcdefghijklmnopqrstuvwxyz")]
    for text in [*huge, "-" * 9000 + "x", f"I({'x+' * 4000}x)", "x:" * 9000 + "x", "", 3, ["x"]]:
        with pytest.raises(InputError):
            parse(text)
    words = "x g s( C( I( poly( season( ( ( ) ) ) + - * : / ^ | || ~ , by= k= . 0 1 2 'a' { }"
    parts = words.split()
    rng = np.random.default_rng(0)
    read = 0
    for _ in range(5000):
        with suppress(InputError):
            read += bool(parse(" ".join(rng.choice(parts, rng.integers(1, 7)))))
    assert read > 50


def test_a_misspelt_column_gets_the_nearest():
    check_columns("y ~ Days + (Days | Subject)", ["Days", "Subject"])
    with pytest.raises(InputError, match=r"Did you mean 'Subject'\?\n.*\n {19}\^"):
        check_columns("Days + (Days | Subjet)", ["Days", "Subject"])
