"""The evidence, from posterior draws, by bridge sampling (Meng and Wong, 1996)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logsumexp

from uqzoo.base.arrays import Array, spread_out
from uqzoo.base.audience import option
from uqzoo.base.parallel import thread_map
from uqzoo.base.progress import Progress
from uqzoo.inference.convergence import Convergence
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.inference.optimisation import LogDensity
from uqzoo.inference.reparameterisation.whitening import Identity, from_draws
from uqzoo.inference.sampling import Sample
from uqzoo.inference.settings import Settings

MAX_SE = 0.25
#: In more dimensions than this, draws say too little of correlations to be worth their cost.
_MOST_CORRELATED = 800


def bridge(
    density: LogDensity, points: Array, logp: Array, rng: np.random.Generator, cores: int | None
) -> Evidence:
    """Estimate the log integral of `density` from chains x draws of its points and log density."""

    def evaluate(block: Array) -> list[float]:
        with np.errstate(all="ignore"):  # a proposal may overflow, and then has no weight
            return [density(point)[0] for point in block]

    def log_densities(proposals: Array) -> Array:
        return np.concatenate(thread_map(evaluate, np.array_split(proposals, 16), cores))

    return bridge_in_batches(log_densities, points, logp, rng)


def bridge_in_batches(
    log_densities: Callable[[Array], Array], points: Array, logp: Array, rng: np.random.Generator
) -> Evidence:
    """`bridge`, for a function that gives the log density at each of many points.

    The first half of each chain shapes a Gaussian proposal, and the second half is bridged to it.
    The standard error is that of Frühwirth-Schnatter (2004), with the chains' autocorrelation.
    """
    from arviz_stats.base import array_stats

    half = points.shape[1] // 2
    size = points.shape[2]
    first = points[:, :half].reshape(-1, size)
    second = points[:, half:].reshape(-1, size)
    centre = first.mean(axis=0)
    proposed = rng.standard_normal(second.shape)
    if size > _MOST_CORRELATED:
        sds = first.std(axis=0) + 1e-9
        whitened_draws = (second - centre) / sds
        proposals = centre + sds * proposed
        log_volume = np.log(sds).sum()
    else:
        root = from_draws(Identity(None), first).root
        whitened_draws = np.linalg.solve(root, (second - centre).T).T
        proposals = centre + proposed @ root.T
        log_volume = np.linalg.slogdet(root)[1]

    def log_normal(v: Array) -> Array:
        return np.asarray(-0.5 * (v**2).sum(axis=1) - size / 2 * np.log(2 * np.pi))

    values = log_densities(proposals) + log_volume
    at_proposals = np.where(np.isfinite(values), values, -np.inf) - log_normal(proposed)
    at_draws = logp[:, half:].ravel() + log_volume - log_normal(whitened_draws)

    # The optimal bridge's fixed point. The `at_` arrays hold ln(posterior / proposal).
    estimate = float(np.median(at_draws))
    for _ in range(1000):
        numerator = logsumexp(-np.logaddexp(0, estimate - at_proposals))
        denominator = logsumexp(-np.logaddexp(0, at_draws - estimate))
        if not np.isfinite(numerator - denominator):
            return Evidence.missing("Bridge sampling found no overlap with the posterior.")
        estimate += (numerator - denominator) / 2
        if abs(numerator - denominator) < 1e-9:
            break
    proposal_terms = expit(at_proposals - estimate)
    draw_terms = expit(estimate - at_draws)
    with np.errstate(all="ignore"):  # no overlap gives NaN, which is judged unreliable
        effective = array_stats.ess(draw_terms.reshape(len(points), -1), method="mean")
        variance = proposal_terms.var() / proposal_terms.mean() ** 2 / len(proposal_terms)
        se = float(np.sqrt(variance + draw_terms.var() / draw_terms.mean() ** 2 / effective))
    if se <= MAX_SE and len(whitened_draws) >= max(200, size) and proposal_terms.sum() >= 10:
        return Evidence(float(estimate), se, "bridge", True)
    note = (
        f"{points.shape[0] * points.shape[1]} draws are too few for bridge sampling in {size} "
        f"dimensions. Raise {option('draws')}, or compare by LOO."
    )
    return Evidence(float(estimate), se, "bridge", False, note)


def estimate_evidence(
    sample: Sample, convergence: Convergence, settings: Settings, progress: Progress
) -> Evidence:
    """The evidence from a fit's draws, marked unreliable if the draws themselves are."""
    if sample.log_ratios is None:
        with progress.stage("estimating the evidence"):
            points = sample.chains.points
            logp = sample.chains.stats["lp"]
            if sample.most_bridged:
                some = spread_out(logp.shape[1], max(sample.most_bridged // len(logp), 4))
                points = points[:, some]
                logp = logp[:, some]
            evidence = bridge(sample.space, points, logp, settings.rng("bridge"), settings.cores)
    else:
        ratios = np.where(np.isfinite(sample.log_ratios), sample.log_ratios, -np.inf).ravel()
        estimate = float(logsumexp(ratios) - np.log(len(ratios)))
        se = float(np.exp(ratios - estimate).std() / np.sqrt(len(ratios)))
        reliable = se <= MAX_SE
        uneven = f"The importance weights are too uneven. Use {option('method', 'nuts')}."
        evidence = Evidence(estimate, se, "importance", reliable, "" if reliable else uneven)
    if convergence.ok:
        return evidence
    return replace(evidence, reliable=False, note="The draws it rests on fail fit.health.")
