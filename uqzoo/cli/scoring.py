"""How fits are scored, which is saved with them, and the comparison as a command shows it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from uqzoo.api.predictor import Predictor
from uqzoo.cli.output import Output, plain
from uqzoo.validation.holding import held_out


@dataclass(frozen=True, eq=False)
class Scoring:
    """The arguments that `compare` and `report` share. With none, scoring is by LOO."""

    groups: pd.Series | None = None
    folds: int | None = None
    test: tuple[pd.DataFrame, pd.Series] | None = None

    @property
    def arguments(self) -> dict[str, Any]:
        """For `compare` and `report`. A test table takes the place of cross-validation."""
        return {"test": self.test} if self.test else {"groups": self.groups, "folds": self.folds}

    def record(self) -> dict[str, Any]:
        """Plain values that JSON can hold."""
        record: dict[str, Any] = {"folds": self.folds}
        if self.groups is not None:
            record["groups"] = _columns(self.groups.to_frame())
        if self.test is not None:
            record["test"] = {"X": _columns(self.test[0]), "y": _columns(self.test[1].to_frame())}
        return record

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """What `record` wrote."""
        groups, test = record.get("groups"), record.get("test")
        return cls(
            groups=groups and pd.DataFrame(groups).iloc[:, 0],
            folds=record.get("folds"),
            test=test and (pd.DataFrame(test["X"]), pd.DataFrame(test["y"]).iloc[:, 0]),
        )


def _columns(frame: pd.DataFrame) -> dict[str, list[Any]]:
    return {
        name: [v.isoformat() if isinstance(v, pd.Timestamp) else v for v in values.tolist()]
        for name, values in frame.items()
    }


def as_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The comparison with the names as its first column."""
    return pd.DataFrame(table).rename_axis("model").reset_index()


def _show_accuracy(
    table: pd.DataFrame, fits: Mapping[str, Predictor], scoring: Scoring, output: Output
) -> None:
    accuracy, shown = {}, []
    for name in table.index[np.isfinite(table["elpd"])]:
        held = held_out(fits[name], **scoring.arguments)
        accuracy[name] = float(np.mean(held.predictive.mode() == held.y.to_numpy()))
        shown.append(f"{name} {accuracy[name]:.1%}" + ("" if held.reliable else " (unreliable)"))
    output.results["accuracy"] = accuracy
    if shown:
        output.say(f"Held-out accuracy: {', '.join(shown)}.")


def _approximations(fit: Predictor) -> list[str]:
    return [note for member in fit.committee.members.values() for note in member.plan.notes]


def show_comparison(
    table: pd.DataFrame, fits: Mapping[str, Predictor], scoring: Scoring, output: Output
) -> None:
    """Print the table, the verdict and every reason for doubt."""
    lines = []
    for name, row in table.iterrows():
        doubts = {"sampling": not row["sampling_ok"], "score": not row["elpd_ok"]}
        numbers = [f"{row[column]:.1f}" for column in ("elpd", "se", "elpd_diff", "dse")]
        doubted = ", ".join(what for what, found in doubts.items() if found)
        lines.append([name, *numbers, f"{row['weight']:.2f}", row["scored_by"], doubted or "none"])
    output.table(
        ["model", "elpd", "se", "elpd_diff", "dse", "weight", "scored by", "doubts"], lines
    )
    output.say(table.attrs["verdict"], "bold")
    if fits[table.index[0]].classes:
        _show_accuracy(table, fits, scoring, output)
    for note in table.attrs["notes"]:
        output.note(note)
    for name, row in table.iterrows():
        remarks = row["notes"]
        for problem in fits[name].sampling_problems:
            output.warn(f"{name}: {problem}")
            remarks = remarks.replace(problem, "")
        if remarks := " ".join(remarks.split()):
            (output.note if row["elpd_ok"] else output.warn)(f"{name}: {remarks}")
        output.note(*(f"{name}: {note}" for note in _approximations(fits[name])))
    output.results |= {
        "verdict": table.attrs["verdict"],
        "best": table.index[0],
        "trusted": bool((table["sampling_ok"] & table["elpd_ok"]).all()),
        "comparison": plain(as_rows(table).to_dict("records")),
    }
