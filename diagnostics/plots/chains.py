"""Plots of how well the sampler and importance sampling worked, from ArviZ's statistics."""

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from uqzoo.api.blend import one_model
from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.arrays import Array, spread_out
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.data.subsampling import scored_rows
from uqzoo.diagnostics.plots import grids, style
from uqzoo.diagnostics.plots.style import ALARM, GREY, INK, PALE, SERIES, plain, styled
from uqzoo.inference.convergence import MIN_BFMI
from uqzoo.inference.psis import good_k
from uqzoo.validation import prior_sensitivity
from uqzoo.validation.psis_loo import Pointwise, importance_loo, in_table


def has_chains(fit: Predictor) -> bool:
    """Whether the fit is a single one, whose draws come from Markov chains."""
    return isinstance(fit, Fit) and prior_sensitivity.has_chains(fit.posterior)


def scalars(fit: Fit) -> dict[str, Array]:
    """Each element of the parameters worth showing, as chains x draws, unless it is fixed."""
    every = prior_sensitivity.scalars(fit.posterior)
    return {name: draws for name, draws in every.items() if np.ptp(draws) > 0 or has_chains(fit)}


def worst_first(draws: dict[str, Array]) -> list[str]:
    """The names of chains x draws, by falling r-hat. An undefined one is the worst."""
    table = np.array(list(draws.values()))
    if table.shape[1] == 1:  # a single chain is compared with itself, in two halves
        half = table.shape[2] // 2
        table = table[..., : 2 * half].reshape(len(table), 2, half)
    with np.errstate(invalid="ignore", divide="ignore"):
        r_hat = pd.Series(np.atleast_1d(array_stats.rhat(table)), list(draws)).fillna(np.inf)
    return list(r_hat.sort_values(ascending=False, kind="stable").index)


@styled
def plot_chains(fit: Fit, most: int = 4) -> Figure:
    """The traces and rank histograms of the parameters with the worst r-hat.

    Where convergence is judged on predictions, and one of those is the worst, it is shown too.

    Parameters
    ----------
    fit
        A fit by NUTS.
    most
        How many parameters to show.

    Returns
    -------
    matplotlib.figure.Figure

    References
    ----------
    Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and
    localization: an improved R-hat for assessing convergence of MCMC.

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_chains
    >>> sampled = Linear().fit(X, y, seed=0)
    >>> figure = plot_chains(sampled, most=2)
    """
    fit = one_model(fit, "chains")
    _need_chains(fit)
    if most < 1:
        raise InputError(f"most must be at least 1, not {most}.")
    draws = scalars(fit)
    first = []
    if fit.posterior.plan.nuisance and fit.convergence.worst not in fit.trace["posterior"]:
        name = f"the worst of {fit.convergence.worst}"
        draws[name] = _worst_prediction(fit)
        if prior_sensitivity.has_only_nuisances(fit.posterior):
            first = [name]
    names = list(dict.fromkeys([*first, *worst_first(draws)]))[:most]
    return traces_and_ranks({name: draws[name] for name in names})


@styled
def traces_and_ranks(draws: dict[str, Array]) -> Figure:
    """The same for any chains x draws, by name."""
    names = list(draws)
    figure, grid = style.panels(len(names), 2, 0.6 + 1.05 * len(names), width_ratios=[3, 2])
    for name, (trace, ranks) in zip(names, grid, strict=True):
        values = draws[name]
        order = array_stats.compute_ranks(values.ravel(), relative=True).reshape(values.shape)
        shown = spread_out(values.shape[1], 120)
        for chain, colour in zip(range(len(values)), np.resize(SERIES, len(values)), strict=True):
            trace.plot(shown, values[chain, shown], color=colour, lw=0.6, alpha=0.8)
            heights, edges = np.histogram(order[chain], 10, (0, 1), density=True)
            ranks.stairs(heights, edges, color=colour, baseline=None)
        ranks.axhline(1, color=INK, lw=0.8, ls="dashed")
        trace.set_title(plain(name, 34), fontsize=9)
        trace.tick_params(labelbottom=name == names[-1])
        ranks.set(xticks=[], yticks=[], ylim=(0, max(2, ranks.get_ylim()[1])))
    grid[-1, 0].set_xlabel("draw")
    grid[-1, 1].set_xlabel("rank among all chains")
    return figure


def _worst_prediction(fit: Fit) -> Array:
    """Chains x draws of the monitored prediction that has the worst r-hat."""
    from uqzoo.posterior.fitting import monitored

    posterior = fit.posterior
    predictions = monitored(fit.model, posterior.data, posterior.plan, posterior.draws, {})
    shape = fit.trace["sample_stats"]["energy"].shape
    by_row = {
        str(row): values.reshape(shape)
        for row, values in enumerate(predictions[fit.convergence.worst].T)
    }
    return by_row[worst_first(by_row)[0]]


@styled
def plot_energy(fit: Fit, *, ax: Axes | None = None) -> Figure:
    """The spread of the sampler's energy against that of its steps.

    Steps that are much the narrower explore the posterior's tails slowly.

    Parameters
    ----------
    fit
        A fit by NUTS.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    References
    ----------
    Betancourt (2016). Diagnosing suboptimal cotangent disintegrations in Hamiltonian Monte Carlo.

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_energy
    >>> sampled = Linear().fit(X, y, seed=0)
    >>> figure = plot_energy(sampled)
    """
    fit = one_model(fit, "chains")
    _need_chains(fit)
    return energies(np.asarray(fit.trace["sample_stats/energy"]), ax=ax)


@styled
def energies(energy: Array, ax: Axes | None = None) -> Figure:
    """The same for any chains x draws of energies."""
    figure, axes = style.canvas(3.0, ax=ax)
    marginal = energy - energy.mean()
    steps = np.diff(energy, axis=1)
    edges = np.histogram_bin_edges(np.r_[marginal.ravel(), steps.ravel()], 40)
    spread, step = (np.histogram(values, edges, density=True) for values in (marginal, steps))
    axes.stairs(*spread, fill=True, color=style.tint(GREY, 0.5), label="marginal energy")
    axes.stairs(*step, color=INK, lw=1.5, label="energy transition")
    bfmi = np.min(array_stats.bfmi(energy))
    axes.set_title(f"lowest E-BFMI {bfmi:.2f}", color=INK if bfmi > MIN_BFMI else ALARM)
    axes.set(xlabel="energy, centred", ylabel="density", yticks=[])
    style.legend(figure, ax=ax)
    return figure


@styled
def plot_pareto_k(fit: Fit, *, ax: Axes | None = None) -> Figure:
    """Each scored row's Pareto k, which says whether PSIS-LOO is reliable there.

    Parameters
    ----------
    fit
        A single fit, and not a blend.
    ax
        The axes to draw on. By default, those of a new figure.

    Returns
    -------
    matplotlib.figure.Figure

    References
    ----------
    Vehtari, Simpson, Gelman, Yao and Gabry (2024). Pareto smoothed importance sampling.

    Examples
    --------
    >>> from uqzoo.diagnostics import plot_pareto_k
    >>> sampled = Linear().fit(X, y, seed=0)
    >>> figure = plot_pareto_k(sampled)
    """
    fit = one_model(fit, "Pareto k")
    if not isinstance(fit, Fit):
        raise InputError("A blend has no Pareto k of its own. Plot each of its .fits.")
    scores = in_table(fit.posterior, importance_loo(fit.posterior))
    return pareto_ks(scores, scored_rows(len(fit.data)), ax=ax)


@styled
def pareto_ks(scores: Pointwise, rows: Array, ax: Axes | None = None) -> Figure:
    """The same for any scores, at these positions in their table."""
    k = scores.k
    limit = good_k(scores.draws)
    high = np.flatnonzero(scores.doubtful)
    ceiling = max(1.2, min(np.max(k, where=np.isfinite(k), initial=0), 3))
    shown = np.nan_to_num(k, nan=ceiling, neginf=0).clip(-0.5, ceiling)
    fine = np.flatnonzero(~scores.doubtful)
    fine = fine[grids.some(len(fine))]
    worst = high[np.argsort(-shown[high])[: grids.MOST_ROWS]]
    figure, axes = style.canvas(3.0, ax=ax)
    axes.axhspan(limit, ceiling + 0.1, color=PALE, lw=0)
    axes.axhline(limit, color=GREY, lw=0.8, ls="dashed")
    style.dots(axes, rows[fine], shown[fine])
    style.dots(axes, rows[worst], shown[worst], color=ALARM, marker="^", ms=5, alpha=1)
    axes.set_title(f"{len(high):,} of {len(k):,} rows above {limit:.2f}")
    axes.set(xlabel="training row, from 0", ylabel="Pareto k")
    axes.set_ylim(min(shown.min(), 0) - 0.05, ceiling + 0.1)
    return figure


def _need_chains(fit: Predictor) -> None:
    if not has_chains(fit):
        raise InputError(
            f"This plot is of Markov chains. Give it a fit with {option('method', 'nuts')}."
        )
