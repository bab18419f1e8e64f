"""A model's section of the report. What it holds depends only on what the fit offers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from uqzoo.api.blend import Blend
from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import joined, listed
from uqzoo.data.columns import Input
from uqzoo.diagnostics.plots import (
    chains,
    checks,
    ensemble,
    grids,
    maps,
    predictions,
    priors,
    random_effects,
    ranking,
)
from uqzoo.diagnostics.plots.predictions import NAMES
from uqzoo.diagnostics.plots.terms import terms_of
from uqzoo.diagnostics.report import answer as words
from uqzoo.diagnostics.report.answer import AnyEntry, Entry
from uqzoo.diagnostics.report.captions import CAPTIONS, caption
from uqzoo.diagnostics.report.coefficients import baseline_levels
from uqzoo.diagnostics.report.page import (
    Block,
    Group,
    Section,
    Text,
    as_given,
    attempt,
    fixed,
    named_scores,
    plot,
    table,
    to_precision,
)
from uqzoo.diagnostics.report.terms import term_blocks
from uqzoo.findings import in_words, messages
from uqzoo.inference.convergence import MAX_RHAT, MIN_ESS, Convergence
from uqzoo.validation import prior_sensitivity

_MOST_PARAMETERS = 20
_MOST_UNCERTAIN = 5
_MOST_COLUMNS = 4
_IN_DOUBT = "These are unreliable, as said above."
_LEFT_OUT = (
    "Its plots are left out, to save time. The command uqzoo report draws them from the saved fits."
)
_MAPS = {
    "aleatoric": "Noise",
    "epistemic": "The model's doubt",
    "parametric": "Doubt about the parameters",
    "structural": "Disagreement between models",
    "structural_mean": "Doubt about δ",
    "structural_shape": "Doubt about G",
}


def model_section(
    entry: Entry, anchor: str, scored: list[Entry], first: bool, whole: bool
) -> Section:
    """A summary of one fit and, if `whole`, its plots. Only the `first` one's start unfolded."""
    fit = entry.fit
    single = isinstance(entry.fit, Fit)
    # The section on the forecast draws a time, so a table with no other input needs nothing here.
    has_inputs = bool(fit.data.schema.columns) and not (first and fit.model_average.has_only_time)
    makers = [
        ("Terms", term_blocks, bool(terms_of(fit))),
        ("Predictions and their uncertainty", _predictions, has_inputs),
        ("Groups", _groups, single and bool(fit.data.schema.effects)),
        ("Where the ensemble is wrong", _ensemble, ensemble.is_ensemble(fit)),
        ("Parametric and structural uncertainty", _split, grids.has_split(fit)),
        ("The most uncertain rows", _most_uncertain, bool(fit.classes)),
        ("Occam's razor", _occam, "degrees" in fit.annotations),
        ("Calibration", _calibration, True),
        ("The likelihood's peak", _peak, priors.estimate(fit) is not None),
        ("Parameters and sampling", _sampling, single),
        ("Priors", _priors, priors.has_priors(fit)),
    ]
    parts = []
    for title, make, offered in makers:
        if offered and (whole or make is _occam):
            columns = 3 if make is _predictions and fit.classes and len(fit.X.columns) > 1 else 2
            blocks = attempt(title, lambda make=make: make(entry))  # type: ignore[misc]
            parts.append(
                Group(
                    title, blocks, first and make in (term_blocks, _predictions, _groups), columns
                )
            )
    badges = {words.method(fit): False, entry.verdict.grade: bool(entry.verdict.reasons)}
    lead = attempt("The summary", lambda: _lead(entry, scored))
    if not whole:
        lead.append(Text(_LEFT_OUT))
    assert isinstance(fit, Fit | Blend)
    model = fit.description if isinstance(fit, Blend) else repr(fit.model)
    return Section(anchor, entry.name, parts, lead, _cut(model), badges)


def _cut(text: str, most: int = 400) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def _lead(entry: Entry, scored: list[Entry]) -> Iterator[Block]:
    if doubts := entry.doubts:
        yield Text("\n".join(messages(doubts)), warning=True)
    yield Text(" ".join([words.split(entry), *words.misfit([entry], scored)]))
    if ensemble.is_ensemble(entry.fit):
        yield Text("\n".join(words.earning(entry)))
    if notes := [remark for remark in entry.fit.health.remarks if remark not in doubts]:
        yield Text(in_words(notes))


def _held_still(fit: Predictor, shown: int) -> Iterator[Block]:
    if (name := fit.data.schema.noise_column) is not None:
        error = as_given(grids.typical_row(fit)[name].iloc[0])
        yield Text(f"The noise in these plots includes one row's known error: {name} = {error}.")
    if (name := fit.data.schema.observation.exposure_column) is not None:
        exposure = as_given(grids.typical_row(fit)[name].iloc[0])
        yield Text(f"The counts in these plots are for one row's exposure: {name} = {exposure}.")
    if grids.is_slice(fit, shown):
        row = grids.typical_row(fit).iloc[0]
        inputs = [c.name for c, _ in grids.ranked(fit)]
        inputs[:0] = [each.name for each in fit.data.schema.factors if each.name not in inputs]
        values = ", ".join(f"{name} = {as_given(row[name])}" for name in inputs[:12])
        yield Text(
            "The plots follow the inputs that move the prediction most. The others stay as in one "
            f"central training row: {values}{', …' if len(inputs) > 12 else '.'}"
        )
        for tie in grids.tied(fit):
            yield Text(f"{joined(tie)} follow from one another, so the plots move them together.")


def _predictions(entry: Entry) -> Iterator[Block]:
    fit = entry.fit
    regions = bool(entry.fit.classes) and grids.has_map(entry.fit)
    yield from _held_still(fit, 2 if regions else 1)
    if regions:
        reading = caption("regions", slice=grids.is_slice(fit, 2))
        yield plot("Decision regions", reading, maps.plot_decision_regions, fit)
        yield from _maps(entry)
    for column in grids.important(fit):
        if not (regions and column in grids.plane_columns(fit)):
            yield from _along(entry, column)
    if grids.has_map(fit) and not regions:
        yield from _maps(entry)


def _groups(entry: Entry) -> Iterator[Block]:
    fit = entry.fit
    assert isinstance(fit, Fit)
    sds = random_effects.effect_sds(fit)
    reading = CAPTIONS["effects"].format(random_effects.function_label(fit))
    yield table("The size of each effect", reading, sds, wide=True)
    for name in sds.index[: grids.MOST_INPUTS]:
        yield plot(
            f"The most unusual levels of {name}",
            CAPTIONS["levels"],
            random_effects.plot_effects,
            fit,
            name,
        )


def _maps(entry: Entry) -> Iterator[Block]:
    for part in ("aleatoric", "epistemic"):
        reading = CAPTIONS[f"{part} map"] + _scale(entry)
        yield plot(_MAPS[part], reading, maps.plot_uncertainty_map, entry.fit, part)


def _along(entry: Entry, column: Input) -> Iterator[Block]:
    fit = entry.fit
    name = column.name
    scattered = grids.needs_real_rows(fit)
    reading = CAPTIONS["probabilities" if fit.classes else "residuals" if scattered else "fit"]
    reading = reading.format(centre=predictions.centre_name(fit))
    if grids.members(fit) and not scattered:
        reading += CAPTIONS["interpolated"]
    yield plot(f"The fit along {name}", reading, predictions.plot_fit, fit, name)
    reading = caption("decomposition", bins=scattered) + _scale(entry)
    yield plot(f"Uncertainty along {name}", reading, predictions.plot_decomposition, fit, name)


def _scale(entry: Entry) -> str:
    if entry.scale == "entropy" and not entry.fit.classes:
        return CAPTIONS["mixed scales"]
    return CAPTIONS["log scale"] if entry.scale == "log" else ""


def _split(entry: Entry) -> Iterator[Block]:
    fit = entry.fit
    rows = grids.grid(entry.fit)
    terms = predictions.epistemic_terms(rows)
    yield Text(CAPTIONS["nested terms" if ensemble.is_ensemble(fit) else "blend terms"])
    if grids.has_map(fit):
        for term in terms:
            reading = CAPTIONS["term map"] + _scale(entry)
            yield plot(_MAPS[term], reading, maps.plot_uncertainty_map, fit, term)
    else:
        for column in grids.important(fit)[:2]:
            binned = grids.needs_real_rows(fit)
            reading = caption("split", bins=binned) + _scale(entry)
            title = f"The epistemic part along {column.name}"
            yield plot(title, reading, predictions.plot_epistemic_split, fit, column.name)
    if not isinstance(fit, Fit):
        yield plot("Weights", CAPTIONS["blend weights"], ranking.plot_weights, fit)
    means = rows.values[["aleatoric", "epistemic", *terms]].mean().rename(NAMES)
    measure = "entropy (nats)" if entry.scale == "entropy" else "variance"
    reading = CAPTIONS["terms"] + _scale(entry)
    yield table("Averages over training rows", reading, means.to_frame(measure))


def _ensemble(entry: Entry) -> Iterator[Block]:
    fit = entry.fit
    for column in grids.important(fit)[:2]:
        title = f"Bias along {column.name}"
        yield plot(title, CAPTIONS["bias"], ensemble.plot_bias, fit, column.name)
    if grids.has_map(fit):
        yield plot("Bias of the mean", CAPTIONS["bias map"], ensemble.plot_bias_map, fit)
    yield plot("The learnt G", CAPTIONS["warp"], ensemble.plot_warp, fit)
    yield plot("Predictive densities", CAPTIONS["densities"], ensemble.plot_densities, fit)
    if ranking.ensemble_weights(fit) is not None:
        reading = CAPTIONS["weights" if grids.members(fit) else "input weights"]
        yield plot("Weights", reading, ranking.plot_weights, fit)
    if grids.members(fit):
        scores = ensemble.member_scores(fit, entry.sample, f"{entry.name} ({entry.held.method})")
        flagged = [] if entry.held.reliable else [len(scores) - 1]
        reading = caption("members", unreliable=bool(flagged))
        yield table("The members' errors", reading, scores, flagged=flagged)


def _most_uncertain(entry: Entry) -> Iterator[Block]:
    held = entry.sample
    parts = entry.parts
    inputs = [column.name for column, _ in grids.ranked(entry.fit)[:_MOST_COLUMNS]]
    facts = {
        "observed": list(map(str, held.y)),
        "predicted": list(map(str, held.predictive.mode())),
        "probability": held.predictive.proba().max(axis=1),
    }
    given = held.X[inputs].map(as_given).reset_index(drop=True)
    rows = pd.concat([parts, pd.DataFrame(facts), given], axis=1)
    rows.index = pd.Index(held.rows, name="row")
    if not held.reliable:
        yield Text(f"These predictions by {held.method} are unreliable.", warning=True)
    for part in parts:
        top = rows.iloc[np.argsort(-parts[part].to_numpy(), kind="stable")[:_MOST_UNCERTAIN]]
        yield table(f"Most {part} entropy", CAPTIONS[f"{part} rows"], top)


def _occam(entry: Entry) -> Iterator[Block]:
    degrees = entry.fit.annotations["degrees"]
    yield plot("Choosing the degree", CAPTIONS["occam"], ranking.plot_occam, degrees)
    scores = pd.DataFrame(degrees).set_index("degree")
    names = {"log_likelihood": "likelihood", "aic": "AIC", "log_evidence": "evidence"}
    shown = scores[list(names)].rename(columns=names).map(fixed, places=1)
    shown["LOO"] = scores["elpd"].where(scores["elpd_ok"]).map(lambda value: fixed(value, 1))
    yield table("Scores by degree", CAPTIONS["degrees"], shown, wide=False)


def scores_text(entry: AnyEntry) -> Text:
    """Its held-out scores, and what to know about them."""
    checked = entry.checked
    scores = named_scores(checked.scores)
    held = entry.held
    said = held.remarks if checked.reliable else f"{_IN_DOUBT} {in_words(held.scope)}"
    note = f"{said} {checked.limits}".strip()
    return Text(f"By {checked.method}: {scores}. {note}", warning=not checked.reliable)


def _calibration(entry: Entry) -> Iterator[Block]:
    fit = entry.fit
    checked = entry.checked
    held = entry.held
    yield scores_text(entry)
    if fit.classes:
        yield plot("Reliability", CAPTIONS["reliability"], checks.plot_reliability, checked)
        for column in grids.important(fit)[:1]:
            bins = checked.along(column.name)[["rows", "accuracy", "confidence"]]
            bins = bins.rename(words.span).rename_axis(column.name).head(grids.MOST_LEVELS)
            yield table(f"Accuracy along {column.name}", CAPTIONS["accuracy"], bins)
        return
    name = "LOO-PIT" if held.scheme.is_loo else "PIT"
    jumps = bool(entry.support) or entry.held.predictive.sides.any()
    yield plot(name, caption("pit", jumps=bool(jumps)), checks.plot_pit, checked)
    if checks.has_counts(fit):
        yield plot(
            "Rootogram",
            CAPTIONS["rootogram"],
            lambda: checks.plot_rootogram(fit, **entry.scheme.arguments),
        )
    if len(checked.reliability):
        reading = CAPTIONS["bounds"] + CAPTIONS["reliability"]
        yield plot("The probability at a bound", reading, checks.plot_reliability, checked)
    yield plot(
        "Held-out errors",
        CAPTIONS["errors"],
        lambda: checks.plot_held_out(fit, **entry.scheme.arguments),
    )
    yield plot("Coverage", CAPTIONS["coverage"], checks.plot_coverage, checked)
    for column in grids.important(fit)[:3]:
        title = f"Coverage along {column.name}"
        yield plot(title, CAPTIONS["coverage along"], checks.plot_coverage, checked, column.name)


def _peak(entry: Entry) -> Iterator[Block]:
    peak = priors.estimate(entry.fit)
    yield Text(
        f"The log likelihood peaks at {fixed(peak.log_likelihood, 1)}, and AIC is "
        f"{fixed(peak.aic, 1)}. There is no prior, and so no evidence."
    )
    if len(peak.params) > 1:
        yield plot("The peak", CAPTIONS["peak"], ranking.plot_likelihood_peak, entry.fit)
    shown = pd.concat([peak.params, peak.std_errors, peak.interval(0.95)], axis=1)
    shown.columns = ["estimate", "se", "2.5%", "97.5%"]
    reading = CAPTIONS["estimate"] + baseline_levels(entry.fit) + _first_of(len(shown))
    shown = shown.head(_MOST_PARAMETERS)
    yield table("The estimate", reading, to_precision(shown, shown["se"]), wide=False)


def _first_of(total: int) -> str:
    return f" These are {_MOST_PARAMETERS} of {total:,}." if total > _MOST_PARAMETERS else ""


def convergence_text(judged: Convergence) -> Text:
    """The worst figures of some Markov chains."""
    diverged = (
        "" if judged.divergent is None else f", and {judged.divergent:.1%} of the draws diverged"
    )
    return Text(
        f"The worst r-hat is {judged.r_hat:.3f}, for {judged.worst}. The least effective sample "
        f"size is {judged.ess_bulk:,.0f} in the bulk and {judged.ess_tail:,.0f} in the "
        f"tails{diverged}."
    )


def _sampling(entry: Entry) -> Iterator[Block]:
    fit = entry.fit
    assert isinstance(fit, Fit)
    if fit.method == "optimise":
        steps = int(fit.trace["sample_stats"]["steps"].max())
        yield Text(f"It took {steps:,} steps of Adam. An optimum's parameters have no intervals.")
        return
    if fit.convergence.r_hat is not None:
        yield convergence_text(fit.convergence)
    elif (k := fit.convergence.approximation_k) is not None:
        yield Text(f"The draws come from the {words.method(fit)}, whose Pareto k is {k:.2f}.")
    else:
        yield Text("This fit needs no Markov chain, so there is no convergence to check.")
    if priors.estimate(fit) is None:
        yield from attempt("Parameters", lambda: _parameters(fit))
    if chains.has_chains(fit):
        yield plot("Traces and ranks", CAPTIONS["chains"], chains.plot_chains, fit)
        yield plot("Energy", CAPTIONS["energy"], chains.plot_energy, fit)
    reading = CAPTIONS["pareto k"]
    if not entry.held.scheme.is_loo or entry.scheme.refits(fit.model_average, fit.posterior):
        reading += f" This is before any refit; the score is by {entry.held.method}."
    yield plot("Pareto k", reading, chains.plot_pareto_k, fit)


def _parameters(fit: Fit) -> Iterator[Block]:
    if prior_sensitivity.has_only_nuisances(fit.posterior):
        yield Text("These parameters mean nothing one by one. The fit is judged on predictions.")
    yield parameter_table(fit.summary(level=0.9), baseline_levels(fit))


def parameter_table(summary: pd.DataFrame, remark: str) -> Block:
    """ArviZ's summary with 90% intervals, the worst r-hat first."""
    flagged = np.array([], int)
    reading = CAPTIONS["summary"] + remark + _first_of(len(summary))
    if "r_hat" in summary:
        order = np.argsort(-summary["r_hat"].fillna(np.inf).to_numpy(), kind="stable")
        summary = summary.iloc[order[:_MOST_PARAMETERS]]
        few = ~(summary[["ess_bulk", "ess_tail"]].min(axis=1) >= MIN_ESS)
        flagged = np.flatnonzero(few | (summary["r_hat"] > MAX_RHAT))
        summary["r_hat"] = [fixed(value, 3) for value in summary["r_hat"]]
        reading += CAPTIONS["summary of chains"]
    names = {"eti90_lb": "5%", "eti90_ub": "95%", "r_hat": "r-hat"}
    names |= {"ess_bulk": "bulk ESS", "ess_tail": "tail ESS"}
    shown = summary.drop(columns=["mcse_mean", "mcse_sd"], errors="ignore").rename(columns=names)
    shown = shown.head(_MOST_PARAMETERS)
    if "sd" in shown:
        shown = shown.assign(**to_precision(shown[["mean", "5%", "95%"]], shown["sd"]))
    return table("Parameters", reading, shown, flagged=flagged.tolist())


def _priors(entry: Entry) -> Iterator[Block]:
    fit = entry.fit
    reading = CAPTIONS["prior classes" if fit.classes else "prior"]
    if names := priors.without_draws(fit):
        yield Text(f"PyMC cannot draw from the prior of {listed(names)}, so none is plotted.")
    else:
        yield plot("Prior predictive", reading, priors.plot_prior_predictive, fit)
    if not priors.has_log_prior(fit):
        yield Text("The power-scaling check of the priors needs an exact fit, or one by NUTS.")
        return
    assert isinstance(fit, Fit)
    if prior_sensitivity.has_only_nuisances(fit.posterior):
        yield Text(priors.NO_PARAMETERS)
        return
    yield plot("Sensitivity", CAPTIONS["sensitivity"], priors.plot_prior_sensitivity, fit)
    if found := prior_sensitivity.findings(fit.posterior):
        yield Text(in_words(found), warning=True)
    else:
        checked = len(priors.sensitivity(fit))
        yield Text(f"None of the {checked} parameters checked leans on its prior.")
