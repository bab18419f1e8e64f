"""Which of a folder's fits a new run may reuse."""

from collections.abc import Mapping
from pathlib import Path

import uqzoo
from uqzoo.api.fit import Fit
from uqzoo.api.model import Model
from uqzoo.api.predictor import Predictor
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError
from uqzoo.loading import load
from uqzoo.storage import describe
from uqzoo.workflow.job import Sampling
from uqzoo.workflow.saved_fits import run_of
from uqzoo.workflow.training_rows import Training


def earlier_fits(folder: Path) -> dict[str, Predictor | None]:
    """The folder's fits by name, the newest first. One that cannot be loaded is None."""
    found: dict[str, Predictor | None] = {}
    paths = [path for path in folder.glob("*.nc") if path.is_file()]
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns):
        try:
            found[path.stem] = load(path)
        except InputError:
            found[path.stem] = None
    return found


def earlier_seed(earlier: Mapping[str, Predictor | None], training: Training) -> int | None:
    """The seed of the newest fit to the same data."""
    for fit in earlier.values():
        if fit is not None and run_of(fit).get("data") == training.digest:
            return int(run_of(fit)["seed"])
    return None


def why_not_reuse(
    fit: Predictor | None, training: Training, model: Model, sampling: Sampling, thorough: bool
) -> str | None:
    """What sets a saved fit apart from the one that is wanted, if anything does."""
    if not isinstance(fit, Fit) or not run_of(fit):
        return "it is not a readable fit from uqzoo run"
    if run_of(fit)["data"] != training.digest:
        return "the data have changed"
    if fit.versions["uqzoo"] != uqzoo.__version__:
        return "another version of uqzoo made it"
    if not _has_settings(fit, model, sampling, training.impute):
        return "the settings have changed"
    if describe(fit.model) != describe(model):
        return "the model has changed"
    if thorough and "drawn" in fit.memory:
        return f"it was saved without {option('thorough', True)}"
    return None


def _has_settings(fit: Fit, model: Model, sampling: Sampling, impute: bool) -> bool:
    """The number of cores is not compared, since it does not affect a fit."""
    saved = fit.settings
    return (
        saved.seed == sampling.seed
        and saved.method == (sampling.method or model.methods[0])
        and saved.draws == sampling.draws
        and saved.tune == sampling.tune
        and saved.chains == sampling.chains
        and run_of(fit).get("count_copies", True) == sampling.count_copies
        and bool(fit.data.schema.imputer) == impute
    )
