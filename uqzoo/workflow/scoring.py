"""How fits are scored, which is saved with them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd


@dataclass(frozen=True, eq=False)
class Scoring:
    """The arguments that `compare` and `report` share. With none, scoring is by LOO."""

    groups: pd.Series | None = None
    folds: int | None = None
    test: tuple[pd.DataFrame, pd.Series] | None = None
    test_groups: pd.Series | None = None
    #: Whether the `groups` are times.
    timed: bool = False
    #: The distinct times in each of the last stretches, if only those are scored.
    horizon: int | None = None

    @property
    def units(self) -> dict[str, Any]:
        """What cross-validation holds out together, as a keyword."""
        if self.timed:
            return {"time": self.groups, "horizon": self.horizon}
        return {"groups": self.groups}

    @property
    def is_given(self) -> bool:
        """Whether folds or test rows take the place of LOO."""
        return bool(self.folds or self.test)

    @property
    def arguments(self) -> dict[str, Any]:
        """For `compare` and `report`. A test table takes the place of cross-validation."""
        if self.test:
            return {"test": self.test, "groups": self.test_groups}
        return {**self.units, "folds": self.folds}

    def record(self) -> dict[str, Any]:
        """Plain values that JSON can hold."""
        record: dict[str, Any] = {"folds": self.folds}
        if self.timed:
            record["timed"] = True
        if self.horizon:
            record["horizon"] = self.horizon
        for name in ("groups", "test_groups"):
            labels = getattr(self, name)
            if labels is not None:
                record[name] = _columns(labels.to_frame())
        if self.test is not None:
            record["test"] = {"X": _columns(self.test[0]), "y": _columns(self.test[1].to_frame())}
        return record

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """What `record` wrote."""
        groups = record.get("groups")
        test = record.get("test")
        units = record.get("test_groups")
        return cls(
            groups=groups and pd.DataFrame(groups).iloc[:, 0],
            folds=record.get("folds"),
            test=test and (pd.DataFrame(test["X"]), pd.DataFrame(test["y"]).iloc[:, 0]),
            test_groups=units and pd.DataFrame(units).iloc[:, 0],
            timed=record.get("timed", False),
            horizon=record.get("horizon"),
        )


def _columns(frame: pd.DataFrame) -> dict[str, list[Any]]:
    return {name: [_plain(value) for value in column.tolist()] for name, column in frame.items()}


def _plain(value: Any) -> Any:
    if pd.isna(value):
        return None
    return value.isoformat() if isinstance(value, pd.Timestamp) else value


def as_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The comparison with the names as its first column."""
    return pd.DataFrame(table).rename_axis("model").reset_index()
