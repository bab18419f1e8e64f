"""Priors as plain, savable values."""

import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from uqzoo.base.arrays import as_floats
from uqzoo.base.errors import InputError, check_choice, did_you_mean
from uqzoo.contract.form import constant
from uqzoo.contract.labelled import Axes, Labelled, numbers

# PyMC's name for each family, and the ways in which it takes its parameters.
_FAMILIES: dict[str, tuple[tuple[str, ...], ...]] = {
    "Normal": (("mu", "sigma"),),
    "StudentT": (("nu", "mu", "sigma"),),
    "Laplace": (("mu", "b"),),
    "Uniform": (("lower", "upper"),),
    "Beta": (("alpha", "beta"),),
    "LogNormal": (("mu", "sigma"),),
    "HalfNormal": (("sigma",),),
    "HalfStudentT": (("nu", "sigma"),),
    "HalfCauchy": (("beta",),),
    "Exponential": (("lam",),),
    "Gamma": (("alpha", "beta"), ("mu", "sigma")),
    "InverseGamma": (("alpha", "beta"), ("mu", "sigma")),
}
#: The parameters that every model shares, which `terms.variables` adds.
SHARED = ("effect_sd", "effect_slope", "gap_sd")
_SIGNED = ("Normal", "StudentT", "Laplace")
#: An element's name, as a summary shows it.
_ELEMENT = re.compile(r"(\w+)\[(.*)\]", re.DOTALL)


def frozen(value: Any, name: str) -> Any:
    """A finite number, or nested tuples of them, with any labels that they came with."""
    if isinstance(value, Labelled):
        return value
    if isinstance(value, xr.DataArray):
        value = value.to_pandas()
    if isinstance(value, pd.Series | pd.DataFrame):
        labels = tuple(tuple(map(str, axis)) for axis in value.axes)
        return Labelled(frozen(value.to_numpy(), name), labels)
    try:
        array = as_floats(value)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} must be a number or an array of numbers, not {value!r}."
        ) from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, not {value!r}.")
    return float(array) if array.ndim == 0 else tuple(frozen(item, name) for item in array)


@dataclass(frozen=True, init=False, repr=False)
class Prior:
    """A prior distribution in the user's units, named and parametrised as in PyMC.

    A parameter may be an array, with one value for each element of the variable. A pandas object
    is matched to the elements by its labels.

    Parameters
    ----------
    family
        `"Normal"`, `"StudentT"`, `"Laplace"`, `"Uniform"`, `"Beta"`, `"LogNormal"`, `"HalfNormal"`,
        `"HalfStudentT"`, `"HalfCauchy"`, `"Exponential"`, `"Gamma"` or `"InverseGamma"`.
    **parameters
        The family's own, such as `mu` and `sigma`.

    Examples
    --------
    >>> from uqzoo import Prior
    >>> Prior("LogNormal", mu=0, sigma=1)
    Prior('LogNormal', mu=0.0, sigma=1.0)
    >>> model = Linear(priors={"w[x]": Prior("Normal", mu=4, sigma=0.5)})
    """

    family: str
    parameters: tuple[tuple[str, Any], ...]

    def __init__(self, family: str, **parameters: Any) -> None:
        check_choice("family", family, _FAMILIES)
        forms = _FAMILIES[family]
        form = next((names for names in forms if set(names) == set(parameters)), None)
        if form is None:
            wanted = " or ".join(", ".join(names) for names in forms)
            raise InputError(f"A {family} prior takes {wanted}. Give exactly those, by name.")
        values = {name: frozen(parameters[name], f"{family}'s {name}") for name in form}
        for name, value in values.items():
            signed = family == "Uniform" or (name == "mu" and "Gamma" not in family)
            if not signed and numbers(value).min() <= 0:
                raise InputError(f"{family}'s {name} must be positive, not {value}.")
        if family == "Uniform" and not any(isinstance(v, Labelled) for v in values.values()):
            _check_ends(values)  # labelled ends are checked once they are matched
        object.__setattr__(self, "family", family)
        object.__setattr__(self, "parameters", tuple(values.items()))

    def __getitem__(self, name: str) -> Any:
        return dict(self.parameters)[name]

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value}" for name, value in self.parameters)
        return f"Prior({self.family!r}, {arguments})"

    @property
    def positive(self) -> bool:
        """Whether it gives no weight to negative values."""
        if self.family == "Uniform":
            return bool(numbers(self["lower"]).min() >= 0)
        return self.family not in _SIGNED


def _check_ends(values: Mapping[str, Any]) -> None:
    if np.any(np.greater_equal(values["lower"], values["upper"])):
        raise InputError("Uniform's lower must be less than its upper.")


@dataclass(frozen=True, init=False, repr=False)
class ByElement(Prior):
    """The prior of a vector or a matrix, some of whose `elements` have priors by their labels.

    The `rest` is the prior of the others, or None where the model's default stands.
    """

    rest: Prior | None
    elements: tuple[tuple[str, Prior], ...]

    def __init__(self, rest: Prior | None, elements: tuple[tuple[str, Prior], ...]) -> None:
        parameters = [pair for _, prior in elements for pair in prior.parameters]
        object.__setattr__(self, "family", "ByElement")
        object.__setattr__(self, "parameters", (*parameters, *(rest.parameters if rest else ())))
        object.__setattr__(self, "rest", rest)
        object.__setattr__(self, "elements", elements)

    def __repr__(self) -> str:
        return f"ByElement({self.rest!r}, {dict(self.elements)!r})"

    @property
    def positive(self) -> bool:
        return all(prior.positive for prior in (self.rest, *dict(self.elements).values()) if prior)

    def matched(self, name: str, axes: Axes) -> dict[int, Prior]:
        """The named elements' priors, by flat position. A row's label stands for all of it."""
        if not axes:
            raise InputError(f"{name} is one number, and has no elements. Name it {name!r}.")
        labels = element_names(axes)
        rows = [str(row) for row in axes[0] for _ in range(len(labels) // len(axes[0]))]
        given = dict(self.elements)
        for label in given.keys() - {*labels, *rows}:
            near = did_you_mean(f"{name}[{label}]", (f"{name}[{each}]" for each in labels))
            raise InputError(f"This model has no parameter {f'{name}[{label}]'!r}. {near}")
        own = (given.get(label, given.get(row)) for label, row in zip(labels, rows, strict=True))
        return {place: prior for place, prior in enumerate(own) if prior}


def element_names(axes: Axes) -> list[str]:
    """What a summary shows within the brackets, for each element in turn."""
    return [", ".join(map(str, labels)) for labels in product(*axes)]


@dataclass(frozen=True)
class Indexed:
    """The prior or the fixed value of a vector, which brings its own dimension to a program."""

    prior: Any
    dim: str
    labels: tuple[str, ...]


class Priors(Mapping[str, Any]):
    """An immutable mapping from parameter names to a `Prior`, or to a fixed value.

    The priors of single elements, such as `"w[income]"`, are gathered under their parameter's name.
    """

    def __init__(self, given: Mapping[str, Any] | None = None) -> None:
        if not isinstance(given, Mapping | None):
            raise InputError("priors must be a dict, such as {'noise_sd': Prior(...)}.")
        self._given: dict[str, Any] = {}
        elements: dict[str, dict[str, Prior]] = {}
        for name, value in (given or {}).items():
            if element := _ELEMENT.fullmatch(str(name)):
                elements.setdefault(element[1], {})[element[2]] = _of_element(name, value)
            else:
                self._given[name] = _as_prior(name, value)
        for name, own in elements.items():
            rest = self._given.get(name)
            if isinstance(rest, ByElement):  # as in {**model.priors, "w[age]": ...}
                own = dict(rest.elements) | own
                rest = rest.rest
            self._given[name] = _beside(name, rest, tuple(sorted(own.items())))

    def __getitem__(self, name: str) -> Any:
        return self._given[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def __len__(self) -> int:
        return len(self._given)

    def __hash__(self) -> int:
        return hash(frozenset(self._given.items()))

    def __repr__(self) -> str:
        shown = {}
        for name, prior in self._given.items():
            if (whole := for_the_rest(prior)) is not None:
                shown[name] = whole
            if isinstance(prior, ByElement):
                shown |= {f"{name}[{label}]": own for label, own in prior.elements}
        return repr(shown)


def for_the_rest(prior: Any) -> Any:
    """A prior, without those of any single elements."""
    return prior.rest if isinstance(prior, ByElement) else prior


def _of_element(name: str, value: Any) -> Prior:
    prior = _as_prior(name, value)
    if not isinstance(prior, Prior):
        raise InputError(
            f"{name} cannot be fixed while the other elements are sampled. Give it a narrow "
            "prior, such as Prior('Normal', mu=..., sigma=...)."
        )
    if not all(isinstance(number, float) for _, number in prior.parameters):
        raise InputError(f"{name} is one element, so give its prior numbers and not arrays.")
    return prior


def _beside(name: str, rest: Any, elements: tuple[tuple[str, Prior], ...]) -> ByElement:
    if not isinstance(rest, Prior | None):
        raise InputError(
            f"{name} is fixed, so {name}[{elements[0][0]}] takes no prior. Give {name} its values, "
            "as a pandas Series by label."
        )
    return ByElement(rest, elements)


def override(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The `defaults` with a user's priors in their place, each checked against its default."""
    given = {name: p for name, p in given.items() if name in defaults or name not in SHARED}
    for name, prior in given.items():
        if name not in defaults:
            raise InputError(
                f"This model has no parameter {name!r}. {did_you_mean(name, defaults)}"
            )
        vector = defaults[name]
        default = vector.prior if isinstance(vector, Indexed) else vector
        if isinstance(prior, ByElement) and prior.rest is None:
            given[name] = _beside(name, default, prior.elements)
        if isinstance(vector, Indexed):
            given[name] = replace(vector, prior=given[name])
        positive = default.positive if isinstance(default, Prior) else np.min(default) > 0
        if positive and not (
            prior.positive if isinstance(prior, Prior) else numbers(prior).min() >= 0
        ):
            raise InputError(
                f"{name} cannot be negative. Give it a positive value, or a prior such as "
                "HalfNormal or LogNormal."
            )
    return {**defaults, **given}


def sized(name: str, value: Any, axes: Axes) -> np.ndarray:
    """A prior's number or array, matched by any labels, and broadcast to its variable's shape."""
    shape = tuple(map(len, axes))
    if isinstance(value, Labelled):
        value = value.matched(name, axes)
    try:
        return np.array(np.broadcast_to(np.asarray(value, dtype=float), shape))
    except ValueError:
        raise InputError(
            f"{name} has shape {shape}, but was given values of shape {np.shape(value)}. "
            "Give one number, or one for each element."
        ) from None


def variable(name: str, prior: Any, dims: str | tuple[str, ...] = ()) -> Any:
    """Add a parameter to the current PyMC model, sampled from a `Prior` or fixed at a value.

    The prior's numbers enter as data, so that one compiled program serves all their values.
    """
    import pymc as pm

    from uqzoo.contract.transforms import Standardised

    program = pm.modelcontext(None)
    if isinstance(prior, Indexed):
        program.add_coord(prior.dim, prior.labels)
        prior, dims = prior.prior, prior.dim
    dims = (dims,) if isinstance(dims, str) else dims
    # A length is not compiled, since PyTensor's cache may be damaged.
    axes = [
        program.coords[dim] or range(int(program.dim_lengths[dim].eval(mode="FAST_COMPILE")))
        for dim in dims
    ]
    if not isinstance(prior, Prior):
        return pm.Deterministic(name, constant(None, sized(name, prior, axes)), dims=dims or None)
    if isinstance(prior, ByElement):
        return _by_element(name, prior, axes, dims)
    given = {key: constant(None, value) for key, value in _values(name, prior, axes).items()}
    if prior.family in _SIGNED:
        given["default_transform"] = Standardised()
    return getattr(pm, prior.family)(name, **given, dims=dims or None)


def _values(name: str, prior: Prior, axes: Axes) -> dict[str, np.ndarray]:
    values = {key: sized(name, value, axes) for key, value in prior.parameters}
    if prior.family == "Uniform":
        _check_ends(values)
    return values


def _by_element(name: str, prior: ByElement, axes: Axes, dims: tuple[str, ...]) -> Any:
    from uqzoo.contract.piecewise import Piece, piecewise

    shape = tuple(map(len, axes))
    matched = prior.matched(name, axes)
    places: dict[Any, list[int]] = {}
    for place in range(int(np.prod(shape))):
        places.setdefault(matched.get(place, prior.rest), []).append(place)
    pieces = []
    for own, positions in places.items():
        values = {key: value.ravel()[positions] for key, value in _values(name, own, axes).items()}
        pieces.append(Piece(np.array(positions), own.family, values, own.family in _SIGNED))
    return piecewise(name, pieces, shape, dims)


def variables(priors: Mapping[str, Any], dims: Mapping[str, Any]) -> dict[str, Any]:
    """`variable` for each prior. Those that `dims` does not name are scalars."""
    return {name: variable(name, prior, dims.get(name, ())) for name, prior in priors.items()}


def _as_prior(name: str, value: Any) -> Any:
    if isinstance(value, Prior):
        return value
    if hasattr(value, "owner") or inspect.isclass(value) or hasattr(value, "rvs"):
        raise InputError(
            f"The prior of {name} must be savable with the fit. Write it as uqzoo.Prior does, with "
            "PyMC's names: Prior('HalfNormal', sigma=1)."
        )
    return frozen(value, f"A fixed {name}")
