"""Ordered levels, by the cumulative logit: P(y is above level k) = expit(f - cut k).

Every model's f has an intercept, so the cut nearest the training median is zero. The others follow
from `level_width`: for each level but the two at the ends, the distance between its two cuts.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.audience import option
from uqzoo.contract.form import constant
from uqzoo.contract.priors import Indexed, Prior
from uqzoo.data.links import LOGISTIC_SD
from uqzoo.data.rows import Data, Rows
from uqzoo.families.dispatch import Score
from uqzoo.families.shared.base import Free, Likelihood, Variables, compiled
from uqzoo.native.elementary import kernel
from uqzoo.predictive.mixture import ClassMixture

#: What stands for the cut beyond either end.
_FAR = 1e30


@dataclass(frozen=True, eq=False)
class Ordinal(Likelihood):
    """There are so many `levels`, and the cut above the one at the `pivot` is zero."""

    levels: int = 2
    pivot: int = 0

    name = "ordinal"
    link = "logit"
    ratio = "odds_ratio"
    ordinal = True
    smooth = True

    def for_rows(self, data: Data) -> "Ordinal":
        return replace(self, levels=data.n_classes, pivot=data.schema.observation.pivot)

    def refusal(self, given: str) -> str:
        return f"Ordered levels take no {given}. Leave it out, or leave out {option('noise')}."

    def priors(self, data: Data) -> dict[str, Any]:
        """The median is the width at which levels in the middle have an even share of the rows."""
        if self.levels == 2:
            return {}
        prior = Prior("LogNormal", mu=np.log(4 / self.levels), sigma=1.5)
        inner = tuple(map(str, data.schema.classes[1:-1]))
        return {"level_width": Indexed(prior, "inner_level", inner)}

    def free(self, data: Data) -> dict[str, Free]:
        if self.levels == 2:
            return {}
        counts = np.bincount(data.y, data.weight, self.levels) + 0.5
        widths = np.diff(special.logit(counts.cumsum()[:-1] / counts.sum()))
        return {"level_width": Free("log_level_width", np.log(widths), np.exp)}

    def _to_cuts(self) -> Array:
        """Inner levels x cuts: how each width moves each cut."""
        beneath = np.triu(np.ones((self.levels - 2, self.levels - 1)), 1)
        return beneath - beneath[:, [self.pivot]]

    def values(self, p: Variables) -> list[Any]:
        """The cut points, as one vector."""

        if self.levels == 2:
            return [np.zeros(1)]
        return [p["level_width"] @ constant(None, self._to_cuts())]

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm

        return pm.OrderedLogistic.dist(f, values[0])

    def widened(self, f: Any, values: Any, log_scale: Any, variance: Any) -> Any:
        """The variance adds to that of the logistic noise, which the cuts divide into levels."""
        scale = np.sqrt(1 + variance / LOGISTIC_SD**2)
        return self.distribution(f / scale, [values[0] / scale[:, None]])

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> "Ordered":
        widths = draws.get("level_width", np.zeros((f.shape[1], 0)))
        ends = np.pad(widths @ self._to_cuts(), [(0, 0), (1, 1)], constant_values=(-_FAR, _FAR))
        return Ordered(f, ends[None])

    def observe(self, data: Data, f: Any, p: Variables) -> None:
        self.observe_signal(data, compiled(f), p)

    def compiled_score(self, has_terms: bool) -> Score:
        return score


def _log_between(low: Array, high: Array) -> Array:
    """ln(expit(high) - expit(low)), which keeps its digits in both tails."""
    with np.errstate(divide="ignore"):
        width = np.log(-np.expm1(low - high))
    return np.asarray(special.log_expit(high) + special.log_expit(-low) + width)


@dataclass(frozen=True)
class Ordered:
    """y is the level whose `ends` hold loc + `scale` e, for a standard logistic e.

    `ends` is 1 x draws x one more than the levels.
    """

    loc: Array
    ends: Array
    scale: Array = field(default_factory=lambda: np.ones((1, 1)))

    @cached_property
    def _proba(self) -> Array:
        scores = (self.ends - self.loc[..., None]) / self.scale[..., None]
        below = special.expit(scores[..., 1:])
        above = special.expit(-scores[..., :-1])
        return np.asarray(below * above * -np.expm1(-np.diff(scores)))

    def mean(self) -> Array:
        """The levels' probabilities: rows x draws x levels."""
        return self._proba

    def variances(self) -> tuple[Array, Array]:
        """Those of the levels' indicators, summed."""
        return 1 - (self._proba**2).sum(axis=2), np.zeros((1, 1))

    def logpdf(self, y: Array) -> Array:
        level = y.astype(int)[..., None]
        low, high = (np.take_along_axis(self.ends, level + k, axis=2)[..., 0] for k in (0, 1))
        return _log_between((low - self.loc) / self.scale, (high - self.loc) / self.scale)

    def sampled(self, rng: np.random.Generator) -> Array:
        """Levels by their positions."""
        latent = self.loc + self.scale * rng.logistic(size=self.loc.shape)
        return np.asarray((self.ends[..., 1:-1] < latent[..., None]).sum(axis=2))

    def widened(self, variance: Array) -> "Ordered":
        return replace(self, scale=np.sqrt(self.scale**2 + variance / LOGISTIC_SD**2))

    def monitored(self) -> Array:
        return self.loc.T

    def mixed(self, shares: Array) -> ClassMixture:
        return ClassMixture(self, shares)


@kernel
def _log_expit(x: float) -> tuple[float, float]:
    """ln expit(x), and its derivative."""
    small = np.exp(-abs(x))
    return min(x, 0.0) - np.log1p(small), (small if x > 0 else 1.0) / (1 + small)


@kernel
def score(
    f: Array,
    terms: Array,
    marks: Array,
    values: Array,
    by_f: Array,
    by_values: Array,
    by_terms: Array,
) -> float:
    """See `dispatch.score_with`. All but the last of the `values` are the cuts."""
    has_terms = terms.shape[1] > 0
    total = 0.0
    for i in range(len(marks)):
        level = int(marks[i, 0])
        g = f[0, i] + (terms[i, 0] if has_terms else 0.0)
        inverse = 1 / np.sqrt(1 + (terms[i, 1] if has_terms else 0.0) / LOGISTIC_SD**2)
        has_low = level > 0
        has_high = level < len(values) - 1
        low = (values[level - 1] - g) * inverse if has_low else 0.0
        high = (values[level] - g) * inverse if has_high else 0.0
        above, by_minus_low = _log_expit(-low) if has_low else (0.0, 0.0)
        below, by_high = _log_expit(high) if has_high else (0.0, 0.0)
        total += above + below
        by_low = -by_minus_low
        if has_low and has_high:
            share = -np.expm1((values[level - 1] - values[level]) * inverse)
            total += np.log(share)
            by_high += (1 - share) / share
            by_low -= (1 - share) / share
        if has_low:
            by_values[level - 1] += by_low * inverse
        if has_high:
            by_values[level] += by_high * inverse
        by_f[0, i] = -(by_low + by_high) * inverse
        if has_terms:
            by_terms[i, 0] = by_f[0, i]
            by_terms[i, 1] = -(by_low * low + by_high * high) * (inverse / LOGISTIC_SD) ** 2 / 2
    return total
