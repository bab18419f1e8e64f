"""How far the prior has pulled each weight of a `Linear` fit towards its mean."""

import numpy as np

from uqzoo.base.arrays import Array, Draws, count
from uqzoo.data.rows import Data
from uqzoo.models.linear import priors
from uqzoo.models.linear.named_weights import has_named, named_weights
from uqzoo.models.linear.options import Options
from uqzoo.models.linear.state import LearntScale, basis_of, weight_prior_of

#: The draws are split into this many parts, in each of which the prior's scale is nearly constant.
_PARTS = 8


def shrinkage(model: Options, data: Data, draws: Draws) -> Array:
    """The ratio of each weight's posterior variance to its prior variance, given the prior's scale.

    Under a Gaussian likelihood, that is the share of a lone effect which its estimate lacks.
    """
    prior = weight_prior_of(data)
    size = count(draws)
    sds = np.ones((size, len(prior.root))) * np.reshape(
        priors.prior_sd(model, data, draws), (-1, 1)
    )
    if isinstance(prior, LearntScale):  # the intercept does not share the scale
        sds[:, 0] = draws["noise_sd"] if prior.reference else 1.0
    variances = sds**2 @ ((basis_of(data).to_user @ prior.root) ** 2).T
    parts = np.array_split(np.argsort(sds[:, -1]), np.clip(size // 25, 1, _PARTS))
    ratios = [draws["w"][part].var(axis=0).T / variances[part].mean(axis=0) for part in parts]
    shares = np.asarray(np.minimum(np.mean(ratios, axis=0), 1.0).T)
    if has_named(model):  # the shared prior takes nothing from these
        shares.flat[named_weights(model, data).positions] = 0.0
    return shares
