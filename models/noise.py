"""The noise models that regression programs share."""

from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.contract.priors import Prior
from uqzoo.data.rows import Rows

#: Student-t noise has 2 + `extra_df` degrees of freedom, so that its variance exists. The prior
#: leaves room for heavy tails and for nearly Gaussian ones (Juárez and Steel, 2010).
EXTRA_DF = Prior("Gamma", alpha=2, beta=0.1)


def noise_prior(y_scale: float) -> Prior:
    """A prior for a noise scale: 95% of it lies between 1% and 4 times the target's own."""
    return Prior("LogNormal", mu=np.log(0.2 * y_scale), sigma=1.5)


def with_known_error(sd: Array, rows: Rows) -> Any:
    """Each draw's noise sd together with each row's known error: rows x draws, or 1 x draws."""
    return np.hypot(sd, rows.error[:, None]) if rows.error.any() else sd[None]
