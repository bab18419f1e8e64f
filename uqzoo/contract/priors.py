"""Priors as plain, savable values."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from uqzoo.base.arrays import as_floats
from uqzoo.base.errors import InputError, check_choice, did_you_mean
from uqzoo.contract.labelled import Axes, Labelled, numbers

# PyMC's name for each family, and the ways in which it takes its parameters.
_FAMILIES: dict[str, tuple[tuple[str, ...], ...]] = {
    "Normal": (("mu", "sigma"),),
    "StudentT": (("nu", "mu", "sigma"),),
    "Laplace": (("mu", "b"),),
    "Uniform": (("lower", "upper"),),
    "LogNormal": (("mu", "sigma"),),
    "HalfNormal": (("sigma",),),
    "HalfStudentT": (("nu", "sigma"),),
    "HalfCauchy": (("beta",),),
    "Exponential": (("lam",),),
    "Gamma": (("alpha", "beta"), ("mu", "sigma")),
    "InverseGamma": (("alpha", "beta"), ("mu", "sigma")),
}
#: The parameters that every model shares, which `terms.variables` adds.
SHARED = ("effect_sd", "gap_sd")
_SIGNED = ("Normal", "StudentT", "Laplace")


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

    Examples
    --------
    >>> Prior("LogNormal", mu=0, sigma=1)
    Prior('LogNormal', mu=0.0, sigma=1.0)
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


class Priors(Mapping[str, Any]):
    """An immutable mapping from parameter names to a `Prior`, or to a fixed value."""

    def __init__(self, given: Mapping[str, Any] | None = None) -> None:
        if not isinstance(given, Mapping | None):
            raise InputError("priors must be a dict, such as {'noise_sd': Prior(...)}.")
        self._given = {name: _as_prior(name, value) for name, value in (given or {}).items()}

    def __getitem__(self, name: str) -> Any:
        return self._given[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._given)

    def __len__(self) -> int:
        return len(self._given)

    def __hash__(self) -> int:
        return hash(frozenset(self._given.items()))

    def __repr__(self) -> str:
        return repr(self._given)


def override(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The `defaults` with a user's priors in their place, each checked against its default."""
    given = {name: p for name, p in given.items() if name in defaults or name not in SHARED}
    for name, prior in given.items():
        if name not in defaults:
            raise InputError(
                f"This model has no parameter {name!r}. {did_you_mean(name, defaults)}"
            )
        default = defaults[name]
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
    import pytensor

    from uqzoo.contract.transforms import Standardised

    dims = (dims,) if isinstance(dims, str) else dims
    program = pm.modelcontext(None)
    # A length is not compiled, since PyTensor's cache may be damaged.
    axes = [
        program.coords[dim] or range(int(program.dim_lengths[dim].eval(mode="FAST_COMPILE")))
        for dim in dims
    ]
    if not isinstance(prior, Prior):
        return pm.Deterministic(name, pytensor.shared(sized(name, prior, axes)), dims=dims or None)
    values = {key: sized(name, value, axes) for key, value in prior.parameters}
    if prior.family == "Uniform":
        _check_ends(values)
    given = {key: pytensor.shared(value) for key, value in values.items()}
    if prior.family in _SIGNED:
        given["default_transform"] = Standardised()
    return getattr(pm, prior.family)(name, **given, dims=dims or None)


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
