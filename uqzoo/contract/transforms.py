"""A PyMC transform that frees the sampler from the user's units."""

from typing import Any

import pytensor.tensor as pt
from pymc.logprob.transforms import Transform


class Standardised(Transform):
    """Measures a variable from its prior's location, in units of its prior's scale."""

    name = "standardised"
    ndim_supp = 0
    is_affine = True

    def forward(self, value: Any, *inputs: Any) -> Any:
        location, scale = inputs[-2:]
        return (value - location) / scale

    def backward(self, value: Any, *inputs: Any) -> Any:
        location, scale = inputs[-2:]
        return location + scale * value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(inputs[-1]) + pt.zeros_like(value)
