"""The limits on a file's size. Each is checked before anything that large is built."""

from uqzoo.base.errors import InputError

MAX_COLUMNS = 20_000
MAX_LINE = 1 << 24
#: Of the rows that are read whole, for training.
MAX_ROWS = 10_000_000
MAX_CELLS = 100_000_000
MAX_UNPACKED_BYTES = 10**9
MAX_WORKBOOK_BYTES = 3 * 10**8
MAX_SHEET_CELLS = 20_000_000
_BLOCK_CELLS = 2_000_000


def check_size(subject: str, size: int, limit: int, unit: str, remedy: str) -> None:
    """Refuse a size that is past its limit."""
    if size > limit:
        raise InputError(f"{subject} has more than the limit of {limit:,} {unit}. {remedy}")


def check_columns(subject: str, columns: int) -> None:
    """Refuse a table that is too wide."""
    remedy = "Save only the columns that you need, with one observation to a row."
    check_size(subject, columns, MAX_COLUMNS, "columns", remedy)


def rows_per_block(rows: int, columns: int) -> int:
    """`rows`, or fewer where so many would fill the memory."""
    return min(rows, _BLOCK_CELLS // max(columns, 1))
