"""One self-contained HTML file: the answer first, and the evidence for it folded beneath."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.api import entrants
from uqzoo.api.advice import answer_from
from uqzoo.api.answer import Answer
from uqzoo.api.blend import Blend
from uqzoo.api.comparison import caveats_in, compare, with_weights
from uqzoo.api.entrants import Entrant, Entrants
from uqzoo.api.fit import Fit
from uqzoo.api.trace import Trace
from uqzoo.base.errors import counted, joined
from uqzoo.base.files import replacing
from uqzoo.base.progress import Progress
from uqzoo.diagnostics.plots import grids, ranking
from uqzoo.diagnostics.plots.checks import plot_outcomes
from uqzoo.diagnostics.report import answer as verdict
from uqzoo.diagnostics.report import page
from uqzoo.diagnostics.report.answer import AnyEntry, Entry, TraceEntry, with_models
from uqzoo.diagnostics.report.captions import CAPTIONS, caption
from uqzoo.diagnostics.report.forecast_section import forecast_section
from uqzoo.diagnostics.report.importance import matters_section
from uqzoo.diagnostics.report.page import Block, Group, Section, Text, attempt, cell, fixed, percent
from uqzoo.diagnostics.report.sections import model_section
from uqzoo.diagnostics.report.trace_section import description, trace_section
from uqzoo.findings import in_words, messages
from uqzoo.validation.calibration_tests import is_inside, pit_of

_MOST_NAMES = 40


def report(
    fits: Entrants,
    path: str | os.PathLike[str],
    *,
    groups: Any = None,
    folds: int | None = None,
    test: tuple[Any, Any] | None = None,
    time: Any = None,
    horizon: int | None = None,
    title: str | None = None,
    failures: Mapping[str, str] | None = None,
    notes: Sequence[str] = (),
    progress: bool = True,
    brief: bool = False,
    plots: bool = True,
    weights: Mapping[str, float] | pd.Series | None = None,
) -> Path:
    """Write a report on fits of the same rows, as one HTML file that opens offline.

    A plot that cannot be made is reported in its place. The file shows individual rows of the data.

    Parameters
    ----------
    fits
        Fits and blends by name, or a single one. Any sampler's DataTree may be among them.
    path
        The file to write. An earlier one stays whole unless the new one is complete.
    groups, folds, test, time, horizon
        Score by K-fold, by groups or in time, or on a pair (X, y), as in `compare`.
        Refits that were made earlier are reused, and LOO is never repaired here.
    title
        The heading.
    failures
        By name, why each model that could not be fitted failed.
    notes
        Sentences about the run, shown beneath the answer.
    progress
        Whether to show progress on a terminal or in a notebook.
    brief
        Plot only the fit to use, and any ensemble of members.
    plots
        Whether to plot the models at all. Without that, the answer and the tables take a second.
    weights
        Those of a blend of these fits, to show in place of the comparison's own.

    Returns
    -------
    pathlib.Path
        The file.

    Examples
    --------
    >>> uqzoo.report({"line": line, "curve": fit}, "report.html", plots=False).name
    'report.html'
    """
    named = entrants.by_name(fits)
    scheme = entrants.scheme_of(
        named, groups=groups, folds=folds, test=test, time=time, horizon=horizon
    )
    with replacing(path) as temporary:  # refuses a bad path before any work is done
        table = with_weights(compare(named, **scheme.arguments), weights)
        support = entrants.support_of(named)
        entries: list[AnyEntry] = [
            TraceEntry(name, fit, scheme, entrants.hold_out(name, named, scheme))
            if isinstance(fit := named[name], Trace)
            else Entry(name, fit, scheme, support)
            for name in table.index
        ]
        fitted = with_models(entries)
        scored = [entry for entry in fitted if np.isfinite(table["elpd_diff"][entry.name])]
        best = next((entry for entry in entries if entry.name == table.attrs["best"]), entries[0])
        # A blend has no parameters or chains to plot, so its main member is plotted too.
        main = best.fit.fits[best.fit.weights.idxmax()] if isinstance(best.fit, Blend) else best.fit
        models = []
        with Progress("Report", progress).stage("drawing each model", len(entries)) as step:
            for number, entry in enumerate(entries, 1):
                anchor = f"model-{number}"
                if isinstance(entry, TraceEntry):
                    models.append(trace_section(entry, anchor, entry is best))
                else:
                    is_chosen = entry is best or entry.fit is main
                    # A formula or an ensemble was asked for, and so is shown even if it lost.
                    is_asked = _formula_of(entry) or grids.members(entry.fit)
                    whole = not brief or is_chosen or bool(is_asked)
                    models.append(
                        model_section(entry, anchor, scored, entry is best, plots and whole)
                    )
                step()
        first, picture = _first_screen(table, named, best, list(failures or {}))
        found: Sequence[str] = ()
        matters = []
        if isinstance(best, Entry):
            members = best.fit.model_average.members.values()
            found = messages(
                f for member in members for f in member.findings if f.severity != "caution"
            )
            average = best.fit.model_average
            has_inputs = best.fit.data.schema.names and not average.has_only_time
            if plots and table.attrs["best"] and average.time_terms:
                matters.append(forecast_section(best, first))
            if plots and table.attrs["best"] and has_inputs:
                matters.append(matters_section(best, fitted, first))
        target = entrants.target_of(best.fit)
        inputs = f" and {counted(len(_inputs(fitted)), 'input')}" if fitted else ""
        html = page.render(
            "report.html",
            first=first,
            picture=picture,
            title=title or f"Predicting {target}",
            subtitle=f"{counted(len(entries), 'model')} of {target}, fitted to "
            f"{counted(entrants.n_rows(best.fit), 'row')}{inputs}",
            answer=verdict.answer(table, entries, failures or {}),
            notes=[*([notes] if isinstance(notes, str) else notes), *found],
            split=any(grids.has_split(entry.fit) for entry in fitted),
            sections=[*matters, _comparison(table, entries), *models, _record(entries)],
        )
        temporary.write_text(html, encoding="utf-8", errors="replace")
    return Path(path)


def _formula_of(entry: Entry) -> str | None:
    only = entry.fit.model_average.only
    return None if only is None else getattr(only.model, "formula", None)


def _first_screen(
    table: pd.DataFrame, fits: Mapping[str, Entrant], best: AnyEntry, failed: Sequence[str]
) -> tuple[Answer | None, list[Block]]:
    """The answer in plain words, and its picture."""
    try:
        first = answer_from(table, fits, best.scheme.arguments)
    except Exception as error:  # the rest of the page is still worth having
        return None, [page.Failure("The summary", page.reason(error))]
    if failed:
        left_out = f"Fitting failed for {joined(failed)}."
        first = replace(first, sentences=[*first.sentences, left_out])
    title = f"{best.name} on held-out rows"
    if first.error is None:
        return first, []
    return first, [page.plot(title, caption("outcomes"), plot_outcomes, best.sample)]


def _comparison(table: pd.DataFrame, entries: list[AnyEntry]) -> Section:
    lead = attempt("The ranking", lambda: [_ranking(table, entries)])
    if len(table) > 1:
        title = "Distance from the best"
        lead.append(page.plot(title, CAPTIONS["comparison"], ranking.plot_comparison, table))
    evidences = attempt("The evidence", lambda: [_evidence(table, entries)])
    evidences += [Text(caveat.message) for caveat in caveats_in(table, about_evidence=True)]
    notes = [Text(caveat.message) for caveat in caveats_in(table, about_evidence=False)]
    for entry in entries:  # faults in the sampling and the scores are in each model's section
        evidence = entry.fit.evidence()
        if remarks := [f for f in entry.held.findings if f not in entry.verdict.findings]:
            notes.append(Text(f"On the score of {entry.name!r}: {in_words(remarks)}"))
        if not evidence.reliable:
            evidences.append(Text(f"On the evidence of {entry.name!r}: {evidence.note}"))
    return Section(
        "comparison",
        "Comparison",
        [
            Group("Notes on these scores", notes),
            Group("Evidence and model probabilities", evidences),
        ],
        lead,
    )


def _ranking(table: pd.DataFrame, entries: list[AnyEntry]) -> Block:
    rows: dict[str, dict[str, str]] = {}
    for entry, row in zip(entries, table.itertuples(), strict=True):
        cells = {
            "grade": row.grade,
            "ELPD": f"{fixed(row.elpd, 1)} ± {fixed(row.se, 1)}",
            "less the best": f"{fixed(row.elpd_diff, 1)} ± {fixed(row.dse, 1)}" if rows else "",
            "weight": fixed(row.weight, 2),
        }
        rows[entry.name] = {
            **cells,
            **_checks(entry, any(each.fit.classes for each in entries)),
            "scored by": row.scored_by,
            "fitted by": verdict.method(entry.fit),
        }
    shown = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    flagged = np.flatnonzero(table["grade"] != "sound").tolist()
    blended = table.attrs["blended"]
    reading = caption("ranking", saved_weights=blended, own_weights=not blended, failed=flagged)
    return page.table("Predicting held-out rows", reading, shown, flagged=flagged)


def _checks(entry: AnyEntry, has_classes: bool) -> dict[str, str]:
    names = ["accuracy", "noise (nats)"] if has_classes else ["90% holds", "noise (sd)"]
    values = ["–", "–"]
    with suppress(Exception):  # the model's own section says what is lacking, or went wrong
        if has_classes:
            values[0] = f"{entry.checked.scores['accuracy']:.1%}"
        else:
            values[0] = percent(is_inside(pit_of(entry.sample), 0.9).mean())
        if isinstance(entry, Entry):
            noise = {"log": f"{cell(entry.noise)} in ln", "original": cell(entry.noise)}
            values[1] = cell(entry.noise, 2) if has_classes else noise.get(entry.scale, "–")
    return dict(zip(names, values, strict=True))


def _evidence(table: pd.DataFrame, entries: list[AnyEntry]) -> Block:
    rows = {}
    flagged = []
    for place, (entry, row) in enumerate(zip(entries, table.itertuples(), strict=True)):
        error = f" ± {cell(row.evidence_se, 1)}" if row.evidence_se > 0 else ""
        rows[entry.name] = {
            "log evidence": fixed(row.log_evidence, 1) + error,
            "method": row.evidence_method,
            "log Bayes factor": fixed(row.log_bayes_factor, 1),
            "probability": "–" if pd.isna(row.probability) else fixed(row.probability, 2),
        }
        if np.isfinite(row.log_evidence) and not entry.fit.evidence().reliable:
            flagged.append(place)
    shown = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    reading = caption("evidence", unreliable=bool(flagged))
    return page.table("Evidence", reading, shown, flagged=flagged, wide=False)


def _inputs(entries: list[Entry]) -> dict[str, str]:
    schemas = [entry.fit.data.schema for entry in entries]
    kinds = {column.name: str(column.kind) for schema in schemas for column in schema.columns}
    return kinds | {each.name: "effect" for schema in schemas for each in schema.effects}


def _record(entries: list[AnyEntry]) -> Section:
    privacy = Text(
        "This file contains data. It holds the names and labels of the columns, and its plots and "
        "tables show individual rows. Share it only with those who may see them."
    )
    blocks = attempt("The record", lambda: _facts(entries))
    return Section("record", "Record", [Group("Data, settings and versions", blocks)], [privacy])


def _facts(entries: list[AnyEntry]) -> Iterator[Block]:
    fitted = with_models(entries)
    first = (fitted or entries)[0]
    names = [f"{name} ({kind})" for name, kind in _inputs(fitted).items()]
    shown = [*names[:_MOST_NAMES], "…"] if len(names) > _MOST_NAMES else names
    facts = {"Rows": f"{entrants.n_rows(first.fit):,}", "Target": entrants.target_of(first.fit)}
    if isinstance(first, Entry):
        counts = Counter(map(str, first.fit.y)) if first.fit.classes else {}
        facts["Classes"] = ", ".join(f"{label} ({n:,})" for label, n in sorted(counts.items()))
        facts["Inputs"] = f"{len(names)}: {', '.join(shown)}"
        if first.scheme.is_test:
            outside = int(first.fit.outside(first.held.X).sum())
            facts["Test rows"] = f"{len(first.held):,}, of which {outside:,} lie outside the data"
    yield _prose("Data", {name: text for name, text in facts.items() if text})

    fits: dict[str, Fit] = {}
    for entry in entries:
        if isinstance(entry.fit, Fit):
            fits[entry.name] = entry.fit
        for name, part in getattr(entry.fit, "fits", {}).items():
            if not any(part is other.fit for other in entries):
                fits[f"{entry.name}: {name}"] = part
    traces = {each.name: description(each.fit) for each in entries if isinstance(each, TraceEntry)}
    yield _prose("Settings", {name: _settings(fit) for name, fit in fits.items()} | traces)

    made: dict[str, list[str]] = {}
    for name, fit in fits.items():
        made.setdefault(", ".join(map(" ".join, fit.versions.items())), []).append(name)
    versions = {"Fits" if len(made) == 1 else ", ".join(n): text for text, n in made.items()}
    drawn = ", ".join(f"{name} {version(name)}" for name in ("uqzoo", "arviz", "matplotlib"))
    yield _prose("Versions", {**versions, "This report": drawn})


def _settings(fit: Fit) -> str:
    sizes = fit.trace["posterior"].sizes
    tune = fit.settings.tune
    return (
        f"{fit.model!r}, by {verdict.method(fit)}, with seed {fit.settings.seed}: "
        f"{sizes['chain']} × {counted(sizes['draw'], 'draw')}"
        + (f", after {tune:,} tuning steps" if tune else "")
    )


def _prose(title: str, facts: Mapping[str, str]) -> Block:
    return page.Cells(title, "", [], list(facts.items()), prose=True)
