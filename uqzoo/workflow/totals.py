"""Totals of predictions: each group's total and mean, from joint draws."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array, chunks
from uqzoo.base.errors import InputError, counted
from uqzoo.base.labels import as_trained
from uqzoo.base.progress import Progress
from uqzoo.findings.groups import totals_by_unmodelled_column
from uqzoo.models.gp.prediction import MAX_JOINT_ROWS
from uqzoo.tables import open_table, write_table
from uqzoo.workflow.job import Reading
from uqzoo.workflow.log import Log
from uqzoo.workflow.new_rows import (
    imputable,
    input_rules,
    read_blocks,
)
from uqzoo.workflow.predictions import Request, input_flags, warn_of_flags

_DRAWS = 2000
#: The rows that are drawn at once.
_BATCH = 500
#: The most rows that one reading of the file leaves waiting in memory.
_WAITING = 200_000
#: A group's label, and some or all of its rows.
type Piece = tuple[str, pd.DataFrame]
#: Reads the file, and gives each block's inputs and its rows' groups.
type Reader = Callable[[], Iterator[tuple[pd.DataFrame, pd.Series]]]


def write_totals(
    fit: Predictor,
    request: Request,
    data: Path,
    by: str,
    reading: Reading,
    out: Path,
    log: Log,
) -> None:
    """Write one row for each group, or for each group and class."""
    table = open_table(data, reading, fit.data.schema.names)
    rules = input_rules(fit, table, log)
    by = table.column(by)

    def read(said: Log | None = None) -> Iterator[tuple[pd.DataFrame, pd.Series]]:
        imputed = imputable(*fit.model_average.tables)
        said = said or Log()  # a second reading has nothing new to say
        for block in read_blocks(table, rules, [by], reading, said, imputed=imputed):
            # The reader has already matched an input's labels to its levels.
            labels = block.frame[by] if by in rules and rules[by].kind == "text" else block.kept[by]
            yield block.frame, as_trained(labels)

    sizes: Counter[str] = Counter()
    for _, labels in read(log):
        sizes.update(labels)
    if not sizes:
        raise InputError(f"{data.name} has no rows, so there is nothing to total.")
    label, most = sizes.most_common(1)[0]
    latent = any(m.model.draws_rows_together() for m in fit.model_average.members.values())
    if latent and most > MAX_JOINT_ROWS:
        raise InputError(
            f"The group {label!r} has {most:,} rows, and this model's function ties at most "
            f"{MAX_JOINT_ROWS:,} together. Total by smaller groups, or use linear or bnn."
        )
    fit.model_average.check_total(most)
    totals = _Totals(fit, request, sizes, MAX_JOINT_ROWS if latent else _BATCH)
    with Progress(data.name, log.listener.progress).stage("drawing each group", len(sizes)) as step:
        for some in _passes(sizes):
            for _ in totals.add(read, some):
                step()
    result = pd.concat([totals.done[label] for label in sizes]).assign(grade=request.grade)
    name = f"{by}_" if by in result else by
    write_table(out, result.rename_axis(name).reset_index())
    log.facts |= {"rows": sizes.total(), "groups": len(sizes), "level": request.level}
    log.facts |= {"columns": [name, *result], "files": {"totals": out}}
    log.say(f"Wrote the totals of {counted(len(sizes), 'group')} to {out}.", bold=True)
    log.note(
        f"Each is the {'median' if fit.data.schema.logged else 'mean'} of {_DRAWS:,} joint draws, "
        f"with their central {100 * request.level:g}% interval. Rows share the model's doubt and "
        "their groups' effects."
    )
    if by not in rules and len(sizes) > 1:
        log.tell(totals_by_unmodelled_column(by))
    warn_of_flags(totals.flagged, sizes.total(), log)


def _passes(sizes: Counter[str]) -> Iterator[set[str]]:
    """Sets of groups that are small enough to wait in memory for their last rows."""
    ends = np.cumsum([min(size, MAX_JOINT_ROWS) for size in sizes.values()]) // _WAITING
    labels = np.array(list(sizes), dtype=object)
    return (set(labels[ends == number]) for number in np.unique(ends))


def _batches(pieces: list[Piece]) -> Iterator[list[Piece]]:
    """Consecutive pieces, as many at a time as fit in one batch, and at least one."""
    batch: list[Piece] = []
    size = 0
    for label, rows in pieces:
        if batch and size + len(rows) > _BATCH:
            yield batch
            batch = []
            size = 0
        batch.append((label, rows))
        size += len(rows)
    if batch:
        yield batch


@dataclass
class _Totals:
    """The running sums. A group of more than `whole` rows is drawn in pieces."""

    fit: Predictor
    request: Request
    sizes: Counter[str]
    whole: int
    done: dict[str, pd.DataFrame] = field(default_factory=dict)
    flagged: Counter[str] = field(default_factory=Counter)
    _sums: dict[str, tuple[Array, pd.Series]] = field(default_factory=dict)
    _pieces: int = 0

    def add(self, read: Reader, wanted: set[str]) -> Iterator[str]:
        """Draw the `wanted` groups in one reading of the file, and give each as it is done."""
        waiting = defaultdict(list)
        for X, labels in read():
            ready: list[Piece] = []
            for label, index in labels.groupby(labels, sort=False).indices.items():
                if label not in wanted:
                    continue
                waiting[label].append(X.iloc[index])
                is_complete = sum(map(len, waiting[label])) == self.sizes[label]
                if is_complete or self.sizes[label] > self.whole:
                    rows = pd.concat(waiting.pop(label))
                    ready += [(label, rows.iloc[i]) for i in chunks(len(rows), self.whole)]
            for batch in _batches(ready):
                yield from self._draw(batch)

    def _draw(self, batch: list[Piece]) -> Iterator[str]:
        X = pd.concat([rows for _, rows in batch], ignore_index=True)
        X.index += self._pieces * MAX_JOINT_ROWS  # rows with no label must not meet by their index
        draws = self.fit.model_average.joint_rvs(X, _DRAWS, seed=0, piece=self._pieces)
        flags = pd.DataFrame(
            {"rows": 1, "outside": self.fit.outside(X), **input_flags(self.fit, X)}
        )
        self._pieces += 1
        start = 0
        self.flagged.update(flags.sum().to_dict())
        for label, rows in batch:
            own = slice(start, start + len(rows))
            start += len(rows)
            summed = [draws[:, own]]
            if self.fit.classes:
                summed = [draws[:, own] == code for code in range(len(self.fit.classes))]
            sums, counts = self._sums.pop(label, (0.0, 0))
            sums = sums + np.array([values.sum(axis=1) for values in summed])
            counts = counts + flags[own].sum()
            if counts["rows"] < self.sizes[label]:
                self._sums[label] = sums, counts
            else:
                self.done[label] = self._summary(label, sums, counts)
                yield label

    def _summary(self, label: str, sums: Array, counts: pd.Series) -> pd.DataFrame:
        tail = (1 - self.request.level) / 2
        centre = np.median if self.fit.data.schema.logged else np.mean
        lower, upper = np.quantile(sums, [tail, 1 - tail], axis=1, method="inverted_cdf")
        total = {"": centre(sums, axis=1), "_lower": lower, "_upper": upper}
        columns = {
            **({"class": list(map(str, self.fit.classes))} if self.fit.classes else {}),
            "rows": counts["rows"],
            **{f"total{end}": values for end, values in total.items()},
            **{f"mean{end}": values / counts["rows"] for end, values in total.items()},
            **{f"p_above_{v:.15g}": (sums > v).mean(axis=1) for v in self.request.above},
            **counts.drop("rows"),
        }
        return pd.DataFrame(columns, index=[label] * len(sums))
