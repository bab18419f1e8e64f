"""Dates, with or without a time of day."""

import datetime
import re
from collections.abc import Sequence

import pandas as pd

from uqzoo.tables.cells import TEXT

_ISO = (
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
    r"(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?(?:Z|[-+][0-9]{2}(?::?[0-9]{2})?)?)?"
)
POSIX_FIRST_YEAR = 1969
_SPREADSHEET_EPOCH = pd.Timestamp("1899-12-30")
_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    spelling: number
    for number, name in enumerate(_NAMES.split(), start=1)
    for spelling in (name, name[:3], name[:4])
}
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:[.,]\d+)?)?"
    r"\s*(?P<half>[ap]m)?\s*(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<y>(?:1[89]|20)\d\d)"
_FORMS = [
    re.compile(form + _TIME)
    for form in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
        r"(?P<a>\d\d?)[-/](?P<b>\d\d?)[-/](?P<c>\d{4}|\d\d)",
        r"(?P<a>\d\d?)\. ?(?P<b>\d\d?)\. ?(?P<c>\d{4})",
        r"(?P<a>\d\d)\.(?P<b>\d\d)\.(?P<c>\d\d)",  # 1.2.10 is more likely a version
        _YEAR + r"[-/](?P<m>0[1-9]|1[0-2])",
        _YEAR + r"[- ]?m(?P<m>0?[1-9]|1[0-2])",
        _YEAR + r"[- ](?P<m>[a-z]{3,9})",
        _YEAR + r"[-/ :]?q(?P<q>[1-4])",
        r"q(?P<q>[1-4])[-/ ]?" + _YEAR,
        _YEAR + r"[- ]?w(?P<w>0[1-9]|[1-4]\d|5[0-3])",
        r"(?P<m>0?[1-9]|1[0-2])/" + _YEAR,
        r"(?P<m>0[1-9]|1[0-2])-" + _YEAR,
        r"(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?P<d>\d\d)",
        _WEEKDAY + _DAY + r"\.?[- /]?(?P<m>[a-z]{3,9})[.,]?[- /]?(?P<y>\d{4}|\d\d)",
        _WEEKDAY + r"(?P<m>[a-z]{3,9})\.? " + _DAY + r",? (?P<y>\d{4})",
        r"(?P<m>[a-z]{3,9})\.?[- ](?P<y>\d{4})",
    )
]


def to_dates(text: pd.Series, order: str | None, first_year: int = POSIX_FIRST_YEAR) -> pd.Series:
    """Read cells as dates. If any has a zone, all are given in UTC, and say so.

    What is no date gives NaT, as does a date like 01/02/2024 when `order` is None. A two-digit
    year falls in the hundred years from `first_year`.
    """
    iso = text.str.fullmatch(_ISO)
    if not iso.all():
        rest = text[~iso]
        spelt = {value: _as_iso(value, order, first_year) for value in rest.unique()}
        text = text.where(iso, rest.map(spelt).astype(TEXT))
    # Cut to microseconds, as one finer time would narrow the range of years for all the cells.
    text = text.str.replace(r"(\.[0-9]{6})[0-9]+", r"\1", regex=True)
    moments = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    zoned = text.str.contains(r":[0-9.]+(?:Z|[-+][0-9:]+)$", na=False).any()
    return moments.dt.as_unit("us") if zoned else moments.dt.tz_localize(None).dt.as_unit("us")


def from_serials(text: pd.Series) -> pd.Series:
    """Read a spreadsheet's day numbers, such as 45323.5, as dates. Anything else gives NaT."""
    serials = text.where(text.str.fullmatch(r"[0-9]{4,5}(?:[.,][0-9]+)?"))
    days = serials.str.replace(",", ".", regex=False).astype(float)
    return (_SPREADSHEET_EPOCH + pd.to_timedelta((days * 86_400).round(), "s")).dt.as_unit("us")


def is_date(text: pd.Series) -> pd.Series:
    """Which cells have the shape of a date, whether or not that day exists."""
    shaped = [value for value in text.unique() if _as_iso(value, "dmy") is not None]
    return text.isin(shaped)


def needs_order(text: pd.Series) -> pd.Series:
    """The cells like 01/02/2024, which do not say which part is the day."""
    return text[text.str.match(r"[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.] ?[0-9]{2}")]


def best_orders(text: pd.Series, orders: Sequence[str]) -> list[str]:
    """Those of the `orders` under which the most cells are real dates."""
    valid = {order: to_dates(text, order).notna().sum() for order in orders}
    return [order for order in orders if valid[order] == max(valid.values())]


def _as_iso(value: str, order: str | None, first_year: int = POSIX_FIRST_YEAR) -> str | None:
    lowered = value.lower()
    match = next(filter(None, (form.fullmatch(lowered) for form in _FORMS)), None)
    if match is None:
        return None
    part = match.groupdict()
    if "w" in part:  # an ISO week goes by its Monday, and the first holds 4 January
        fourth = datetime.date(int(part["y"]), 1, 4)
        return str(fourth + datetime.timedelta(7 * (int(part["w"]) - 1) - fourth.weekday()))
    if "q" in part:
        part["m"] = str(3 * int(part["q"]) - 2)
    if "a" in part:
        if order is None or (order == "ymd" and len(part["c"]) == 4):
            return None
        part |= zip(order, (part["a"], part["b"], part["c"]), strict=True)
    month = int(part["m"]) if part["m"].isdecimal() else _MONTHS.get(part["m"])
    if month is None or len(part["y"]) == 1:
        return None
    year = int(part["y"])
    if len(part["y"]) == 2:
        year = first_year + (year - first_year) % 100
    date = f"{year:04}-{month:02}-{int(part.get('d', 1)):02}"
    if part["hour"] is None:
        return date
    hour = int(part["hour"])
    if part["half"] and hour <= 12:
        hour = hour % 12 + (12 if part["half"] == "pm" else 0)
    second = (part["second"] or "").replace(",", ".")
    zone = part["zone"] or ""
    if zone.isalpha():
        zone = "Z"
    return f"{date}T{hour:02}:{part['minute']}{second}{zone}"
