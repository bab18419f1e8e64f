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
        From the likelihood's values, its code, the marks and the `arguments` to `score`'s sum. If
        the program has effects or gaps, it is also given `terms`, as `score_with` takes them.
    """

    arguments: Sequence[Any]
    plain: Callable[..., tuple[Any, Any]]
    fused: Callable[..., Any]
    #: For classes, the number of logits in f.
    outputs: int = 1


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

    def blurred(self, f: Any, values: Any, log_scale: Any, variance: Any) -> Any:
        """`distribution`, where each row's f is unknown by a further `variance`."""
        scale = np.sqrt(values[0] ** 2 + variance * np.exp(-2 * log_scale))
        return self.distribution(f, [scale, values[1]], log_scale)

    def blur_constant(self, values: Any, y: Any, variance: Any) -> Any:
        """What that adds to `log_constant`, over the rows that have any."""
        return 0.0

    def aligned(self, offset: Any, outputs: int) -> Any:
        """The rows' summed effects as rows x the first of f's `outputs`."""
        return offset[:, None]

    @abstractmethod
    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> Components:
        """The distribution of y, from f as rows x draws, or as rows x draws x logits."""

    def observe(self, data: Data, f: Any, p: Variables) -> None:
        """Observe y in the current program."""
        import pymc as pm

        if "offset" in p:
            f += p["offset"] if f.ndim == 1 else self.aligned(p["offset"], data.n_classes - 1)
        if "gap_variance" in p:
            y = self.blurred(f, [*self.values(p), 1.0], 0.0, p["gap_variance"])
        else:
            y = self.distribution(f, self.values(p))
        pm.modelcontext(None).register_rv(y, "y", observed=pm.Data("observed", data.y), dims="obs")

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

        terms = self._terms(data, signal, p)
        missing = "gap_variance" in p
        own = slice(len(signal.arguments))

        def dist(values: Any, known: Any, *arguments: Any) -> Any:
            f, log_scale = signal.plain(*arguments[own])
            if not terms:
                return self.distribution(f, values, log_scale)
            offset = arguments[-1][:, :-1]
            variance = arguments[-1][:, -1]
            f = f + offset[:, 0] if f.ndim == 1 else f[:, : offset.shape[1]].inc(offset)
            if missing:
                return self.blurred(f, values, log_scale, variance)
            return self.distribution(f, values, log_scale)

        def logp(y: Any, values: Any, known: Any, *arguments: Any) -> Any:
            code = pytensor.shared(np.array([self.code], dtype=np.int64))
            table = pt.concatenate([y.astype("float64")[:, None], known], axis=1)
            given = {"terms": arguments[-1]} if terms else {}
            total = signal.fused(values, code, table, *arguments[own], **given)
            if missing:
                some = arguments[-2]
                total += self.blur_constant(values, y[some], arguments[-1][:, -1][some])
            return total + self.log_constant(values, self.scored(y, known))

        values = pt.stack([*self.values(p), np.float64(1)])
        known = pm.Data("marks", marks(data))
        y = data.y.astype(np.int64) if data.schema.support.counted else data.y
        observe(y, values, known, *signal.arguments, *terms, dist=dist, logp=logp)

    def _terms(self, data: Data, signal: Signal, p: Variables) -> list[Any]:
        """The rows that have gaps, and the table of offsets and variances. Or nothing."""
        import pymc as pm
        import pytensor.tensor as pt

        if not {"offset", "gap_variance"} & p.keys():
            return []
        zero = pm.Data("no_term", np.zeros(len(data)))
        offset = self.aligned(p.get("offset", zero), signal.outputs)
        table = pt.concatenate([offset, p.get("gap_variance", zero)[:, None]], axis=1)
        return [pm.Data("gap_rows", np.flatnonzero(data.missing.any(axis=1))), table]

    def scored(self, y: Any, known: Any) -> Any:
        """Those of `y` that `log_constant` applies to."""
        return y


def or_none(terms: Any) -> Any:
    """The `terms`, or what a kernel takes in their place. As data, it needs no code of its own."""
    import pytensor

    return pytensor.shared(np.zeros((0, 0))) if terms is None else terms


def compiled(f: Any, given_f: Sequence[Callable[..., Any]]) -> Signal:
    """A function that the program computes, for a kernel without terms and one with them."""
    from uqzoo.contract.ops import Fused

    def fused(values: Any, code: Any, y: Any, f: Any, terms: Any = None) -> Any:
        given = [] if terms is None else [terms]
        return Fused(given_f[terms is not None], 2 + len(given)).logp(f, values, *given, code, y)

    return Signal([f], lambda f: (f, 0.0), fused)
