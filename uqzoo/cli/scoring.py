"""How fits are scored, which is saved with them, and the comparison as a command shows it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from uqzoo.api.advice import answer_from
from uqzoo.api.comparison import caveats_in
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import first_sentence
from uqzoo.cli.exits import explain, stop_if_interrupted
from uqzoo.cli.output import Output, plain
from uqzoo.validation.holdout import HeldOut, held_out


@dataclass(frozen=True, eq=False)
class Scoring:
    """The arguments that `compare` and `report` share. With none, scoring is by LOO."""

    groups: pd.Series | None = None
    folds: int | None = None
    test: tuple[pd.DataFrame, pd.Series] | None = None
    test_groups: pd.Series | None = None
    #: Whether the `groups` are times.
    timed: bool = False

    @property
    def units(self) -> Any:
        """What cross-validation holds out together."""
        return {"time" if self.timed else "groups": self.groups}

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
        record: dict[str, Any] = {"folds": self.folds} | ({"timed": True} if self.timed else {})
        for name in ("groups", "test_groups"):
            if (labels := getattr(self, name)) is not None:
                record[name] = _columns(labels.to_frame())
        if self.test is not None:
            record["test"] = {"X": _columns(self.test[0]), "y": _columns(self.test[1].to_frame())}
        return record

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """What `record` wrote."""
        groups, test, units = (record.get(name) for name in ("groups", "test", "test_groups"))
        return cls(
            groups=groups and pd.DataFrame(groups).iloc[:, 0],
            folds=record.get("folds"),
            test=test and (pd.DataFrame(test["X"]), pd.DataFrame(test["y"]).iloc[:, 0]),
            test_groups=units and pd.DataFrame(units).iloc[:, 0],
            timed=record.get("timed", False),
        )


def _columns(frame: pd.DataFrame) -> dict[str, list[Any]]:
    return {
        name: [
            None if pd.isna(v) else v.isoformat() if isinstance(v, pd.Timestamp) else v
            for v in values.tolist()
        ]
        for name, values in frame.items()
    }


def as_rows(table: pd.DataFrame) -> pd.DataFrame:
    """The comparison with the names as its first column."""
    return pd.DataFrame(table).rename_axis("model").reset_index()


def _show_accuracy(
    table: pd.DataFrame, fits: Mapping[str, Predictor], scoring: Scoring, output: Output
) -> None:
    accuracy = {}
    shown = []
    for name in table.index[np.isfinite(table["elpd"])]:
        held = held_out(fits[name], **scoring.arguments)
        accuracy[name] = float(np.mean(held.predictive.mode() == held.y.to_numpy()))
        shown.append(f"{name} {accuracy[name]:.1%}" + " (unreliable)" * held.in_doubt)
    output.results["accuracy"] = accuracy
    if shown:
        output.say(f"Held-out accuracy: {', '.join(shown)}.")


def show_comparison(
    table: pd.DataFrame,
    fits: Mapping[str, Predictor],
    scoring: Scoring,
    output: Output,
    weights: Mapping[str, float] | None = None,
) -> None:
    """Print the answer, the table and the verdict. `weights` are those of a saved blend."""
    try:
        output.answer(answer_from(table, fits, scoring.arguments))
    except Exception as error:  # the table is still worth having
        stop_if_interrupted()
        output.warn(f"The summary could not be made. {explain(error)[0]}")
    lines = []
    best = table.attrs["best"]
    for name, row in table.iterrows():
        numbers = [f"{row[column]:.1f}" for column in ("elpd", "se", "elpd_diff", "dse")]
        numbers.append(f"{weights[name] if weights else row['weight']:.2f}")
        lines.append(
            [name, row["grade"], *(n.replace("nan", "-") for n in numbers), row["scored_by"]]
        )
    output.table(["model", "grade", "elpd", "se", "elpd_diff", "dse", "weight", "scored by"], lines)
    output.say(table.attrs["verdict"], "bold")
    if len(table) > 1:
        mixture = "the saved blend" if weights else "the mixture that predicts these rows best"
        output.say(f"weight is each model's share of {mixture}. It is not a probability.")
    if fits[table.index[0]].classes:
        _show_accuracy(table, fits, scoring, output)
    output.note(*(note.message for note in caveats_in(table, about_evidence=False)))
    for name in table.index:
        _show_doubts(name, table, fits[name], held_out(fits[name], **scoring.arguments), output)
    checked = bool((table["sampling_ok"] & table["elpd_ok"]).all())
    output.results |= {
        "verdict": table.attrs["verdict"],
        "best": best,
        "grade": table.attrs["grade"],
        "reasons": table.attrs["reasons"],
        "trusted": checked and table.attrs["grade"] == "sound",
        "comparison": plain(as_rows(table).to_dict("records")),
    }


def _show_doubts(
    name: str, table: pd.DataFrame, fit: Predictor, held: HeldOut, output: Output
) -> None:
    """Warn about the model to use. Doubt about any other is a footnote, without its remedies."""
    members = fit.model_average.members.values()
    found = [finding for member in members for finding in member.findings]
    output.findings(found)
    reasons = [r for r in table.attrs["reasons"][name] if r not in {f.message for f in found}]
    if table.attrs["best"] in (name, None):
        for reason in reasons:
            output.warn(f"{name}: {reason}")
        notes = [held.note] * (held.note not in reasons) + [
            n for m in members for n in m.plan.notes
        ]
        output.note(*(f"{name}: {note}" for note in notes if note))
    elif reasons:
        output.note(f"{name} ({table['grade'][name]}): {' '.join(map(first_sentence, reasons))}")
