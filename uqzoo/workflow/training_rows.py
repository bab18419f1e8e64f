"""Reading the training rows, from a file or a DataFrame."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, counted
from uqzoo.findings import Finding
from uqzoo.findings.reading import missing_targets_left_out
from uqzoo.findings.run import few_target_values, limits_read_as_censored
from uqzoo.tables import (
    ColumnRule,
    Columns,
    Table,
    drop_missing,
    open_frame,
    open_table,
    refuse_missing,
)
from uqzoo.tables.limits import sides_name
from uqzoo.workflow.formulas import effects_beside, labels_in, named_roles
from uqzoo.workflow.job import Reading, Roles, TableSource
from uqzoo.workflow.log import Log
from uqzoo.workflow.roles import (
    DESCRIBING,
    PLACES,
    assign,
    named,
    pool_many_labels,
    suggest_effects,
)

#: A target of this many values, or fewer, may well be classes.
_FEW_VALUES = 5
#: So may this many that run 1, 2, 3 and so on.
_FEW_CODES = 30


@dataclass(frozen=True, eq=False, kw_only=True)
class Training:
    """The training rows.

    Attributes
    ----------
    X, y
        The target is `y`. `X` holds the inputs, the members and the columns that describe `y`.
    members
        The columns of an ensemble's predictions.
    target_options, input_options
        The models' options that name columns: those that describe `y`; and effects and places.
    groups
        The groups or the times by which rows are held out.
    rules, columns
        How each column was read: as a rule for new rows, and in words beside its role.
    rows
        The number by which messages name each row.
    impute
        Whether missing inputs are imputed.
    """

    X: pd.DataFrame
    y: pd.Series
    members: tuple[str, ...]
    target_options: Mapping[str, str]
    input_options: Mapping[str, Any]
    groups: pd.Series | None
    rules: Mapping[str, ColumnRule]
    columns: Mapping[str, Mapping[str, str]]
    rows: Array
    impute: bool

    @cached_property
    def digest(self) -> str:
        """Changes with any name, kind or value of `X` or `y`, but not with the file's format."""
        digest = hashlib.sha256()
        for name, values in [*self.X.items(), (self.y.name, self.y)]:
            kind = self.rules[name].kind if name in self.rules else "number"
            digest.update(repr((name, kind)).encode())
            if values.dtype == float:
                digest.update(values.where(values.notna()).to_numpy().tobytes())  # one kind of NaN
            else:
                digest.update(repr(values.tolist()).encode())
        return digest.hexdigest()


def open_source(
    source: TableSource, argument: str, reading: Reading, expected: Iterable[str] = ()
) -> Table:
    """Open a file, whose header is likely to hold the `expected` names, or a DataFrame.

    Messages call a DataFrame by the name of the `argument` that it was given as.
    """
    if isinstance(source, Path):
        return open_table(source, reading, expected)
    return open_frame(source, argument, reading)


def read_training(
    source: TableSource,
    roles: Roles,
    formulas: Sequence[str],
    task: str | None,
    reading: Reading,
    log: Log,
) -> Training:
    """Read the columns that have a role, and log how each was read."""
    table = open_source(source, "table", reading, [roles.target])
    in_formulas = named_roles(formulas, table.names)
    role_of, notes = assign(table, roles, in_formulas)
    [target] = named(role_of, "target")
    held_out_by = roles.group or roles.time
    group = table.column(held_out_by) if held_out_by else None
    limited = None if task == "classification" else target
    columns = table.read(
        role_of,
        target=target,
        limits=limited,
        flags=named(role_of, "censored"),
        labels=[*named(role_of, "group", "effect"), *labels_in(formulas)],
    )
    columns, left_out = _without_unusable(columns, role_of, group, reading.drop_missing)
    role_of, pooled = pool_many_labels(role_of, columns, in_formulas)
    notes += pooled + suggest_effects(
        {n: role_of[n] for n in role_of if n not in in_formulas}, columns
    )

    described = {
        name: {"role": role, "read_as": columns.descriptions[name]}
        for name, role in role_of.items()
    }
    _log_columns(table.name, len(columns.frame), described, log)
    log.tell(*table.notes, *notes)
    if left_out:
        log.tell(left_out)

    _refuse_non_numbers(role_of, columns, task)
    y = _target_values(columns.frame[target], task, log)
    inputs = [name for name, role in role_of.items() if role not in ("target", "group", "time")]
    rules = {name: columns.rules[name] for name in [*inputs, target]}
    options = {f"{role}_column": name for name, role in role_of.items() if role in DESCRIBING}
    if rules[target].limits:
        if "censored_column" in options:
            flag = option("censored_column", ...)
            raise InputError(f"The cells of {target!r} mark their own limits. Drop {flag}.")
        sides = columns.frame[sides_name(target)]
        inputs.append(sides_name(target))
        options |= {"censored_column": sides_name(target), "censoring": "both"}
        log.tell(limits_read_as_censored(target, int((sides == -1).sum()), int((sides == 1).sum())))
    places = [name for place in PLACES for name in named(role_of, place)]
    return Training(
        X=pd.DataFrame({name: _typed(name, columns) for name in inputs}, columns.frame.index),
        y=y,
        members=tuple(named(role_of, "member")),
        target_options=options,
        input_options={
            "effects": effects_beside(formulas, named(role_of, "effect")),
            "places": places or None,
        },
        groups=_held_out_by(table, group, columns, is_time=not roles.group) if group else None,
        rules=rules,
        columns=described,
        rows=columns.rows,
        impute=not reading.drop_missing,
    )


def usable_rows(columns: Columns, target: str | None, imputed: Collection[str]) -> Columns:
    """The rows that have any `target`. A missing value is refused unless it will be `imputed`."""
    keep = np.ones(len(columns.frame), bool)
    if target and imputed:
        keep = columns.frame[target].notna().to_numpy()
    frame = columns.frame[keep].reset_index(drop=True)
    if target and columns.rules[target].kind == "boolean" and not keep.all():
        frame[target] = frame[target].astype(bool)
    kept = columns.kept[keep].reset_index(drop=True)
    usable = replace(columns, frame=frame, kept=kept, rows=columns.rows[keep])
    # Zeros stand in for what will be imputed. An infinite value is still refused.
    stand_ins = {
        name: frame[name].fillna(0) if frame[name].dtype == float else 0.0
        for name in imputed
        if name in frame
    }
    refuse_missing(replace(usable, frame=frame.assign(**stand_ins)))
    return usable


def as_labels(y: pd.Series) -> pd.Series:
    """Whole numbers as integers, so that a class is called 1, not 1.0."""
    whole = y.dtype == float and ((y % 1 == 0) & (y.abs() < 2**53)).all()
    return y.astype("int64") if whole else y


def _typed(name: str, columns: Columns) -> pd.Series:
    """A column in the type that tells a model of its unit, or of the user's order of its levels."""
    values = columns.frame[name]
    rule = columns.rules.get(name, ColumnRule("number"))
    if rule.durations:
        return pd.to_timedelta(values, unit="s")
    if list(rule.levels) != sorted(rule.levels, key=str):
        return values.astype(pd.CategoricalDtype(list(rule.levels)))
    return values


def _held_out_by(table: Table, name: str, columns: Columns, *, is_time: bool) -> pd.Series:
    """Each row's time or group. A group is a label, even where it is also a numeric input."""
    if is_time or columns.rules[name].kind != "number":
        return columns.frame[name]
    labels = table.read([name], labels=[name])
    return labels.frame[name][np.isin(labels.rows, columns.rows)].reset_index(drop=True)


def _without_unusable(
    columns: Columns, role_of: Mapping[str, str], group: str | None, drop_incomplete: bool
) -> tuple[Columns, Finding | None]:
    """The rows to train on, and a finding on any others."""
    if drop_incomplete:
        return drop_missing(columns)
    [target] = named(role_of, "target")
    never_imputed = [*named(role_of, "target", *DESCRIBING), group]
    usable = usable_rows(columns, target, [name for name in role_of if name not in never_imputed])
    left_out = columns.rows[~np.isin(columns.rows, usable.rows)].tolist()
    return usable, missing_targets_left_out(target, left_out) if left_out else None


def _log_columns(table: str, rows: int, columns: Mapping[str, Mapping[str, str]], log: Log) -> None:
    log.facts["rows"] = rows
    log.facts["columns"] = columns
    log.say(f"Read {counted(rows, 'row')} of {table}:", bold=True)
    name_width = max(map(len, columns))
    role_width = max(len(column["role"]) for column in columns.values())
    for name, column in columns.items():
        log.say(f"  {column['role']:{role_width}}  {name:{name_width}}  {column['read_as']}")


def _refuse_non_numbers(role_of: Mapping[str, str], columns: Columns, task: str | None) -> None:
    needs_numbers = {"member": option("members", ...)}
    needs_numbers |= dict.fromkeys(PLACES, option("places", ...))
    needs_numbers |= {role: option(f"{role}_column", ...) for role in DESCRIBING}
    if task == "regression":
        needs_numbers["target"] = option("task", "regression")
    for name, role in role_of.items():
        kind = columns.rules[name].kind
        if role in needs_numbers and kind in ("text", "date"):
            held = "labels" if kind == "text" else "dates"
            raise InputError(
                f"{needs_numbers[role]} needs numbers, but the column {name!r} holds {held}."
            )


def _target_values(y: pd.Series, task: str | None, log: Log) -> pd.Series:
    if task == "classification":
        return as_labels(y)
    if task is None and y.dtype == float and _may_be_classes(y):
        log.tell(few_target_values(str(y.name), int(y.nunique())))
    return y


def _may_be_classes(y: pd.Series) -> bool:
    """Whether the values are very few, or are codes from 0 or 1 with no tail as counts have."""
    values, rows = np.unique(y, return_counts=True)
    if not 1 < len(values) <= min(_FEW_CODES, len(y) / 4):
        return False
    is_run = values[0] in (0, 1) and (np.diff(values) == 1).all()
    return bool(
        len(values) <= _FEW_VALUES or (is_run and (values[0] == 1 or rows[-1] > rows.mean() / 3))
    )
