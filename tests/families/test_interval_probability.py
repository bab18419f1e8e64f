"""The compiled probabilities of cells, against SciPy, far into the tails."""

import numpy as np
import pytest
from scipy import integrate, stats

from uqzoo.families.shared.interval_probability import FAR, normal_cells, student_cells

CELLS = [(-FAR, -30), (-FAR, 0.3), (-9, -8.5), (-0.4, 0.7), (0, 1e-3), (2, 3), (25, FAR), (-3, FAR)]


@pytest.mark.parametrize("df", [None, 2.01, 5.0, 300.0])
@pytest.mark.parametrize(("low", "high"), CELLS)
def test_a_cell_has_its_probability_and_slopes(df, low, high):
    frozen, slopes = stats.t(df) if df else stats.norm(), np.empty((2, 1))
    ends = np.array([[low], [high]], dtype=float)
    found = student_cells(*ends, df, *slopes) if df else normal_cells(*ends, *slopes)
    limits = np.where(np.abs(ends[:, 0]) == FAR, np.inf * np.sign(ends[:, 0] + 0.5), ends[:, 0])
    mass = integrate.quad(frozen.pdf, *limits, epsabs=0, epsrel=1e-11)[0]
    assert found == pytest.approx(np.log(mass), rel=1e-9, abs=1e-9)
    expected = frozen.pdf(limits) * [-1, 1] / mass
    np.testing.assert_allclose(slopes[:, 0], expected, rtol=1e-8, atol=1e-12)
