"""Whether draws can be taken for the posterior: r-hat, ESS, divergences and E-BFMI."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.findings import Finding, messages, sampling
from uqzoo.inference.chain_statistics import chain_statistics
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
    sampling_findings: tuple[Finding, ...] = ()

    @property
    def sampling_problems(self) -> tuple[str, ...]:
        """Each fault of the sampling, and its remedy."""
        return messages(self.sampling_findings)

    @property
    def ok(self) -> bool:
        """Whether the draws can be taken for the posterior."""
        return not self.sampling_findings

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
    names = [name for name, values in monitored.items() for _ in range(values[0, 0].size)]
    table = np.concatenate([v.reshape(*v.shape[:2], -1) for v in monitored.values()], axis=2)
    table = np.moveaxis(table, 2, 0)
    r_hats, bulks, tails = chain_statistics(table)
    bulk = float(bulks.min())
    tail = float(tails.min())
    energy = stats["energy"]
    with np.errstate(invalid="ignore", divide="ignore"):  # a stuck chain gives NaN, judged below
        bfmi = float(np.min((np.diff(energy) ** 2).mean(axis=1) / energy.var(axis=1, ddof=1)))
    stuck = (np.ptp(table, axis=2) == 0).any(axis=1) | ~np.isfinite(r_hats)
    r_hats = np.where(stuck, np.inf, r_hats)
    r_hat = float(r_hats.max())
    worst = names[int(r_hats.argmax())]
    divergent = float(stats["diverging"].mean())
    deep = float(stats["reached_max_treedepth"].mean())
    separate = bool(not stuck.any() and r_hat > (SEPARATE_RHAT if many_modes else 1.3))

    is_ensemble = separate and many_modes
    found = []
    if stuck.any():
        found.append(sampling.chain_stuck(worst))
    elif is_ensemble:
        found.append(sampling.separate_modes(worst, r_hat))
    elif r_hat > MAX_RHAT:
        found.append(sampling.high_rhat(worst, r_hat, MAX_RHAT))
    if not (bulk >= MIN_ESS and tail >= MIN_ESS) and not is_ensemble:
        found.append(sampling.low_ess(bulk, tail, MIN_ESS, deep))
    if divergent >= MAX_DIVERGENT:
        found.append(sampling.divergences(divergent))
    if not bfmi > MIN_BFMI:
        found.append(sampling.low_bfmi(bfmi, MIN_BFMI))
    return Convergence(
        r_hat=r_hat,
        ess_bulk=bulk,
        ess_tail=tail,
        worst=worst,
        divergent=divergent,
        max_depth=deep,
        bfmi=bfmi,
        separate_modes=separate,
        sampling_findings=tuple(found),
    )


def excused(parameters: Convergence, predictions: Convergence) -> Convergence:
    """A failed verdict on the parameters, with what the same checks say of the predictions."""
    if not predictions.ok or not (parameters.r_hat or 1.0) <= SEPARATE_RHAT:
        return parameters
    found = (*parameters.sampling_findings, sampling.predictions_converged())
    return replace(parameters, predictions_agree=True, sampling_findings=found)


def judge_approximation(method: str, log_ratios: Array) -> Convergence:
    """Judge an approximation by the tail of its importance ratios (Yao et al., 2018)."""
    ratios = np.where(np.isfinite(log_ratios), log_ratios, -1e300).reshape(1, -1)
    k = float(smooth(ratios)[1][0])
    if k <= MAX_APPROXIMATION_K:
        return Convergence(approximation_k=k)
    found = sampling.poor_approximation(method, k, MAX_APPROXIMATION_K)
    return Convergence(approximation_k=k, sampling_findings=(found,))
