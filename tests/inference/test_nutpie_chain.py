"""What uqzoo assumes of nutpie's private interface."""

import numpy as np
import pytest

from uqzoo.inference.density.callback import Callback, floats
from uqzoo.inference.samplers.nutpie_chain import Chain
from uqzoo.native.elementary import kernel


@kernel
def unit_normal(at, gradient_at, table):
    x = floats(at, 1)[0]
    floats(gradient_at, 1)[0] = -x
    return -0.5 * x * x


def test_nutpies_private_interface_is_as_nutpie_chain_py_expects():
    chain = Chain(Callback(unit_normal), np.zeros(1), draws=2000, tune=200, seed=0)
    points, found = chain.wait(lambda: None)
    assert (points.shape, chain.draws) == ((2000, 1), 2200)
    np.testing.assert_allclose(found["lp"], -0.5 * points[:, 0] ** 2)
    assert points.std() == pytest.approx(1, abs=0.1)
