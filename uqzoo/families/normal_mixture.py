"""y = f + σe, where e is a mixture of normals whose shape a model sets row by row.

The first lump is standard. Each later one takes three outputs: its place, its log width, which
is squeezed into (-3, 1), and its log odds against the first. All are in units of σ, so a lump that
the data leave idle cannot inflate the noise by the target's own spread. It may not be much wider
either: a rare and very wide lump costs no likelihood, and would multiply the variance.
"""

from typing import Any

import numpy as np
from scipy.special import softmax

from uqzoo.base.arrays import Array, Draws
from uqzoo.data.rows import Rows
from uqzoo.families.gaussian import Gaussian
from uqzoo.native.elementary import exp, kernel, log
from uqzoo.predictive.normal_mixture import NormalMixture

CODE = 4
#: Half the range of a lump's log width, that range's middle, and the shift that maps 0 to 0.
REACH = 2.0
MIDDLE = -1.0
SHIFT = 2 / 3**0.5


def _log_width(t: Any) -> Any:
    return MIDDLE + REACH * (t + SHIFT) / np.sqrt(REACH**2 + (t + SHIFT) ** 2)


class NormalMixtureNoise(Gaussian):
    """The last axis of f has the centre, and then the later lumps' outputs."""

    code = CODE

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        first = pt.zeros_like(f[:, :1])
        sd = pt.shape_padright(values[0] * pt.exp(log_scale))
        d, t, logits = (pt.concatenate([first, f[:, k::3]], axis=1) for k in (1, 2, 3))
        return pm.NormalMixture.dist(
            pt.special.softmax(logits, axis=1),
            mu=f[:, :1] + sd * d,
            sigma=sd * pt.exp(_log_width(t)),
        )

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> Any:
        first = np.zeros_like(f[..., :1])
        sd = (draws["noise_sd"] * np.exp(log_scale))[..., None]
        d, t, logits = (np.concatenate([first, f[..., k::3]], axis=2) for k in (1, 2, 3))
        return NormalMixture(
            f[..., :1] + sd * d, sd * np.exp(_log_width(t)), softmax(logits, axis=2)
        )


@kernel
def score(f: Array, y: Array, values: Array, by_f: Array, by_values: Array) -> float:
    """See `likelihoods.score`. The outputs are the centre, the log factor on σ, and the lumps'."""
    rows = len(y)
    later = (len(f) - 2) // 3
    work = np.empty((7, rows))
    terms = np.empty((later, 2, rows))
    e = work[0]
    inverse = work[1]
    top = work[2]
    peak = work[3]
    mass = work[4]
    odds = work[5]
    by_e = work[6]
    for i in range(rows):
        inverse[i] = exp(-f[1, i]) / values[0]
        e[i] = (y[i] - f[0, i]) * inverse[i]
        top[i] = -0.5 * e[i] * e[i]
        peak[i] = 0.0
    for k in range(later):
        d = f[2 + 3 * k]
        t = f[3 + 3 * k]
        logit = f[4 + 3 * k]
        term = terms[k, 0]
        by_d = by_f[2 + 3 * k]
        by_t = by_f[3 + 3 * k]
        for i in range(rows):
            squeeze = REACH / np.sqrt(REACH**2 + (t[i] + SHIFT) ** 2)
            log_width = MIDDLE + (t[i] + SHIFT) * squeeze
            narrow = exp(-log_width)
            r = (e[i] - d[i]) * narrow
            term[i] = logit[i] - log_width - 0.5 * r * r
            by_d[i] = r * narrow
            by_t[i] = (r * r - 1) * squeeze**3
        for i in range(rows):
            top[i] = max(top[i], term[i])
            peak[i] = max(peak[i], logit[i])
    for i in range(rows):
        mass[i] = exp(max(-0.5 * e[i] * e[i] - top[i], -99.0))
        odds[i] = exp(-peak[i])
        by_e[i] = -mass[i] * e[i]
    for k in range(later):
        logit = f[4 + 3 * k]
        by_d = by_f[2 + 3 * k]
        term = terms[k, 0]
        share = terms[k, 1]
        for i in range(rows):
            term[i] = exp(max(term[i] - top[i], -99.0))
            share[i] = exp(logit[i] - peak[i])
        for i in range(rows):
            mass[i] += term[i]
            odds[i] += share[i]
            by_e[i] -= term[i] * by_d[i]
    total = -rows * np.log(values[0])
    for i in range(rows):
        mass[i] = 1 / mass[i]
        odds[i] = 1 / odds[i]
        total += top[i] - peak[i] + log(odds[i] / mass[i]) - f[1, i]
    for k in range(later):
        by_d = by_f[2 + 3 * k]
        by_t = by_f[3 + 3 * k]
        by_logit = by_f[4 + 3 * k]
        term = terms[k, 0]
        share = terms[k, 1]
        for i in range(rows):
            own = term[i] * mass[i]
            by_d[i] *= own
            by_t[i] *= own
            by_logit[i] = own - share[i] * odds[i]
    for i in range(rows):
        by_f[0, i] = -by_e[i] * mass[i] * inverse[i]
        by_f[1, i] = -by_e[i] * mass[i] * e[i] - 1
    by_values[0] += by_f[1].sum() / values[0]
    return float(total)
