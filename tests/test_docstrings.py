"""Every public name is in the reference, with its arguments, its result and a working example."""

import doctest
import inspect
import pkgutil
import re
import warnings
from copy import deepcopy
from pathlib import Path
from unittest.mock import patch

import joblib
import pytest

import uqzoo
from uqzoo.families import FAMILIES

DOCS = Path(__file__).parents[1] / "docs"
INDEX = (DOCS / "api.md").read_text(encoding="utf-8")
#: Their examples are in the docstrings of their classes, or they are hooks that uqzoo calls.
BRIEF = re.compile(r"uqzoo\.(Trace|Finding|estimators\.\w+)\.|uqzoo\.Model\.(program|components)")
#: Each compiles a program for `pm.sample`, draws a whole report, or scores a series by refits.
SLOW = {"uqzoo.from_pymc", "uqzoo.bridge_evidence", "uqzoo.Result.report", "uqzoo.Result.forecast"}
#: These compile networks that few other tests need.
SLOW |= {
    f"uqzoo.models.{name}"
    for name in ("DeepKernel", "DeepGP", "BatchEnsemble", "Dropout", "PriorNetwork")
}


def reference():
    """What the pages document, by path: each `:::` line, and the members listed beneath it."""
    text = "".join(page.read_text(encoding="utf-8") for page in sorted(DOCS.glob("reference/*.md")))
    found = {}
    for path, options in re.findall(r"^::: (\S+)\n((?: .*\n)*)", text, re.M):
        found[path] = pkgutil.resolve_name(path)
        for members in re.findall(r"members: \[(.*)\]", options):
            found |= {f"{path}.{name}": getattr(found[path], name) for name in members.split(", ")}
    return found


REFERENCE = reference()
PROMISED = [
    f"{module.__name__}.{name}"
    for module in (uqzoo, uqzoo.models, uqzoo.diagnostics, uqzoo.estimators)
    for name in module.__all__
]
CALLS = [
    path for path, item in REFERENCE.items() if inspect.isfunction(item) and not BRIEF.match(path)
]


def examples(path):
    return doctest.DocTestParser().get_examples(REFERENCE[path].__doc__ or "")


def test_every_promised_name_is_in_the_reference_and_its_index():
    assert [path for path in PROMISED if path not in REFERENCE] == []
    names = [*uqzoo.__all__, *uqzoo.models.__all__]
    assert [name for name in names if f"`{name}`" not in INDEX] == []


@pytest.mark.parametrize("owner", ["Fit", "Result", "predictive.distribution.Predictive"])
def test_every_public_method_is_in_the_reference(owner):
    methods = inspect.getmembers(REFERENCE[f"uqzoo.{owner}"], inspect.isfunction)
    public = [f"uqzoo.{owner}.{name}" for name, _ in methods if not name.startswith("_")]
    assert [path for path in public if path not in REFERENCE] == []


def test_every_name_has_an_example():
    assert [path for path in {*PROMISED, *CALLS} if not examples(path)] == []


def test_every_argument_and_result_is_described():
    missing = []
    for path in CALLS:
        text, signature = inspect.getdoc(REFERENCE[path]), inspect.signature(REFERENCE[path])
        entries = re.findall(r"^\**(\w+(?:, \w+)*)\n    ", text, re.M)
        described = {"self", *", ".join(entries).split(", ")}
        missing += [f"{path}: {name}" for name in signature.parameters if name not in described]
        if signature.return_annotation is not None and "\nReturns\n" not in text:
            missing.append(f"{path}: Returns")
    assert missing == []


@pytest.fixture(scope="module")
def first_names():
    """Those that every example starts from."""
    [code] = re.findall(r"^```python\n(.*?)^```", INDEX, re.S | re.M)
    names = {"__name__": "__main__"}
    exec(code, names)
    return names


@pytest.fixture(scope="module")
def shared_fits():
    """Examples that make the same fit share it, with the warnings that it gave."""
    made, fit = {}, uqzoo.Model.fit

    def once(model, X, y, **options):
        key = repr(model), joblib.hash((X, y, options))
        if key not in made:
            with warnings.catch_warnings(record=True, action="always") as caught:
                made[key] = fit(model, X, y, **options), caught
        for warning in made[key][1]:
            warnings.warn(warning.message, stacklevel=2)
        return made[key][0]

    with patch.object(uqzoo.Model, "fit", once):
        yield


@pytest.mark.usefixtures("shared_fits")
@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, marks=[pytest.mark.slow] * (path in SLOW))
        for path in REFERENCE
        if examples(path)
    ],
)
def test_an_example_prints_what_it_shows(path, first_names, tmp_path, monkeypatch):
    assert not any(example.options.get(doctest.SKIP) for example in examples(path))
    monkeypatch.chdir(tmp_path)
    names = first_names | {"rng": deepcopy(first_names["rng"])}
    test, report = doctest.DocTest(examples(path), names, path, None, None, None), []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
    with patch.dict(FAMILIES):  # which undoes `register`
        assert not runner.run(test, out=report.append).failed, "".join(report)
