"""Prior predictive checks, and the posterior's sensitivity to power-scaling."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uqzoo.api.blend import one_model
from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.diagnostics.plots import style
from uqzoo.diagnostics.plots.predictions import target_label
from uqzoo.diagnostics.plots.style import ALARM, GREY, INK, PALE, styled
from uqzoo.validation import prior_sensitivity
from uqzoo.validation.prior_sensitivity import SENSITIVE

_DATA_SETS = 30
NO_PARAMETERS = "No parameter here means anything by itself, so there is none to power-scale."


def estimate(fit: Predictor) -> Any:
    """The fit's point estimate, or None if it has a posterior."""
    try:
        return fit.estimate if isinstance(fit, Fit) else None
    except InputError:
        return None


def has_priors(fit: Predictor) -> bool:
    """Whether the fit is the posterior of one program."""
    return isinstance(fit, Fit) and estimate(fit) is None


def has_log_prior(fit: Predictor) -> bool:
    """Whether the draws come with the densities that power-scaling needs."""
    return isinstance(fit, Fit) and prior_sensitivity.has_log_prior(fit.posterior)


def without_draws(fit: Predictor) -> Sequence[str]:
    """The variables of a user's model whose prior is improper, or has only a log density."""
    return getattr(fit.model, "without_draws", ()) if isinstance(fit, Fit) else ()


@styled
def plot_prior_predictive(fit: Fit, *, ax: Axes | None = None) -> Figure:
    """Data sets drawn from the priors at some of the training inputs, beside the real one.

    Parameters
    ----------
    fit
        A Bayesian model's fit.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_prior_predictive
    >>> figure = plot_prior_predictive(line)
    """
    fit = one_model(fit, "priors")
    if not has_priors(fit):
        raise InputError("This fit has no priors of its own. Give a Bayesian model's fit.")
    simulated = prior_predictive(fit)
    real = fit.data.y
    figure, axes = style.canvas(ax=ax)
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
    style.legend(figure, ax=ax)
    return figure


def prior_predictive(fit: Fit) -> Array:
    """Data sets x rows, on the scale that is modelled."""
    import pymc as pm

    program = prior_sensitivity.small_program(fit.posterior)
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


def sensitivity(fit: Fit) -> pd.DataFrame:
    """ArviZ's power-scaling sensitivity to the `prior` and the `likelihood`, greatest first."""
    if not has_log_prior(fit):
        raise InputError(f"Power-scaling needs an exact posterior, or {option('method', 'nuts')}.")
    if prior_sensitivity.has_only_nuisances(fit.posterior):
        raise InputError(NO_PARAMETERS + " Use plot_prior_predictive.")
    return prior_sensitivity.sensitivity(fit.posterior)


@styled
def plot_prior_sensitivity(fit: Fit, most: int = 10, *, ax: Axes | None = None) -> Figure:
    """How far each parameter's posterior moves when the prior, or the likelihood, is scaled.

    Parameters
    ----------
    fit
        A fit by NUTS, or an exact posterior.
    most
        How many parameters to show, those most sensitive to the prior first.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    References
    ----------
    Kallioinen, Paananen, Bürkner and Vehtari (2024). Detecting and diagnosing prior and likelihood
    sensitivity with power-scaling.

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_prior_sensitivity
    >>> figure = plot_prior_sensitivity(fit)
    """
    fit = one_model(fit, "priors")
    if most < 1:
        raise InputError(f"most must be at least 1, not {most}.")
    table = sensitivity(fit).head(most)
    figure, axes = style.canvas(1.5 + 0.22 * len(table), ax=ax)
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
    return style.finish(figure, fit, ax=ax)
