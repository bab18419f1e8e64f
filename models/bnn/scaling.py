"""Weights from standard normal ones and the scales of their priors, as compiled kernels.

    weight = mean + unit · scale[group] / lengthscale[source] · raw

`layout` has a row for each of mean, unit, group and source. The scales are 1, those of the outputs,
and then the gains. Sources count from 1, and 0 is none. `network.Weights.value` is the plain form.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.native.elementary import kernel

MEAN, UNIT, GROUP, SOURCE = range(4)


@kernel
def _after_one(first: Array, second: Array) -> Array:
    """1, and then two vectors."""
    joined = np.empty(1 + len(first) + len(second))
    joined[0] = 1.0
    for i in range(1, len(joined)):
        joined[i] = first[i - 1] if i <= len(first) else second[i - 1 - len(first)]
    return joined


@kernel
def scaled(raw: Array, tops: Array, gain: Array, lengthscale: Array, layout: Array) -> Array:
    """The weights."""
    scales = _after_one(tops, gain)
    lengths = _after_one(lengthscale, gain[:0])
    weights = np.empty(len(raw))
    for i in range(len(raw)):
        scale = scales[np.uintp(layout[GROUP, i])] / lengths[np.uintp(layout[SOURCE, i])]
        weights[i] = layout[MEAN, i] + layout[UNIT, i] * scale * raw[i]
    return weights


@kernel
def pull_back(
    gradient: Array, raw: Array, tops: Array, gain: Array, lengthscale: Array, layout: Array
) -> tuple[Array, Array, Array]:
    """Turn a `gradient` by the weights into that by `raw`, and return those by the three scales."""
    scales = _after_one(tops, gain)
    lengths = _after_one(lengthscale, gain[:0])
    by_scales = np.zeros(len(scales))
    by_lengths = np.zeros(len(lengths))
    for i in range(len(raw)):
        group = np.uintp(layout[GROUP, i])
        source = np.uintp(layout[SOURCE, i])
        slope = gradient[i] * layout[UNIT, i] / lengths[source]
        gradient[i] = slope * scales[group]
        by_scales[group] += slope * raw[i]
        if source:
            by_lengths[source] -= gradient[i] * raw[i] / lengths[source]
    return by_scales[1 : 1 + len(tops)], by_scales[1 + len(tops) :], by_lengths[1:]
