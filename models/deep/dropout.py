"""Monte Carlo dropout (Gal and Ghahramani, 2016)."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtri

from uqzoo.base.errors import InputError
from uqzoo.contract.form import constant
from uqzoo.contract.plan import Plan, Redrawing
from uqzoo.data.rows import Data
from uqzoo.models.bnn.state import Architecture
from uqzoo.models.deep.optimised import Optimised


@dataclass(frozen=True, kw_only=True, repr=False)
class Dropout(Optimised):
    """One network whose hidden units are dropped at random, in training and in prediction alike.

        kept ~ Bernoulli(1 - rate)          for each hidden unit
        W    = M diag(kept) / (1 - rate)    for each layer above a hidden one

    and the rest is the `BNN`. M maximises the log density's mean over the masks, which is the
    paper's variational objective. Each draw is one mask, and their disagreement is the epistemic
    uncertainty. Its size follows `rate` more than the data: it need not fall with more rows, nor
    rise between clusters of them.

    The paper also drops inputs, which is ruinous for a table that has few, and searches a grid for
    a noise that is learnt here. It is no posterior: it has no evidence, and is scored by K-fold.

    Parameters
    ----------
    rate
        The probability that a unit is dropped.
    hidden, activation, varying_noise, lumps, priors
        As for `BNN`, but by default with two layers of 32 and one mixture component.
    noise, exposure_column, censored_column, censoring, bounds, resolution
        For outliers, counts, detection limits, zeros and rounding. See `Observed`.

    References
    ----------
    Gal and Ghahramani (2016). Dropout as a Bayesian approximation: representing model uncertainty
    in deep learning.

    Examples
    --------
    >>> from uqzoo.models import Dropout
    >>> fitted = Dropout(hidden=16, rate=0.02).fit(X, y, seed=0, tune=32)  # a short run
    >>> fitted.predict(X_new).mean().round()
    array([1., 9.])
    """

    rate: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.rate, Real) and 0.005 <= self.rate <= 0.9):
            raise InputError(f"rate must be a probability from 0.005 to 0.9, not {self.rate!r}.")

    def _standard_weights(self, data: Data) -> Any:
        import pymc as pm
        import pytensor.tensor as pt

        architecture = Architecture.read(data.state)
        pm.modelcontext(None).add_coord("hidden_unit", range(sum(architecture.hidden)))
        kept = pm.Normal("mask_raw", dims="hidden_unit") > constant("cut", ndtri(self.rate))
        factors = pt.concatenate([np.ones(1), kept / constant("kept_share", 1.0 - self.rate)])
        # Each weight's position in `factors`. Biases, and weights that read an input, take the 1.
        units, _ = architecture.connections()
        reads = np.maximum(units - architecture.n_inputs + 1, 0)
        return super()._standard_weights(data) * factors[constant("reads", reads)]

    def plan(self, data: Data) -> Plan:
        plan = super().plan(data)
        return replace(
            plan,
            draws=200,
            tune=2 * plan.tune,
            redrawing=Redrawing(names=("mask_raw",), block=50),
            unused=(*plan.unused, "mask_raw"),
            nuisance=(*plan.nuisance, "mask_raw"),
        )
