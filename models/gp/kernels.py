"""A GP's kernel: its parameters and priors, inside a program and for each posterior draw."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy.signal import lombscargle

from uqzoo.base.arrays import Array, Draws, count, some_rows
from uqzoo.base.errors import check_choice
from uqzoo.contract.form import constant
from uqzoo.contract.priors import Prior
from uqzoo.data.rows import Data
from uqzoo.models.gp import covariance
from uqzoo.models.gp.covariance import KINDS

ROUGH = "rough_"


@dataclass(frozen=True)
class Covariance:
    """A kernel with its parameters set: its matrix between two sets of rows, and its diagonal."""

    matrix: Callable[[Array, Array], Array]
    diagonal: Callable[[Array], Array]
    #: The kinds and parameters of a compiled one.
    arrays: tuple[Array, Array] = (np.empty(0), np.empty(0))

    @classmethod
    def compiled(cls, kinds: Array, theta: Array) -> "Covariance":
        """From the arrays that `uqzoo.models.gp.covariance` describes."""
        return cls(
            lambda a, b: covariance.between(kinds, theta, a, b),
            lambda a: covariance.variances(kinds, theta, np.array(a, order="C")).sum(axis=0),
            (kinds, theta),
        )


def with_effects(kernel: Covariance, sds: Array) -> Covariance:
    """The kernel for rows that end in their levels' codes. A negative code has no effect."""
    own = np.s_[:, : -len(sds)]
    codes = np.s_[:, -len(sds) :]

    def matrix(a: Array, b: Array) -> Array:
        first = a[own]
        result = kernel.matrix(first, first if a is b else b[own])
        for sd, here, there in zip(sds, a[codes].T, b[codes].T, strict=True):
            result += sd**2 * ((here[:, None] == there) & (there >= 0))
        return result

    return Covariance(matrix, lambda a: kernel.diagonal(a[own]) + (a[codes] >= 0) @ sds**2)


def _prefixes(terms: list[str]) -> list[str]:
    """What starts the names of each term's parameters. Terms of one kind are numbered."""
    if len(terms) == 1:
        return [""]
    prefixes = []
    for index, term in enumerate(terms):
        if terms.count(term) == 1:
            prefixes.append(f"{term}_")
        else:
            prefixes.append(f"{term}{terms[: index + 1].count(term)}_")
    return prefixes


class NamedKernel:
    """A sum such as `"rbf+periodic"`. In a sum, each parameter's name starts with its term's.

    `rough` adds an exponential term for fine detail, and leaves the other names as they are.
    """

    def __init__(self, text: str, rough: bool = False) -> None:
        self.terms = [term.strip().lower() for term in text.split("+")]
        for term in self.terms:
            check_choice("kernel", term, KINDS)
        self.prefixes = _prefixes(self.terms)
        if rough:
            self.terms.append("matern12")
            self.prefixes.append(ROUGH)
        self.kinds = np.array([KINDS.index(term) for term in self.terms])
        #: Whether the covariance only falls with distance.
        self.is_local = not {"periodic", "linear"} & set(self.terms)

    def inputs(self, data: Data, x: Array) -> Array:
        """The user's units, about the training mean."""
        centred: Array = x - data.schema.centre
        scale = data.schema.scale
        unmix = data.schema.unmix
        return centred if unmix is None else centred / scale @ unmix * scale

    def priors(self, data: Data, amplitude: float) -> dict[str, Prior]:
        """Log-normal defaults. Distances grow as the root of the inputs, so lengthscales do too."""
        scale = data.schema.scale
        priors = {}
        # Labels say little about hyperparameters, and wide priors then make a funnel.
        amplitude_sigma = 0.6 if data.n_logits else 1.0
        sigma = 1.25 * amplitude_sigma
        for i, (term, prefix) in enumerate(zip(self.terms, self.prefixes, strict=True)):
            if prefix == ROUGH:
                shorter = 3.0
                height = amplitude / 4
            else:
                shorter = 5.0 ** self.terms[:i].count(term)  # tells two terms of one kind apart
                height = amplitude
            priors[f"{prefix}amplitude"] = Prior(
                "LogNormal", mu=np.log(height), sigma=amplitude_sigma
            )
            if term == "periodic":
                priors[f"{prefix}lengthscale"] = Prior("LogNormal", mu=0, sigma=0.75)
                priors[f"{prefix}period"] = Prior(
                    "LogNormal", mu=np.log(scale / shorter), sigma=1.5
                )
            elif term != "linear":
                typical = 1.5 * np.sqrt(len(scale)) * scale / shorter
                priors[f"{prefix}lengthscale"] = Prior("LogNormal", mu=np.log(typical), sigma=sigma)
        return priors

    def starts(self, data: Data) -> list[dict[str, Array]]:
        """Long, middling and short lengthscales, and a periodogram's peak for each period.

        That peak may be a harmonic, so its multiples are tried too.
        """
        priors = self.priors(data, 1.0)
        starts = []
        periods = _periods(data) if "periodic" in self.terms else None
        harmonics = [] if periods is None else [(1.0, multiple) for multiple in (2, 3, 4)]
        for shrink, multiple in [(1.0, 1), (0.25, 1), (0.05, 1), *harmonics]:
            start = {}
            for term, prefix in zip(self.terms, self.prefixes, strict=True):
                if term == "periodic" and periods is not None:
                    start[f"{prefix}period"] = multiple * periods
                elif term != "linear":
                    name = f"{prefix}lengthscale"
                    start[name] = shrink * np.exp(priors[name]["mu"])
            starts.append(start)
        return starts

    def parameters(self, data: Data, values: Any) -> list[tuple[Any, Any, Any]]:
        """Each term's amplitude, lengthscales and periods, from values by name."""
        # The lengthscales of a linear term, and a filler for the periods of one that has none.
        fixed = data.schema.scale * np.sqrt(len(data.schema.scale))
        return [
            (
                values[f"{p}amplitude"],
                values.get(f"{p}lengthscale", fixed),
                values.get(f"{p}period", fixed),
            )
            for p in self.prefixes
        ]

    def theta(self, data: Data, variables: Mapping[str, Any]) -> Any:
        """A program's variables, packed for the compiled kernels."""
        import pytensor.tensor as pt

        def tensor(value: Any) -> Any:
            return constant(None, value) if isinstance(value, np.ndarray) else value

        terms = self.parameters(data, variables)
        return pt.stack([pt.concatenate([a[None], tensor(s), tensor(p)]) for a, s, p in terms])

    def thetas(self, data: Data, draws: Draws) -> Array:
        """`theta` for each draw, as draws x terms x parameters."""
        shape = (count(draws), data.x.shape[1])
        terms = [
            np.column_stack([a, np.broadcast_to(s, shape), np.broadcast_to(p, shape)])
            for a, s, p in self.parameters(data, draws)
        ]
        return np.ascontiguousarray(np.stack(terms, axis=1))

    def for_draws(self, data: Data, draws: Draws) -> list[Covariance]:
        """The kernel of each draw."""
        return [Covariance.compiled(self.kinds, theta) for theta in self.thetas(data, draws)]

    def symbolic(self, theta: Any, inputs: int) -> Any:
        """The same kernel as a `pm.gp.cov` object, from which a program generates data."""
        from pymc.gp import cov

        stationary = {
            "rbf": cov.ExpQuad,
            "matern12": cov.Matern12,
            "matern32": cov.Matern32,
            "matern52": cov.Matern52,
        }
        parts = []
        for index, term in enumerate(self.terms):
            lengths = theta[index, 1 : 1 + inputs]
            periods = theta[index, 1 + inputs :]
            if term == "periodic":
                shape = cov.Periodic(inputs, period=periods, ls=lengths)
            elif term == "linear":
                shape = cov.WarpedInput(
                    inputs, cov.Linear(inputs, c=0), lambda x, s: x / s, lengths
                )
            else:
                shape = stationary[term](inputs, ls=lengths)
            parts.append(theta[index, 0] ** 2 * shape)
        return reduce(add, parts)


class OwnKernel:
    """A user's `pm.gp.cov` object, or a function of the number of inputs that makes one.

    The function is called inside the program, so it may create random variables. It sees the
    encoded inputs in the user's units.
    """

    def __init__(self, given: Any) -> None:
        self.given = given

    def inputs(self, data: Data, x: Array) -> Array:
        return x

    def priors(self, data: Data, amplitude: float) -> dict[str, Prior]:
        return {}

    def starts(self, data: Data) -> list[dict[str, Array]]:
        return [{}]

    def build(self, inputs: int) -> Any:
        """The covariance function, inside the current program."""
        return self.given if hasattr(self.given, "full") else self.given(inputs)

    def for_draws(self, data: Data, draws: Draws) -> list[Covariance]:
        """The kernel of each draw, evaluated with NumPy. Its functions must not run in parallel."""
        import pymc as pm
        import pytensor
        import pytensor.tensor as pt

        a, b = pt.dmatrices("a", "b")
        with pm.Model(model=None) as scratch:
            function = self.build(data.x.shape[1])

        def numeric(output: Any, *points: Any) -> Any:
            inputs = [*points, *scratch.free_RVs]
            return pytensor.function(inputs, output, mode="FAST_COMPILE", on_unused_input="ignore")

        own = numeric(function(a), a)
        cross = numeric(function(a, b), a, b)
        diagonal = numeric(function(a, diag=True), a)

        def at(values: list[Array]) -> Covariance:
            def matrix(p: Array, q: Array) -> Array:  # WhiteNoise counts only within one set
                return np.array(own(p, *values) if p is q else cross(p, q, *values), order="C")

            return Covariance(matrix, lambda p: np.array(diagonal(p, *values)))

        return [at([draws[rv.name][s] for rv in scratch.free_RVs]) for s in range(count(draws))]


def _periods(data: Data) -> Array:
    """For each input, the strongest period of y about a quadratic trend."""
    some = some_rows(len(data), 2000)
    periods = []
    for z, scale in zip(data.z[some].T, data.schema.scale, strict=True):
        trend = np.vander(z, 3)
        detrended = data.working[some] - trend @ np.linalg.lstsq(trend, data.working[some])[0]
        span = np.ptp(z) or 1.0
        distinct = len(np.unique(z))
        frequencies = np.arange(1, max(distinct / 2, 2), 0.1) / span
        power = lombscargle(z, detrended, 2 * np.pi * frequencies)
        periods.append(scale / frequencies[power.argmax()])
    return np.array(periods)
