"""From files and flags to training rows and new rows."""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, counted, listed
from uqzoo.cli.flags import Reading, Roles
from uqzoo.cli.output import Output
from uqzoo.cli.roles import DESCRIBING, assign, pooled, suggestion
from uqzoo.data.rows import Data
from uqzoo.tables import (
    ColumnRule,
    Columns,
    ReadOptions,
    Table,
    drop_missing,
    open_table,
    refuse_missing,
    rules_from_record,
)
from uqzoo.tables.cells import BLOCK_ROWS, rows_phrase
from uqzoo.tables.limits import sides_name
from uqzoo.tables.names import find

#: A target of this many whole numbers, or fewer, may well be classes.
_FEW_VALUES = 5
_PLACES = ("longitude", "latitude")


@dataclass(frozen=True, eq=False)
class Training:
    """The training rows. `X` holds the inputs, the members and the columns that describe y.

    `describing` gives the models' options for those columns, and `rows` the rows in the file.
    `roles` gives their options for effects and places, and `fill` says whether gaps are filled.
    """

    X: pd.DataFrame
    y: pd.Series
    members: tuple[str, ...]
    describing: Mapping[str, str]
    groups: pd.Series | None
    rules: Mapping[str, ColumnRule]
    rows: Array
    roles: Mapping[str, Any]
    fill: bool

    def with_file_rows(self, message: str) -> str:
        """A message of the library's, with its positions as the file numbers its rows."""
        return re.sub(
            r"the row at position (\d+)", lambda m: f"row {self.rows[int(m[1])]}", message
        )

    @cached_property
    def digest(self) -> str:
        """Changes with any name, kind or value of `X` or `y`, but not with the file's format."""
        digest = hashlib.sha256()
        for name, values in [*self.X.items(), (self.y.name, self.y)]:
            kind = self.rules[name].kind if name in self.rules else "number"
            digest.update(repr((name, kind, values.tolist())).encode())
        return digest.hexdigest()


def open_file(path: Path, reading: Reading, expected: Iterable[str] = ()) -> Table:
    """Open a table as the flags say. Its header is likely to hold the `expected` names."""
    given = {name: value for name, value in vars(reading).items() if name != "drop_missing"}
    given["skip_rows"] = tuple(_row_numbers(reading.skip_rows or ()))
    return open_table(path, ReadOptions(**given), expected)


def _row_numbers(typed: Iterable[str]) -> Iterator[int]:
    for part in (part for item in typed for part in item.split(",")):
        match = re.fullmatch(r"\s*([0-9]{1,9})(?:-([0-9]{1,7}))?\s*", part)
        if not match or not (rows := range(int(match[1]), int(match[2] or match[1]) + 1)):
            raise InputError(f"--skip-rows {part!r} is not understood. Give rows such as 2,10-12.")
        yield from rows


def read_training(
    path: Path, roles: Roles, task: str | None, reading: Reading, output: Output
) -> Training:
    """Read the columns that have a role, and say how each was read."""
    table = open_file(path, reading, [roles.target])
    role_of, notes = assign(table, roles)
    target, *_ = role_of
    group = (typed := roles.group or roles.time) and table.column(typed)
    flags = [name for name, role in role_of.items() if role == "censored"]
    limited = None if task == "classification" else target
    columns = table.read(role_of, limits=limited, flags=flags)
    dropped = None
    if reading.drop_missing:
        columns, dropped = drop_missing(columns)
    filled = [
        n for n, role in role_of.items() if role not in ("target", *DESCRIBING) and n != group
    ]
    columns, empty = _usable(columns, target, [] if reading.drop_missing else filled)
    if empty:
        dropped = f"Left out {counted(len(empty), 'row')} with no {target!r}: {rows_phrase(empty)}."
    role_of, more = pooled(role_of, columns)
    notes += [*more, *suggestion(table, role_of, columns)]

    output.say(f"Read {counted(len(columns.frame), 'row')} of {path.name}:", "bold")
    width = max(map(len, role_of))
    wide = max(map(len, role_of.values()))
    for name, role in role_of.items():
        output.say(f"  {role:{wide}}  {name:{width}}  {columns.descriptions[name]}")
    output.results["rows"] = len(columns.frame)
    output.results["columns"] = {
        name: {"role": role, "read_as": columns.descriptions[name]}
        for name, role in role_of.items()
    }
    output.note(*table.notes, *notes)
    if dropped:
        output.warn(dropped)

    for name, role in role_of.items():
        numeric = role in ("member", *_PLACES, *DESCRIBING) or (role, task) == (
            "target",
            "regression",
        )
        if numeric and (kind := columns.rules[name].kind) in ("text", "date"):
            held = "labels" if kind == "text" else "dates"
            flags_of = {"member": "--members", "target": "--task regression"}
            flag = "--places" if role in _PLACES else flags_of.get(role, f"--{role}-column")
            raise InputError(f"{flag} needs numbers, but the column {name!r} holds {held}.")
    y = columns.frame[target]
    if task == "classification":
        y = _as_labels(y)
    elif task is None and y.dtype == float and 1 < y.nunique() <= min(_FEW_VALUES, len(y) / 4):
        output.warn(
            f"The target {target!r} has only {y.nunique()} different values, and is modelled as a "
            "quantity. If they are classes, pass --task classification."
        )
    inputs = [name for name, role in role_of.items() if role not in ("target", "group", "time")]
    describing = {f"{role}_column": name for name, role in role_of.items() if role in DESCRIBING}
    limits = [sides_name(target)] * columns.rules[target].limits
    for name in limits:
        if "censored_column" in describing:
            raise InputError(
                f"The cells of {target!r} mark their own limits. Drop --censored-column."
            )
        describing |= {"censored_column": name, "censoring": "both"}
        below, above = (int((columns.frame[name] == side).sum()) for side in (-1, 1))
        output.note(
            f"Cells of {target!r} such as <1 and >1 are read as censored: {below:,} lie below a "
            f"limit, and {above:,} above one."
        )
    return Training(
        X=columns.frame[inputs + limits],
        y=y,
        members=tuple(name for name, role in role_of.items() if role == "member"),
        describing=describing,
        rows=columns.rows,
        groups=columns.frame[group] if group else None,
        rules={name: columns.rules[name] for name in [*inputs, target]},
        roles={
            "effects": [name for name, role in role_of.items() if role == "effect"],
            "places": [n for place in _PLACES for n in role_of if role_of[n] == place] or None,
        },
        fill=not reading.drop_missing,
    )


def _usable(
    columns: Columns, target: str | None, filled: Collection[str]
) -> tuple[Columns, list[int]]:
    """The rows that have any `target`, and the others' numbers. Only `filled` may have gaps."""
    frame = columns.frame
    keep = frame[target].notna().to_numpy() if target and filled else np.ones(len(frame), bool)
    frame, kept = (part[keep].reset_index(drop=True) for part in (frame, columns.kept))
    if target and columns.rules[target].kind == "boolean" and not keep.all():
        frame[target] = frame[target].astype(bool)
    rest = replace(columns, frame=frame, kept=kept, rows=columns.rows[keep])
    gapless = {
        n: frame[n].fillna(0) if frame[n].dtype == float else 0.0 for n in filled if n in frame
    }
    refuse_missing(replace(rest, frame=frame.assign(**gapless)))
    return rest, columns.rows[~keep].tolist()


def _as_labels(y: pd.Series) -> pd.Series:
    """Whole numbers as integers, so that a class is called 1, not 1.0."""
    whole = y.dtype == float and ((y % 1 == 0) & (y.abs() < 2**53)).all()
    return y.astype("int64") if whole else y


def rules_of(fit: Predictor) -> dict[str, ColumnRule]:
    """How to read the fit's columns and its target, also if it was saved from Python."""
    schema = fit.data.schema
    rules = {column.name: ColumnRule(column.kind, column.levels) for column in schema.columns}
    for each in schema.effects:
        rules[each.name] = ColumnRule("date") if each.dated else ColumnRule("text", each.levels)
    rules |= dict.fromkeys(schema.extras, ColumnRule("number"))
    if (marks := schema.observation.censored_column) and schema.observation.censoring != "both":
        rules[marks] = ColumnRule("boolean")
    labels = ColumnRule("text", fit.classes) if fit.classes else ColumnRule("number")
    rules.setdefault(schema.target, labels)
    recorded = rules_from_record(fit.annotations.get("columns", {}))
    if schema.target in recorded and recorded[schema.target].limits:
        del rules[sides_name(schema.target)]
    return {name: recorded.get(name, rule) for name, rule in rules.items()}


def input_rules(fit: Predictor, table: Table, output: Output) -> dict[str, ColumnRule]:
    """The rules for the columns that a prediction reads from `table`."""
    rules = rules_of(fit)
    schema = fit.data.schema
    if schema.target not in schema.names:
        del rules[schema.target]
    rules.pop(schema.observation.censored_column or "", None)
    if (noise := schema.noise_column) is not None and find(noise, table.names) is None:
        del rules[noise]
        output.note(f"{table.path.name} has no column {noise!r}, so no measurement error is added.")
    return rules


def fillable(*datas: Data) -> list[str]:
    """The columns whose gaps every one of these fits would fill."""
    strict = {name for data in datas if not data.schema.imputer for name in data.schema.names}
    return [name for data in datas for name in data.schema.names if name not in strict]


def new_rows(
    table: Table,
    rules: Mapping[str, ColumnRule],
    keep: Iterable[str] | None,
    reading: Reading,
    output: Output,
    size: int = BLOCK_ROWS,
    filled: Collection[str] = (),
    target: str | None = None,
) -> Iterator[Columns]:
    """The usable rows, a block at a time. What was left out is said after the last."""
    total = 0
    dropped = 0
    first: list[int] = []
    for block in table.chunks(rules, keep=keep or (), size=size):
        complete = drop_missing(block)[0] if reading.drop_missing else block
        complete = _usable(complete, target, filled)[0]
        total = total + len(block.rows)
        dropped = dropped + len(block.rows) - len(complete.rows)
        if len(first) < 5 and len(complete.rows) < len(block.rows):
            first += sorted(set(block.rows.tolist()) - set(complete.rows.tolist()))[:5]
        yield complete
    output.note(*table.notes)
    if dropped:
        where = rows_phrase(first[:5]) + (" and more" if dropped > 5 else "")
        output.warn(
            f"Left out {dropped:,} of the {total:,} rows of {table.path.name}, for their missing "
            f"cells: {where}."
        )


def joined(blocks: Iterable[Columns]) -> Columns:
    """The blocks as one."""
    parts = list(blocks)
    return replace(
        parts[0],
        frame=pd.concat([part.frame for part in parts], ignore_index=True),
        rows=np.concatenate([part.rows for part in parts]),
        kept=pd.concat([part.kept for part in parts], ignore_index=True),
    )


def read_test(
    path: Path,
    rules: Mapping[str, ColumnRule],
    trained_on: pd.Series,
    group: str | None,
    filled: Collection[str],
    reading: Reading,
    output: Output,
) -> tuple[pd.DataFrame, pd.Series, pd.Series | None]:
    """Held-out inputs and targets, read by the training rules, and their groups."""
    table = open_file(path, reading, rules)
    keep = [found] if group and (found := find(group, table.names)) else []
    rows = joined(
        new_rows(table, rules, keep, reading, output, filled=filled, target=str(trained_on.name))
    )
    frame = rows.frame
    groups = rows.kept.iloc[:, 0].astype(str).str.strip() if keep else None
    if group and (groups is None or groups.nunique() < 2):
        groups = None
        output.warn(
            f"{path.name} has no column {group!r} with two groups or more, so its rows are taken "
            "as independent, and the standard errors may be far too small. Add that column."
        )
    if len(frame) < 2:
        raise InputError(f"{path.name} has {counted(len(frame), 'row')}. --test needs at least 2.")
    y = frame.pop(trained_on.name)
    if rules[trained_on.name].kind == "text" and len(unknown := y[~y.isin(trained_on)].unique()):
        raise InputError(
            f"{path.name} has the class {listed(unknown)}, which the training rows lack. "
            "Add rows of it to them, or leave it out."
        )
    return frame, _as_labels(y) if trained_on.dtype.kind == "i" else y, groups


def check_test(path: Path, X: pd.DataFrame, y: pd.Series, data: Data) -> None:
    """Refuse test rows that cannot be predicted, or that are just the training rows again."""
    classes = data.schema.classes
    rows = data.schema.encode(X)
    observed = pd.Index(classes, dtype=object).get_indexer(y.astype(object)) if classes else y
    if np.array_equal(rows.x, data.x) and np.array_equal(observed, data.observed):
        raise InputError(f"{path.name} holds the training rows. Give --test other rows.")
    try:
        if not classes:
            data.schema.observation.check(str(y.name), y.to_numpy(), rows.censored)
    except InputError as error:
        raise InputError(f"In {path.name}: {error}") from error
