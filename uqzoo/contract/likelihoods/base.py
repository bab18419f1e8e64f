"""What a likelihood supplies, and how a program observes y through it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.data.rows import Data, Rows
from uqzoo.predictive.families import Components

#: A program's variables, or their draws, by name.
type Variables = Mapping[str, Any]


@dataclass(frozen=True)
class Signal:
    """A function of the inputs that is too costly in plain operations, and its compiled twin.

    Attributes
    ----------
    plain
        From the `arguments` to f and the log of a factor on the noise's scale.
    fused
        From the likelihood's values, its code, y and the `arguments` to the sum that `score` gives.
    """

    arguments: Sequence[Any]
    plain: Callable[..., tuple[Any, Any]]
    fused: Callable[..., Any]


class Likelihood(ABC):
    """The distribution of y given f, which has one value for each row, or one for each logit."""

    #: What `score` knows its compiled log density by.
    code: ClassVar[int]

    def priors(self, data: Data) -> dict[str, Any]:
        """The default prior of each of its parameters."""
        return {}

    def values(self, p: Variables) -> list[Any]:
        """The numbers that its distribution takes, from those parameters."""
        return []

    @abstractmethod
    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        """The generative PyMC distribution."""

    def log_constant(self, values: Any) -> Any:
        """What the compiled log density leaves out at each row."""
        return 0.0

    @abstractmethod
    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> Components:
        """The distribution of y, from f as rows x draws, or as rows x draws x logits."""

    def observe(self, data: Data, f: Any, p: Variables) -> None:
        """Observe y in the current program."""
        import pymc as pm

        y, observed = self.distribution(f, self.values(p)), pm.Data("observed", data.y)
        pm.modelcontext(None).register_rv(y, "y", observed=observed, dims="obs")

    def observe_linear(self, data: Data, design: Any, weights: Any, p: Variables) -> None:
        """The same for f = design · weights, of which a likelihood may make use."""
        import pytensor.tensor as pt

        self.observe(data, pt.dot(design, weights), p)

    def observe_signal(self, data: Data, signal: Signal, p: Variables) -> None:
        """The same through the compiled log density."""
        import pytensor
        import pytensor.tensor as pt

        from uqzoo.contract.ops import observe

        def dist(values: Any, *arguments: Any) -> Any:
            f, log_scale = signal.plain(*arguments)
            return self.distribution(f, values, log_scale)

        def logp(y: Any, values: Any, *arguments: Any) -> Any:
            code = pytensor.shared(np.array([self.code], dtype=np.int64))
            total = signal.fused(values, code, y.astype("float64"), *arguments)
            return total + y.shape[0].astype("float64") * self.log_constant(values)

        values = pt.stack([*self.values(p), np.float64(1)])  # never empty
        observe(data.y, values, *signal.arguments, dist=dist, logp=logp)
