"""Mixtures of lumps against sums over a fine grid."""

import numpy as np
import pytest
from scipy import special, stats

from uqzoo.data.support import Support
from uqzoo.families.normal_mixture import NormalMixture
from uqzoo.predictive.mixture import mix
from uqzoo.predictive.moments import recorded_moments

rng = np.random.default_rng(0)
SHAPE = (2, 5, 3)
LUMPS = NormalMixture(
    rng.normal(0, 2, SHAPE), rng.uniform(0.1, 2, SHAPE), rng.dirichlet([1] * 3, (2, 5))
)
GRID, STEP = np.linspace(-25, 25, 50_001, retstep=True)
#: Grid x rows x draws.
EACH = (LUMPS.weights * stats.norm.pdf(GRID[:, None, None, None], LUMPS.means, LUMPS.sds)).sum(
    axis=3
)


def test_the_entropy_of_a_draws_lumps_is_all_aleatoric():
    parts = mix(LUMPS).entropy()
    own, whole = (STEP * special.entr(p).sum(axis=0) for p in (EACH, EACH.mean(axis=2)))
    np.testing.assert_allclose(parts["aleatoric"], own.mean(axis=1), atol=1e-3)
    np.testing.assert_allclose(parts["epistemic"], whole - own.mean(axis=1), atol=1e-3)


def test_the_variance_of_a_draws_lumps_is_all_aleatoric():
    means, squares = (STEP * np.tensordot(GRID**power, EACH, 1) for power in (1, 2))
    parts = mix(LUMPS).variance()
    np.testing.assert_allclose(parts["aleatoric"], (squares - means**2).mean(axis=1))
    np.testing.assert_allclose(parts["epistemic"], means.var(axis=1))


@pytest.mark.parametrize(
    ("transform", "support"),
    [(None, Support(-1, 2)), (None, Support(step=1)), ("sqrt", Support(0, step=1))],
)
def test_the_moments_of_lumps_as_they_are_recorded(transform, support):
    y = support.record(np.maximum(GRID, 0) ** 2 if transform else GRID)
    means, squares = (STEP * np.tensordot(y**power, EACH, 1) for power in (1, 2))
    found = recorded_moments(LUMPS, transform, support)
    np.testing.assert_allclose(found, [means, squares - means**2], rtol=3e-3, atol=3e-3)


@pytest.mark.parametrize("level", [1e-6, 0.3, 0.999])
def test_quantiles_invert_the_distribution_function(level):
    np.testing.assert_allclose(LUMPS.cdf(LUMPS.ppf(level)), level, rtol=1e-8)
    mixture = mix(LUMPS)
    found = mixture.ppf(np.full(2, level))
    below = STEP * ((GRID[:, None] < found) * EACH.mean(axis=2)).sum(axis=0)
    np.testing.assert_allclose(below, level, rtol=5e-3)
