"""What stands in for PyTensor's own Numba functions gives what NumPy gives."""

from itertools import product

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numba.core.environment import Environment
from pytensor.compile.mode import Mode

from uqzoo.inference.density import compiling, lowering, views
from uqzoo.inference.density.log_density import Density
from uqzoo.native import jit, lapack

ANY = numba.types.Array(numba.float64, 2, "A", readonly=True)


def layouts(rng, rows, columns):
    large = rng.normal(size=(2 * rows, 3 * columns))
    corner = large[:rows, :columns]
    yield from (corner, corner.copy(), np.asfortranarray(corner), corner[::-1, ::-1])
    yield from (large[::2, ::3], np.asfortranarray(large)[:rows, ::3])
    yield from (np.broadcast_to(part, corner.shape) for part in (corner[:1], corner[:, :1]))


def test_a_product_takes_matrices_of_any_shape_and_strides():
    compiled = numba.njit(numba.float64[:, ::1](ANY, ANY))(lambda x, y: lapack.product(x, y))
    rng = np.random.default_rng(0)
    for m, k, n in product((0, 1, 3), (0, 1, 4), (0, 1, 5)):
        for x, y in product(layouts(rng, m, k), list(layouts(rng, k, n))):
            np.testing.assert_allclose(compiled(x, y), x @ y, atol=1e-13)
    with pytest.raises(ValueError, match="do not fit"):
        compiled(np.ones((2, 3)), np.ones((2, 3)))


@pytest.mark.parametrize("order", [(0, "x", 2), (2, "x", 0, 1)], ids=str)
def test_shuffled_axes_are_numpys(order):
    shuffle = views.shuffling(order)
    shuffled = jit.Kernel(lambda x: shuffle(x), {}, key=f"shuffled {order}", keep=False)
    whole = np.arange(24.0).reshape(4, 1, 6)
    for x in (whole, whole[::2, :, ::-3]):
        expected = x if order[0] == 0 else x.transpose(2, 0, 1)[:, None]
        np.testing.assert_array_equal(shuffled(x), expected, strict=True)


def test_a_density_of_views_products_and_joins_is_pytensors_in_python():
    rng = np.random.default_rng(1)
    with pm.Model() as program:
        a = pm.Flat("a", shape=(3, 2))
        b = pm.Flat("b", shape=2)
        c = pm.Flat("c", dtype="float32")
        x = pm.Data("x", rng.normal(size=(5, 3)))
        joined = pt.concatenate([b, (x @ a) @ b, c[None]])
        picked = joined[pm.Data("rows", [7, 0, 0, 3])]
        pm.Potential("p", pt.sin(picked).sum() + pt.cos(a.T @ a * b[:, None]).sum())
    logp = program.logp()
    outputs = [logp, *pt.grad(logp, program.value_vars)]
    plain = pytensor.function(program.value_vars, outputs, mode=Mode("py", "None"))
    point = rng.normal(size=9)
    value, *slopes = plain(point[:6].reshape(3, 2), point[6:8], np.float32(point[8]))
    found, gradient = Density(program)(point)
    assert found == pytest.approx(value, abs=1e-6)
    np.testing.assert_allclose(gradient, np.concatenate(slopes, axis=None), atol=1e-6)


def test_a_new_form_loads_the_ops_that_another_process_compiled(monkeypatch):
    def gradient(function):
        with pm.Model() as program:
            x = pm.Flat("x", shape=3)
            pm.Potential("p", function(x[1:]).sum())
        return Density(program)(np.ones(3))[1]

    np.testing.assert_allclose(gradient(pt.sin), [0, np.cos(1), np.cos(1)])
    for module, name in [(lowering, "_functions"), (jit, "_loaded"), (Environment, "_memo")]:
        monkeypatch.setattr(module, name, {})
    monkeypatch.setattr(compiling, "fingerprint", lambda *_: None)  # never cached as a whole
    np.testing.assert_allclose(gradient(pt.exp), [0, np.e, np.e])
    kernels = [f for f in lowering._functions.values() if isinstance(f, jit.Kernel)]  # noqa: SLF001
    assert any(kernel.body.stats.cache_hits for kernel in kernels)
