"""Compiled whitening agrees with NumPy's."""

import numpy as np

from uqzoo.inference.density.log_density import Density
from uqzoo.inference.reparameterisation import whitening
from uqzoo.models import Linear


def test_compiled_changes_of_variable_match_numpy(fused, sine):
    density, rng = Density(fused(Linear(), *sine())), np.random.default_rng(0)
    centre, v, *root = rng.uniform(-0.8, 0.8, (density.size + 2, density.size))
    space = whitening.Affine(whitening.Identity(density), centre, np.array(root).T)
    np.testing.assert_allclose(np.hstack(space.callback(v)), np.hstack(space(v)), rtol=1e-10)
