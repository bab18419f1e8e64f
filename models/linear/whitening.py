"""An exact change of variable that takes the funnel out of weights whose prior scale is learnt."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from uqzoo.contract.form import constant
from uqzoo.models.linear.state import LearntScale


class GivenScale(Transform):
    """Measures Gaussian weights in the sds of a ridge regression's posterior, given their prior sd.

    Under Gaussian noise the result is exactly standard normal. Otherwise the ridge regression is
    of a Gaussian approximation to the likelihood, which affects only speed. A transform sees only
    the prior, so it reads the noise from the intercept's prior sd: that is σ under the conjugate
    prior, and 1 / σ where the weights are in units of σ.
    """

    name = "whitened"
    ndim_supp = 1
    is_affine = True

    def __init__(self, prior: LearntScale) -> None:
        self._conjugate = bool(prior.reference)
        rotation = prior.rotation
        self._rotation = constant(None, rotation)
        self._singular = constant(None, prior.singular)
        self._projected = constant(None, prior.projected)
        self._inverse = constant(None, np.linalg.inv(rotation))
        self._scaled = constant(None, np.sign(np.arange(len(rotation), dtype=float)))
        self._constant = constant(None, np.linalg.slogdet(rotation)[1])

    @property
    def zero(self) -> Any:
        """The weights' prior mean. PyMC lets a transform read only data that the program uses."""
        used = self._rotation, self._singular, self._projected, self._scaled, self._constant
        return 0.0 * sum(data.sum() for data in used)

    def _moments(self, prior_sd: Any) -> tuple[Any, Any]:
        sigma, gain = (prior_sd[0], 1.0) if self._conjugate else (1.0, prior_sd[0])
        variance = 1 / (self._singular**2 + self._scaled * (sigma / prior_sd[-1]) ** 2)
        return gain * variance * self._singular * self._projected, sigma * pt.sqrt(variance)

    def forward(self, value: Any, *inputs: Any) -> Any:
        mean, sd = self._moments(inputs[-1])
        return (pt.dot(self._inverse, value) - mean) / sd

    def backward(self, value: Any, *inputs: Any) -> Any:
        mean, sd = self._moments(inputs[-1])
        return pt.dot(self._rotation, mean + sd * value)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(self._moments(inputs[-1])[1]).sum() + self._constant
