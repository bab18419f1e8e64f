"""Prior predictive checks, and the posterior's sensitivity to power-scaling."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from matplotlib.figure import Figure

from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.diagnostics.plots import chains, grids, style
from uqzoo.diagnostics.plots.predictions import target_label
from uqzoo.diagnostics.plots.style import ALARM, GREY, INK, PALE, styled

#: Above this, a posterior is sensitive to power-scaling (Kallioinen et al., 2024).
SENSITIVE = 0.05
_ROWS = 40
_DATA_SETS = 30
_MOST_PARAMETERS = 60
NO_PARAMETERS = "No parameter here means anything by itself, so there is none to power-scale."
_POWERS = (0.99, 1.01)


def estimate(fit: Predictor) -> Any:
    """The fit's point estimate, or None if it has a posterior."""
    try:
        return getattr(fit, "estimate", None)
    except InputError:
        return None


def has_priors(fit: Predictor) -> bool:
    """Whether the fit is the posterior of one program."""
    return isinstance(fit, Fit) and estimate(fit) is None


def has_log_prior(fit: Predictor) -> bool:
    """Whether the draws come with the densities that power-scaling needs."""
    return isinstance(fit, Fit) and chains.has_chains(fit) and "log_prior" in fit.trace


@styled
def plot_prior_predictive(fit: Fit) -> Figure:
    """Data sets drawn from the priors at some of the training inputs, beside the real one."""
    if not has_priors(fit):
        raise InputError("This fit has no priors of its own. Give a Bayesian model's fit.")
    simulated = prior_predictive(fit)
    real = fit.data.y
    figure, axes = style.canvas()
    if fit.classes:
        positions = np.arange(len(fit.classes))
        shares = (simulated[..., None] == positions).mean(axis=1)
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, shares.shape)
        style.dots(
            axes, (positions + jitter).ravel(), shares.ravel(), color=GREY, label="the priors"
        )
        seen = np.bincount(real, minlength=len(positions)) / len(real)
        axes.hlines(seen, positions - 0.3, positions + 0.3, color=INK, lw=2.5, label="the data")
        style.label_ticks(axes, fit.classes)
        axes.set(ylabel="share of rows", ylim=(-0.03, 1.03))
    else:
        for values in np.sort(simulated):
            shares = (np.arange(len(values)) + 0.5) / len(values)
            axes.plot(values, shares, color=GREY, lw=0.7, alpha=0.6, label="drawn from the priors")
        shares = np.linspace(0, 1, 101)
        axes.plot(np.quantile(real, shares), shares, color=INK, lw=2.2, label="the data")
        low, high = np.quantile(simulated, [0.02, 0.98])
        pad = 0.05 * np.ptp(real)
        axes.set_xlim(min(low, real.min()) - pad, max(high, real.max()) + pad)
        label = target_label(fit, modelled=True)
        if fit.data.schema.observation.transform == "sqrt":
            label = f"√{label}"
        axes.set(xlabel=label, ylabel="share of rows below")
        if fit.data.schema.support.counted:
            axes.set_xscale("symlog", linthresh=1)
            axes.set_xlim(0, max(high, real.max()) + 1)
    style.legend(figure)
    return figure


def prior_predictive(fit: Fit) -> Array:
    """Data sets x rows, on the scale that is modelled."""
    import pymc as pm

    program = _program(fit)
    name = program.observed_RVs[0].name
    log = logging.getLogger("pymc.sampling.forward")
    log.addFilter(_is_above_info)
    try:
        draws = pm.sample_prior_predictive(
            draws=_DATA_SETS,
            model=program,
            var_names=[name],
            random_seed=fit.settings.rng("prior predictive"),
            return_inferencedata=False,
            compile_kwargs={"mode": "FAST_COMPILE"},
        )
    finally:
        log.removeFilter(_is_above_info)
    return np.reshape(draws[name], (_DATA_SETS, -1))


def _is_above_info(record: logging.LogRecord) -> bool:
    return record.levelno > logging.INFO


@grids.per_fit
def _program(fit: Fit) -> Any:
    return fit.model.program(fit.data.take(grids.some(len(fit.data), _ROWS)))


def scaled_priors(fit: Fit) -> list[str]:
    """The free variables that are shown, or that a shown parameter is computed from.

    That leaves out the coefficients beneath a hierarchy. Scaling their prior would only rescale
    the amplitude above them.
    """
    from pytensor.graph.traversal import ancestors

    program = _program(fit)
    reached = set(ancestors([program[name] for name in fit.posterior.parameters], program.free_RVs))
    return [variable.name for variable in program.free_RVs if variable in reached]


@grids.per_fit
def sensitivity(fit: Fit) -> pd.DataFrame:
    """ArviZ's power-scaling sensitivity to the `prior` and the `likelihood`, greatest first."""
    if not has_log_prior(fit):
        raise InputError(f"Power-scaling needs a fit with {option('method', 'nuts')}.")
    if chains.has_only_nuisances(fit):
        raise InputError(NO_PARAMETERS + " Use plot_prior_predictive.")
    draws = chains.scalars(fit)
    names = [name for name in chains.worst_first(draws) if np.ptp(draws[name]) > 0]
    table = np.array([draws[name] for name in names[:_MOST_PARAMETERS]])
    densities: dict[str, Any] = {
        "prior": np.sum([fit.trace["log_prior"][name] for name in scaled_priors(fit)], axis=0),
        # A GP's pointwise terms are leave-one-out terms, and do not sum to its likelihood.
        "likelihood": fit.trace["sample_stats"]["joint_log_likelihood"].values,
    }
    result = pd.DataFrame(0.0, names[:_MOST_PARAMETERS], list(densities))
    for part, density in densities.items():
        if np.ptp(density) > 0:  # a flat prior has no power to scale
            logs = [array_stats.power_scale_lw(density, power, axis=(0, 1)) for power in _POWERS]
            lower, upper = (np.exp(log - log.max()) for log in logs)
            result[part] = [array_stats.power_scale_sense(v, lower, upper, *_POWERS) for v in table]
    return result.sort_values("prior", ascending=False)


@styled
def plot_prior_sensitivity(fit: Fit, most: int = 10) -> Figure:
    """How far each parameter's posterior moves when the prior, or the likelihood, is scaled.

    Parameters
    ----------
    fit
        A fit by NUTS.
    most
        How many parameters to show, those most sensitive to the prior first.
    """
    if most < 1:
        raise InputError(f"most must be at least 1, not {most}.")
    table = sensitivity(fit).head(most)
    figure, axes = style.canvas(1.5 + 0.22 * len(table))
    positions = np.arange(len(table))
    axes.axvspan(0, SENSITIVE, color=PALE, lw=0, label="insensitive")
    axes.plot(
        table["likelihood"], positions, "s", color=GREY, mfc="none", label="to the likelihood"
    )
    axes.plot(table["prior"], positions, "o", color=INK, label="to the prior")
    flagged = (table["prior"] >= SENSITIVE).to_numpy()
    axes.plot(table["prior"][flagged], positions[flagged], "o", color=ALARM)
    style.label_rows(axes, table.index)
    axes.set_xlabel("power-scaling sensitivity")
    axes.set_xlim(0, None)
    return style.finish(figure, fit)
