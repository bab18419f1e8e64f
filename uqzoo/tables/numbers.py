"""Numbers, with either decimal mark and with or without thousands separators."""

import re

import pandas as pd
import pyarrow as pa

from uqzoo.tables.cells import Cells

_PLAIN = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"
# Not NFKC, which would turn 10² into 102.
_TO_ASCII = str.maketrans(
    {chr(0xFEE0 + code): chr(code) for code in range(0x21, 0x7F)}
    | {"−": "-", "–": "-", "’": "'", "\xa0": " ", "\u2009": " ", "\u202f": " ", "∞": "inf"}
    | dict.fromkeys("\0\u200b\u200e\u200f\ufeff", "")
)
_AMOUNT = r"[$€£¥<>~]? ?[-+]?[0-9][0-9.,: ]*"
_SYMBOL = (
    r"(?:[kcdmµμunpMGh]?(?:m|g|s|l|L|Pa|N|J|W|V|A|K|Hz|eV|mol|bar|h|t|S)|%|[°º][CF]?|deg ?[CFK]?"
    r"|degrees?|pp[mbt]v?|psu|min|sec|hours?|hr|years?|yr|days?|d|ft|in|lbs?|oz|mph|USD|EUR|[$€£])"
    r"(?:\^?[-+]?[1-4]|⁻?[¹²³])?"
)
#: A unit, such as mg/L or umol m-2 s-1, or anything in brackets.
UNIT = re.compile(
    rf"\(\D.*\)|\[\D.*\]|{_SYMBOL}(?:[ .·*]{_SYMBOL}){{0,5}}(?:/[\w^./ -]+)?"
    rf"|\D.{{0,30}} [a-z]{{1,3}}\^?-[1-3]|[a-z]{{3,20}}/[a-z]+"
)
_CLOCK = r"(?i)^([0-9]{1,4}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))? ?(?:([ap])\.?m\.?)?$"


def to_numbers(text: pd.Series, mark: str) -> pd.Series:
    """Read cells with `mark` as their decimal mark. What is no such number gives NaN."""
    plain = text.str.fullmatch(_PLAIN if mark == "." else r"[-+]?[0-9]+")
    if not plain.all():
        text = text.where(plain, _respell(text[~plain], mark))
    return pd.Series(
        pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False), index=text.index
    )


def is_number(text: pd.Series) -> pd.Series:
    """Which cells are numbers with one decimal mark or the other."""
    found = to_numbers(text, ".").notna()
    return found if found.all() else found | to_numbers(text, ",").notna()


def has_unit(text: pd.Series) -> pd.Series:
    """Which cells are like 39.1 mm, $5, 12% or 10:30: a quantity, but not a bare number."""
    return text.str.fullmatch(_AMOUNT + r"(?:[^0-9]{1,8}[23]?)?")


def units_of(text: pd.Series) -> list[str]:
    """The different things that follow the number in such cells."""
    return [unit for unit in text.str.replace(f"^{_AMOUNT}", "", regex=True).unique() if unit]


def to_hours(text: pd.Series) -> pd.Series:
    """Read 18:30, 6:30 PM, 18:30:00 and 18.30.00 as 18.5. Others, such as 45:10, give NaN."""
    sign = 1 - 2 * text.str.startswith("-").astype(float)
    text = text.str.removeprefix("-")
    parts = text.str.replace(r"^(..)\.(..)\.(..)$", r"\1:\2:\3", regex=True).str.extract(_CLOCK)
    hour, minute, second = (parts[i].astype(float) for i in range(3))
    valid = (hour <= 12) | (parts[3].isna() & ((hour <= 24) | second.notna()))
    hour = hour.where(parts[3].isna(), hour % 12 + 12 * parts[3].isin(["p", "P"]))
    return sign * (hour + minute / 60 + second.fillna(0) / 3600).where(valid)


def marked(cells: Cells) -> pd.Series:
    """The cells whose value may depend on the decimal mark."""
    return cells.text[~cells.native & cells.text.str.contains("[.,．，]")]


def shown_mark(text: pd.Series) -> str | None:
    """The decimal mark that most cells prove: 12,5 proves one, and 1,234 proves nothing."""
    text = text.str.lstrip("<>=≤≥ ")
    point, comma = (int(to_numbers(text, mark).notna().sum()) for mark in ".,")
    if point == comma:
        return None
    return "." if point > comma else ","


def read_numbers(cells: Cells, mark: str) -> pd.Series:
    """Read cells that are all present. What is not a number gives NaN."""
    if mark == "." or not cells.native.any():
        return to_numbers(cells.text, mark)
    return to_numbers(cells.text, mark).where(~cells.native, to_numbers(cells.text, "."))


def _respell(text: pd.Series, mark: str) -> pd.Series:
    """Numbers as a program would write them, and NaN for the rest."""
    if text.str.contains("[^ -~]").any():
        text = text.str.translate(_TO_ASCII).str.strip()
    text = text.str.replace(r"^\(([0-9.,' ]+)\)$", r"-\1", regex=True)
    text = text.str.replace(r"^([0-9.,' ]+)-$", r"-\1", regex=True)
    text = text.str.replace(r"^([-+]?[0-9]*\.[0-9]+)[dD]([-+][0-9]+)$", r"\1e\2", regex=True)
    group = "[, ']" if mark == "." else "[. ']"
    thousands = rf"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    grouped = text.str.fullmatch(rf"[-+]?(?:{thousands}{lakhs})(?:[{mark}][0-9]*)?")
    if grouped.any():
        text = text.where(~grouped, text.str.replace(group, "", regex=True))
    if mark == ",":
        text = text.where(~text.str.contains(".", regex=False)).str.replace(",", ".", regex=False)
    return text.where(text.str.fullmatch(_PLAIN, na=False))
