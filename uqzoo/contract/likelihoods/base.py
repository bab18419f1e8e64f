"""What a likelihood supplies, and how a program observes y through it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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
        From the likelihood's values, its code, the marks and the `arguments` to `score`'s sum.
    """

    arguments: Sequence[Any]
    plain: Callable[..., tuple[Any, Any]]
    fused: Callable[..., Any]


class Free(NamedTuple):
    """The name of an unbounded number, where a search starts it, and the parameter it gives."""

    name: str
    start: float
    value: Callable[[Any], Any]


def marks(data: Data) -> Array:
    """What a kernel knows of each row beside y: its two ends, and its error or its log exposure."""
    return np.column_stack([*data.ends, data.error + np.log(data.exposure)])


class Likelihood(ABC):
    """The distribution of y given f, which has one value for each row, or one for each logit."""

    @property
    @abstractmethod
    def code(self) -> int:
        """What `score` knows its compiled log density by."""

    def priors(self, data: Data) -> dict[str, Any]:
        """The default prior of each of its parameters."""
        return {}

    def free(self, data: Data) -> dict[str, Free]:
        """Each of its parameters as a function of a real number, for maximum likelihood."""
        return {}

    def values(self, p: Variables) -> list[Any]:
        """The numbers that its distribution takes, from those parameters."""
        return []

    @abstractmethod
    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        """The generative PyMC distribution."""

    def log_constant(self, values: Any, y: Any) -> Any:
        """What the compiled log density leaves out, over the rows `y`."""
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
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        from uqzoo.contract.ops import observe

        def dist(values: Any, known: Any, *arguments: Any) -> Any:
            f, log_scale = signal.plain(*arguments)
            return self.distribution(f, values, log_scale)

        def logp(y: Any, values: Any, known: Any, *arguments: Any) -> Any:
            code = pytensor.shared(np.array([self.code], dtype=np.int64))
            table = pt.concatenate([y.astype("float64")[:, None], known], axis=1)
            total = signal.fused(values, code, table, *arguments)
            return total + self.log_constant(values, self.scored(y, known))

        values = pt.stack([*self.values(p), np.float64(1)])  # never empty
        y = data.y.astype(np.int64) if data.schema.gauge.counted else data.y
        observe(y, values, pm.Data("marks", marks(data)), *signal.arguments, dist=dist, logp=logp)

    def scored(self, y: Any, known: Any) -> Any:
        """Those of `y` that `log_constant` applies to."""
        return y


def compiled(f: Any, given_f: Callable[..., Any]) -> Signal:
    """A function that the program computes, for a kernel of f, values, code and marks."""
    from uqzoo.contract.ops import Fused

    op = Fused(given_f, differentiable=2)
    return Signal([f], lambda f: (f, 0.0), lambda values, code, y, f: op.logp(f, values, code, y))
