"""Acquisition functions: for the best value of the function, or where it crosses a threshold.

The best is sought by the expected improvement of a whole batch on the best training row, both from
joint draws, so that neither noise nor near-copies mislead it (Letham and others, 2019). A threshold
weighs each candidate's variance by how near it may lie (Picheny and others, 2010).
"""

from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array, some_rows
from uqzoo.base.errors import InputError, check_choice
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.thinning import thinned

type Goal = Literal["maximize", "minimize"] | float

_SIGNS = {"maximize": 1, "minimize": -1}
_DRAWS = 2000
_INCUMBENTS = 50


def checked(fit: ModelAverage, goal: Any) -> Goal:
    """The goal, if this fit can pursue it."""
    if isinstance(goal, str):
        check_choice("goal", goal, _SIGNS)
    elif isinstance(goal, bool) or not isinstance(goal, Real) or not np.isfinite(float(goal)):
        raise InputError(f"goal must be 'maximize', 'minimize' or a threshold, not {goal!r}.")
    elif fit.data.n_classes and not 0 < float(goal) < 1:
        raise InputError("For classes, a threshold is a probability. Give one such as 0.5.")
    if fit.data.n_classes > 2:
        raise InputError("A goal needs a quantity or two classes. Merge classes, or leave it out.")
    return goal if isinstance(goal, str) else float(goal)  # type: ignore[return-value]


def _moments(fit: ModelAverage, X: pd.DataFrame) -> tuple[Array, Array]:
    """A rough centre and sd of the function at each row."""
    few = fit.sketch()
    few = few.with_members([thinned(member, 100) for member in few.members.values()])
    predictive = few.predict(X, noise=bool(fit.data.n_classes))
    if fit.data.n_classes:
        return predictive.proba()[:, 1], np.sqrt(
            predictive.chunked.parts("variance")["epistemic"] / 2
        )
    if not predictive.logged:
        return predictive.mean(), predictive.std()
    low, middle, high = predictive.ppf([[0.16], [0.5], [0.84]])
    return middle, (high - low) / 2


def promising(
    fit: ModelAverage, X: pd.DataFrame, goal: Goal, size: int, rng: np.random.Generator
) -> Array:
    """At most `size` positions: the most hopeful, and a spread of those that come next."""
    if len(X) <= size:
        return np.arange(len(X))
    mean, sd = _moments(fit, X)
    hope = 2 * sd + (_SIGNS[goal] * mean if isinstance(goal, str) else -np.abs(mean - goal))
    order = np.argsort(-hope, kind="stable")
    half = size // 2
    rest = order[half : max(len(X) // 4, 2 * size)]
    return np.r_[order[:half], rng.choice(rest, size - half, replace=False)]


def nearness(fit: ModelAverage, draws: Array, threshold: float) -> Array:
    """For each row, from 0 to 1: how undecided its side of the threshold is."""
    values = draws[..., 1] if fit.data.n_classes else draws
    squares = ((values.mean(axis=0) - threshold) / (values.std(axis=0) + 1e-100)) ** 2
    return np.asarray(np.exp(-(squares - squares.min()) / 2))


def improve(
    fit: ModelAverage, X: pd.DataFrame, goal: str, n: int, seed: int
) -> tuple[Array, list[int], list[float]]:
    """The draws at `X`, the picks, and each one's expected improvement on what is had before it."""
    sign = _SIGNS[goal]
    seen = fit.X.iloc[some_rows(len(fit.X), 5000)]
    seen = (
        seen.iloc[np.argsort(-sign * _moments(fit, seen)[0])[:_INCUMBENTS]] if len(seen) else seen
    )
    known = [name for name in seen if name in X]
    draws = fit.function_draws(pd.concat([X[known], seen[known]], ignore_index=True), _DRAWS, seed)
    draws = np.log(draws) if fit.data.schema.logged and fit.measure == "variance" else draws
    values, before = np.split(sign * (draws[..., 1] if fit.data.n_classes else draws), [len(X)], 1)
    best = before.max(axis=1) if len(seen) else np.full(_DRAWS, values.mean(axis=0).min())
    picks: list[int] = []
    gains = []
    for _ in range(n):
        improvements = values - best[:, None]
        gain = np.maximum(improvements, 0).mean(axis=0)
        gain[picks] = -1.0
        # Where no draw improves, the nearest to doing so comes first.
        picks.append(
            int(
                np.lexsort([improvements.mean(axis=0) / (improvements.std(axis=0) + 1e-100), gain])[
                    -1
                ]
            )
        )
        gains.append(float(gain[picks[-1]]))
        best = np.maximum(best, values[:, picks[-1]])
    return draws[:, : len(X)], picks, gains
