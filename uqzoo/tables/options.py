"""What a user can say about a file when its contents are ambiguous."""

import io
from dataclasses import dataclass

from uqzoo.base.audience import option, quoted_option
from uqzoo.base.errors import InputError, check_choice

DATE_ORDERS = ("dmy", "mdy", "ymd")
_SPELT_OUT = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": "."}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Whatever is left unset is worked out from its contents.

    Parameters
    ----------
    delimiter : str, optional
        One character, or "tab", "space", "comma" or "semicolon".
    decimal : {".", ","}, optional
        The decimal mark; also "point" or "comma". The other mark may then group thousands.
    encoding : str, optional
        A Python codec name, such as "cp1250".
    header_row : int, optional
        The row that holds the column names, counted from 1.
    skip_rows : tuple of int
        Rows to leave out, counted from 1.
    sheet : str or int, optional
        The name of an Excel sheet, or its position counted from 1.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of the parts of a date such as 01/02/2024.
    text : tuple of str
        Names or patterns of columns that hold labels, whatever they look like.
    missing : tuple of str
        Further spellings of a missing value, such as "-999".
    """

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    skip_rows: tuple[int, ...] = ()
    sheet: str | int | None = None
    date_order: str | None = None
    text: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("delimiter", "decimal"):
            given = getattr(self, name)
            object.__setattr__(self, name, _SPELT_OUT.get(given, given))
        for name in ("skip_rows", "text", "missing"):
            given = getattr(self, name)
            alone = isinstance(given, str | int)
            object.__setattr__(self, name, (given,) if alone else tuple(given or ()))

        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(
                f"{quoted_option('delimiter', self.delimiter)} cannot be used. "
                "Give one character, such as ';', or the word tab or space."
            )
        if self.decimal is not None:
            check_choice(option("decimal"), self.decimal, ".,")
        if self.date_order is not None:
            check_choice(option("date_order"), self.date_order, DATE_ORDERS)
        if any(row is not None and row < 1 for row in (self.header_row, *self.skip_rows)):
            raise InputError(
                f"{option('header_row', ...)} and {option('skip_rows', ...)} count the rows of "
                "the file from 1."
            )
        if self.encoding is not None:
            try:
                io.TextIOWrapper(io.BytesIO(), encoding=self.encoding)
            except LookupError:
                raise InputError(
                    f"{quoted_option('encoding', self.encoding)} is not known. "
                    "Try utf-8, utf-16 or cp1252."
                ) from None
