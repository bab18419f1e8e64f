"""Posteriors as plain values and netCDF groups, and back."""

import json
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from typing import Any

import numpy as np
import xarray as xr

from uqzoo.base.arrays import Array, spread_out, thin
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import serial_blas
from uqzoo.contract.spec import Spec
from uqzoo.data.alignment import RowIndex
from uqzoo.data.columns import Input
from uqzoo.data.encoded import BESIDE
from uqzoo.data.grouping import Grouping
from uqzoo.data.imputation import Imputer
from uqzoo.data.observation_model import ObservationModel
from uqzoo.data.places import Places
from uqzoo.data.rows import Data
from uqzoo.data.schema import Schema
from uqzoo.data.support import Support
from uqzoo.data.training import SCALES, rescaled, without
from uqzoo.families.registry import is_built_in
from uqzoo.inference.convergence import Convergence
from uqzoo.inference.evidence.estimate import Evidence
from uqzoo.inference.settings import Settings
from uqzoo.posterior.posterior import Posterior
from uqzoo.storage.manifest import Zoo, describe, encode, restore
from uqzoo.validation.psis_loo import Pointwise
from uqzoo.validation.refits import Refit, among

#: Datasets by their path in the file.
type Groups = dict[str, xr.Dataset]
type Record = dict[str, Any]
_REMEMBERED = ("verdict", "repair", "drawn")


def record(fit: Posterior, annotations: Mapping[str, Any], path: str, groups: Groups) -> Record:
    """A fit's manifest. Its ArviZ groups are added to `groups`, beneath `path`."""
    data = fit.table
    model = describe(fit.model)
    return {
        "model": json.dumps(model),
        "probe": _probe(fit) if _needs_own_code(fit.model, model) else None,
        "schema": _record_schema(data.schema),
        "rows": {name: getattr(data, name) for name in ("x", *BESIDE, "observed", "original")},
        "kept": data.kept,
        "state": dict(data.state),
        "versions": dict(fit.versions),
        "annotations": savable(annotations),
        **_record_posterior(fit, path, groups),
        "nested": {
            name: _record_posterior(inner, f"{path}/nested/{index}", groups)
            for index, (name, inner) in enumerate(fit.simpler.items())
        },
    }


def rebuild(saved: Record, groups: Groups, given: Spec | None, zoo: Zoo) -> Posterior:
    """The inverse of `record`, but for the annotations."""
    model = restore(json.loads(saved["model"]), given, zoo)
    schema = _rebuild_schema(saved["schema"])
    rows = saved["rows"]
    data = Data(
        **vars(schema.rows(rows["x"], rows)),
        observed=rows["observed"],
        schema=schema,
        state=saved["state"],
        original=rows["original"],
        kept=saved["kept"],
    )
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
            "code, its family or an object in it differs. Pass it exactly as it was fitted, or "
            "fit again."
        )
    return replace(fit, simpler=simpler)


def _record_schema(schema: Schema) -> Record:
    return {
        **{item.name: getattr(schema, item.name) for item in fields(schema)},
        **{
            name: [asdict(each) for each in getattr(schema, name)]
            for name in ("columns", "effects")
        },
        "observation": asdict(schema.observation),
        "index": asdict(schema.index),
        "places": schema.places and asdict(schema.places),
        "imputer": schema.imputer and asdict(schema.imputer),
    }


def _rebuild_schema(saved: Record) -> Schema:
    options = saved["observation"]
    built = {
        "columns": tuple(Input(**column) for column in saved["columns"]),
        "effects": tuple(map(Grouping.rebuilt, saved["effects"])),
        "observation": ObservationModel(**{**options, "support": Support(**options["support"])}),
        "index": RowIndex(**saved.get("index", {})),
        "places": saved["places"] and Places(**saved["places"]),
        "imputer": saved["imputer"] and Imputer(**saved["imputer"]),
    }
    return Schema(**{**saved, **built})


def _record_posterior(fit: Posterior, path: str, groups: Groups) -> Record:
    # The pointwise log likelihood is large and can be computed again, so only a whole root has it.
    bare = path or "drawn" in fit.memory
    tree = fit.trace.drop_nodes("log_likelihood", errors="ignore") if bare else fit.idata
    labels = {}
    for name, node in tree.children.items():
        groups[f"{path}/{name}"], labels[name] = _printable(node.to_dataset())
    scores = fit.memory.get("loo")
    return {
        "path": path,
        "groups": labels,
        "settings": asdict(fit.settings),
        "convergence": dict(vars(fit.convergence)),
        "evidences": {name: asdict(evidence) for name, evidence in fit.evidences.items()},
        "loo": None if scores is None else asdict(scores),
        **{key: fit.memory.get(key) for key in _REMEMBERED},
        "refits": {
            key: [_record_refit(refit) for refit in refits]
            for key, refits in fit.memory.get("refits", {}).items()
        },
    }


def _rebuild_posterior(
    saved: Record, groups: Groups, model: Spec, data: Data, versions: Mapping[str, str]
) -> Posterior:
    trace = {
        name: groups[f"{saved['path']}/{name}"].drop_encoding().assign_coords(labels)
        for name, labels in saved["groups"].items()
        if name != "observed_data"
    }
    fit = Posterior(
        model=model,
        table=data,
        settings=Settings(**saved["settings"]),
        trace=xr.DataTree.from_dict(trace),
        convergence=Convergence(**saved["convergence"]),
        evidences={name: Evidence(**values) for name, values in saved["evidences"].items()},
        versions=versions,
    )
    if saved["loo"] is not None:
        scores = Pointwise(**saved["loo"])
        # Format 4 scored every row of a table, however long.
        fit.memory["loo"] = scores.take(fit.scored) if len(scores.k) > len(fit.scored) else scores
    fit.memory.update({key: saved[key] for key in _REMEMBERED if saved.get(key) is not None})
    for key, refits in saved["refits"].items():
        fit.memory.setdefault("refits", {})[key] = [_rebuild_refit(each, fit) for each in refits]
    return fit


def _record_refit(refit: Refit) -> Record:
    saved = {item.name: getattr(refit, item.name) for item in fields(refit)}
    if (fit := refit.fit) is not None:
        saved["fit"] = {
            "state": dict(fit.data.state),
            "imputer": fit.data.schema.imputer and asdict(fit.data.schema.imputer),
            "settings": asdict(fit.settings),
            "convergence": dict(vars(fit.convergence)),
            "trace": {name: node.to_dataset().to_dict("array") for name, node in fit.trace.items()},
        }
        if refit.later is not None:
            saved["fit"]["scales"] = {name: getattr(fit.data.schema, name) for name in SCALES}
    return saved


def _rebuild_refit(saved: Record, whole: Posterior) -> Refit:
    if (inner := saved["fit"]) is None:
        return Refit(**saved)
    trace = {name: xr.Dataset.from_dict(group) for name, group in inner["trace"].items()}
    imputer = Imputer(**inner["imputer"]) if inner.get("imputer") else None
    if (later := saved.get("later")) is None:
        rows = without(whole.data, among(whole.data, saved["held"]), imputer)
    else:
        rows = without(rescaled(whole.data, **inner["scales"]), among(whole.data, later), imputer)
    fit = Posterior(
        model=whole.model,
        table=replace(rows, state=inner["state"]),
        settings=Settings(**inner["settings"]),
        trace=xr.DataTree.from_dict(trace),
        convergence=Convergence(**inner["convergence"]),
        evidences={},
        versions=whole.versions,
    )
    return Refit(**{**saved, "fit": fit})


def _printable(group: xr.Dataset) -> tuple[xr.Dataset, dict[str, Array]]:
    """A group whose labels are numbers or text that netCDF accepts, and the labels as they were."""
    labels = {str(k): v.values for k, v in group.coords.items() if v.dtype.kind not in "biuf"}
    texts = {
        dim: [str(v).encode(errors="replace").decode().replace("\0", "?") for v in values]
        for dim, values in labels.items()
    }
    return group.assign_coords(texts), labels


def savable(annotations: Mapping[str, Any]) -> dict[str, Any]:
    """The annotations, if a file can hold them."""

    def refuse(value: Any) -> None:
        raise InputError(
            f"The annotations hold a {type(value).__name__}, which cannot be saved. "
            "Use numbers, text, lists and dicts."
        )

    encode(annotations, refuse)
    return dict(annotations)


def _needs_own_code(model: Spec, described: Mapping[str, Any]) -> bool:
    """Whether predictions rest on a class, a function or a family that no file holds."""
    return not described["complete"] or not is_built_in(getattr(model, "noise", "gaussian"))


def _probe(fit: Posterior) -> Array:
    """A few log densities, by which a model that is passed again can be recognised."""
    rows = fit.data.take(spread_out(len(fit.data), 8))
    with serial_blas():
        return fit.model.components(fit.data, thin(fit.draws, 3), rows).logpdf(rows.y[:, None])


def _reproduces(fit: Posterior, probe: Array) -> bool:
    try:
        return bool(np.allclose(_probe(fit), probe, rtol=1e-5, atol=1e-5))
    except (LookupError, TypeError, ValueError):  # it asks for other parameters or other shapes
        return False
