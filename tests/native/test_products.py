"""Products with blocks of a matrix, and elementary functions of lanes."""

import numpy as np

from uqzoo.native import simd, simd_math
from uqzoo.native.elementary import kernel
from uqzoo.native.products import add_matrix_vector, add_vector_matrix


def test_products_are_numpys_for_blocks_of_any_shape():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(12, 23))
    for rows, columns in np.ndindex(10, 20):
        block = matrix[2 : 2 + rows, 3 : 3 + columns]
        left, right = rng.normal(size=rows), rng.normal(size=columns)
        out = np.ones(rows + 1)
        add_matrix_vector(out[:-1], matrix, 2, 3, right)
        np.testing.assert_allclose(out, 1 + np.r_[block @ right, 0], atol=1e-13)
        out = np.ones(columns + 1)
        add_vector_matrix(out[:-1], left, matrix, 2, 3)
        np.testing.assert_allclose(out, 1 + np.r_[left @ block, 0], atol=1e-13)


@kernel
def there_and_back(x, powers, logs):
    for i in range(0, len(x), 8):
        power = simd_math.exp(simd.load(x, i))
        simd.store(powers, i, power)
        simd.store(logs, i, simd_math.log(power))


def test_exp_and_log_of_lanes_are_accurate():
    x = np.r_[np.linspace(-700, 700, 4000), np.linspace(-2, 2, 4000)]
    powers, logs = np.empty((2, len(x)))
    there_and_back(x, powers, logs)
    np.testing.assert_allclose(powers, np.exp(x), rtol=1e-13)
    np.testing.assert_allclose(logs, np.log(powers), rtol=2e-15)
