"""The decomposition, for predictions that were made elsewhere."""

from typing import Any, Literal

import numpy as np
import xarray as xr

from uqzoo.base.arrays import Array, as_floats, chunks
from uqzoo.base.errors import InputError, check_choice, did_you_mean
from uqzoo.predictive.decomposition import as_dataset
from uqzoo.predictive.families import Categorical, Components, Normal, StudentT
from uqzoo.predictive.mixture import mix

_CHUNK = 2_000_000
_SAMPLE_DIMS = ("chain", "draw")


def decompose(
    idata: Any = None,
    *,
    mean: Any = None,
    sd: Any = None,
    df: Any = None,
    proba: Any = None,
    group: str = "posterior",
    measure: Literal["variance", "entropy"] | None = None,
    unit: Literal["nats", "bits"] = "nats",
) -> xr.Dataset:
    """Split the uncertainty of any model's predictions into noise and what could be learnt.

    Give an InferenceData and the names of its variables, or else plain arrays with one entry for
    each member of an ensemble. Draws and members count equally. Convergence is not checked.

    Parameters
    ----------
    idata
        Posterior draws, with the dimensions `chain` and `draw`.
    mean, sd
        The mean of y and the standard deviation of its Gaussian noise: names, or arrays of members
        x rows. `sd` may also be one number, one for each member, or one for each row.
    df
        Makes the noise Student-t. `sd` is then its scale, as PyMC's `sigma` is.
    proba
        In place of those, class probabilities: a name, or an array of members x rows x classes.
        Without the last axis, it is the probability of the second of two classes.
    group
        Where the names are, such as `"predictions"`. `sd` and `df` may stay in the posterior.
    measure, unit
        As for `Fit.decompose`.

    Returns
    -------
    xarray.Dataset
        `total`, `aleatoric` and `epistemic`, over `obs`. For entropy, `near_ceiling` marks rows
        where the mutual information nears ln(members), the most that they can show. Posterior
        draws warn of that. Arrays do not: an ensemble is its own whole mixture, and its figure is
        exact.

    References
    ----------
    Depeweg, Hernández-Lobato, Doshi-Velez and Udluft (2018). Decomposition of uncertainty in
    Bayesian deep learning for efficient and risk-sensitive learning.

    Examples
    --------
    >>> uqzoo.decompose(mean=[[0.0], [2.0]], sd=0.5)["total"].values
    array([1.25])
    """
    noise = {"mean": mean, "sd": sd, "df": df}
    given = {name: v for name, v in {"proba": proba, **noise}.items() if v is not None}
    if set(given) not in ({"proba"}, {"mean", "sd"}, {"mean", "sd", "df"}):
        raise InputError("Give mean= and sd= for a quantity, or proba= alone for classes.")
    measure = measure or ("variance" if proba is None else "entropy")
    check_choice("measure", measure, ("variance", "entropy"))
    check_choice("unit", unit, ("nats", "bits"))
    labels: dict[str, Any] = {}
    if idata is not None:
        given, labels = _from_draws(idata, group, given)
    arrays = {name: _numbers(name, values) for name, values in given.items()}
    arrays = _classes(arrays["proba"]) if "proba" in arrays else _quantity(arrays, measure)

    members, rows, *classes = next(iter(arrays.values())).shape
    if members < 2:
        raise InputError("One member or draw shows no disagreement. Give two or more, on axis 0.")
    pieces = [
        getattr(mix(_components({k: v[:, index] for k, v in arrays.items()})), measure)()
        for index in chunks(rows, _CHUNK // (members * max(classes, default=1)))
    ]
    parts = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    if idata is None and "near_ceiling" in parts:
        labels["near_ceiling"] = ("obs", parts.pop("near_ceiling"))
    return as_dataset(parts, measure, unit).assign_coords(labels)


def _components(arrays: dict[str, Array]) -> Components:
    by_row = [values.swapaxes(0, 1) for values in arrays.values()]
    if "proba" in arrays:
        with np.errstate(divide="ignore"):
            return Categorical(np.log(by_row[0]))
    return StudentT(*by_row) if "df" in arrays else Normal(*by_row)


def _numbers(name: str, values: Any) -> Array:
    if isinstance(values, str):
        raise InputError(f"{name}={values!r} names a variable, so pass the InferenceData first.")
    try:
        array = as_floats(values)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers, with the members first.") from None
    if bad := int((~np.isfinite(array)).sum()):
        raise InputError(
            f"{name} has {bad} missing or infinite values. Drop their rows or members."
        )
    return array


def _quantity(arrays: dict[str, Array], measure: str) -> dict[str, Array]:
    shape = arrays["mean"].shape
    if len(shape) != 2:
        raise InputError(f"mean has shape {shape}. Give members x rows, for one output at a time.")
    full = {}
    for name, values in arrays.items():
        if values.shape == shape[:1] == shape[1:]:
            raise InputError(
                f"There are as many members as rows, so {name} is ambiguous. Give {name}[:, None] "
                f"for one value per member, or {name}[None] for one per row."
            )
        try:
            full[name] = np.broadcast_to(
                values[:, None] if values.shape == shape[:1] else values, shape
            )
        except ValueError:
            raise InputError(
                f"{name} has shape {values.shape}, but mean has {shape[0]} members x {shape[1]} "
                "rows. Give the same shape, or one value for each member or each row."
            ) from None
    if (arrays["sd"] < 0).any():
        raise InputError("sd has negative values. Give standard deviations, not their logs.")
    if measure == "entropy" and not arrays["sd"].all():
        raise InputError("Noise with an sd of zero has no entropy. Use measure='variance'.")
    if "df" in arrays and (arrays["df"] <= (1 if measure == "variance" else 0)).any():
        raise InputError("df must be positive, and above 1 for measure='variance'.")
    return full


def _classes(p: Array) -> dict[str, Array]:
    if p.ndim not in (2, 3):
        raise InputError(f"proba has shape {p.shape}. Give members x rows x classes.")
    if ((p < 0) | (p > 1)).any():
        raise InputError("proba has values outside 0 to 1. Apply softmax to logits first.")
    if p.ndim == 2 and p.shape[1] > 1 and np.allclose(p.sum(axis=1), 1):
        raise InputError(
            "proba sums to 1 along its second axis, as classes do. Give members x rows x classes, "
            "such as proba[:, None] for the members of one row."
        )
    p = np.stack([1 - p, p], axis=2) if p.ndim == 2 else p
    totals = p.sum(axis=2, keepdims=True)
    if not np.allclose(totals, 1, atol=5e-3):  # room for half precision
        raise InputError("proba must sum to 1 over its last axis. Give members x rows x classes.")
    return {"proba": p / totals}


def _from_draws(idata: Any, group: str, given: dict[str, Any]) -> tuple[dict[str, Any], dict]:
    """Arrays with the draws first, and the labels of their rows."""
    if not isinstance(idata, xr.DataTree):
        raise InputError("idata must be an InferenceData. Pass plain arrays by name, as mean=.")
    check_choice("group", group, idata.children)
    lead_name, *others = given
    lead = _variable(idata, [group], given[lead_name])
    dims = [dim for dim in lead.dims if dim not in _SAMPLE_DIMS]
    if len(dims) + 2 != lead.ndim or not 1 <= len(dims) <= 1 + (lead_name == "proba"):
        raise InputError(
            f"{lead.name!r} has the dimensions {lead.dims}. It needs chain, draw and one for the "
            "rows, and for probabilities then one for the classes. Stack or select any others."
        )
    lead = lead.transpose(*_SAMPLE_DIMS, *dims)
    arrays = {lead_name: lead.values.reshape(-1, *lead.shape[2:])}
    for name in others:
        if isinstance(given[name], str):
            values = _beside(idata, group, given[name])
            arrays[name] = _matched(values, lead).reshape(-1, lead.shape[2])
        else:
            arrays[name] = given[name]
    return arrays, {"obs": lead[dims[0]].values}


def _beside(idata: xr.DataTree, group: str, name: str) -> xr.DataArray:
    """A variable that goes with the rows of `group`, though it may be recorded elsewhere."""
    own = [group, f"{group}_constant_data"]
    values = _variable(idata, [*own, "posterior", "constant_data"], name)
    by_row = any(size > 1 for dim, size in values.sizes.items() if dim not in _SAMPLE_DIMS)
    # The posterior's rows are the training rows, however they are labelled.
    return _variable(idata, own, name) if by_row and group == "predictions" else values


def _variable(idata: xr.DataTree, groups: list[str], name: Any) -> xr.DataArray:
    if not isinstance(name, str):
        raise InputError("With an InferenceData, give the name of the mean or the probabilities.")
    for group in groups:
        if group in idata and name in idata[group].data_vars:
            return idata[group].to_dataset()[name]
    raise InputError(
        f"The group {groups[0]!r} has no variable {name!r}; pm.Deterministic records one. "
        + did_you_mean(name, idata[groups[0]].data_vars)
    )


def _matched(values: xr.DataArray, lead: xr.DataArray) -> Array:
    """`values` at the draws and rows of `lead`."""
    unnamed = f"{values.name}_dim_0"  # what ArviZ calls a dimension that has no name
    if values.sizes.get(unnamed) == lead.shape[2]:
        values = values.drop_vars(unnamed, errors="ignore").rename({unnamed: lead.dims[2]})
    elif values.sizes.get(unnamed) == 1:
        values = values.squeeze(unnamed, drop=True)
    try:
        drawn = {dim: lead[dim] for dim in _SAMPLE_DIMS if dim in values.indexes}
        values = xr.align(values.sel(drawn), lead, join="exact")[0]
        return values.broadcast_like(lead).transpose(*lead.dims).values
    except (KeyError, ValueError):
        raise InputError(
            f"{values.name!r} does not have the draws and rows of {lead.name!r}: their sizes are "
            f"{dict(values.sizes)} and {dict(lead.sizes)}. Record it at the same rows."
        ) from None
