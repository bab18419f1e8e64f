"""The report's section on what drives the model to use."""

from collections.abc import Iterator

from uqzoo.api.answer import Answer, cached_importance
from uqzoo.api.fit import Fit
from uqzoo.diagnostics.plots import grids, importance
from uqzoo.diagnostics.report.answer import Entry
from uqzoo.diagnostics.report.captions import caption
from uqzoo.diagnostics.report.coefficients import coefficient_table, has_slopes
from uqzoo.diagnostics.report.page import Block, Section, Text, attempt, cell, plot


def matters_section(best: Entry, entries: list[Entry], answer: Answer | None) -> Section:
    """The inputs' importance and effects under the `best`, and the best line's coefficients."""
    blocks = attempt("What matters", lambda: _inputs(best, answer))
    blocks += attempt("Coefficients", lambda: _coefficients([best, *entries]))
    return Section("matters", "What matters", [], blocks)


def _inputs(entry: Entry, answer: Answer | None) -> Iterator[Block]:
    fit = entry.fit
    scores = cached_importance(fit.model_average, entry.held)
    lead = f"This is what {entry.name!r} relies on. It does not say what causes what."
    if answer is not None:
        lead += (
            f" Its {scores.attrs['score']}, for which lower is better, is {cell(answer.score)}, "
            f"against {cell(answer.baseline_score)} for the baseline."
        )
    yield Text(lead)
    reading = caption("worth", shared_worth=scores["shared_with"].map(len).any())
    yield plot("What each input is worth", reading, importance.plot_sensitivity, scores)
    inputs = {column.name for column in fit.data.schema.columns} - {*grids.members(fit)}
    names = [name for name in scores.index[scores["important"]] if name in inputs][:3]
    for name in names:
        reading = caption("local effect", twin=bool(scores["shared_with"][name]))
        yield plot(f"The effect of {name}", reading, importance.plot_input_effect, fit, name, names)


def _coefficients(entries: list[Entry]) -> Iterator[Block]:
    for entry in entries:
        if isinstance(entry.fit, Fit) and has_slopes(entry.fit) and not entry.verdict.unusable:
            remark = "" if entry is entries[0] else f" {entry.name!r} is not the model to use."
            yield coefficient_table(entry.name, entry.fit, remark)
            return
