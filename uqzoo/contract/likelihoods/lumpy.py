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
from uqzoo.base.native import exp, kernel, log
from uqzoo.contract.likelihoods.gaussian import Gaussian
from uqzoo.data.rows import Rows
from uqzoo.predictive.lumps import Lumps

CODE = 4
#: Half the range of a lump's log width, that range's middle, and the shift that maps 0 to 0.
REACH, MIDDLE, SHIFT = 2.0, -1.0, 2 / 3**0.5


def _log_width(t: Any) -> Any:
    return MIDDLE + REACH * (t + SHIFT) / np.sqrt(REACH**2 + (t + SHIFT) ** 2)


class Lumpy(Gaussian):
    """The last axis of f has the centre, and then the later lumps' outputs."""

    code = CODE

    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        first, sd = pt.zeros_like(f[:, :1]), pt.shape_padright(values[0] * pt.exp(log_scale))
        d, t, logits = (pt.concatenate([first, f[:, k::3]], axis=1) for k in (1, 2, 3))
        return pm.NormalMixture.dist(
            pt.special.softmax(logits, axis=1),
            mu=f[:, :1] + sd * d,
            sigma=sd * pt.exp(_log_width(t)),
        )

    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> Any:
        first, sd = np.zeros_like(f[..., :1]), (draws["noise_sd"] * np.exp(log_scale))[..., None]
        d, t, logits = (np.concatenate([first, f[..., k::3]], axis=2) for k in (1, 2, 3))
        return Lumps(f[..., :1] + sd * d, sd * np.exp(_log_width(t)), softmax(logits, axis=2))


@kernel
def score(f: Array, y: Array, values: Array, by_f: Array, by_values: Array) -> float:
    """See `likelihoods.score`. The outputs are the centre, the log factor on σ, and the lumps'."""
    rows, later = len(y), (len(f) - 2) // 3
    work, terms = np.empty((7, rows)), np.empty((later, 2, rows))
    e, inverse, top, peak, mass, odds, by_e = (
        work[0],
        work[1],
        work[2],
        work[3],
        work[4],
        work[5],
        work[6],
    )
    for i in range(rows):
        inverse[i] = exp(-f[1, i]) / values[0]
        e[i] = (y[i] - f[0, i]) * inverse[i]
        top[i], peak[i] = -0.5 * e[i] * e[i], 0.0
    for k in range(later):
        d, t, logit, term = f[2 + 3 * k], f[3 + 3 * k], f[4 + 3 * k], terms[k, 0]
        by_d, by_t = by_f[2 + 3 * k], by_f[3 + 3 * k]
        for i in range(rows):
            squeeze = REACH / np.sqrt(REACH**2 + (t[i] + SHIFT) ** 2)
            log_width = MIDDLE + (t[i] + SHIFT) * squeeze
            narrow = exp(-log_width)
            r = (e[i] - d[i]) * narrow
            term[i] = logit[i] - log_width - 0.5 * r * r
            by_d[i], by_t[i] = r * narrow, (r * r - 1) * squeeze**3
        for i in range(rows):
            top[i], peak[i] = max(top[i], term[i]), max(peak[i], logit[i])
    for i in range(rows):
        mass[i], odds[i] = exp(max(-0.5 * e[i] * e[i] - top[i], -99.0)), exp(-peak[i])
        by_e[i] = -mass[i] * e[i]
    for k in range(later):
        logit, by_d, term, share = f[4 + 3 * k], by_f[2 + 3 * k], terms[k, 0], terms[k, 1]
        for i in range(rows):
            term[i], share[i] = exp(max(term[i] - top[i], -99.0)), exp(logit[i] - peak[i])
        for i in range(rows):
            mass[i] += term[i]
            odds[i] += share[i]
            by_e[i] -= term[i] * by_d[i]
    total = -rows * np.log(values[0])
    for i in range(rows):
        mass[i], odds[i] = 1 / mass[i], 1 / odds[i]
        total += top[i] - peak[i] + log(odds[i] / mass[i]) - f[1, i]
    for k in range(later):
        by_d, by_t, by_logit = by_f[2 + 3 * k], by_f[3 + 3 * k], by_f[4 + 3 * k]
        term, share = terms[k, 0], terms[k, 1]
        for i in range(rows):
            own = term[i] * mass[i]
            by_d[i] *= own
            by_t[i] *= own
            by_logit[i] = own - share[i] * odds[i]
    for i in range(rows):
        by_f[0, i], by_f[1, i] = -by_e[i] * mass[i] * inverse[i], -by_e[i] * mass[i] * e[i] - 1
    by_values[0] += by_f[1].sum() / values[0]
    return float(total)
