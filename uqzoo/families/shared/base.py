"""What a likelihood family supplies, and how a PyMC program observes y through it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from uqzoo.base.arrays import Array, Draws
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.contract.form import is_plain, textbook
from uqzoo.contract.priors import Prior
from uqzoo.data.links import Link
from uqzoo.data.rows import Data, Rows
from uqzoo.data.support import Support
from uqzoo.families import dispatch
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
        From the likelihood's values, its code, the table of rows and the `arguments` to what
        `dispatch.score_with` gives. If there are any `terms`, it is also given those.
    outputs
        For classes, the number of logits in f.
    """

    arguments: Sequence[Any]
    plain: Callable[..., tuple[Any, Any]]
    fused: Callable[..., Any]
    outputs: int = 1


class Free(NamedTuple):
    """An unconstrained number, or a vector of them, behind a parameter.

    Attributes
    ----------
    name, start, value
        Its name, where a search starts it, and what turns it into the parameter.
    slopes_of
        For the slopes of a linear predictor: the parameter that is its intercept, and the design.
    """

    name: str
    start: float | Array
    value: Callable[[Any], Any]
    slopes_of: tuple[str, Array] | None = None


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
    needs
        By option, what to tell a user who has left out one that it cannot do without.
    ordinal, inflated_at
        Whether y is ordered levels; and any counts that have a probability of their own as well.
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
    needs: ClassVar[Mapping[str, str]] = {}
    ordinal: ClassVar[bool] = False
    inflated_at: ClassVar[tuple[float, ...]] = ()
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
        """The default prior of each of its parameters. That of a vector is `Indexed`."""
        return {}

    def values(self, p: Variables) -> list[Any]:
        """The numbers that `distribution` takes, from those parameters."""
        return []

    def predictors(self, data: Data, p: Variables) -> list[Any]:
        """Any further functions of the inputs, which `distribution` takes after the `values`."""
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

    def for_tensors(self, rows: Any) -> "Likelihood":
        """The same for a plain program's rows, and without any censoring, which that adds."""
        return self.for_rows(rows)

    def for_nonlinear(self) -> "Likelihood":
        """The family for a model whose f can do what its linear `predictors` cannot."""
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

    def compiled_score(self, has_terms: bool) -> dispatch.Score | None:
        """The kernel that `dispatch.score_with` calls. With none, PyTensor works it out."""
        return None

    def row_constant(self, data: Data) -> Array:
        """The one number that its kernel knows of each row, beside y and the ends of y."""
        return np.zeros(len(data))

    def log_constant(self, values: Any, y: Any, weight: Any) -> Any:
        """What the compiled log density leaves out, over the rows `y` with their weights."""
        return 0.0

    def widened_constant(self, values: Any, y: Any, weight: Any, variance: Any) -> Any:
        """What `widened` adds to `log_constant`, over the rows that have imputed inputs."""
        return 0.0

    def uncensored(self, weight: Any, known: Any) -> Any:
        """The rows' weights, with zero where `log_constant` does not apply."""
        return weight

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
        score = self.compiled_score("offset" in p or "imputation_variance" in p)
        if score is None or is_plain():
            f, log_scale = signal.plain(*signal.arguments)
            self._observe_in_pytensor(data, f, log_scale, p)
        else:
            self._observe_compiled(data, signal, p, score)

    def _generated(self, f: Any, values: Any, log_scale: Any, variance: Any = None) -> Any:
        if variance is None:
            return self.distribution(f, values, log_scale)
        return self.widened(f, values, log_scale, variance)

    def _observe_in_pytensor(self, data: Data, f: Any, log_scale: Any, p: Variables) -> None:
        import pymc as pm

        from uqzoo.contract.ops import observe

        if "offset" in p and f.ndim == 1:
            f += p["offset"]
        elif "offset" in p:  # a mixture's later columns shape its noise, and take no effect
            offset = self.effect_columns(p["offset"], data.n_logits - 1)
            f = f[:, : offset.shape[1]].inc(offset)
        values = [*self.values(p), *self.predictors(data, p)]
        variance = [p["imputation_variance"]] if "imputation_variance" in p else []
        if is_plain():
            return self._observe_plain(data, f, values, log_scale, variance)
        if not data.is_weighted:
            y = self._generated(f, values, log_scale, *variance)
            observed = pm.Data("observed", data.y)
            pm.modelcontext(None).register_rv(y, "y", observed=observed, dims=("obs",))
            return

        def dist(weight: Any, f: Any, log_scale: Any, *rest: Any) -> Any:
            return self._generated(f, rest[: len(values)], log_scale, *rest[len(values) :])

        def logp(y: Any, weight: Any, *rest: Any) -> Any:
            each = pm.logp(dist(weight, *rest), y)
            return (weight * pm.math.where(weight > 0, each, 0.0)).sum()

        arguments = pm.Data("row_weight", data.weight), f, np.float64(0) + log_scale
        observe(_as_observed(data), *arguments, *values, *variance, dist=dist, logp=logp)

    def _observe_plain(
        self, data: Data, f: Any, values: Any, log_scale: Any, variances: Sequence[Any]
    ) -> None:
        import pymc as pm

        from uqzoo.families.shared.recording import observe_rows

        program = textbook()
        if "f" not in program.named_vars:
            f = pm.Deterministic("f", f, dims="obs" if f.ndim == 1 else None)
        if data.schema.noise_column:
            variances = [sum(variances, program.rows.error**2)]
        family = self.for_tensors(program.rows)
        if variances:
            observe_rows(family.widened(f, values, log_scale, *variances))
        else:
            observe_rows(family.distribution(f, values, log_scale))

    def _observe_compiled(
        self, data: Data, signal: Signal, p: Variables, score: dispatch.Score
    ) -> None:
        import pymc as pm
        import pytensor.tensor as pt

        from uqzoo.contract.ops import observe
        from uqzoo.families.shared.score_code import code_in_program

        own = self.values(p)
        predictors = self.predictors(data, p)
        extras = self._extra_arguments(data, signal, p, predictors)
        imputed = "imputation_variance" in p

        def split(arguments: Sequence[Any]) -> tuple[list[Any], Sequence[Any], Sequence[Any]]:
            end = len(own) + len(signal.arguments)
            return list(arguments[: len(own)]), arguments[len(own) : end], arguments[end:]

        def dist(known: Any, *arguments: Any) -> Any:
            values, inputs, extra = split(arguments)
            f, log_scale = signal.plain(*inputs)
            if not extra:
                return self.distribution(f, values, log_scale)
            terms = extra[-1]
            first = -1 - len(predictors)
            offset = terms[:, :first]
            f = f + offset[:, 0] if f.ndim == 1 else f[:, : offset.shape[1]].inc(offset)
            values += [terms[:, k] for k in range(first, -1)]
            return self._generated(f, values, log_scale, terms[:, -1] if imputed else None)

        def logp(y: Any, known: Any, *arguments: Any) -> Any:
            values, inputs, extra = split(arguments)
            code = code_in_program(dispatch.weighted(score) if data.is_weighted else score)
            table = pt.concatenate([y.astype("float64")[:, None], known], axis=1)
            given = {"terms": extra[-1]} if extra else {}
            total = signal.fused(_padded(values), code, table, *inputs, **given)
            weight = known[:, 3]
            if imputed:
                gaps, terms = extra
                total += self.widened_constant(values, y[gaps], weight[gaps], terms[:, -1][gaps])
            return total + self.log_constant(values, y, self.uncensored(weight, known))

        known = np.column_stack([*data.ends, self.row_constant(data), data.weight])
        arguments = pm.Data("marks", known), *own, *signal.arguments, *extras
        observe(_as_observed(data), *arguments, dist=dist, logp=logp)

    def _extra_arguments(
        self, data: Data, signal: Signal, p: Variables, predictors: Sequence[Any]
    ) -> list[Any]:
        """The rows that have imputed inputs, and the table of `terms`. Or nothing."""
        import pymc as pm
        import pytensor.tensor as pt

        if not (predictors or "offset" in p or "imputation_variance" in p):
            return []
        zero = pm.Data("no_term", np.zeros(len(data)))
        offset = self.effect_columns(p.get("offset", zero), signal.outputs)
        later = [column[:, None] for column in (*predictors, p.get("imputation_variance", zero))]
        terms = pt.concatenate([offset, *later], axis=1)
        return [pm.Data("gap_rows", np.flatnonzero(data.missing.any(axis=1))), terms]


def _as_observed(data: Data) -> Array:
    return data.y.astype(np.int64) if data.schema.support.counted else data.y


def _padded(values: Sequence[Any]) -> Any:
    """The values end to end, and a 1, since shared code reads a scale and a shape in any case."""
    import pytensor.tensor as pt

    if any(value.ndim for value in values):
        return pt.concatenate([*(value.ravel() for value in values), np.ones(1)])
    return pt.stack([*values, np.float64(1)])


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


def compiled(f: Any) -> Signal:
    """An f of one output that the program computes, as a signal for a compiled score."""
    from uqzoo.contract.ops import Fused

    def fused(values: Any, code: Any, y: Any, f: Any, terms: Any = None) -> Any:
        return Fused(dispatch.given_f, differentiable=3).logp(f, values, or_none(terms), code, y)

    return Signal([f], lambda f: (f, 0.0), fused)


def compiled_with_scale(f: Any, log_scale: Any) -> Signal:
    """The same, with the log of a factor on each row's noise."""
    import pytensor.tensor as pt

    from uqzoo.contract.ops import Fused

    def fused(values: Any, code: Any, y: Any, f: Any, log_scale: Any, terms: Any = None) -> Any:
        op = Fused(dispatch.given_outputs, differentiable=3)
        return op.logp(pt.stack([f, log_scale]), values, or_none(terms), code, y)

    return Signal([f, log_scale], lambda f, log_scale: (f, log_scale), fused)
