"""The report's section on a trace that came without its model."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from uqzoo.api.trace import Trace
from uqzoo.base.errors import counted
from uqzoo.diagnostics.plots import chains, checks
from uqzoo.diagnostics.report import answer as words
from uqzoo.diagnostics.report.answer import TraceEntry
from uqzoo.diagnostics.report.captions import CAPTIONS, caption
from uqzoo.diagnostics.report.page import Block, Group, Section, Text, attempt, plot
from uqzoo.diagnostics.report.sections import convergence_text, parameter_table, scores_text
from uqzoo.findings import messages

_MOST_CHAINS_SHOWN = 4


def trace_section(entry: TraceEntry, anchor: str, first: bool) -> Section:
    """What the trace shows, and what it cannot. Only the `first` one's start is unfolded."""
    trace = entry.fit
    lead: list[Block] = []
    if doubts := entry.doubts:
        lead.append(Text("\n".join(messages(doubts)), warning=True))
    lead += [Text(remark.message) for remark in trace.remarks]
    groups = []
    if trace.has_predictions:
        blocks = attempt("Calibration", lambda: _calibration(entry, trace))
        groups.append(Group("Calibration", blocks, first))
    title = "Parameters and sampling"
    groups.append(Group(title, attempt(title, lambda: _sampling(trace)), first and not groups))
    badges = {words.method(trace): False, entry.verdict.grade: bool(entry.verdict.reasons)}
    return Section(anchor, entry.name, groups, lead, description(trace), badges)


def description(trace: Trace) -> str:
    """Its length, and its sampler if it names one."""
    attrs = trace.idata.children.get("posterior", trace.idata).attrs
    keys = ("inference_library", "inference_library_version")
    library = " ".join(str(attrs[key]) for key in keys if key in attrs)
    made = f"{trace.chains} × {counted(trace.draws, 'draw')}"
    return f"A trace of {made}" + (f", from {library}" if library else "")


def _calibration(entry: TraceEntry, trace: Trace) -> Iterator[Block]:
    checked = entry.checked
    yield scores_text(entry)
    if trace.classes:
        yield plot("Reliability", CAPTIONS["reliability"], checks.plot_reliability, checked)
        return
    yield plot("LOO-PIT", caption("pit", jumps=trace.is_discrete), checks.plot_pit, checked)
    yield plot("Coverage", CAPTIONS["coverage"], checks.plot_coverage, checked)


def _sampling(trace: Trace) -> Iterator[Block]:
    yield convergence_text(trace.convergence)
    draws = {name: values for name, values in trace.parameters.items() if np.isfinite(values).all()}
    if draws:
        yield from attempt("Parameters", lambda: [_parameters(draws)])
        worst = {name: draws[name] for name in chains.worst_first(draws)[:_MOST_CHAINS_SHOWN]}
        yield plot("Traces and ranks", CAPTIONS["chains"], chains.traces_and_ranks, worst)
    if "energy" in trace.statistics:
        yield plot("Energy", CAPTIONS["energy"], chains.energies, trace.statistics["energy"])
    rows = np.arange(trace.rows)
    yield plot("Pareto k", CAPTIONS["pareto k"], chains.pareto_ks, trace.scores, rows)


def _parameters(draws: dict[str, np.ndarray]) -> Block:
    from arviz_base import rc_context
    from arviz_stats import summary

    values = xr.Dataset({"each": (("name", "chain", "draw"), np.array([*draws.values()]))})
    with rc_context({"stats.ci_prob": 0.95}):  # the tail ESS reads this
        table = summary(values, ci_prob=0.9, ci_kind="eti", round_to="none")
    return parameter_table(table.set_axis(list(draws)), "")
