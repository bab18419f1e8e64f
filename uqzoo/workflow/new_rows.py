"""Reading new rows and test rows by the rules of the training columns."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from uqzoo.api.predictor import Predictor
from uqzoo.base.audience import numbering_rows, option
from uqzoo.base.errors import InputError, counted, listed
from uqzoo.base.labels import as_trained, positions
from uqzoo.data.columns import differs_from, refuse_rows
from uqzoo.data.rows import Data
from uqzoo.findings.reading import (
    constant_changed,
    new_rows_left_out,
    noise_column_absent,
    test_groups_absent,
)
from uqzoo.tables import ColumnRule, Columns, Table, drop_missing, rules_from_record
from uqzoo.tables.cells import BLOCK_ROWS
from uqzoo.tables.limits import sides_name
from uqzoo.tables.names import find
from uqzoo.workflow.job import Reading, TableSource
from uqzoo.workflow.log import Log
from uqzoo.workflow.training_rows import as_labels, open_source, usable_rows

#: How many of the rows that were left out are named.
_NAMED_ROWS = 5


class HeldOutRows(NamedTuple):
    """A test table's name, inputs and targets, any groups, and the numbers of its rows."""

    name: str
    X: pd.DataFrame
    y: pd.Series
    groups: pd.Series | None
    rows: list[int]


def rules_of(fit: Predictor) -> dict[str, ColumnRule]:
    """How to read the fit's columns and its target, also if it was saved from Python."""
    schema = fit.data.schema
    rules = {column.name: ColumnRule(column.kind, column.levels) for column in schema.columns}
    for each in (each for each in schema.factors if each.name not in rules):
        rules[each.name] = ColumnRule("date") if each.dated else ColumnRule("text", each.levels)
    rules |= dict.fromkeys(schema.extras, ColumnRule("number"))
    marks = schema.observation.censored_column
    if marks and schema.observation.censoring != "both":
        rules[marks] = ColumnRule("boolean")
    labels = ColumnRule("text", fit.classes) if fit.classes else ColumnRule("number")
    rules.setdefault(schema.target, labels)
    recorded = rules_from_record(fit.annotations.get("columns", {}))
    if schema.target in recorded and recorded[schema.target].limits:
        del rules[sides_name(schema.target)]
    rules = {name: recorded.get(name, rule) for name, rule in rules.items()}
    for name, rule in rules.items():
        # An older file does not say which numbers were durations, and read them all in seconds.
        is_duration = schema.durations is None or name in schema.durations
        if rule.kind == "number" and is_duration and not rule.hours:
            rules[name] = replace(rule, durations=True)
        elif rule.kind == "date" and name not in recorded and name in schema.names:
            rules[name] = replace(rule, years=_years(fit.X[name]))
    return rules


def _years(dates: pd.Series) -> tuple[int, ...]:
    years = pd.to_datetime(dates, errors="coerce", format="ISO8601").dt.year
    return int(years.min()), int(years.max())


def input_rules(fit: Predictor, table: Table, log: Log) -> dict[str, ColumnRule]:
    """The rules for the columns that a prediction reads from `table`."""
    rules = rules_of(fit)
    schema = fit.data.schema
    if schema.target not in schema.names:
        del rules[schema.target]
    rules.pop(schema.observation.censored_column or "", None)
    rules.pop(schema.observation.weight_column or "", None)
    noise = schema.noise_column
    if noise is not None and find(noise, table.names) is None:
        del rules[noise]
        log.tell(noise_column_absent(table.name, noise))
    for name, value in schema.constants.items():
        if name in table.names and _changes(table, name, value):
            log.tell(constant_changed(name, str(value)))
    return rules


def _changes(table: Table, name: str, constant: object) -> bool:
    """Whether a column that was constant in training has any other value here."""
    blocks = table.chunks({}, keep=[name])
    cells = (block.kept[name].dropna().drop_duplicates() for block in blocks)
    return any(differs_from(values[values.astype(str) != ""], constant) for values in cells)


def imputable(*datas: Data) -> list[str]:
    """The columns whose missing values every one of these fits would impute."""
    strict = {name for data in datas if not data.schema.imputer for name in data.schema.names}
    return [name for data in datas for name in data.schema.names if name not in strict]


def read_blocks(
    table: Table,
    rules: Mapping[str, ColumnRule],
    keep: Iterable[str] | None,
    reading: Reading,
    log: Log,
    size: int = BLOCK_ROWS,
    imputed: Collection[str] = (),
    target: str | None = None,
) -> Iterator[Columns]:
    """The usable rows, a block at a time. What was left out is logged after the last."""
    total = 0
    dropped = 0
    first: list[int] = []
    for block in table.chunks(rules, keep=keep or (), size=size):
        usable = drop_missing(block)[0] if reading.drop_missing else block
        usable = usable_rows(usable, target, imputed)
        left_out = block.rows[~np.isin(block.rows, usable.rows)]
        total += len(block.rows)
        dropped += len(left_out)
        first += left_out[: _NAMED_ROWS - len(first)].tolist()
        yield usable
    log.tell(*table.notes)
    if dropped:
        log.tell(new_rows_left_out(table.name, dropped, total, first))


def concatenate(blocks: Iterable[Columns]) -> Columns:
    """The blocks as one."""
    parts = list(blocks)
    return replace(
        parts[0],
        frame=pd.concat([part.frame for part in parts], ignore_index=True),
        rows=np.concatenate([part.rows for part in parts]),
        kept=pd.concat([part.kept for part in parts], ignore_index=True),
    )


def read_test(
    source: TableSource,
    rules: Mapping[str, ColumnRule],
    trained_on: pd.Series,
    group: str | None,
    imputed: Collection[str],
    reading: Reading,
    log: Log,
    weights: str | None = None,
) -> HeldOutRows:
    """A test table, read as the training table was. `trained_on` is the training target.

    If it lacks the column of `weights`, each of its rows counts once.
    """
    table = open_source(source, "test", reading, rules)
    if weights and find(weights, table.names) is None:
        rules = {name: rule for name, rule in rules.items() if name != weights}
    target = str(trained_on.name)
    group_column = find(group, table.names) if group else None
    keep = [group_column] if group_column else []
    blocks = read_blocks(table, rules, keep, reading, log, imputed=imputed, target=target)
    rows = concatenate(blocks)
    groups = None
    if group and keep:
        groups = as_trained(rows.kept.iloc[:, 0], rules[group].levels if group in rules else ())
    if group and (groups is None or groups.nunique() < 2):
        groups = None
        log.tell(test_groups_absent(table.name, group))
    X = rows.frame
    if len(X) < 2:
        raise InputError(
            f"{table.name} has {counted(len(X), 'row')}. {option('test', ...)} needs at least 2."
        )
    y = X.pop(target)
    if trained_on.dtype.kind == "i":
        y = as_labels(y)
    return HeldOutRows(table.name, X, y, groups, rows.rows.tolist())


def check_test(test: HeldOutRows, data: Data) -> None:
    """Refuse test rows that cannot be predicted, or that are just the training rows again."""
    classes = data.schema.classes
    rows = data.schema.encode(test.X)
    observed = test.y
    if classes:
        observed = positions(test.y, classes, data.schema.target)
        if unknown := test.y[observed < 0].unique().tolist():
            remedy = "Add rows of it to them, or leave it out."
            if data.schema.observation.is_ordered:
                remedy = f"Pass {option('levels', ...)} with every level."
            raise InputError(
                f"{test.name} has the class {listed(unknown)}, which the training rows lack. "
                + remedy
            )
    if np.array_equal(rows.x, data.x) and np.array_equal(observed, data.observed):
        raise same_rows_error(test.name)
    if classes:
        return
    with _naming_rows(test):
        data.schema.observation.check(str(test.y.name), test.y.to_numpy(), rows.per_row)


def refuse_unseen_ends(test: HeldOutRows, data: Data) -> None:
    """Refuse a test row at 0 or 1, if a gamma or a beta would learn that there is no such row."""
    observation = data.schema.observation
    if observation.support.inflated:
        y = test.y.to_numpy()
        unseen = np.setdiff1d(observation.support.bounds, observation.inflated_at)
        remedy = (
            "No training row has that value, so this family holds it to be impossible. Train on "
            f"some such rows, or leave {option('noise')} out."
        )
        with _naming_rows(test):
            refuse_rows(str(test.y.name), y, np.isin(y, unseen), remedy)


@contextmanager
def _naming_rows(test: HeldOutRows) -> Iterator[None]:
    """An error names the test table, and a row as that table does."""
    try:
        with numbering_rows(test.rows):
            yield
    except InputError as error:
        raise InputError(f"In {test.name}: {error}") from error


def same_rows_error(name: str) -> InputError:
    """The refusal of a test table that is the training table."""
    return InputError(f"{name} holds the training rows. Give {option('test', ...)} other rows.")
