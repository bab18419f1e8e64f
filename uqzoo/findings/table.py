"""Findings in a training table, whatever the model."""

from collections.abc import Mapping, Sequence

from uqzoo.base.audience import for_audience, option, row_at
from uqzoo.base.errors import counted, listed
from uqzoo.findings.finding import Words, kind


@kind("warning")
def duplicate_rows(
    duplicates: int, rows: int, target: str, position: int, original: int, counted_again: bool
) -> Words:
    if counted_again:
        treatment = "All of them count"
        remedy = "If they were entered by mistake, remove them. If they are separate measurements"
    else:
        treatment = "Each counts once"
        remedy = "If they are separate measurements that happen to agree"
    return Words(
        f"{duplicates:,} of {rows:,} rows repeat an earlier row in every input and in {target!r}, "
        f"as {row_at(position)} does {row_at(original)}.",
        f"{treatment}, and no fold parts them. {remedy}, pass {option('count_copies', True)}.",
    )


@kind("caution")
def fill_code(column: str, value: str, rows: int, low: float, high: float) -> Words:
    action = for_audience(
        library=f"replace it with NaN, or pass --missing={value} on the command line",
        run=f"pass missing=[{value!r}]",
        shell=f"pass --missing={value}",
    )
    return Words(
        f"{column!r} is {value} in {counted(rows, 'row')}, and otherwise lies between {low:.4g} "
        f"and {high:.4g}.",
        f"If {value} stands for a missing value, {action}.",
    )


@kind("caution")
def off_resolution(target: str, resolution: float, rows: int, example: float) -> Words:
    return Words(
        f"{target!r} lies between the steps of its resolution, {resolution:g}, in "
        f"{counted(rows, 'row')}, as {example:.7g} does. Predictions are for values rounded to "
        "that step.",
        "Round it so, or give the step that it really has.",
    )


@kind("caution")
def target_leak(column: str, target: str, rows: int) -> Words:
    return Words(
        f"The input {column!r} gives {target!r} all but exactly, in all {rows:,} rows checked.",
        "If it is derived from the target, or is not known beforehand, the scores are far too "
        "good: leave it out.",
    )


@kind("caution")
def joint_target_leak(columns: Sequence[str], target: str, rows: int) -> Words:
    return Words(
        f"Together, the inputs {listed(columns)} give {target!r} all but exactly, in all "
        f"{rows:,} rows checked.",
        "If one is derived from the target, or is not known beforehand, the scores are far too "
        "good: leave it out.",
    )


@kind("caution")
def single_group(effect: str) -> Words:
    return Words(
        f"All rows have one level of {effect!r}, so its effect cannot be told from the intercept, "
        "and the doubt about a new level is the prior's.",
        "Add groups.",
    )


@kind("caution")
def singleton_groups(effect: str) -> Words:
    return Words(
        f"Every level of {effect!r} has one row, so its effect cannot be told from the noise: "
        "only their sum is known.",
        "Leave the effect out, or repeat some levels.",
    )


@kind("caution")
def identical_groupings(first: str, second: str) -> Words:
    return Words(
        f"{first!r} and {second!r} group the rows alike, so their effects cannot be told apart: "
        "only their sum is known.",
        "Leave one out.",
    )


@kind("warning")
def identifier_input(column: str, values: int, rows: int) -> Words:
    return Words(
        f"The input {column!r} has {values:,} different values in {rows:,} rows, and looks like "
        "an identifier.",
        "Unless it measures something, leave it out.",
    )


@kind("note")
def imputed_cells(rows: int, cells: Mapping[str, int]) -> Words:
    names = sorted(cells, key=lambda name: -cells[name])
    shown = ", ".join(f"{cells[name]:,} in {name!r}" for name in names[:6])
    if len(names) > 6:
        shown += f", and more in {counted(len(names) - 6, 'other column')}"
    return Words(
        f"Filled the empty cells of {counted(rows, 'row')} from their other inputs: {shown}. "
        "Such rows get wider predictions."
    )


@kind("note")
def missing_level(level: str, columns: Sequence[str]) -> Words:
    return Words(f"An empty cell is a level of its own, {level!r}, in {listed(columns, 6)}.")


@kind("note")
def unlabelled_groups(effect: str, rows: int) -> Words:
    return Words(f"Took each row with no {effect!r} for a group of its own: {rows:,} in all.")


@kind("note")
def collinear_inputs(
    column: str, sources: Sequence[str], remainder: float, others: Sequence[str]
) -> Words:
    more = f", and the like holds for {listed(others, 4)}" if others else ""
    return Words(
        f"The input {column!r} follows from {listed(sources, 4)} but for {remainder:.1g} of its "
        f"sd{more}. Their separate effects mean little.",
        "If a difference is what matters, make it an input.",
    )


@kind("warning")
def incomplete_rows_dropped(dropped: int, rows: int) -> Words:
    return Words(f"Dropped {dropped} of {rows} rows, which have missing or infinite cells.")
