"""Adding back the variance that a finite basis misses.

A basis built on the training inputs explains less and less of a GP's variance away from them, so
that doubt would shrink where it should grow. What it misses at a typical training row was absorbed
by the fit; anything beyond that is added back in prediction.
"""

from functools import cache

import numpy as np
from scipy.special import ndtri

from uqzoo.base.arrays import Array


def excess_sd(missed: Array, typical: Array | float) -> Array:
    """The standard deviation to add back."""
    return np.sqrt(np.maximum(missed - typical, 0.0))


def excess_covariance(missed: Array, typical: Array | float) -> Array:
    """A covariance matrix with the correlations of `missed`, and the variances to add back."""
    variances = np.maximum(np.diag(missed), 1e-300)
    share = excess_sd(variances, typical) / np.sqrt(variances)
    return np.asarray(missed * np.outer(share, share))


@cache
def scores(draws: int, streams: int) -> Array:
    """Draws x streams of evenly spread standard normal values, the same at every call.

    One value per draw serves all rows, so a row's prediction does not depend on its companions.
    """
    quantiles = ndtri((np.arange(draws) + 0.5) / draws)
    rng = np.random.default_rng(draws)
    return np.column_stack([rng.permutation(quantiles) for _ in range(streams)])
