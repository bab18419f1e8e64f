"""Every released name, argument, default, import path and flag is still offered.

`released/*.json` hold what each release offered. Add a release's file with
`python tests/test_interface.py NAME`, and never write an earlier one again.
"""

import dataclasses
import inspect
import json
import sys
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import get_args

import pandas as pd
import pytest
import typer

import uqzoo
from uqzoo.cli import application
from uqzoo.families import FAMILIES

RELEASES = Path(__file__).parent / "released"
PATHS = {
    "uqzoo.model": ["Plan"],
    "uqzoo.data": ["Data", "Rows"],
    "uqzoo.predictive.families": ["Normal", "StudentT", "Categorical", "Continuous"],
    "uqzoo.families": ["Likelihood", "LocationScale", "register"],
    "uqzoo.storage": ["describe"],
    "uqzoo.validation": ["held_out"],
}
LISTED = ["uqzoo", "uqzoo.models", "uqzoo.diagnostics", "uqzoo.estimators"]
#: Users get these from a call, and never build them.
NOT_BUILT = ["uqzoo.Fit", "uqzoo.Blend", "uqzoo.data.Data", "uqzoo.data.Rows"]


#: Defaults that have moved. Naming the old value still gives the old meaning.
MOVED = {
    ("$ uqzoo run", "--noise"): [None, "None"],
    ("uqzoo.models.BNN", "activation"): [None, "'ramp'"],
    ("uqzoo.models.GP", "kernel"): [0, "'auto'"],
}


def arguments(function):
    """Each argument's place, if it has one, and its default."""
    found = {}
    for place, item in enumerate(inspect.signature(function).parameters.values()):
        if item.kind not in (item.VAR_POSITIONAL, item.VAR_KEYWORD):
            default = "required" if item.default is item.empty else repr(item.default)
            found[item.name] = [None if item.kind == item.KEYWORD_ONLY else place, default]
    return found


def members(kind):
    """A class's own public members, with the arguments of those that are methods."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("uqzoo")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    return {
        name: arguments(member) if inspect.isfunction(member := getattr(kind, name, None)) else {}
        for name in sorted(names)
        if not name.startswith("_")
    }


def results():
    """One of each thing that a call returns."""
    X = pd.DataFrame({"x": range(12)})
    fit = uqzoo.models.MLE().fit(X, X["x"] ** 2, seed=0)
    return {
        "predictive": fit.predict(X),
        "health": fit.health,
        "evidence": fit.evidence(),
        "estimate": fit.estimate,
        "settings": fit.settings,
        "conformal": fit.conformal(X),
        "calibration": uqzoo.calibration(fit),
        "held out": import_module("uqzoo.validation").held_out(fit),
    }


def choices(annotation):
    parts = get_args(annotation)
    return [annotation] if isinstance(annotation, str) else [c for p in parts for c in choices(p)]


def flags():
    """Each command's flags and arguments with their defaults, and each flag's choices."""
    root, found = typer.main.get_command(application()), {}
    for name, command in {"": root, **root.commands}.items():
        for place, item in enumerate(command.params):
            default = "required" if item.required else repr(item.default)
            for word in item.opts:
                entry = [None if word.startswith("-") else place, default]
                found.setdefault(f"$ uqzoo {name}", {})[word] = entry
                annotation = command.callback.__annotations__.get(item.name)
                for choice in FAMILIES if word == "--noise" else choices(annotation):
                    found[f"$ uqzoo {name} {word} {choice}"] = {}
    return found


@cache
def offered():
    found, kinds = flags(), {name: type(result) for name, result in results().items()}
    for path, names in (PATHS | {path: import_module(path).__all__ for path in LISTED}).items():
        for name in names:
            item, full = getattr(import_module(path), name), f"{path}.{name}"
            built = not inspect.isclass(item) or dataclasses.is_dataclass(item)
            built |= path == "uqzoo.estimators"
            found[full] = arguments(item) if built and full not in NOT_BUILT else {}
            if inspect.isclass(item):
                kinds[full] = item
    for owner, kind in kinds.items():
        found |= {f"{owner}.{name}": given for name, given in members(kind).items()}
    return found


def breaks(released, now):
    """What would stop a program that was written against `released`."""
    found = [f"{name} is gone" for name in released if name not in now]
    for name in released.keys() & now.keys():
        before, after = released[name], now[name]
        # What was required may gain a default.
        kept = [
            a for a in before if a in after and before[a] in (after[a], [after[a][0], "required"])
        ]
        found += [f"{name}: {a} has changed" for a in before if a not in kept]
        new = [a for a in after if a not in before and after[a][1] == "required"]
        found += [f"{name}: {a} is newly required" for a in new]
    return found


@pytest.mark.parametrize("path", sorted(RELEASES.glob("*.json")), ids=lambda path: path.stem)
def test_nothing_released_has_gone(path):
    released = json.loads(path.read_text())
    for (name, argument), entry in MOVED.items():
        released[name][argument] = entry
    assert breaks(released, offered()) == []


def test_each_kind_of_break_is_noticed():
    released = {"f": {"a": [0, "required"], "b": [None, "1"]}, "g": {}}
    now = {"f": {"a": [1, "required"], "b": [None, "2"], "c": [0, "required"], "d": [None, "0"]}}
    assert breaks(released, now) == [
        "g is gone",
        "f: a has changed",
        "f: b has changed",
        "f: c is newly required",
    ]


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(given)}" for name, given in offered().items()]
    with (RELEASES / f"{sys.argv[1]}.json").open("x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
