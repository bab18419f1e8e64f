"""Finding one observed variable in the groups of a trace, whichever sampler wrote them."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from uqzoo.base.arrays import Array
from uqzoo.base.audience import for_audience
from uqzoo.base.errors import InputError, did_you_mean, listed, rows_phrase
from uqzoo.data.observation_model import backward
from uqzoo.findings.traces import WITH_THE_MODEL

SAMPLE_DIMS = ("chain", "draw")
_FEWEST_DRAWS = 20
_FEWEST_ROWS = 3


@dataclass(frozen=True, eq=False)
class Observations:
    """An observed variable, with its rows flattened. What the trace lacks is None.

    Attributes
    ----------
    log_likelihood
        Chains x draws x rows.
    labels
        The rows' coordinates, if they have one dimension.
    replicates, replicate_terms
        Rows x draws of y from the posterior predictive, and the log likelihood at those draws.
    """

    name: str
    log_likelihood: Array
    labels: Array | None
    observed: Array | None
    replicates: Array | None = None
    replicate_terms: Array | None = None


def group(idata: xr.DataTree, name: str) -> xr.Dataset:
    """A group, which is empty if the trace lacks it."""
    return idata[name].to_dataset() if name in idata.children else xr.Dataset()


def observations(idata: xr.DataTree, var_name: str | None) -> Observations:
    """The variable `var_name` of the log likelihood, or else its only one."""
    terms = _log_likelihood(group(idata, "log_likelihood"), var_name)
    name = str(terms.name)
    row = terms.isel(chain=0, draw=0, drop=True)
    values = terms.values.reshape(*terms.shape[:2], -1).astype(float, copy=False)
    if len(bad := np.flatnonzero(~np.isfinite(values).all(axis=(0, 1)))):
        raise InputError(
            f"The log likelihood of {name!r} is missing or infinite at {rows_phrase(bad.tolist())}"
            ". Drop any rows that were not observed from every group, or compute it again."
        )
    labels = row[row.dims[0]].values if row.ndim == 1 else None
    observed = _at_rows(group(idata, "observed_data"), row, [name, "y"], ())
    if observed is None or observed.dtype.kind not in "biuf":
        return Observations(name, values, labels, None)
    # A zoo fit's own trace holds ln y or √y, though its log likelihood is of y.
    transform = group(idata, "observed_data").attrs.get("uqzoo_transform")
    y = backward(transform, observed.values.ravel())
    if len(bad := np.flatnonzero(~np.isfinite(y))):
        raise InputError(
            f"{observed.name!r} is missing at {rows_phrase(bad.tolist())}, so its log likelihood "
            "there scores nothing. Drop those rows from every group."
        )
    names = [name, *(f"{observed.name}{end}" for end in ("", "_rep", "_hat", "_pred"))]
    drawn = _at_rows(group(idata, "posterior_predictive"), row, names, SAMPLE_DIMS)
    name = str(observed.name)
    if drawn is None or not np.isfinite(drawn.values).all():
        return Observations(name, values, labels, y)
    # Replicates are often drawn from a thinned trace, and each needs its own draw's weight.
    shared = xr.align(drawn, terms, join="inner", exclude=row.dims, copy=False)
    replicates, own = (each.values.reshape(-1, row.size).T for each in shared)
    if replicates.shape[1] < _FEWEST_DRAWS:
        return Observations(name, values, labels, y)
    return Observations(name, values, labels, y, backward(transform, replicates), own)


def _log_likelihood(variables: xr.Dataset, var_name: str | None) -> xr.DataArray:
    names = list(map(str, variables.data_vars))
    if not names:
        raise InputError(
            "The trace has no log_likelihood. Add it with pm.compute_log_likelihood(idata), with "
            "Bambi's model.compute_log_likelihood(idata), or with the log_likelihood argument of "
            f"ArviZ's converters. Or give the model too, with {WITH_THE_MODEL}."
        )
    if var_name is None and len(names) > 1:
        remedy = for_audience(
            library=f"Choose one, with uqzoo.Trace(idata, var_name={names[0]!r}).",
            shell="Save a trace whose log_likelihood has only one.",
        )
        raise InputError(f"The trace has the log likelihoods of {listed(names)}. {remedy}")
    name = var_name or names[0]
    if name not in names:
        raise InputError(f"There is no log likelihood of {name!r}. {did_you_mean(name, names)}")
    terms = variables[name]
    if not set(SAMPLE_DIMS) <= set(terms.dims) or terms.sizes["draw"] < _FEWEST_DRAWS:
        raise InputError(
            f"The log likelihood of {name!r} has the sizes {dict(terms.sizes)}. It needs the "
            f"dimensions chain and draw, and at least {_FEWEST_DRAWS} draws."
        )
    terms = terms.transpose(*SAMPLE_DIMS, ...)
    if terms[0, 0].size < _FEWEST_ROWS:
        raise InputError(
            f"The log likelihood of {name!r} has fewer than {_FEWEST_ROWS} terms, as when one "
            "joint term stands for all the rows, so no row can be left out. Give each row's log "
            "density given the others. For a GP, uqzoo.models.GP does so."
        )
    return terms


def _at_rows(
    variables: xr.Dataset, row: xr.DataArray, names: list[str], lead: tuple[str, ...]
) -> xr.DataArray | None:
    """The first of `names` that has these rows, or else the only variable that has.

    Stan's programs give the log likelihood, y and its replicates names and dimensions of their own.
    """
    found = {
        str(name): aligned
        for name, values in variables.data_vars.items()
        if set(lead) <= set(values.dims)
        if (aligned := _aligned(values.transpose(*lead, ...), row, lead)) is not None
    }
    if named := [name for name in names if name in variables]:
        return found.get(named[0])
    return next(iter(found.values())) if len(found) == 1 else None


def _aligned(values: xr.DataArray, row: xr.DataArray, lead: tuple[str, ...]) -> xr.DataArray | None:
    """`values` in the order and with the dimensions of `row`, if they are at the same rows."""
    own = values.dims[len(lead) :]
    if set(own) != set(row.dims):
        if values.shape[len(lead) :] != row.shape:
            return None
        coords = {dim: values[dim] for dim in lead}
        return xr.DataArray(values.values, coords, (*lead, *row.dims), values.name)
    values = values.transpose(*lead, *row.dims)
    for dim in row.dims:
        given, wanted = values.get_index(dim), row.get_index(dim)
        if not given.equals(wanted):
            if not (given.is_unique and len(given) == len(wanted) and wanted.isin(given).all()):
                return None
            values = values.isel({dim: given.get_indexer(wanted)})
    return values
