"""Excel workbooks, in the xlsx and the older xls format."""

import datetime as dt
import io
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from uqzoo.base.audience import option, quoted_option
from uqzoo.base.errors import InputError, did_you_mean, listed
from uqzoo.findings import reading
from uqzoo.tables import sizes
from uqzoo.tables.cells import Native
from uqzoo.tables.grid import Grid
from uqzoo.tables.names import find
from uqzoo.tables.options import ReadOptions

_AS_CSV = "Save the table as CSV or Parquet."


class _Sheet(NamedTuple):
    visible: bool
    rows: Callable[[], Iterable[Iterable[object]]]


def open_excel(path: Path, options: ReadOptions, expected: Sequence[str], *, legacy: bool) -> Grid:
    """Open one sheet of a workbook. Formulas give the values that were last saved."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            size = path.stat().st_size if legacy else _unpacked_size(path)
            sizes.check_size(path.name, size, sizes.MAX_WORKBOOK_BYTES, "bytes, unpacked", _AS_CSV)
            sheets = _xls_sheets(path) if legacy else _xlsx_sheets(path)
            name = _choose(sheets, options.sheet)
            rows = [[_spell(value) for value in row] for row in _bounded(sheets[name])]
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged workbook fails anywhere in the zip and XML layers
        raise InputError(
            f"{path.name} cannot be read as an Excel workbook ({error}). It may be damaged, "
            "protected by a password or of another format. Save it again as xlsx or CSV."
        ) from error
    grid = Grid(lambda: enumerate(rows, start=1), options, expected=expected)
    if len(sheets) > 1:
        grid.notes.insert(0, reading.sheet_read(name))
    return grid


def _unpacked_size(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        return sum(item.file_size for item in archive.infolist())


def _bounded(sheet: _Sheet) -> Iterator[list[object]]:
    """A sheet's rows. One stray cell far to the right makes a long row of a few bytes."""
    count = 0
    for row in map(list, sheet.rows()):
        count += len(row) or 1
        sizes.check_size("The sheet", count, sizes.MAX_SHEET_CELLS, "cells", _AS_CSV)
        yield row


def _choose(sheets: dict[str, _Sheet], wanted: str | int | None) -> str:
    names = list(sheets)
    if wanted is None:
        filled = [
            name
            for name, sheet in sheets.items()
            if sheet.visible and any(_spell(value) for row in _bounded(sheet) for value in row)
        ]
        if len(filled) > 1:
            raise InputError(
                f"The sheets {listed(filled)} all hold data. "
                f"Choose one with {option('sheet', ...)}."
            )
        return (filled or names)[0]
    name = find(wanted, names) if isinstance(wanted, str) else None
    if name is not None:
        return name
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    given = quoted_option("sheet", str(wanted))
    raise InputError(f"{given} is not in the workbook. {did_you_mean(wanted, names)}")


def _spell(value: object) -> str:
    """A cell as text, from which a number or a date can be had back exactly."""
    match value:
        case None:
            return ""
        case bool():
            return str(value)
        case int() | float():
            return Native(repr(value).removesuffix(".0"))
        case dt.date():
            return Native(str(value).removesuffix(" 00:00:00"))
        case dt.timedelta():
            sign = "-" if value.total_seconds() < 0 else ""
            minutes, seconds = divmod(abs(value.total_seconds()), 60)
            return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(value)


def _xlsx_sheets(path: Path) -> dict[str, _Sheet]:
    import openpyxl

    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    if not book.worksheets:  # openpyxl finds none under the Strict format's namespace
        raise InputError(
            f"{path.name} has no sheet that can be read, as when it is saved as Strict Open XML. "
            "Save it as an ordinary Excel Workbook (xlsx), or as CSV."
        )
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs record too small a range
    return {
        sheet.title: _Sheet(
            sheet.sheet_state == "visible", partial(sheet.iter_rows, values_only=True)
        )
        for sheet in book.worksheets
    }


def _xls_sheets(path: Path) -> dict[str, _Sheet]:
    import xlrd

    book = xlrd.open_workbook(file_contents=path.read_bytes(), logfile=io.StringIO())

    def value(cell: xlrd.sheet.Cell) -> object:
        match cell.ctype:
            case xlrd.XL_CELL_DATE:
                moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
                return moment.time() if cell.value < 1 else moment
            case xlrd.XL_CELL_BOOLEAN:
                return bool(cell.value)
            case xlrd.XL_CELL_ERROR:
                return "#N/A"  # the cell's value is an error code, which would pass for a number
        return cell.value

    def rows(sheet: xlrd.sheet.Sheet) -> Iterator[Iterable[object]]:
        return (map(value, row) for row in sheet.get_rows())

    return {sheet.name: _Sheet(not sheet.visibility, partial(rows, sheet)) for sheet in book}
