"""Deciding what a training column holds."""

import re

import pandas as pd

from uqzoo.tables.cells import MISSING_LABELS, Cells
from uqzoo.tables.dates import from_serials, is_date, to_dates
from uqzoo.tables.labels import BOOLEANS, find_levels
from uqzoo.tables.names import fold
from uqzoo.tables.numbers import UNIT, has_unit, is_number, to_hours, units_of
from uqzoo.tables.period_codes import holds_periods
from uqzoo.tables.rules import ColumnRule

_FEW_LEVELS = 12


def infer_rule(
    cells: Cells, missing: tuple[str, ...], *, as_text: bool, groups: bool = False
) -> ColumnRule:
    """The rule for a whole column.

    `as_text` is the user's word that it holds labels. One that names `groups` does too, unless
    they are dates.
    """
    as_text = as_text or bool(cells.order)  # the levels of a Categorical are as it declares them
    present = cells.present(missing)
    kind = _kind(present)
    if present.text.empty and cells.text[cells.text.str.fullmatch(r"\*+")].nunique() > 1:
        kind = "text"  # ratings, since there are no numbers for the stars to stand in for
    if kind != "text" and not as_text and (kind == "date" or not groups):
        if kind == "hours":
            return ColumnRule("number", missing=missing, hours=True)
        return ColumnRule(kind, missing=missing, durations=cells.durations, zone=cells.zone)
    # Said of what is plainly text, `as_text` can only mean that "NA", "aa" and "Aa" are labels.
    absent = {""} if as_text and kind == "text" else MISSING_LABELS
    if groups and kind != "text":  # among numbers, a dash or None is no label
        missing = (*missing, *sorted({*cells.text.drop(present.text.index).str.strip()} - absent))
    levels = find_levels(cells.text, absent.union(missing), cells.order)
    return ColumnRule("text", levels, missing=missing, verbatim=as_text)


def _kind(cells: Cells) -> str:
    """The kind of most cells, so that a stray word is refused instead of changing the kind."""
    text = cells.text
    if cells.labels:
        return "text"
    if cells.durations:
        return "number"
    if holds_periods(cells):
        return "date"
    numbers = is_number(text)
    if text.empty or _mostly(text, numbers):
        return "date" if _is_compact_date(cells) or _is_serial_date(cells) else "number"
    if text.str.lower().isin(BOOLEANS).mean() > 0.9:
        return "boolean"
    if text.str.fullmatch(r"[0-2][0-9]\.00\.00").mean() > 0.05:
        return "hours"  # no date has a month 00
    if _mostly(text, is_date(text)):
        return "date"
    if text.str.contains(":", regex=False).mean() > 0.9 and _is_timed(cells):
        return "hours"
    quantities = numbers | has_unit(text)
    if quantities.mean() < 0.5:
        return "text"
    # 39.1 mm is a number in the wrong form, but 1.5Fin beside 2Story is a label.
    amounts = text[quantities]
    units = units_of(amounts)
    known = all(map(UNIT.fullmatch, units))
    many = amounts.nunique() > _FEW_LEVELS
    fractions = amounts.str.contains("[0-9][.,][0-9]").any()
    spaced = len(units) == 1 and amounts.str.contains("[0-9] ").all()
    if many:
        return "number" if known or fractions or len(units) == 1 else "text"
    return "number" if fractions and (known or spaced) else "text"


def _is_timed(cells: Cells) -> bool:
    """Whether cells with colons are times, unlike the ratios 1:20 and 10:26:26."""
    text = cells.text
    if to_hours(text).notna().mean() <= 0.9 or text.str.fullmatch("1:..").all():
        return False
    if text.str.contains("[mM]").any():
        return True
    if text.str.count(":").nunique() > 1:
        return False  # 18:00 beside 1:00:10 may be minutes
    rounded = text.str.fullmatch(r"\d+:(00|15|30|45|\d\d:00)").mean() > 0.9
    clock = rounded or text.str.contains(r"^0|\.").any()
    named = re.search("time|hour|clock|start|end|duration|zeit|heure|hora", fold(cells.name))
    return bool(clock or named or text.nunique() > _FEW_LEVELS)


def _mostly(text: pd.Series, chosen: pd.Series) -> bool:
    """Whether the chosen cells are the majority, of all cells or of the distinct ones."""
    return bool(chosen.mean() >= 0.5 or text[chosen].nunique() > max(text[~chosen].nunique(), 2))


def _is_serial_date(cells: Cells) -> bool:
    """Whether the column is named as dates are, and holds a spreadsheet's numbers for them."""
    words = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cells.name))
    is_named = re.search(r"\b((?<!to )(birth)?date(time)?|\w*datum|fecha|dob|birthday)\b", words)
    if not (is_named or words == "born"):
        return False
    dates = from_serials(cells.text)
    # R, SAS and Stata count days from 1970 or 1960, so that theirs all fall before 1970 here.
    return bool(dates.notna().mean() > 0.5 and 1970 <= dates.max().year < 2100)


def _is_compact_date(cells: Cells) -> bool:
    """Whether the column holds dates like 20240131, and is named accordingly."""
    return bool(
        re.search(r"date|datum|fecha|day|time|week|month|period|^d[st]$", fold(cells.name))
        and not cells.text.empty
        and cells.text.str.fullmatch("[0-9]{8}").all()
        and to_dates(cells.text, None).notna().mean() > 0.9
    )
