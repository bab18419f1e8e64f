"""Fits and blends as plain values and netCDF groups, and back."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
import xarray as xr

from uqzoo.api.blending import Blend
from uqzoo.api.fit import Fit
from uqzoo.api.model import Model
from uqzoo.api.predictor import Fitted
from uqzoo.base.arrays import Array, spread_out, thin
from uqzoo.base.errors import InputError, listed
from uqzoo.base.parallel import serial_blas
from uqzoo.data.columns import Column
from uqzoo.data.rows import Data, Schema
from uqzoo.inference.convergence import Convergence
from uqzoo.inference.evidence import Evidence
from uqzoo.inference.settings import Settings
from uqzoo.storage.manifest import describe, encode, restore
from uqzoo.validation.loo import Pointwise
from uqzoo.validation.refits import Refit, without

#: Datasets by their path in the file.
type Groups = dict[str, xr.Dataset]
type Record = dict[str, Any]


def record(fit: Fitted, groups: Groups) -> Record:
    """The manifest of a fit or a blend. Its ArviZ groups are added to `groups`."""
    if isinstance(fit, Fit):
        return {"kind": "fit", **_record_fit(fit, fit.idata, "", groups)}
    assert isinstance(fit, Blend)
    members = {
        name: _record_fit(member, _light(member), f"/members/{index}", groups)
        for index, (name, member) in enumerate(fit.fits.items())
    }
    return {
        "kind": "blend",
        "members": members,
        "weights": fit.weights.to_numpy(),
        "weighting": fit.weighting,
        "notes": fit.notes,
        "doubts": fit.doubts,
        "annotations": _checked(fit.annotations),
    }


def rebuild(saved: Record, groups: Groups, model: Any) -> Fit | Blend:
    """The inverse of `record`."""
    if saved["kind"] == "fit":
        return _rebuild_fit(saved, groups, model)
    members = saved["members"]
    if model is not None and not isinstance(model, Mapping):
        model = {n: model for n, m in members.items() if not json.loads(m["model"])["complete"]}
    if unknown := set(model or ()) - set(members):
        raise InputError(f"The blend has no member {listed(unknown)}. It has {listed(members)}.")
    fits = {}
    for name, member in members.items():
        try:
            fits[name] = _rebuild_fit(member, groups, (model or {}).get(name))
        except InputError as error:
            raise InputError(f"{error} In a blend, use model={{{name!r}: ...}}.") from None
    rest = {key: saved[key] for key in ("weighting", "notes", "doubts", "annotations")}
    return Blend(fits=fits, shares=saved["weights"], **rest)


def _record_fit(fit: Fit, tree: xr.DataTree, path: str, groups: Groups) -> Record:
    data, model = fit.data, describe(fit.model)
    schema = {item.name: getattr(data.schema, item.name) for item in fields(data.schema)}
    return {
        "model": json.dumps(model),
        "probe": None if model["complete"] else _probe(fit),
        "schema": {**schema, "columns": [asdict(column) for column in data.schema.columns]},
        "rows": {"x": data.x, "error": data.error, "observed": data.observed},
        "state": dict(data.state),
        "versions": dict(fit.versions),
        "annotations": _checked(fit.annotations),
        **_record_posterior(fit, tree, path, groups),
        "nested": {
            name: _record_posterior(inner, _light(inner), f"{path}/nested/{index}", groups)
            for index, (name, inner) in enumerate(fit.simpler.items())
        },
    }


def _rebuild_fit(saved: Record, groups: Groups, given: Model | None) -> Fit:
    model = restore(json.loads(saved["model"]), given)
    columns = tuple(Column(**column) for column in saved["schema"]["columns"])
    schema = Schema(**{**saved["schema"], "columns": columns})
    rows = schema.rows(saved["rows"]["x"], saved["rows"]["error"])
    data = Data(rows.x, rows.z, rows.error, saved["rows"]["observed"], schema, saved["state"])
    simpler = {
        name: _rebuild_posterior(
            inner, groups, model.nested_models()[name], data, saved["versions"]
        )
        for name, inner in saved["nested"].items()
    }
    fit = _rebuild_posterior(saved, groups, model, data, saved["versions"])
    if saved["probe"] is not None and not _reproduces(fit, saved["probe"]):
        raise InputError(
            "The model has the saved options, but does not give the saved predictions, so its "
            "code or an object in it differs. Pass it exactly as it was fitted, or fit again."
        )
    return replace(fit, simpler=simpler, annotations=saved["annotations"])


def _record_posterior(fit: Fit, tree: xr.DataTree, path: str, groups: Groups) -> Record:
    labels = {}
    for name, node in tree.children.items():
        groups[f"{path}/{name}"], labels[name] = _printable(node.to_dataset())
    scores = fit.memory.get("loo")
    return {
        "path": path,
        "groups": labels,
        "settings": asdict(fit.settings),
        "convergence": asdict(fit.convergence),
        "evidences": {name: asdict(evidence) for name, evidence in fit.evidences.items()},
        "loo": None if scores is None else asdict(scores),
        "repair": fit.memory.get("repair"),
        "refits": {
            key: [_record_refit(refit) for refit in refits]
            for key, refits in fit.memory.get("refits", {}).items()
        },
    }


def _rebuild_posterior(
    saved: Record, groups: Groups, model: Model, data: Data, versions: Mapping[str, str]
) -> Fit:
    trace = {
        name: groups[f"{saved['path']}/{name}"].drop_encoding().assign_coords(labels)
        for name, labels in saved["groups"].items()
        if name != "observed_data"
    }
    fit = Fit(
        model=model,
        data=data,
        settings=Settings(**saved["settings"]),
        trace=xr.DataTree.from_dict(trace),
        convergence=Convergence(**saved["convergence"]),
        evidences={name: Evidence(**values) for name, values in saved["evidences"].items()},
        versions=versions,
    )
    if saved["loo"] is not None:
        fit.memory["loo"] = Pointwise(**saved["loo"])
    if saved["repair"] is not None:
        fit.memory["repair"] = saved["repair"]
    for key, refits in saved["refits"].items():
        fit.memory.setdefault("refits", {})[key] = [_rebuild_refit(each, fit) for each in refits]
    return fit


def _record_refit(refit: Refit) -> Record:
    saved = {item.name: getattr(refit, item.name) for item in fields(refit)}
    if (fit := refit.fit) is not None:
        saved["fit"] = {
            "state": dict(fit.data.state),
            "settings": asdict(fit.settings),
            "convergence": asdict(fit.convergence),
            "trace": {name: node.to_dataset().to_dict("array") for name, node in fit.trace.items()},
        }
    return saved


def _rebuild_refit(saved: Record, whole: Fit) -> Refit:
    if (inner := saved["fit"]) is None:
        return Refit(**saved)
    trace = {name: xr.Dataset.from_dict(group) for name, group in inner["trace"].items()}
    fit = Fit(
        model=whole.model,
        data=replace(without(whole.data, saved["held"]), state=inner["state"]),
        settings=Settings(**inner["settings"]),
        trace=xr.DataTree.from_dict(trace),
        convergence=Convergence(**inner["convergence"]),
        evidences={},
        versions=whole.versions,
    )
    return Refit(**{**saved, "fit": fit})


def _light(fit: Fit) -> xr.DataTree:
    """The trace without the pointwise log likelihood, which is large and can be computed again."""
    return fit.trace.drop_nodes("log_likelihood", errors="ignore")


def _printable(group: xr.Dataset) -> tuple[xr.Dataset, dict[str, Array]]:
    """A group whose labels are numbers or text that netCDF accepts, and the labels as they were."""
    labels = {str(k): v.values for k, v in group.coords.items() if v.dtype.kind not in "biuf"}
    texts = {
        dim: [str(v).encode(errors="replace").decode().replace("\0", "?") for v in values]
        for dim, values in labels.items()
    }
    return group.assign_coords(texts), labels


def _checked(annotations: Mapping[str, Any]) -> dict[str, Any]:
    def refuse(value: Any) -> None:
        raise InputError(
            f"The annotations hold a {type(value).__name__}, which cannot be saved. "
            "Use numbers, text, lists and dicts."
        )

    encode(annotations, refuse)
    return dict(annotations)


def _probe(fit: Fit) -> Array:
    """A few log densities, by which a model that is passed again can be recognised."""
    rows = fit.data.take(spread_out(len(fit.data), 8))
    with serial_blas():
        return fit.model.components(fit.data, thin(fit._draws, 3), rows).logpdf(rows.y[:, None])


def _reproduces(fit: Fit, probe: Array) -> bool:
    try:
        return bool(np.allclose(_probe(fit), probe, rtol=1e-5, atol=1e-5))
    except (LookupError, TypeError, ValueError):  # it asks for other parameters or other shapes
        return False
