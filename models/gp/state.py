"""What a GP learns from its training rows before it is sampled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from uqzoo.base.arrays import Array

#: What precedes a parameter's name in the key of its value at the mode.
_MODE_PREFIX = "start_"


@dataclass(frozen=True, kw_only=True)
class State:
    """A GP's `data.state`.

    Attributes
    ----------
    inducing
        The inducing points, as points x inputs, if the solver uses any.
    metric
        For the nearest-neighbour solver, each input's weight in the distance between rows.
    rough
        Whether the kernel has gained an exponential term, for fine detail.
    smooth
        Whether the default kernel is the squared exponential, in place of Matérn 5/2.
    mode
        The parameters' values at a posterior mode, if a pilot fit chose the solver.
    predictive_draws
        The number of draws that it predicts from, if f is integrated out. Older fits do not say.
    """

    inducing: Array | None = None
    metric: Array | None = None
    rough: bool = False
    smooth: bool = False
    mode: Mapping[str, Array] = field(default_factory=dict)
    predictive_draws: int | None = None

    @classmethod
    def read(cls, stored: Mapping[str, Array]) -> Self:
        """From the arrays in `data.state`."""
        mode = {
            key.removeprefix(_MODE_PREFIX): value
            for key, value in stored.items()
            if key.startswith(_MODE_PREFIX)
        }
        return cls(
            inducing=stored.get("inducing"),
            metric=stored.get("metric"),
            rough="rough" in stored,
            smooth="smooth" in stored,
            mode=mode,
            predictive_draws=int(stored.get("predictive_draws", 0)) or None,
        )

    def stored(self) -> dict[str, Array]:
        """The arrays for `data.state`. Saved fits hold these keys, so they must not change."""
        arrays = {}
        if self.inducing is not None:
            arrays["inducing"] = self.inducing
        if self.metric is not None:
            arrays["metric"] = self.metric
        if self.rough:
            arrays["rough"] = np.array(True)
        if self.smooth:
            arrays["smooth"] = np.array(True)
        if self.predictive_draws:
            arrays["predictive_draws"] = np.array(self.predictive_draws)
        for name, value in self.mode.items():
            arrays[_MODE_PREFIX + name] = value
        return arrays

    @property
    def is_exact(self) -> bool:
        """Whether the solver uses the whole covariance matrix."""
        return self.inducing is None and self.metric is None

    @property
    def inducing_points(self) -> Array:
        """`inducing`, for code that only a solver with inducing points reaches."""
        assert self.inducing is not None
        return self.inducing
