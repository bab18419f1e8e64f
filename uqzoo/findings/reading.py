"""Findings on how a table was read: what was assumed of its layout, and what was left out."""

from collections.abc import Sequence

from uqzoo.base.audience import option
from uqzoo.base.errors import counted, listed, rows_phrase
from uqzoo.findings.finding import Words, kind


@kind("note")
def encoding_assumed(encoding: str) -> Words:
    """A text file is not Unicode, and was read as Western text."""
    return Words(
        f"Read the text as {encoding}.", f"If names look wrong, pass {option('encoding', ...)}."
    )


@kind("note")
def sheet_read(sheet: str) -> Words:
    """Which of a workbook's several sheets was read."""
    return Words(f"Read the sheet {sheet!r}.")


@kind("note")
def header_found(row: int) -> Words:
    """The column names are not in the first row."""
    return Words(f"Took the column names from row {row}.")


@kind("note")
def row_names_assumed() -> Words:
    """The header has no name above the first column, as R writes it."""
    return Words("The header is one name short, so the first cells name the rows.")


@kind("note")
def unit_rows_left_out(rows: Sequence[int]) -> Words:
    """Rows of units or notes lie beneath the column names."""
    return Words(f"Left out {rows_phrase(rows)}: units or notes beneath the names.")


@kind("note")
def comment_rows_left_out(rows: Sequence[int]) -> Words:
    """Comments lie among the data. `rows` are the first few."""
    return Words(f"Left out {rows_phrase(rows, count=False)}: remarks.")


@kind("note")
def total_rows_left_out(rows: Sequence[int]) -> Words:
    """Totals or averages lie below the data."""
    return Words(f"Left out {rows_phrase(rows, count=False)}: totals or averages below the data.")


@kind("note")
def empty_column_left_out(column: str) -> Words:
    """A column has no values."""
    return Words(f"Left out {column!r}: it is empty.")


@kind("note")
def constant_left_out(column: str) -> Words:
    """An input has one value, so the rows say nothing of its effect."""
    return Words(f"Left out {column!r}: it is the same in every row.")


@kind("warning")
def constant_changed(column: str, value: str) -> Words:
    """New rows have another value of an input that was constant in training."""
    return Words(
        f"{column!r} was {value} in every training row, so the predictions ignore that it has "
        "other values here.",
        "Fit again with rows in which it varies.",
    )


@kind("note")
def legend_left_out(first: int, last: int) -> Words:
    """Lines of text stand below the table, after an empty row."""
    rows = f"row {first}" if first == last else f"rows {first} to {last}"
    return Words(f"Left out {rows}: text below the table.")


@kind("note")
def trailing_words_left_out(first: int, last: int, example: str) -> Words:
    """Some rows end in a remark that stands under no column name."""
    rows = f"row {first}" if first == last else f"rows from {first} to {last}"
    return Words(f"Left out words after the last column, such as {example!r}, in {rows}.")


@kind("note")
def identifier_left_out(column: str, reason: str) -> Words:
    """A column seems to name or number the rows, and is not an input."""
    return Words(
        f"Left out {column!r}: {reason}.",
        f"If it is a real input, list it in {option('features', ...)}.",
    )


@kind("note")
def serial_number_used(column: str) -> Words:
    """An input counts 1, 2, 3 and so on."""
    return Words(
        f"Used {column!r} as an input, though it looks like a serial number.",
        f"If it only numbers the rows, list the real inputs in {option('features', ...)}.",
    )


@kind("note")
def column_pooled(column: str, labels: int) -> Words:
    """A column has too many labels to encode, and gets a random effect."""
    return Words(
        f"{column!r} has {labels:,} labels, too many to encode, so each gets a pooled effect."
    )


@kind("note")
def effects_suggested(columns: Sequence[str]) -> Words:
    """Columns look like groups, and have no random effect."""
    verb = "looks" if len(columns) == 1 else "look"
    return Words(
        f"{listed(columns, 4)} {verb} like groups.",
        f"With {option('effects', columns[0])}, levels with few rows borrow from the others, and "
        "new ones are predicted.",
    )


@kind("warning")
def incomplete_rows_left_out(dropped: int, rows: int, account: str) -> Words:
    """Training rows with missing values were left out, as asked."""
    return Words(f"Left out {dropped} of {counted(rows, 'row')}: {account}.")


@kind("warning")
def missing_targets_left_out(target: str, rows: Sequence[int]) -> Words:
    """Training rows have no target."""
    return Words(f"Left out {counted(len(rows), 'row')} with no {target!r}: {rows_phrase(rows)}.")


@kind("warning")
def new_rows_left_out(table: str, dropped: int, rows: int, first: Sequence[int]) -> Words:
    """New rows or test rows were left out for their missing values."""
    more = " and more" if dropped > len(first) else ""
    return Words(
        f"Left out {dropped:,} of the {rows:,} rows of {table}, for their missing cells: "
        f"{rows_phrase(first)}{more}."
    )


@kind("note")
def noise_column_absent(table: str, column: str) -> Words:
    """New rows lack the column of measurement errors."""
    return Words(f"{table} has no column {column!r}, so no measurement error is added.")


@kind("warning")
def test_groups_absent(table: str, column: str) -> Words:
    """The test rows have no groups, though the training rows do."""
    return Words(
        f"{table} has no column {column!r} with two groups or more, so its rows are taken as "
        "independent, and the standard errors may be far too small.",
        "Add that column.",
    )
