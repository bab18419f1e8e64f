"""A page on a fit's predictions for new rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from uqzoo.api.answer import Answer
from uqzoo.api.answer_wording import LIMITS, amount, rare_class_sentences
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import counted
from uqzoo.base.files import replacing
from uqzoo.diagnostics.plots import checks, grids, style
from uqzoo.diagnostics.plots.predictions import NAMES, measure_label, strokes, target_label
from uqzoo.diagnostics.plots.style import ALARM, KINDS, styled, tint
from uqzoo.diagnostics.report import page
from uqzoo.diagnostics.report.captions import CAPTIONS
from uqzoo.diagnostics.report.page import (
    Block,
    Section,
    Text,
    as_given,
    attempt,
    named_scores,
    percent,
    plot,
)
from uqzoo.findings import messages
from uqzoo.validation import baselines
from uqzoo.validation.calibration import calibration_of
from uqzoo.validation.calibration_tests import faults
from uqzoo.validation.holdout import held_out
from uqzoo.validation.rare_class import rare_classes

_PLOTTED = 200


@dataclass(frozen=True)
class NewRows:
    """A file's `total` rows: a random `sample`, its targets `y`, and the first that are `outside`.

    The tables are indexed by their rows in the file. `beyond` counts all that are outside.
    """

    name: str
    total: int
    sample: pd.DataFrame
    y: pd.Series
    outside: pd.DataFrame
    beyond: int


def write_page(
    fit: Predictor, rows: NewRows, level: float, notes: Sequence[str], path: Path
) -> None:
    """Write one HTML file, which opens offline."""
    target = fit.data.schema.target
    health = fit.health
    some = rows.sample.iloc[grids.some(len(rows.sample), _PLOTTED)]
    sentences = [
        f"{counted(rows.total, 'prediction')} of {target}, from a fit that is graded "
        f"{health.grade}.",
        *_doubt(fit, some, level),
        f"{rows.beyond:,} of them lie outside the training data, where it may be sure and wrong."
        if rows.beyond
        else "All of them lie within the training data.",
    ]
    lead: list[Block] = [Text("\n".join(health.reasons), warning=True)] if health.reasons else []
    lead += [plot("Where the doubt comes from", CAPTIONS["new split"], _plot_split, fit, some)]
    if notes:
        lead.append(Text(" ".join(notes)))
    sections = [Section("doubt", "The doubt", [], lead)]
    if rows.beyond:
        sections.append(
            Section(
                "outside",
                "Outside the data",
                [],
                attempt("These rows", lambda: _outside(fit, rows)),
            )
        )
    if rows.y.count() > 1:
        scores = attempt("The scores", lambda: _scores(fit, rows, level))
        sentences += [block.text for block in scores[:1] if isinstance(block, Text)]
        sections.append(Section("scores", "Scores", [], scores))
    reading = CAPTIONS["new intervals"]
    if len(some) < rows.total:
        reading += f" These are {len(some)} rows of {rows.total:,}, at random."
    picture = plot("The predictions", reading, _plot_intervals, fit, some, level)
    html = page.render(
        "page.html",
        title=f"Predictions for {rows.name}",
        subtitle="This file shows rows of the data.",
        first=Answer(sentences=sentences),
        picture=[picture],
        sections=sections,
    )
    with replacing(path) as temporary:
        temporary.write_text(html, encoding="utf-8", errors="replace")


def _doubt(fit: Predictor, X: pd.DataFrame, level: float) -> Iterator[str]:
    predictive = fit.predict(X, progress=False)
    parts = fit.decompose(X, progress=False).mean()
    if fit.classes:
        sure = np.median(predictive.proba().max(axis=1))
        yield f"The predicted class typically has a probability of {percent(sure)}."
    else:
        width = np.median(np.ptp(predictive.interval(level), axis=0))
        yield f"A {100 * level:g}% interval is typically {amount(width)} wide."
    if (fit.classes or fit.model_average.measure == "variance") and np.isfinite(parts["total"]):
        share = float(parts["aleatoric"] / parts["total"])
        yield f"Of the doubt, {percent(share)} is noise, and {percent(1 - share)} is the model's."


@styled
def _plot_intervals(fit: Predictor, X: pd.DataFrame, level: float) -> Figure:
    predictive = fit.predict(X, progress=False)
    outside = fit.outside(X)
    figure, axes = style.canvas()
    if fit.classes:
        centre = predictive.proba().max(axis=1)
        name = "probability of the predicted class"
    else:
        low, high = predictive.interval(level)
        centre = predictive.median()
        name = target_label(fit)
    x = np.argsort(np.argsort(centre, kind="stable")) + 1
    if not fit.classes:
        strokes(
            axes,
            x,
            low,
            high,
            color=tint(KINDS["aleatoric"], 0.6),
            label=f"{100 * level:g}% interval",
        )
    style.dots(axes, x[~outside], centre[~outside], label=None if fit.classes else "median")
    if outside.any():
        style.dots(
            axes, x[outside], centre[outside], color=ALARM, marker="D", label="outside the data"
        )
    axes.set(xlabel="rows, in order", ylabel=name, xticks=[])
    return style.finish(figure, fit)


@styled
def _plot_split(fit: Predictor, X: pd.DataFrame) -> Figure:
    parts = fit.decompose(X, progress=False).to_dataframe().sort_values("total")
    figure, axes = style.canvas()
    edges = np.arange(len(parts) + 1)
    base = np.zeros(len(parts))
    for name in ("aleatoric", "epistemic"):
        top = base + parts[name].to_numpy()
        axes.stairs(top, edges, baseline=base, fill=True, color=KINDS[name], label=NAMES[name])
        base = top
    axes.set(xlabel="rows, in order", ylabel=measure_label(fit), xticks=[], xlim=(0, len(parts)))
    return style.finish(figure, fit)


def _outside(fit: Predictor, rows: NewRows) -> Iterator[Block]:
    X = rows.outside
    training = fit.X
    reasons = []
    ranges = {
        c.name: training[c.name].agg(["min", "max"])
        for c in fit.data.schema.columns
        if grids.is_continuous(c)
    }
    for number, row in (
        fit.data.schema.decode(fit.data.schema.encode(X)).set_axis(X.index).iterrows()
    ):
        beyond = [
            f"{name} is {as_given(row[name])}, beyond {as_given(low)} to {as_given(high)}"
            for name, (low, high) in ranges.items()
            if row[name] < low or row[name] > high
        ]
        reasons.append(
            (f"row {number}", "; ".join(beyond[:3]) or "it is far from every training row")
        )
    more = f" These are the first {len(X)} of {rows.beyond:,}." if len(X) < rows.beyond else ""
    yield page.Cells(
        "Rows unlike those of training", CAPTIONS["new outside"] + more, [], reasons, prose=True
    )


def _scores(fit: Predictor, rows: NewRows, level: float) -> Iterator[Block]:
    known = rows.y.notna()
    held = held_out(fit, test=(rows.sample[known], rows.y[known]))
    found = baselines.errors(fit.model_average, held, fit.model_average.ensemble)
    checked = calibration_of(fit, held, sorted({0.5, 0.9, level}))
    where = f"On {len(held):,} rows whose {held.y.name} is known"
    if fit.classes:
        yield Text(
            f"{where}, it was wrong {found.own:.1%} of the time, against {found.theirs:.1%} "
            f"for {found.baseline}. "
            + " ".join(rare_class_sentences(rare_classes(fit.model_average, held)))
        )
    else:
        yield Text(
            f"{where}, it was typically off by {amount(found.own)}, against {amount(found.theirs)} "
            f"for {found.baseline}. Its {100 * level:g}% intervals held "
            f"{checked.coverage['coverage'][level]:.0%} of them. "
            + (LIMITS if held.predictive.sides.any() else "")
        )
    if doubts := faults(held):
        yield Text("\n".join(messages(doubts)), warning=True)
    scores = named_scores(checked.scores)
    yield Text(
        f"Means over those rows: {scores}. If the fit was trained on any, these flatter it. "
        f"{checked.note}"
    )
    yield plot("Outcomes", CAPTIONS["outcomes"], checks.plot_outcomes, held)
    if fit.classes:
        yield plot("Reliability", CAPTIONS["reliability"], checks.plot_reliability, checked)
    else:
        yield plot("Coverage", CAPTIONS["coverage"], checks.plot_coverage, checked)
