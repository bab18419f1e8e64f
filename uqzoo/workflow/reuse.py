"""Which of a folder's results a new run may reuse, and which it makes stale."""

import json
from collections.abc import Collection, Mapping
from typing import Any

import uqzoo
from uqzoo.api.fit import Fit
from uqzoo.api.model import Model
from uqzoo.api.predictor import Predictor
from uqzoo.base.audience import option
from uqzoo.storage import describe
from uqzoo.workflow.results_folder import ResultsFolder
from uqzoo.workflow.saved_fits import run_of
from uqzoo.workflow.training_rows import Training


def earlier_seed(earlier: Mapping[str, Predictor | None], training: Training) -> int | None:
    """The seed of the newest fit to the same data."""
    for fit in earlier.values():
        if fit is not None and run_of(fit).get("data") == training.digest:
            return int(run_of(fit)["seed"])
    return None


def why_not_reuse(
    fit: Predictor | None,
    training: Training,
    model: Model,
    options: Mapping[str, Any],
    thorough: bool,
) -> str | None:
    """What sets a saved fit apart from the one that these `options` of `fit` would give."""
    if not isinstance(fit, Fit) or not run_of(fit):
        return "it is not a readable fit from uqzoo run"
    if run_of(fit)["data"] != training.digest:
        return "the data have changed"
    if fit.versions["uqzoo"] != uqzoo.__version__:
        return "another version of uqzoo made it"
    if not _has_settings(fit, model, options):
        return "the settings have changed"
    if describe(fit.model) != describe(model):
        return "the model has changed"
    if thorough and "drawn" in fit.memory:
        return f"it was saved without {option('thorough', True)}"
    return None


def stale_results(
    folder: ResultsFolder,
    wanted: Collection[str],
    reused: Collection[str],
    noted: Mapping[str, Any],
) -> list[str]:
    """The earlier results that do not belong with a run of the `wanted` models.

    `noted` is what that run saves with each fit. A model that is not wanted stays as long as its
    fit can be compared with the new ones.
    """
    fits = [
        name
        for name, fit in folder.fits.items()
        if name not in reused and (name in wanted or not _agrees(fit, noted, "data", "scoring"))
    ]
    is_repeat = set(wanted) == set(reused) == folder.compared() and all(
        _agrees(folder.fits[name], noted, "scoring", "effort") for name in reused
    )
    return fits if is_repeat else [*folder.summaries, *fits]


def _agrees(fit: Predictor | None, noted: Mapping[str, Any], *keys: str) -> bool:
    if not isinstance(fit, Fit) or fit.versions["uqzoo"] != uqzoo.__version__:
        return False
    return all(json.dumps(run_of(fit).get(key)) == json.dumps(noted[key]) for key in keys)


def _has_settings(fit: Fit, model: Model, options: Mapping[str, Any]) -> bool:
    """The number of cores is not compared, since it does not affect a fit."""
    lengths = ("seed", "draws", "tune", "chains", "max_rows")
    return (
        all(getattr(fit.settings, name) == options[name] for name in lengths)
        and fit.settings.method == (options["method"] or model.methods[0])
        and all(run_of(fit)[name] == options[name] for name in ("extend", "count_copies"))
        and bool(fit.data.schema.imputer) == options["fill_missing"]
    )
