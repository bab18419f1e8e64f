"""An exact change of variable that takes the funnel out of weights whose prior scale is learnt."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from uqzoo.base.arrays import Array


class GivenScale(Transform):
    """Measures Gaussian weights in the sds of a ridge regression's posterior, given their prior sd.

    Under Gaussian noise the result is exactly standard normal. Otherwise the ridge regression is
    of a Gaussian stand-in for the likelihood, which affects efficiency alone.
    """

    name = "whitened"

    def __init__(self, state: Mapping[str, Array]) -> None:
        rotation, self.ndim_supp = state["rotation"], state["projected"].ndim
        self._rotation, self._singular, self._projected = (
            pytensor.shared(state[name]) for name in ("rotation", "singular", "projected")
        )
        self._inverse = pytensor.shared(np.linalg.inv(rotation))
        self._scaled = pytensor.shared(np.sign(np.cumsum(np.ones_like(state["singular"]), 0) - 1))
        self._constant = pytensor.shared(np.linalg.slogdet(rotation)[1] / len(rotation))

    def _moments(self, prior_sd: Any) -> tuple[Any, Any]:
        sigma, t = prior_sd[0], prior_sd[-1]
        variance = 1 / (self._singular**2 + self._scaled * (sigma / t) ** 2)
        return variance * self._singular * self._projected, sigma * pt.sqrt(variance)

    def forward(self, value: Any, *inputs: Any) -> Any:
        mean, sd = self._moments(inputs[-1])
        return (pt.dot(self._inverse, value) - mean) / sd

    def backward(self, value: Any, *inputs: Any) -> Any:
        mean, sd = self._moments(inputs[-1])
        return pt.dot(self._rotation, mean + sd * value)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return (pt.log(self._moments(inputs[-1])[1]) + self._constant + pt.zeros_like(value)).sum()
