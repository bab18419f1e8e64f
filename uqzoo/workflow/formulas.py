"""The additive model of a run: the user's formula, or one with the slopes that the run finds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uqzoo.api.fit import Fit
from uqzoo.base.arrays import some_rows
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.base.labels import fold
from uqzoo.findings import Finding, groups
from uqzoo.models.additive.formula import check_columns, named_columns, parse
from uqzoo.models.additive.syntax import quoted
from uqzoo.models.additive.terms import Others
from uqzoo.posterior.by_term import term_draws
from uqzoo.validation.holdout import held_out
from uqzoo.validation.varying_slopes import Slope, missing_slopes

#: The most slopes that a run gives to one grouping.
_MOST_SLOPES = 3
#: A smooth is curved if its mean strays from a line by this many of its sds, in root mean square.
_CURVED = 1.5


def target_of(target: str | None, formula: str | None) -> str:
    """The column to predict, which the option or the formula's left side names."""
    left = None if formula is None else parse(formula).target
    if target is None and left is None:
        raise InputError(f"Name the column to predict in {option('target', ...)}.")
    if target is not None and left is not None and fold(target) != fold(left):
        raise InputError(
            f"The formula is for {left!r}, but {option('target', ...)} is {target!r}. Keep one."
        )
    return left or str(target)


def named_roles(formulas: Sequence[str], available: Sequence[str]) -> dict[str, str]:
    """The role of each column that formulas name. A group that is an input too stays one."""
    effects: dict[str, str] = {}
    inputs: dict[str, str] = {}
    for text in formulas:
        check_columns(text, available)
        formula = parse(text)
        effects |= {name: "effect" for by in formula.groupings for name in by}
        inputs |= {name: "input" for each in formula.variables for name in each.columns}
    return effects | inputs


def labels_in(formulas: Sequence[str]) -> list[str]:
    """The columns whose numbers they take as levels."""
    return [name for text in formulas for name in parse(text).labels]


def effects_beside(formulas: Sequence[str], effects: Sequence[str]) -> list[Any]:
    """The other models' effects: these columns, with those that formulas nest as interactions."""
    groupings = dict.fromkeys(by for text in formulas for by in parse(text).groupings)
    nested = [by for by in groupings if len(by) > 1]
    inner = {name for by in nested for name in by if (name,) not in groupings}
    return [*(name for name in effects if name not in inner), *nested]


def lacked_by(formula: str, effects: Sequence[str]) -> list[str]:
    """Those of the columns that the formula does not name."""
    return [name for name in effects if name not in named_columns(formula)]


def as_written(formula: str, effects: Sequence[str]) -> str:
    """The user's formula, whose `.` does not take a run's `effects` for inputs."""
    lacking = lacked_by(formula, effects) if parse(formula).of_kind(Others) else []
    return " - ".join([formula, *map(quoted, lacking)])


def slopes_of(fit: Fit) -> dict[str, Any] | None:
    """The slopes by group that a fit with no formula lacks, and the formula that has them.

    They are sought by LOO whatever scores the run, so that test rows choose nothing.
    """
    effects = [each.columns for each in fit.data.schema.effects]
    if not effects or any("`" in name for name in fit.data.schema.names):
        return None
    found = missing_slopes(fit.model_average, held_out(fit))
    by_effect = {by: [s for s in found if s.by == by][:_MOST_SLOPES] for by in effects}
    if not (kept := [slope for slopes in by_effect.values() for slope in slopes]):
        return None
    lines = [name for name in dict.fromkeys(s.column for s in kept) if not _is_curved(fit, name)]
    grouped = [_group_term(name, slopes) for name, slopes in by_effect.items()]
    return {
        "formula": " + ".join([*map(quoted, lines), "s(.)", *grouped]),
        "pairs": [[slope.column, ":".join(slope.by)] for slope in kept],
    }


def with_slopes(model: Any, slopes: Mapping[str, Any]) -> tuple[Any, Finding]:
    """The model with what `slopes_of` found, and a note that says so."""
    found = groups.slopes_modelled(slopes["pairs"], slopes["formula"])
    return replace(model, formula=slopes["formula"]), found


def _group_term(by: Sequence[str], slopes: Sequence[Slope]) -> str:
    left = " + ".join(quoted(slope.column) for slope in slopes)
    return f"({left or 1} | {':'.join(map(quoted, by))})"


def _is_curved(fit: Fit, column: str) -> bool:
    """Whether an input needs its smooth. A line is better otherwise, since it has a coefficient."""
    data = fit.posterior.data
    terms = fit.model.terms(data)
    own = [
        name for name in terms if (terms[name].kind, terms[name].columns) == ("smooth", (column,))
    ]
    if not own:
        return False
    rows = data.take(some_rows(len(data), 200))
    values = term_draws(fit.posterior, rows, 200)[own[0]]
    line = np.vander(rows.z[:, data.schema.features.index(column)], 2)
    bend = values - np.tensordot(line @ np.linalg.pinv(line), values, 1)
    return bool(np.mean(bend.mean(axis=1) ** 2) > _CURVED**2 * bend.var(axis=1).mean())
