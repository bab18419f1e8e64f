"""What the networks that are optimised, and not sampled, have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.contract.plan import Plan
from uqzoo.contract.priors import Prior
from uqzoo.contract.spec import Method
from uqzoo.data.rows import Data
from uqzoo.models.bnn.model import BNN
from uqzoo.models.bnn.sizes import OPTIMISED, Limits, first_width
from uqzoo.models.bnn.state import Architecture

_WIDTH = 32
_STARTS = 64


@dataclass(frozen=True, kw_only=True, repr=False)
class Optimised(BNN):
    """The `BNN`'s layers and noise, optimised by Adam with early stopping on held-out rows."""

    lumps: int | None = 1

    methods: ClassVar[tuple[Method, ...]] = ("optimise",)
    _limits: ClassVar[Limits] = OPTIMISED

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.effects:
            raise InputError(
                f"{type(self).__name__} takes no effects, since an optimum misjudges how much "
                "groups differ. Leave the column among the inputs, or use BNN."
            )

    def prepare(self, data: Data) -> Mapping[str, Array]:
        hidden = self.hidden or (first_width(len(data), data.z.shape[1], _WIDTH, OPTIMISED), _WIDTH)
        return BNN.prepare(replace(self, hidden=hidden), data)

    def _form(self, data: Data, perceptron: Architecture) -> dict[str, Array]:
        """The plain perceptron of these methods' papers, with no embedding and no linear path."""
        return perceptron.stored()

    def _priors(self, data: Data, layers: int) -> dict[str, Any]:
        """A tighter prior on heteroscedasticity, lest noise absorb what the mean has yet to fit."""
        priors = super()._priors(data, layers)
        if "noise_variation" in priors.keys() - self.priors.keys():
            priors["noise_variation"] = Prior("HalfNormal", sigma=0.1)
        return priors

    def plan(self, data: Data) -> Plan:
        sampled = super().plan(data)
        size = Architecture.read(data.state).n_weights
        starts = np.random.default_rng(0).normal(size=(_STARTS, size))
        return Plan(
            chains=1,
            draws=1,
            tune=256,
            warm_up=sampled.warm_up,
            starts=[{**sampled.starts[0], "weights_raw": raw} for raw in starts],
            unused=sampled.unused,
            nuisance=sampled.nuisance,
            needs_folds="It is no posterior",
            notes=[
                f"{type(self).__name__} is optimised, not sampled. It has no evidence, and its "
                "epistemic part is a rough guide, which can be far from its true error."
            ],
        )


def check_count(name: str, value: Any, least: int, most: int) -> None:
    """Refuse an option that is not a whole number within these limits."""
    if isinstance(value, bool) or not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")
