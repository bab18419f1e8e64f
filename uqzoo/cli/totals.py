"""The work of `predict --total-by`: each group's total and mean, from joint draws."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array, chunks
from uqzoo.base.errors import InputError, counted
from uqzoo.base.progress import Progress
from uqzoo.cli.flags import Reading
from uqzoo.cli.output import Output, Silent
from uqzoo.cli.predictions import Request, lacks, warn_of_flags
from uqzoo.cli.reading import fillable, input_rules, new_rows, open_file
from uqzoo.models.gp.prediction import MAX_JOINT_ROWS
from uqzoo.tables import write_table

_DRAWS = 2000
#: The rows that are drawn at once, and the most that one reading of the file leaves waiting.
_BATCH = 500
_WAITING = 200_000
#: Reads the file, and gives each block's inputs and its rows' groups.
type Reader = Callable[[], Iterator[tuple[pd.DataFrame, pd.Series]]]


def write_totals(
    fit: Predictor,
    request: Request,
    data: Path,
    by: str,
    reading: Reading,
    out: Path,
    output: Output,
) -> None:
    """Write one row for each group, or for each group and class."""
    table = open_file(data, reading, fit.data.schema.names)
    rules = input_rules(fit, table, output)
    by = table.column(by)

    def read(said: Output | None = None) -> Iterator[tuple[pd.DataFrame, pd.Series]]:
        filled = fillable(*fit.model_average.tables)
        said = said or Silent()
        for block in new_rows(table, rules, [by], reading, said, filled=filled):
            labels = block.frame[by] if by in rules and rules[by].kind == "text" else block.kept[by]
            yield block.frame, labels.astype(object).fillna("").astype(str).str.strip()

    sizes: Counter[str] = Counter()
    for _, labels in read(output):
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
    totals = _Totals(fit, request, sizes, MAX_JOINT_ROWS if latent else _BATCH)
    with Progress(data.name, output.progress).stage("drawing each group", len(sizes)) as step:
        for some in _passes(sizes):
            for _ in totals.add(read, some):
                step()
    result = pd.concat([totals.done[label] for label in sizes]).assign(grade=request.grade)
    name = f"{by}_" if by in result else by
    write_table(out, result.rename_axis(name).reset_index())
    output.results |= {"rows": sizes.total(), "groups": len(sizes), "level": request.level}
    output.results |= {"columns": [name, *result], "files": {"totals": out}}
    output.say(f"Wrote the totals of {counted(len(sizes), 'group')} to {out}.", "bold")
    output.note(
        f"Each is the {'median' if fit.data.schema.logged else 'mean'} of {_DRAWS:,} joint draws, "
        f"with their central {100 * request.level:g}% interval. Rows share the model's doubt and "
        "their effects. Any other error that they share makes these intervals too narrow."
    )
    warn_of_flags(totals.flagged, sizes.total(), output)


def _passes(sizes: Counter[str]) -> Iterator[set[str]]:
    """Sets of groups that are small enough to wait in memory for their last rows."""
    ends = np.cumsum([min(size, MAX_JOINT_ROWS) for size in sizes.values()]) // _WAITING
    labels = np.array(list(sizes), dtype=object)
    return (set(labels[ends == number]) for number in np.unique(ends))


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
        ready = list[tuple[str, pd.DataFrame]]()
        for X, labels in read():
            for label, index in labels.groupby(labels, sort=False).indices.items():
                if label in wanted:
                    waiting[label].append(X.iloc[index])
                    if (
                        sum(map(len, waiting[label])) == self.sizes[label]
                        or self.sizes[label] > self.whole
                    ):
                        rows = pd.concat(waiting.pop(label))
                        ready += [(label, rows.iloc[i]) for i in chunks(len(rows), self.whole)]
            ends = np.cumsum([len(rows) for _, rows in ready])
            batch: list[tuple[str, pd.DataFrame]] = []
            for place, piece in enumerate(ready):
                batch.append(piece)
                following = ends[min(place + 1, len(ready) - 1)] - ends[place]
                if not following or sum(len(rows) for _, rows in batch) + following > _BATCH:
                    yield from self._draw(batch)
                    batch = []
            ready.clear()

    def _draw(self, batch: list[tuple[str, pd.DataFrame]]) -> Iterator[str]:
        X = pd.concat([rows for _, rows in batch], ignore_index=True)
        X.index += self._pieces * MAX_JOINT_ROWS  # rows with no label must not meet by their index
        draws = self.fit.model_average.joint_rvs(X, _DRAWS, seed=0, piece=self._pieces)
        flags = pd.DataFrame({"rows": 1, "outside": self.fit.outside(X), **lacks(self.fit, X)})
        self._pieces = self._pieces + 1
        start = 0
        self.flagged.update(flags.sum().to_dict())
        for label, rows in batch:
            own = slice(start, start + len(rows))
            start = start + len(rows)
            each = [draws[:, own] == code for code in range(len(self.fit.classes))]
            sums, counts = self._sums.pop(label, (0.0, 0))
            sums = sums + np.array([values.sum(axis=1) for values in each or [draws[:, own]]])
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
