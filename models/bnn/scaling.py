"""Weights from standard normal ones and the scales of their priors, as compiled kernels.

    weight = mean + unit · scale[group] · relevance[source] · (raw + tail · raw³)

`layout` has a row for each of mean, unit, group, source and tail. The scales are 1, those of the
outputs, and then the gains. Sources count from 1, and 0 is none. `network.Weights.value` is the
plain form.
"""

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.native.elementary import kernel

MEAN, UNIT, GROUP, SOURCE, TAIL = range(5)


@kernel
def _after_one(first: Array, second: Array) -> Array:
    """1, and then two vectors."""
    joined = np.empty(1 + len(first) + len(second))
    joined[0] = 1.0
    for i in range(1, len(joined)):
        joined[i] = first[i - 1] if i <= len(first) else second[i - 1 - len(first)]
    return joined


@kernel
def scaled(raw: Array, tops: Array, gain: Array, relevance: Array, layout: Array) -> Array:
    """The weights."""
    scales = _after_one(tops, gain)
    sources = _after_one(relevance, gain[:0])
    weights = np.empty(len(raw))
    for i in range(len(raw)):
        scale = scales[np.uintp(layout[GROUP, i])] * sources[np.uintp(layout[SOURCE, i])]
        standard = raw[i] + layout[TAIL, i] * raw[i] ** 3
        weights[i] = layout[MEAN, i] + layout[UNIT, i] * scale * standard
    return weights


@kernel
def pull_back(
    gradient: Array, raw: Array, tops: Array, gain: Array, relevance: Array, layout: Array
) -> tuple[Array, Array, Array]:
    """Turn a `gradient` by the weights into that by `raw`, and return those by the three scales."""
    scales = _after_one(tops, gain)
    sources = _after_one(relevance, gain[:0])
    by_scales = np.zeros(len(scales))
    by_sources = np.zeros(len(sources))
    for i in range(len(raw)):
        group = np.uintp(layout[GROUP, i])
        source = np.uintp(layout[SOURCE, i])
        slope = gradient[i] * layout[UNIT, i]
        excess = layout[TAIL, i] * raw[i] ** 2
        by_product = slope * raw[i] * (1 + excess)
        gradient[i] = slope * scales[group] * sources[source] * (1 + 3 * excess)
        by_scales[group] += by_product * sources[source]
        if source:
            by_sources[source] += by_product * scales[group]
    return by_scales[1 : 1 + len(tops)], by_scales[1 + len(tops) :], by_sources[1:]
