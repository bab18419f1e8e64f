"""What a likelihood family supplies, and how a PyMC program observes y through it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.contract.priors import Prior
from uqzoo.data.links import Link
from uqzoo.data.rows import Data, Rows
from uqzoo.data.support import Support
from uqzoo.predictive.families import Components

#: A program's variables, or their draws, by name.
type Variables = Mapping[str, Any]
#: The options of a model that make some rows interval censored.
CENSORING_OPTIONS = ("bounds", "resolution", "censored_column")


@dataclass(frozen=True)
class Signal:
    """A model's function f, both in plain PyTensor and fused with a compiled score.

    Attributes
    ----------
    plain
        From the `arguments` to f and the log of a factor on the noise's scale.
    fused
        From the likelihood's values, its code, the table of rows and the `arguments` to the sum of
        `score`. With random effects or missing values it is also given `terms`, as `score_with` is.
    outputs
        For classes, the number of logits in f.
    """

    arguments: Sequence[Any]
    plain: Callable[..., tuple[Any, Any]]
    fused: Callable[..., Any]
    outputs: int = 1


class Free(NamedTuple):
    """An unconstrained number: its name, where a search starts it, and the parameter it gives."""

    name: str
    start: float
    value: Callable[[Any], Any]


class Likelihood(ABC):
    """A family: the distribution of y given f, which has one value for each row, or each logit.

    A family must supply `name`, `distribution` and `components`, and `priors` if it has any
    parameters. All else has a default, which is to refuse what it has not declared.

    Attributes
    ----------
    name
        The value of a model's `noise` that selects it.
    support
        The values of y: the real line, `COUNTS`, `AMOUNTS` or `PROPORTIONS`.
    link, ratio
        How f gives the mean of y or, for ordered levels, the odds of a higher one; and what the
        exponential of a coefficient is then called, such as `"odds_ratio"`.
    options, transforms
        The options of a model that it takes, and the values of `transform` other than None.
    scale_parameter
        The parameter that is the scale of the noise, if there is one.
    conjugate
        Whether y is f plus Gaussian noise, so that a Gaussian f can be integrated out.
    smooth
        Whether the log density has two derivatives by f, as the standard errors of `MLE` require.
    """

    name: ClassVar[str]
    support: ClassVar[Support] = Support()
    link: ClassVar[Link] = "identity"
    ratio: ClassVar[str] = ""
    options: ClassVar[tuple[str, ...]] = ()
    transforms: ClassVar[tuple[str, ...]] = ()
    scale_parameter: ClassVar[str | None] = None
    conjugate: ClassVar[bool] = False
    smooth: ClassVar[bool] = False

    # The family's own definition

    @abstractmethod
    def distribution(self, f: Any, values: Any, log_scale: Any = 0.0) -> Any:
        """The PyMC distribution of y. A heteroscedastic model scales the noise by e^`log_scale`."""

    @abstractmethod
    def components(self, f: Array, draws: Draws, rows: Rows, log_scale: Any = 0.0) -> Components:
        """The same for each posterior draw, from f as rows x draws, or rows x draws x logits."""

    def priors(self, data: Data) -> dict[str, Any]:
        """The default prior of each of its parameters."""
        return {}

    def values(self, p: Variables) -> list[Any]:
        """The numbers that `distribution` takes, from those parameters."""
        return []

    def free(self, data: Data) -> dict[str, Free]:
        """Each of its parameters as a function of a real number, for Newton's method."""
        found = {}
        for name, prior in self.priors(data).items():
            if not isinstance(prior, Prior):
                raise InputError(f"The {self.name} family must give {name} a Prior, or omit it.")
            if prior.positive:
                start = np.log(data.schema.y_scale) if name == self.scale_parameter else 0.0
                found[name] = Free(f"log_{name}", start, np.exp)
            else:
                found[name] = Free(f"free_{name}", 0.0, lambda number: number)
        return found

    def for_rows(self, data: Data) -> "Likelihood":
        """The family with what `distribution` needs of the training rows, such as exposures."""
        return self

    def widened(self, f: Any, values: Any, log_scale: Any, variance: Any) -> Any:
        """`distribution`, where imputed inputs leave each row's f uncertain by a `variance`."""
        raise InputError(
            f"The {self.name} family takes no missing values, since it has no `widened`. "
            "Fill or drop those rows."
        )

    def refusal(self, given: str) -> str:
        """What to tell a user who has given an option that the family does not take."""
        return f"{option('noise', self.name)} takes no {given}. Leave out one of the two."

    def effect_columns(self, offset: Any, outputs: int) -> Any:
        """The rows' summed random effects as rows x the first of f's `outputs`."""
        return offset[:, None]

    # A compiled score, which is optional

    @property
    def code(self) -> int | None:
        """What `score` knows its compiled log density by. With none, PyTensor works it out."""
        return None

    def row_constant(self, data: Data) -> Array:
        """The one number that its kernel knows of each row, beside y and the ends of y."""
        return np.zeros(len(data))

    def log_constant(self, values: Any, y: Any) -> Any:
        """What the compiled log density leaves out, over the rows `y`."""
        return 0.0

    def widened_constant(self, values: Any, y: Any, variance: Any) -> Any:
        """What `widened` adds to `log_constant`, over the rows that have imputed inputs."""
        return 0.0

    def uncensored(self, y: Any, known: Any) -> Any:
        """Those of `y` that `log_constant` applies to."""
        return y

    # What models call

    def observe(self, data: Data, f: Any, p: Variables) -> None:
        """Observe y in the current program, with any random effects and imputation variance."""
        self._observe_in_pytensor(data, f, 0.0, p)

    def observe_linear(self, data: Data, design: Any, weights: Any, p: Variables) -> None:
        """The same for f = design · weights, of which a family may make use."""
        import pytensor.tensor as pt

        self.observe(data, pt.dot(design, weights), p)

    def observe_signal(self, data: Data, signal: Signal, p: Variables) -> None:
        """The same for a costly f, through the compiled score if the family has one."""
        if self.code is None:
            f, log_scale = signal.plain(*signal.arguments)
            self._observe_in_pytensor(data, f, log_scale, p)
        else:
            self._observe_compiled(data, signal, p)

    def _observe_in_pytensor(self, data: Data, f: Any, log_scale: Any, p: Variables) -> None:
        import pymc as pm

        if "offset" in p:
            offset = p["offset"]
            f += offset if f.ndim == 1 else self.effect_columns(offset, data.n_classes - 1)
        if "imputation_variance" in p:
            y = self.widened(f, self.values(p), log_scale, p["imputation_variance"])
        else:
            y = self.distribution(f, self.values(p), log_scale)
        pm.modelcontext(None).register_rv(y, "y", observed=pm.Data("observed", data.y), dims="obs")

    def _observe_compiled(self, data: Data, signal: Signal, p: Variables) -> None:
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        from uqzoo.contract.ops import observe

        extras = self._extra_arguments(data, signal, p)
        imputed = "imputation_variance" in p
        own = len(signal.arguments)

        def dist(values: Any, known: Any, *arguments: Any) -> Any:
            f, log_scale = signal.plain(*arguments[:own])
            if not extras:
                return self.distribution(f, values, log_scale)
            terms = arguments[-1]
            offset = terms[:, :-1]
            f = f + offset[:, 0] if f.ndim == 1 else f[:, : offset.shape[1]].inc(offset)
            if imputed:
                return self.widened(f, [values[0], values[1]], log_scale, terms[:, -1])
            return self.distribution(f, values, log_scale)

        def logp(y: Any, values: Any, known: Any, *arguments: Any) -> Any:
            code = pytensor.shared(np.array([self.code], dtype=np.int64))
            table = pt.concatenate([y.astype("float64")[:, None], known], axis=1)
            given = {"terms": arguments[-1]} if extras else {}
            total = signal.fused(values, code, table, *arguments[:own], **given)
            if imputed:
                incomplete, terms = arguments[own:]
                total += self.widened_constant(values, y[incomplete], terms[:, -1][incomplete])
            return total + self.log_constant(values, self.uncensored(y, known))

        values = pt.stack(self._padded_values(p))
        known = pm.Data("marks", np.column_stack([*data.ends, self.row_constant(data)]))
        y = data.y.astype(np.int64) if data.schema.support.counted else data.y
        observe(y, values, known, *signal.arguments, *extras, dist=dist, logp=logp)

    def _padded_values(self, p: Variables) -> list[Any]:
        """Shared code reads a scale and a shape, whether or not the family has a shape."""
        return [*self.values(p), np.float64(1)]

    def _extra_arguments(self, data: Data, signal: Signal, p: Variables) -> list[Any]:
        """The rows that have imputed inputs, and the table of offsets and variances. Or nothing."""
        import pymc as pm
        import pytensor.tensor as pt

        if "offset" not in p and "imputation_variance" not in p:
            return []
        zero = pm.Data("no_term", np.zeros(len(data)))
        offset = self.effect_columns(p.get("offset", zero), signal.outputs)
        terms = pt.concatenate([offset, p.get("imputation_variance", zero)[:, None]], axis=1)
        return [pm.Data("gap_rows", np.flatnonzero(data.missing.any(axis=1))), terms]


class AdditiveNoise(Likelihood):
    """y = f + noise, where the first of the `values` is the noise's scale."""

    transforms: ClassVar[tuple[str, ...]] = ("log",)

    def widened(self, f: Any, values: Any, log_scale: Any, variance: Any) -> Any:
        """The variance adds to the square of the scale."""
        scale = np.sqrt(values[0] ** 2 + variance * np.exp(-2 * log_scale))
        return self.distribution(f, [scale, *values[1:]], log_scale)


def noise_prior(y_scale: float) -> Prior:
    """A prior for a noise scale: 95% of it lies between 1% and 4 times the target's own."""
    return Prior("LogNormal", mu=np.log(0.2 * y_scale), sigma=1.5)


def or_none(terms: Any) -> Any:
    """The `terms`, or the empty table that a kernel takes in their place."""
    import pytensor

    return pytensor.shared(np.zeros((0, 0))) if terms is None else terms


def compiled(f: Any, kernel: Callable[..., Any], kernel_with_terms: Callable[..., Any]) -> Signal:
    """An f that the program computes, as the signal of a family's own two kernels."""
    from uqzoo.contract.ops import Fused

    def fused(values: Any, code: Any, y: Any, f: Any, terms: Any = None) -> Any:
        if terms is None:
            return Fused(kernel, differentiable=2).logp(f, values, code, y)
        return Fused(kernel_with_terms, differentiable=3).logp(f, values, terms, code, y)

    return Signal([f], lambda f: (f, 0.0), fused)
