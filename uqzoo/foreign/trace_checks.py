"""Whether a trace is that of a given model, with its data and its priors."""

from collections.abc import Mapping
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import xarray as xr

from uqzoo.base.arrays import Array, Draws, select, spread_out
from uqzoo.base.errors import InputError, listed
from uqzoo.foreign.evaluation import Values
from uqzoo.foreign.joint import Joint

#: The draws at which recorded values are computed again.
CHECKED_DRAWS = 20
_AGAIN = "Pass the model as it was when it was sampled, or sample again."
#: Steps of other samplers, between which NUTS records its log density.
_OTHER_STEPS = ("accept", "scaling", "nstep_in", "p_jump")
_MOST_COORDINATES = 24
_MOST_DRAWS = 600
#: In standard errors, how far from balance the draws may be.
_MOST_IMBALANCE = 5.0


def group(idata: xr.DataTree, name: str) -> xr.Dataset:
    """A group of the trace, which is empty if it is absent."""
    return idata[name].to_dataset() if name in idata.children else xr.Dataset()


def in_model_order(values: xr.DataArray, dims: Any, coords: Mapping[str, Any]) -> Array:
    """A recorded variable with its chains and draws first, and then the model's dims and labels."""
    dims = [dim for dim in dims or () if dim in values.dims]
    ordered = dims if len(dims) == len(set(values.dims) - {"chain", "draw"}) else [...]
    values = values.transpose("chain", "draw", *ordered, missing_dims="ignore")
    for dim in dims:
        wanted = [str(label) for label in coords.get(dim) or ()]
        own = [str(label) for label in values[dim].to_index()]
        if own != wanted and sorted(own) == sorted(wanted) and len(set(own)) == len(own):
            values = values.isel({dim: [own.index(label) for label in wanted]})
    return np.asarray(values.values)


def check_data(model: Any, idata: xr.DataTree) -> None:
    """Refuse a trace that records other data than the model holds."""
    held = {
        "observed_data": {rv.name: model.rvs_to_values[rv] for rv in model.observed_RVs},
        "constant_data": {variable.name: variable for variable in model.data_vars},
    }
    for name, variables in held.items():
        recorded = group(idata, name)
        if changed := [
            key
            for key, variable in variables.items()
            if key in recorded and not _same(recorded[key].values, Values()[variable])
        ]:
            raise InputError(
                f"The trace was sampled with other values of {listed(changed)} than the model now "
                "holds. If pm.set_data has changed them, set them back; or sample again."
            )


def check_recorded(
    joint: Joint, observed: str, idata: xr.DataTree, draws: Draws, points: Array
) -> None:
    """Refuse a trace whose deterministics or log likelihood the model does not give."""
    model = joint.model
    posterior = group(idata, "posterior")
    some = spread_out(len(points), CHECKED_DRAWS)
    names = [v.name for v in model.deterministics if v.name in posterior]
    # A deterministic of an observed variable may have been recorded at random values of that.
    names = [name for name in names if not joint.reads_observed(model[name])]
    found = joint.at([model[name] for name in names], select(draws, some))
    pairs = {
        repr(name): (posterior[name], model.named_vars_to_dims.get(name), own)
        for name, own in zip(names, found, strict=True)
    }
    recorded = aligned(group(idata, "log_likelihood"), posterior)
    if observed in recorded:
        own = joint.terms(points[some], pointwise=observed)[observed]
        pairs["log likelihood"] = (recorded[observed], model.named_vars_to_dims.get(observed), own)
    for what, (values, dims, own) in pairs.items():
        whole = in_model_order(values, dims, model.coords)
        theirs = whole.reshape(len(points), -1)[some]
        if not _same(theirs, np.broadcast_to(own, (len(some), *own.shape[1:]))):
            if what == "log likelihood":
                _refuse_renumbered(group(idata, "log_likelihood"), posterior, "log_likelihood")
            raise InputError(f"The trace's {what} is not what this model gives. {_AGAIN}")


def aligned(recorded: xr.Dataset, posterior: xr.Dataset) -> xr.Dataset:
    """A group at the posterior's chains and draws, or an empty one if it lacks some."""
    try:
        return recorded.sel(chain=posterior["chain"], draw=posterior["draw"])
    except KeyError:
        return xr.Dataset()


def _refuse_renumbered(recorded: xr.Dataset, posterior: xr.Dataset, name: str) -> None:
    """Name the likely cause of a mismatch with a group that has more draws than the posterior."""
    own, whole = (
        " x ".join(str(g.sizes[k]) for k in ("chain", "draw")) for g in (posterior, recorded)
    )
    if own != whole:
        raise InputError(
            f"The posterior has {own} chains x draws and {name} has {whole}, and they disagree at "
            "draws of the same number. If the posterior was thinned or cut and then renumbered, "
            "select from all groups at once, as in idata.sel(draw=slice(None, None, 5)). If it "
            "was not, pass the model as it was when it was sampled."
        )


def check_density(joint: Joint, idata: xr.DataTree, points: Array, logp: Array) -> None:
    """Refuse draws from another density. `points` and their `logp` are chains x draws."""
    posterior = group(idata, "posterior")
    recorded = group(idata, "sample_stats")
    stats = aligned(recorded, posterior)
    if not np.isfinite(logp).all():
        raise InputError(f"Some of the draws are impossible in this model. {_AGAIN}")
    names = [name for name in ("lp", "logp") if name in stats and stats[name].ndim == 2]
    has_other_steps = joint.model.discrete_value_vars or any(k in stats for k in _OTHER_STEPS)
    if has_other_steps or not names:
        _check_balance(joint, points, logp)
    elif not is_same_density(stats[names[0]].transpose("chain", "draw").values, logp):
        _refuse_renumbered(recorded, posterior, "sample_stats")
        raise InputError(
            "The log density that the sampler recorded is not this model's, so its priors, its "
            f"likelihood or its data differ. {_AGAIN}"
        )


def is_same_density(recorded: Array, logp: Array) -> bool:
    """Whether they differ by a constant. Some samplers record the potential energy."""
    tolerance = 0.005 + 1e-6 * np.abs(logp).max()  # room for single precision
    differences = [logp - recorded, logp + recorded]
    return any(np.quantile(np.abs(d - np.median(d)), 0.9) < tolerance for d in differences)


def _check_balance(joint: Joint, points: Array, logp: Array) -> None:
    """Test that a Metropolis step in one coordinate would leave the draws' mean and spread alone.

    That holds for any density, even one with steps or discrete variables, and needs no gradient.
    """
    from arviz_stats.base import array_stats

    some = spread_out(logp.shape[1], max(_MOST_DRAWS // len(logp), 4))
    logp = logp[:, some]
    flat = points[:, some].reshape(logp.size, -1)
    ranges = [[(name, k) for k in range(at.start, at.stop)] for name, at in joint.where.items()]
    chosen = [each for each in chain(*zip_longest(*ranges)) if each][:_MOST_COORDINATES]
    whole = {rv.name for rv in joint.model.free_RVs if np.dtype(rv.dtype).kind != "f"}
    steps = _conditional_sds(flat[:, [k for _, k in chosen]])
    for (name, k), step in zip(chosen, steps, strict=True):
        step = max(round(step), 1) if name in whole else step
        offset = flat[:, k] - flat[:, k].mean()
        shift = np.zeros(len(flat))
        spread = np.zeros(len(flat))
        for move in (step, -step):
            moved = flat.copy()
            moved[:, k] += move
            try:
                gain = np.nan_to_num(joint.logp(moved) - logp.ravel(), nan=-np.inf)
            except IndexError:  # a step has taken an index beyond its end
                break
            accepted = np.exp(np.minimum(gain, 0.0))
            shift += accepted * np.sign(move)
            spread += accepted * (np.abs(offset + move) - np.abs(offset)) / max(step, 1e-300)
        else:
            for change in (shift, spread):
                effective = array_stats.ess(change.reshape(logp.shape), method="mean")
                size = np.clip(np.nan_to_num(effective, nan=len(flat)), 1, len(flat))
                if abs(change.mean()) > _MOST_IMBALANCE * np.sqrt(change.var() / size) + 0.02:
                    raise InputError(
                        f"The draws of {name!r} do not follow this model's posterior. They are of "
                        f"other priors or data, or of an approximation that is far off. {_AGAIN}"
                    )


def _conditional_sds(columns: Array) -> Array:
    """Each column's sd given the others."""
    sds = columns.std(axis=0)
    scores = (columns - columns.mean(axis=0)) / np.where(sds > 0, sds, 1.0)
    correlation = scores.T @ scores / len(scores) + 1e-6 * np.eye(len(sds))
    return np.asarray(sds / np.sqrt(np.diag(np.linalg.inv(correlation))))


def _same(recorded: Array, own: Any) -> bool:
    own = np.asarray(own.todense() if hasattr(own, "todense") else own)
    if recorded.size != own.size:
        return False
    finite = np.abs(own[np.isfinite(own)].astype(float))
    slack = 1e-6 * finite.max(initial=0.0)
    return bool(np.allclose(recorded.ravel(), own.ravel(), 1e-6, slack, equal_nan=True))
