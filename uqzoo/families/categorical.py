"""y ~ Categorical(softmax f)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, Draws, chunks
from uqzoo.data.rows import Rows
from uqzoo.families.dispatch import Score
from uqzoo.families.shared.base import Likelihood
from uqzoo.families.shared.offsets import of_y, taking_terms
from uqzoo.native.elementary import exp, kernel, log
from uqzoo.predictive.families import Categorical


def first_at_zero(log_odds: Array) -> Array:
    """Logits for every class, from rows x draws (x later classes) of log odds against the first."""
    later = log_odds if log_odds.ndim == 3 else log_odds[..., None]
    return np.concatenate([np.zeros((*later.shape[:2], 1)), later], axis=2)


@dataclass(frozen=True)
class Classes(Likelihood):
    """f has a logit for each class or, if `against_first`, the log odds of each later one."""

    against_first: bool
    name = "categorical"
    link = "logit"
    ratio = "odds_ratio"
    smooth = True

    def compiled_score(self, has_terms: bool) -> Score:
        return taking_terms(of_y(score), has_terms, noisy=False)

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        if f.ndim == 1:
            return pm.Bernoulli.dist(logit_p=f)
        if self.against_first:
            f = pt.concatenate([pt.zeros_like(f[:, :1]), f], axis=1)
        return pm.Categorical.dist(logit_p=f)

    def effect_columns(self, offset: Any, outputs: int) -> Any:
        """Two classes have one effect, on the second. More have one each."""
        import pytensor.tensor as pt

        if offset.ndim == 1:
            return pt.stack([0 * offset, offset][-outputs:], axis=1)
        return offset[:, 1:] - offset[:, 0, None] if self.against_first else offset

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> Categorical:
        """Overwrites `f`, which may be large."""
        logits = first_at_zero(f) if self.against_first else f
        for some in chunks(len(logits), 32):
            logits[some] = Categorical.from_logits(logits[some]).log_p
        return Categorical(logits)


@kernel
def score(f: Array, y: Array, values: Array, by_f: Array, by_values: Array) -> float:
    """See `dispatch.score_with`. A single output is the second class's log odds."""
    first = int(len(f) == 1)
    peak = np.zeros(len(y)) if first else f[0].copy()
    mass = np.zeros(len(y))
    total = 0.0
    for k in range(1 - first, len(f)):
        for i in range(len(y)):
            peak[i] = max(peak[i], f[k, i])
    for i in range(len(y) * first):
        mass[i] = exp(-peak[i])
        total -= peak[i] if y[i] == 0 else 0.0
    for k in range(len(f)):
        for i in range(len(y)):
            by_f[k, i] = exp(f[k, i] - peak[i])
            mass[i] += by_f[k, i]
    for k in range(len(f)):
        for i in range(len(y)):
            chosen = 1.0 if y[i] == k + first else 0.0
            total += chosen * (f[k, i] - peak[i])
            by_f[k, i] = chosen - by_f[k, i] / mass[i]
    for i in range(len(y)):
        total -= log(mass[i])
    return total
