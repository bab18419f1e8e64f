"""Whether draws can be taken for the posterior, in plain words."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.inference.psis import smooth

MAX_RHAT = 1.01
MIN_ESS = 400
MIN_BFMI = 0.3
MAX_DIVERGENT = 0.005
#: Beyond this r-hat, the chains are taken to sit in different modes.
SEPARATE_RHAT = 1.05
MAX_APPROXIMATION_K = 0.7


@dataclass(frozen=True, kw_only=True)
class Convergence:
    """What the draws say about the sampler. A figure that does not apply is None.

    Attributes
    ----------
    r_hat, ess_bulk, ess_tail
        The worst over the parameters or, where these mean nothing singly, over predictions.
    worst
        The name of what has the worst r-hat.
    divergent, max_depth
        The shares of draws that diverged, and that reached the limit on tree depth.
    bfmi
        The lowest E-BFMI of any chain.
    separate_modes
        Whether the chains explore different modes, and so act as an ensemble.
    predictions_agree
        Whether the predictions pass the checks although some parameter does not.
    approximation_k
        For Laplace and ADVI, the Pareto k of the posterior's ratio to the approximation.
    """

    r_hat: float | None = None
    ess_bulk: float | None = None
    ess_tail: float | None = None
    worst: str = ""
    divergent: float | None = None
    max_depth: float | None = None
    bfmi: float | None = None
    separate_modes: bool = False
    predictions_agree: bool = False
    approximation_k: float | None = None
    sampling_problems: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether the draws can be taken for the posterior."""
        return not self.sampling_problems

    @property
    def could_improve(self) -> bool:
        """Whether a longer run might mend what matters."""
        return not (self.ok or self.separate_modes or self.predictions_agree)

    @property
    def diverged(self) -> bool:
        """Whether too many draws diverged."""
        return (self.divergent or 0) >= MAX_DIVERGENT


def judge_chains(
    monitored: Mapping[str, Array], stats: Mapping[str, Array], many_modes: bool = False
) -> Convergence:
    """Judge NUTS from its statistics, and quantities of shape chains x draws x anything."""
    from arviz_stats.base import array_stats

    names = [name for name, values in monitored.items() for _ in range(values[0, 0].size)]
    table = np.concatenate([v.reshape(*v.shape[:2], -1) for v in monitored.values()], axis=2)
    table = np.moveaxis(table, 2, 0)
    split = table if table.shape[1] > 1 else _halves(table)
    with np.errstate(invalid="ignore", divide="ignore"):  # a stuck chain gives NaN, judged below
        r_hats = np.atleast_1d(array_stats.rhat(split))
        bulk = float(np.min(array_stats.ess(table, method="bulk")))
        tail = float(np.min(array_stats.ess(table, method="tail", prob=(0.05, 0.95))))
        bfmi = float(np.min(array_stats.bfmi(stats["energy"])))
    stuck = (np.ptp(table, axis=2) == 0).any(axis=1) | ~np.isfinite(r_hats)
    r_hats = np.where(stuck, np.inf, r_hats)
    r_hat = float(r_hats.max())
    worst = names[int(r_hats.argmax())]
    divergent, deep = (float(stats[n].mean()) for n in ("diverging", "reached_max_treedepth"))
    separate = bool(not stuck.any() and r_hat > (SEPARATE_RHAT if many_modes else 1.3))

    problems = []
    if stuck.any():
        problems.append(
            f"A chain did not move, or r-hat is undefined, for {worst}. The draws are not from the "
            "posterior. Raise tune, and check that the priors suit the data's units."
        )
    elif separate and many_modes:
        problems.append(
            f"The chains sit in different modes (r-hat of {worst} is up to {r_hat:.2f}). The "
            "predictions are an ensemble's, not the exact posterior's, and LOO and evidence are "
            "doubtful. Score it on held-out rows or by K-fold; more chains widen the ensemble."
        )
    elif r_hat > MAX_RHAT:
        problems.append(
            f"The chains disagree: r-hat is {r_hat:.3f} for {worst}, above {MAX_RHAT}. Raise tune "
            "and draws; if it stays, the posterior has several modes, and needs firmer priors."
        )
    if not (bulk >= MIN_ESS and tail >= MIN_ESS) and not (separate and many_modes):
        problems.append(
            f"There are too few effective draws: {bulk:.0f} in the bulk and {tail:.0f} in the tails"
            f", where {MIN_ESS} are needed. Raise draws."
            + (f" {deep:.0%} of the draws reached the limit on tree depth." if deep > 0.1 else "")
        )
    if divergent >= MAX_DIVERGENT:
        problems.append(
            f"{divergent:.1%} of the draws diverged, so part of the posterior may be missed. "
            "Raise tune, or use firmer priors or a simpler model."
        )
    if not bfmi > MIN_BFMI:
        problems.append(
            f"E-BFMI is {bfmi:.2f}, not above {MIN_BFMI}: the sampler struggles to reach the "
            "posterior's tails. Use firmer priors on the scale parameters."
        )
    return Convergence(
        r_hat=r_hat,
        ess_bulk=bulk,
        ess_tail=tail,
        worst=worst,
        divergent=divergent,
        max_depth=deep,
        bfmi=bfmi,
        separate_modes=separate,
        sampling_problems=tuple(problems),
    )


def excused(parameters: Convergence, predictions: Convergence) -> Convergence:
    """A failed verdict on the parameters, with what the same checks say of the predictions."""
    if not predictions.ok or not (parameters.r_hat or 1.0) <= SEPARATE_RHAT:
        return parameters
    note = (
        "The predictions pass these checks, so only the parameters and the evidence are in doubt."
    )
    problems = (*parameters.sampling_problems, note)
    return replace(parameters, predictions_agree=True, sampling_problems=problems)


def _halves(table: Array) -> Array:
    half = table.shape[2] // 2
    return np.concatenate([table[..., :half], table[..., half : 2 * half]], axis=1)


def judge_approximation(method: str, log_ratios: Array) -> Convergence:
    """Judge an approximation by the tail of its importance ratios (Yao et al., 2018)."""
    ratios = np.where(np.isfinite(log_ratios), log_ratios, -1e300).reshape(1, -1)
    k = float(smooth(ratios)[1][0])
    problem = (
        f"Importance sampling does not support the {method} approximation: Pareto k is {k:.2f}, "
        f"above {MAX_APPROXIMATION_K}. Its uncertainty may be far off. Use method='nuts'."
    )
    supported = k <= MAX_APPROXIMATION_K
    return Convergence(approximation_k=k, sampling_problems=() if supported else (problem,))
