"""Active learning: the rows that most reduce the epistemic variance of all the candidates.

With C the posterior covariance of the function, observing row j with noise variance Nⱼ lowers the
variance at row i by Cᵢⱼ² / (Cⱼⱼ + Nⱼ), whatever is observed. The best row is taken, C is
conditioned on it, and so on: a near-copy of an earlier pick then has little left to teach. This is
exact for a Gaussian posterior, and otherwise is the gain of the best linear update. For classes,
the function is the probabilities, and what is observed is the indicator of the label.
"""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, check_seed
from uqzoo.base.parallel import serial_blas
from uqzoo.data.frames import as_frame
from uqzoo.posterior import acquisition
from uqzoo.posterior.acquisition import Goal
from uqzoo.posterior.model_average import ModelAverage

#: The most candidates that are weighed.
_POOL = 600
#: The most rows x classes in C.
_MOST_OUTPUTS = 3000
#: The draws from which C is estimated.
_DRAWS = 2000
MAX_PICKS = 300


def suggest(
    fit: ModelAverage, candidates: Any, n: int, seed: int, goal: Goal | None
) -> pd.DataFrame:
    """See `Predictor.suggest`."""
    frame, named = as_frame(candidates)
    z = fit.data.schema.encode(candidates).z
    size = min(_POOL, _MOST_OUTPUTS // max(fit.data.n_classes, 1))
    most = min(len(z), MAX_PICKS, size)
    if not isinstance(n, Integral) or not 1 <= n <= most:
        raise InputError(
            f"n must be a whole number from 1 to {most}, not {n!r}: there are {len(z)} candidates. "
            "For more, add candidates, or fit again after each batch."
        )
    check_seed(seed)
    rng = np.random.default_rng(seed)
    logged = fit.data.schema.logged and fit.measure == "variance"
    if goal is None:
        pool, typical = _shortlist(z, size, rng)
    else:
        pool = acquisition.promising(
            fit, fit.frame(candidates), acquisition.checked(fit, goal), size, rng
        )
        typical = len(pool)
    rows = frame.iloc[pool] if named else frame.iloc[pool].to_numpy()
    if isinstance(goal, str):
        draws, picks, gains = acquisition.improve(fit, fit.frame(rows), goal, n, seed)
    else:
        # Change that has yet to happen is no more to be learnt than noise is.
        draws = fit.without_future().function_draws(rows, max(_DRAWS, 20 * n), seed)
        weights = np.ones(typical) if goal is None else acquisition.nearness(fit, draws, goal)
        noise = _label_noise(draws) if fit.data.n_classes else _noise(fit, rows)
        draws = draws if fit.data.n_classes else (np.log(draws) if logged else draws)[..., None]
        with serial_blas():
            picks, gains = _greedy(draws, noise, weights, n)

    chosen = frame.iloc[pool[picks]].set_axis(pd.Index(pool[picks], name="position"))
    name = "gain"
    while name in chosen:
        name += "_"
    chosen = chosen.assign(**{name: gains})
    chosen.attrs = {
        "epistemic": float(draws[:, :typical].var(axis=0, ddof=1).sum() / typical),
        "scale": "log" if logged else "original",
        "considered": len(pool),
        "problems": " ".join(fit.sampling_problems),
    }
    return chosen


def _shortlist(z: Array, size: int, rng: np.random.Generator) -> tuple[Array, int]:
    """At most `size` positions, and how many of the first stand for all the candidates.

    Those are a random sample. The rest are each the farthest from all before, so that rare and
    remote candidates are weighed too.
    """
    if len(z) <= size:
        return np.arange(len(z)), len(z)
    typical = 2 * size // 3
    pool = list(rng.choice(len(z), typical, replace=False))
    lengths = (z**2).sum(axis=1)
    distances = np.full(len(z), np.inf)
    for step in range(size):
        if step >= typical:
            pool.append(distances.argmax())
        distances = np.minimum(distances, lengths - 2 * (z @ z[pool[step]]) + lengths[pool[step]])
        distances[pool[step]] = -np.inf
    return np.array(pool), typical


def _noise(fit: ModelAverage, rows: Any) -> Array:
    predictive = fit.predict(rows)
    if fit.time_terms:
        parts = fit.parts(rows, predictive, "variance")
    else:
        parts = (predictive.log_scale() if predictive.logged else predictive).chunked.parts(
            "variance"
        )
    noise = (parts["aleatoric"] + parts.get("future_change", 0.0))[:, None, None]
    if not np.isfinite(noise).all():
        raise InputError(
            "This fit's tails give its noise no finite variance, so no row's gain can be "
            "found. Use Gaussian noise, or give y an upper bound."
        )
    return noise


def _label_noise(p: Array) -> Array:
    """E(diag p - ppᵀ) for each row.

    The indicators sum to 1, so nothing varies along (1, ..., 1). Noise added there changes no gain,
    and makes the matrix invertible.
    """
    second = p.transpose(1, 2, 0) @ p.transpose(1, 0, 2) / len(p)
    return np.asarray(p.mean(axis=0)[:, None] * np.eye(p.shape[2]) - second + 1)


def _greedy(draws: Array, noise: Array, weights: Array, n: int) -> tuple[list[int], list[float]]:
    """Pick rows, from draws x rows x outputs and the noise covariance of each row's outputs.

    The variance that counts is that of the first rows, by their `weights`.
    """
    size, rows, outputs = draws.shape
    typical = len(weights)
    centred = (draws - draws.mean(axis=0)).reshape(size, -1)
    covariance = centred.T @ centred / (size - 1)
    every = np.arange(rows)
    floor = 1e-12 * covariance.diagonal().max() + 1e-300  # for rows that are observed exactly
    picks: list[int] = []
    gains = []
    for _ in range(n):
        blocks = covariance.reshape(rows, outputs, rows, outputs)
        totals = blocks[every, :, every] + noise + floor * np.eye(outputs)
        reach = covariance.reshape(rows, outputs, -1)
        near = reach[..., : typical * outputs] * np.sqrt(np.repeat(weights, outputs))
        falls = np.linalg.solve(totals, near @ near.swapaxes(1, 2)).trace(axis1=1, axis2=2)
        falls[picks] = -np.inf
        best = int(falls.argmax())
        picks.append(best)
        gains.append(float(falls[best] / typical))
        covariance = covariance - reach[best].T @ np.linalg.solve(totals[best], reach[best])
    return picks, gains
