"""Reading a formula as lme4, Bambi and mgcv users write it. It stays text, and runs no code."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from formulae import expr

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, did_you_mean, joined, nearest
from uqzoo.models.additive import syntax
from uqzoo.models.additive.algebra import (
    by_order,
    crossed,
    distinct,
    is_unordered,
    key_of,
    only_fixed,
    plain_column,
    refuse_too_many,
    without_overlap,
)
from uqzoo.models.additive.arguments import (
    arguments_of,
    damping_of,
    literal,
    period_of,
    whole_number,
)
from uqzoo.models.additive.syntax import Node, Refusal, bare, function_of, operator_of, place
from uqzoo.models.additive.terms import (
    FUNCTIONS,
    OPERATORS,
    Autoregression,
    Expression,
    Fixed,
    Formula,
    Group,
    Others,
    Season,
    Smooth,
    Term,
    Trend,
    Variable,
)

_MOST_DEPTH = 30
_LABELS = ("C", "factor", "as.factor")
_SMOOTHS = ("s", "te")
_IN_TIME = ("trend", "season", "ar")
_OF_NUMBERS = ("I", "center", "scale", *FUNCTIONS)
#: mgcv's bases for an ordinary curve, for all of which one spline stands.
_SPLINES = ("tp", "ts", "cr", "cs", "ps", "bs")
#: For what other libraries write in a formula, the option that does it here.
_OPTIONS = {
    **dict.fromkeys(("cbind", "c", "p", "prop", "proportion", "trials"), "trials_column"),
    **dict.fromkeys(("censored", "cens", "Surv"), "censored_column"),
    **dict.fromkeys(("weighted", "weights"), "weight_column"),
    "offset": "exposure_column",
    "se": "noise_column",
}


def parse(text: str) -> Formula:
    """The terms of a formula.

    Examples
    --------
    >>> [term.name for term in parse("y ~ a * log(b) + s(x, by=g)").terms]
    ['a', 'log(b)', 'a:log(b)', 's(x, by=g)']
    """
    return _checked(text)[0]


def named_columns(text: str) -> list[str]:
    """The columns that the right side names, in order, even if only to remove them."""
    return list(_checked(text)[1])


def check_columns(text: str, available: Iterable[str]) -> None:
    """Refuse a name on the right side that is not among the `available` columns."""
    known = list(available)
    for name, at in _checked(text)[1].items():
        if name not in known:
            problem = f"The table has no column {name!r}. {did_you_mean(name, known)}"
            raise _pointing(text, at, problem)


def _checked(text: str) -> tuple[Formula, dict[str, int]]:
    if not isinstance(text, str):
        raise InputError(f"A formula is text, such as 'x + s(z) + (1 | g)', not {text!r}.")
    return _read(text)


@lru_cache(maxsize=256)
def _read(text: str) -> tuple[Formula, dict[str, int]]:
    reader = _Reader()
    try:
        return reader.formula(*syntax.tree(text)), reader.places
    except Refusal as refusal:
        raise _pointing(text, refusal.at, str(refusal)) from None
    except RecursionError:
        raise _pointing(text, 0, "It is nested too deeply. Write it as a sum of terms.") from None


def _pointing(text: str, at: int, problem: str) -> InputError:
    start = max(at - 40, 0)
    shown = "".join(each if each.isprintable() else " " for each in text[start : at + 30])
    before, after = "..." * (start > 0), "..." * (len(text) > at + 30)
    caret = " " * (len(before) + at - start) + "^"
    return InputError(
        f"The formula cannot be used. {problem}\n    {before}{shown}{after}\n    {caret}"
    )


class _Reader:
    """One walk over a formula's tree."""

    def __init__(self) -> None:
        #: Where each column is first named.
        self.places: dict[str, int] = {}

    def formula(self, left: Node | None, right: Node) -> Formula:
        target = None if left is None else _target(bare(left))
        if operator_of(right) in ("|", "||"):
            raise Refusal(place(right), "A term by group needs parentheses, as in x + (x | g).")
        terms, intercept = self.sum(right)
        if target in self.places:
            raise Refusal(self.places[target], f"{target!r} is the target. Remove it here.")
        if not terms and not intercept:
            raise Refusal(place(right), "No term is left. Write 1 for an intercept alone.")
        if sum(isinstance(term, Others) for term in terms) > 1:
            raise Refusal(place(right), "Both . and s(.) stand for the other columns. Keep one.")
        fixed = by_order(term for term in terms if isinstance(term, Fixed))
        rest = without_overlap([term for term in terms if not isinstance(term, Fixed)])
        formula = Formula((*fixed, *rest), intercept, target)
        self._refuse_two_readings(formula.variables)
        return formula

    def _refuse_two_readings(self, variables: list[Variable]) -> None:
        as_numbers = {name for each in variables if not each.is_label for name in each.columns}
        for name in (each.columns[0] for each in variables if each.is_label):
            if name in as_numbers:
                raise Refusal(
                    self.places[name],
                    f"{name!r} stands both in C() and outside it. Write C() each time, or give "
                    "the table a copy of that column.",
                )

    def sum(self, node: Node) -> tuple[list[Term], bool]:
        """Its terms, and whether it keeps the intercept."""
        terms: dict[Any, Term] = {}
        removed: list[str] = []
        intercept = True
        for added, part in syntax.summands(bare(node)):
            if isinstance(part, expr.Literal) and part.value in (0, 1):
                intercept = added == bool(part.value)
                continue
            for term in self.product(part):
                if added:
                    if terms.setdefault(key_of(term), term) != term and not is_unordered(term):
                        raise Refusal(place(part), "It has this term twice. Keep one of them.")
                    continue
                terms.pop(key_of(term), None)
                if column := plain_column(term):
                    removed.append(column)
            refuse_too_many(len(terms), part)
        return [
            replace(term, without=(*term.without, *removed)) if isinstance(term, Others) else term
            for term in terms.values()
        ], intercept

    def product(self, node: Node) -> Sequence[Term]:
        """The terms that one part of a sum stands for."""
        node = bare(node)
        match operator := operator_of(node):
            case "+" | "-":
                terms, intercept = self.sum(node)
                if not intercept:
                    raise Refusal(place(node), "Remove the intercept outside the parentheses.")
                return terms
            case "|" | "||":
                return self.groups(node)
            case "**":
                powers = base = self.fixed(node.left)
                for _ in range(whole_number(node.right, "A power of terms", 1, 10) - 1):
                    powers = distinct([*powers, *crossed(powers, base, node)])
                if len(base) == 1:
                    raise Refusal(place(node), "Write a power of a column as I(x**2).")
                return powers
            case ":" | "*" | "/":
                left, right = self.fixed(node.left), self.fixed(node.right)
                if operator == "/":
                    whole = Fixed(tuple(v for term in left for v in term.variables))
                    return distinct([*left, *crossed([whole], right, node)])
                both = crossed(left, right, node)
                return both if operator == ":" else distinct([*left, *right, *both])
        if syntax.is_dot(node):
            return [Others(smooth=False)]
        if isinstance(node, expr.Unary):
            raise Refusal(place(node), "Remove a term after adding it, or negate it as I(-x).")
        function = function_of(node)
        if function in _SMOOTHS:
            return [self.smooth(node)]
        if function in _IN_TIME:
            return [self.in_time(node)]
        if function == "poly":
            return self.powers(node)
        return [Fixed((self.variable(node),))]

    def fixed(self, node: Node) -> list[Any]:
        """The terms of a factor in an interaction."""
        return only_fixed(self.product(node), node)

    def groups(self, node: Node) -> list[Term]:
        slopes, intercept = self.sum(node.left)
        if not slopes and not intercept:
            raise Refusal(place(node), "Nothing here differs by group. Write (1 | g) or (x | g).")
        ordered = tuple(by_order(only_fixed(slopes, node.left)))
        is_correlated = operator_of(node) == "|" or not slopes
        return [
            Group(_columns_of(by.variables, node.right), ordered, intercept, is_correlated)
            for by in self.fixed(node.right)
        ]

    def smooth(self, node: Node) -> Term:
        inputs, given = arguments_of(node, (1, 2), ("by", "k", "bs"))
        if any(map(syntax.is_dot, inputs)):
            if given or len(inputs) > 1:
                raise Refusal(place(node), "s(.) takes nothing else. Name the column instead.")
            return Others(smooth=True)
        variables = tuple(dict.fromkeys(map(self.variable, inputs)))
        by = self.variable(given["by"]) if "by" in given else None
        basis = literal(given["bs"], str, "bs is text in quotes.") if "bs" in given else "tp"
        if basis == "re" and len(variables) == 1:
            return Group(_columns_of(variables, node), (Fixed((by,)),) if by else (), not by)
        if basis not in _SPLINES:
            raise Refusal(
                place(given["bs"]),
                "That basis is not known here. Write s(x) for a curve, s(x, by=g) for one in each "
                "group, (0 + x | g) for slopes by group, or season(x, period) for a cycle.",
            )
        if any(variable.is_label for variable in variables):
            raise Refusal(place(node), "A smooth needs numbers. Give labels as s(x, by=C(g)).")
        size = whole_number(given["k"], "k", 2, 200) if "k" in given else None
        return Smooth(variables, by, size)

    def powers(self, node: Node) -> list[Term]:
        inputs, given = arguments_of(node, (1, 2), ("degree", "raw"))
        base = self.variable(inputs[0])
        degrees = [*inputs[1:], *([given["degree"]] if "degree" in given else [])]
        if base.is_label or len(degrees) != 1:
            raise Refusal(place(node), "poly takes numbers and a degree, as in poly(x, 2).")
        higher = range(2, whole_number(degrees[0], "A degree", 1, 10) + 1)
        # High powers of a column that is far from zero, such as a year, differ only by rounding.
        if len(higher) > 2 and isinstance(base.expression, str):
            base = _named(("center", base.expression))
        powers = [_named(("**", base.expression, float(power))) for power in higher]
        return [Fixed((variable,)) for variable in (base, *powers)]

    def in_time(self, node: Node) -> Term:
        function = function_of(node)
        own = {"trend": ("damping",), "season": ("period", "harmonics", "drift")}
        counts = (1, 2) if function == "season" else (1,)
        inputs, given = arguments_of(node, counts, ("by", *own.get(str(function), ())))
        time = self.column(inputs[0])
        by = _columns_of([self.variable(given["by"])], given["by"])[0] if "by" in given else None
        if function == "ar":
            return Autoregression(time, by)
        if function == "trend":
            return Trend(time, by, damping_of(given["damping"]) if "damping" in given else None)
        if len(inputs) == 2 and given.setdefault("period", inputs[1]) is not inputs[1]:
            raise Refusal(place(inputs[1]), "The period is given twice. Keep one.")
        return Season(
            time,
            period_of(given["period"]) if "period" in given else None,
            by,
            whole_number(given["harmonics"], "harmonics", 1, 100) if "harmonics" in given else None,
            "drift" not in given or literal(given["drift"], bool, "drift is True or False."),
        )

    def variable(self, node: Node) -> Variable:
        node = bare(node)
        if function_of(node) in _LABELS:
            name = self.column(arguments_of(node, (1,))[0][0])
            return Variable(f"C({name})", name, is_label=True)
        variable = _named(self.expression(node, 0))
        if not variable.columns:
            raise Refusal(
                place(node), "A term needs a column. Only 0 and 1 stand alone, and outside I()."
            )
        return variable

    def expression(self, node: Node, depth: int) -> Expression:
        node = bare(node)
        if depth > _MOST_DEPTH:
            raise Refusal(place(node), "This is nested too deeply. Make a column of it.")
        if isinstance(node, expr.Literal):
            return float(literal(node, float, "A name takes no quotes, or else backquotes."))
        if isinstance(node, expr.Unary):
            inner = self.expression(node.right, depth + 1)
            if node.operator.lexeme == "+":
                return inner
            return -inner if isinstance(inner, float) else ("*", -1.0, inner)
        if (operator := operator_of(node)) in OPERATORS:
            return (operator, *(self.expression(n, depth + 1) for n in (node.left, node.right)))
        if operator:
            raise Refusal(place(node), f"{operator} is not arithmetic. Make a column of this.")
        if (function := function_of(node)) is None:
            return self.column(node)
        if function not in _OF_NUMBERS:
            raise Refusal(place(node), _no_such_function(function))
        (argument,), _ = arguments_of(node, (1,))
        if function in ("center", "scale"):
            return (function, self.column(argument))
        inner = self.expression(argument, depth + 1)
        return inner if function == "I" else (function, inner)

    def column(self, node: Node) -> str:
        name = syntax.name_of(bare(node))
        if not name or syntax.is_dot(bare(node)):
            raise Refusal(place(node), "A column's name belongs here, with nothing else.")
        self.places.setdefault(name, place(bare(node)))
        return name


def _target(node: Node) -> str:
    if (name := syntax.name_of(node)) and not syntax.is_dot(node):
        return name
    function = function_of(node.right if operator_of(node) == "|" else node)
    remedy = "Make a column of it."
    if function in ("log", "sqrt"):
        remedy = f"Write its name alone, and pass {option('transform', function)}."
    elif function in _OPTIONS:
        remedy = f"Write its name alone, and name the other column in {option(_OPTIONS[function])}."
    raise Refusal(place(node), f"The left side can only name the target. {remedy}")


def _no_such_function(name: str) -> str:
    known = (*_SMOOTHS, *_IN_TIME, *_LABELS[:2], "poly", *_OF_NUMBERS)
    if name == "offset":
        return f"For offset(log(t)), name the column t in {option(_OPTIONS[name])}."
    if name in _OPTIONS:
        return f"In place of {name}(), name the column in {option(_OPTIONS[name])}."
    if name in (*known, *_LABELS):
        return f"{name}() makes a term, and cannot stand inside another. Add it with +."
    if name in ("bs", "ns", "cr", "ti", "t2", "gp", "hsgp"):
        return f"In place of {name}(), write s(x) or s(x, z)."
    close = nearest(name, known)
    offer = f"Did you mean {close}()?" if close else f"It knows only {joined(known)}."
    return f"{name}() is not a function of formulas, which run no code. {offer}"


def _named(expression: Expression) -> Variable:
    """A variable with one name however it was spelt, so that `I(x^2)` is `I(x ** 2)`."""
    if isinstance(expression, str):
        return Variable.of(expression)
    is_call = isinstance(expression, tuple) and len(expression) == 2
    return Variable(_spelt(expression) if is_call else f"I({_spelt(expression)})", expression)


def _spelt(expression: Expression, nested: bool = False) -> str:
    if isinstance(expression, str):
        return syntax.quoted(expression)
    if not isinstance(expression, tuple):
        text = f"{expression:.12g}"
        return f"({text})" if nested and expression < 0 else text
    function, *arguments = expression
    if len(arguments) == 1:
        return f"{function}({_spelt(arguments[0])})"
    operator = function if function == "**" else f" {function} "
    text = operator.join(_spelt(each, nested=True) for each in arguments)
    return f"({text})" if nested else text


def _columns_of(variables: Sequence[Variable], node: Node) -> tuple[str, ...]:
    if not all(isinstance(variable.expression, str) for variable in variables):
        raise Refusal(place(node), "Groups are named by columns, as in g, g:h or g/h.")
    return tuple(dict.fromkeys(variable.columns[0] for variable in variables))
