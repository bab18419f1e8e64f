"""Opening a saved fit. Only here is a name in a file matched to a class of the zoo."""

import json
import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from uqzoo import models
from uqzoo.api.blend import Blend
from uqzoo.api.fit import Fit
from uqzoo.api.trace import Trace
from uqzoo.base.errors import InputError, listed
from uqzoo.posterior.posterior import Posterior
from uqzoo.storage import netcdf, records


def _construct(name: str, /, **options: Any) -> Any:
    return getattr(models, name)(**options)


#: A class is imported only if a file asks for it.
ZOO = {name: partial(_construct, name) for name in dir(models)}


def load(path: str | os.PathLike[str], model: Any = None) -> Fit | Blend:
    """Read a file that `fit.save` wrote. Nothing is sampled or compiled, and no code is read.

    Parameters
    ----------
    path
        The file.
    model
        The model again, if it is a PyMC or Bambi model, a class of your own, or holds a function
        such as a kernel. It is checked against the saved options, and must reproduce saved
        predictions. For a blend, a dict of such models by member name.

    Returns
    -------
    Fit or Blend
        Whichever was saved.

    Raises
    ------
    InputError
        If the file is missing, damaged, not uqzoo's, or of a newer format.
    PermissionError
        If another program has locked it.

    Examples
    --------
    >>> fit.save("curve.nc")
    >>> uqzoo.load("curve.nc").predict(X_new).mean().round()
    array([1., 9.])
    """
    return netcdf.read(path, partial(_rebuild, model))


def load_fit_or_trace(path: str | os.PathLike[str]) -> Fit | Blend | Trace:
    """A saved fit, or else any sampler's trace that ArviZ wrote as netCDF."""
    try:
        return load(path)
    except netcdf.NotAFitError:
        if (idata := netcdf.read_trace(path)) is None:
            raise
    try:
        return Trace(idata)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _rebuild(model: Any, saved: records.Record, groups: records.Groups) -> Fit | Blend:
    def fit(own: records.Record, given: Any) -> Fit:
        described = json.loads(own["model"])
        is_adopted = described["class"] in ("PyMC", "Bambi") and "reading" in described["options"]
        rebuild = _rebuild_adopted if is_adopted else partial(records.rebuild, zoo=ZOO)
        return Fit(rebuild(own, groups, given), own["annotations"])

    if saved["kind"] == "fit":
        return fit(saved, model)
    members = saved["members"]
    if model is not None and not isinstance(model, Mapping):
        model = {n: model for n, m in members.items() if not json.loads(m["model"])["complete"]}
    if unknown := set(model or ()) - set(members):
        raise InputError(f"The blend has no member {listed(unknown)}. It has {listed(members)}.")
    fits = {}
    for name, member in members.items():
        try:
            fits[name] = fit(member, (model or {}).get(name))
        except InputError as error:
            raise InputError(f"{error} In a blend, use model={{{name!r}: ...}}.") from None
    rest = {key: saved[key] for key in ("weighting", "findings", "annotations")}
    rest |= {key: saved[key] for key in ("contenders", "graded", "best_single") if key in saved}
    return Blend(fits=fits, shares=saved["weights"], **rest)


def _rebuild_adopted(saved: records.Record, groups: records.Groups, given: Any) -> Posterior:
    """A fit from `from_pymc`, whose model is `given` as it was to that."""
    described = json.loads(saved["model"])
    if given is None:
        raise InputError(
            f"This is a fit of a {described['class']} model, and files hold no code. Use it from "
            "Python. Build the model again, and pass it: uqzoo.load(path, model=model)."
        )
    from uqzoo.foreign.adoption import check_saved, specification

    posterior = records.rebuild(
        saved, groups, specification(given, described["options"]["observed"]), ZOO
    )
    check_saved(posterior)
    return posterior
