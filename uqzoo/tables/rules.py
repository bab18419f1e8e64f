"""The record of how training columns were read, by which new files are read too."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from uqzoo.base.errors import InputError, check_choice

type Level = str | int | float | bool

KINDS = ("number", "boolean", "text", "date")


@dataclass(frozen=True)
class ColumnRule:
    """How to read one column.

    Attributes
    ----------
    kind : {"number", "boolean", "text", "date"}
    levels : tuple
        The labels of a text column, as the training data spelt them.
    date_order : str, optional
        The order of day, month and year, which a new file follows unless the user gives another.
    decimal : str, optional
        The training file's decimal mark. A new file may have the other one.
    missing : tuple of str
        The user's own spellings of a missing value.
    verbatim : bool
        Whether the user asked for its labels as they are written, so that none were merged.
    limits : bool
        Whether a number may be a limit, such as <0.5. A second column then says which are.
    hours : bool
        Whether a number may be a time of day, such as 18:30, which is read in hours.
    durations : bool
        Whether the numbers were stored as lengths of time, which are read in seconds.
    years : tuple of int
        The first and the last year of the dates, which give a two-digit year its century.
    zone : str
        The time zone in which the dates were stored, whose wall clock a season follows.
    """

    kind: str
    levels: tuple[Level, ...] = ()
    date_order: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    verbatim: bool = False
    limits: bool = False
    hours: bool = False
    durations: bool = False
    years: tuple[int, ...] = ()
    zone: str = ""

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, KINDS)
        object.__setattr__(self, "levels", tuple(self.levels))
        object.__setattr__(self, "missing", tuple(self.missing))
        object.__setattr__(self, "years", tuple(self.years))


def rules_to_record(rules: Mapping[str, ColumnRule]) -> dict[str, dict[str, Any]]:
    """The rules as plain values that JSON can hold."""
    return {
        name: {
            field: list(value) if isinstance(value, tuple) else value
            for field, value in asdict(rule).items()
            if value
        }
        for name, rule in rules.items()
    }


def rules_from_record(record: Mapping[str, str | Mapping[str, Any]]) -> dict[str, ColumnRule]:
    """The rules that `rules_to_record` wrote, or rules from just a kind and any levels.

    Examples
    --------
    >>> rules = rules_from_record({"x": "number", "site": {"kind": "text", "levels": ["A", "B"]}})
    >>> rules["site"].levels
    ('A', 'B')
    """
    try:
        return {
            name: ColumnRule(entry) if isinstance(entry, str) else ColumnRule(**entry)
            for name, entry in record.items()
        }
    except TypeError as error:
        raise InputError(
            f"The record of how the training file was read is not understood ({error}). "
            "Upgrade uqzoo, or fit the model again."
        ) from error
