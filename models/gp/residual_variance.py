"""Adding back the variance that a finite basis misses.

A basis built on the training inputs explains less and less of a GP's variance away from them, so
that the epistemic uncertainty would shrink where it should grow. What it misses at a typical
training row was absorbed by the fit; anything beyond that is added back in prediction.
"""

import numpy as np

from uqzoo.base.arrays import Array


def excess_sd(missed: Array, typical: Array | float) -> Array:
    """The standard deviation to add back."""
    return np.sqrt(np.maximum(missed - typical, 0.0))


def excess_covariance(missed: Array, typical: Array | float) -> Array:
    """A covariance matrix with the correlations of `missed`, and the variances to add back."""
    variances = np.maximum(np.diag(missed), 1e-300)
    share = excess_sd(variances, typical) / np.sqrt(variances)
    return np.asarray(missed * np.outer(share, share))
