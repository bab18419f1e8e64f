"""Saved fits: which a run may reuse, and which belong together.

`run` notes in each fit's annotations how its `"columns"` were read, and under `"run"` the digest
of the data, the seed, the scoring, and what the report was told.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import uqzoo
from uqzoo.api.fit import Fit
from uqzoo.api.model import Model
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import InputError, listed
from uqzoo.cli.flags import Reading, Sampling
from uqzoo.cli.output import Output
from uqzoo.cli.reading import Training, check_test, fillable, read_test, rules_of
from uqzoo.cli.scoring import Scoring
from uqzoo.storage import describe


def run_of(fit: Predictor) -> Mapping[str, Any]:
    """What `run` noted. It is empty for a fit saved from Python."""
    noted = fit.annotations.get("run")
    return noted if isinstance(noted, dict) and "data" in noted else {}


def earlier_fits(folder: Path) -> dict[str, Predictor | None]:
    """The folder's fits by name, the newest first. One that cannot be loaded is None."""
    found: dict[str, Predictor | None] = {}
    paths = [path for path in folder.glob("*.nc") if path.is_file()]
    for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns):
        try:
            found[path.stem] = uqzoo.load(path)
        except InputError:
            found[path.stem] = None
    return found


def why_not_reuse(
    fit: Predictor | None, training: Training, model: Model, sampling: Sampling
) -> str | None:
    """What sets a saved fit apart from the one that is wanted, if anything does."""
    if not isinstance(fit, Fit) or not run_of(fit):
        return "it is not a readable fit from uqzoo run"
    # The number of cores does not affect a fit.
    wanted = replace(sampling, method=sampling.method or model.methods[0], cores=None)
    differences = {
        "the data have changed": run_of(fit)["data"] != training.digest,
        "another version of uqzoo made it": fit.versions["uqzoo"] != uqzoo.__version__,
        "the settings have changed": any(
            getattr(fit.settings, name) != value
            for name, value in vars(wanted).items()
            if name not in ("cores", "count_copies")
        )
        or run_of(fit).get("count_copies", True) != sampling.count_copies
        or bool(fit.data.schema.imputer) != training.fill,
        "the model has changed": describe(fit.model) != describe(model),
    }
    return next((reason for reason, found in differences.items() if found), None)


@dataclass(frozen=True)
class Gathered:
    """Fits that can be compared, how to score them, and what their run noted."""

    fits: Mapping[str, Predictor]
    scoring: Scoring
    run: Mapping[str, Any]


def gather(paths: Sequence[Path], test: Path | None, reading: Reading, output: Output) -> Gathered:
    """Load fits to be scored as `run` scored them, or else on a `test` table."""
    loaded = {path: uqzoo.load(path) for path in _files(paths)}
    _refuse_other_data(loaded)
    loaded = dict(sorted(loaded.items(), key=lambda item: _place(*item)))
    for path in _own_blends(loaded):
        del loaded[path]
        output.note(f"Left out {path}, which blends the others by these same scores.")
    unique = len({path.stem for path in loaded}) == len(loaded)
    fits = {path.stem if unique else str(path.with_suffix("")): f for path, f in loaded.items()}
    runs = {path: run_of(fit) for path, fit in loaded.items() if run_of(fit)}
    latest = runs[max(runs, key=lambda path: path.stat().st_mtime_ns)] if runs else {}
    if len({path.resolve().parent for path in runs}) > 1:
        latest = {"scoring": latest["scoring"]}  # one run's notes do not describe another's fits
    if test is not None:
        rules = {name: rule for fit in fits.values() for name, rule in rules_of(fit).items()}
        group = next(iter(latest.get("scoring", {}).get("groups") or ()), None)
        group = None if latest.get("scoring", {}).get("timed") else group
        filled = fillable(*(data for fit in fits.values() for data in fit.model_average.tables))
        *rows, units = read_test(
            test, rules, next(iter(fits.values())).y, group, filled, reading, output
        )
        for fit in fits.values():
            check_test(test, rows[0], rows[1], fit.data)
        return Gathered(fits, Scoring(test=(rows[0], rows[1]), test_groups=units), {})
    _refuse_differences(
        {path: json.dumps(run["scoring"], sort_keys=True) for path, run in runs.items()},
        "came from runs with different --group, --time, --folds or --test",
        "Run them again with the same flags, or score them all on one --test table.",
    )
    return Gathered(fits, Scoring.from_record(latest.get("scoring", {})), latest)


def _files(paths: Sequence[Path]) -> list[Path]:
    files: dict[Path, Path] = {}
    for path in paths:
        found = [path]
        if path.is_dir():
            found = sorted(path.glob("*.nc"))
        elif "*" in path.name and not path.exists():  # no shell expanded it
            found = sorted(path.parent.glob(path.name))
        if not found:
            raise InputError(f"No saved fit is in {path}. Make some with uqzoo run.")
        files |= {file.resolve(): file for file in found}
    return list(files.values())


def _place(path: Path, fit: Predictor) -> tuple[str, int]:
    return str(path.parent), run_of(fit).get("position", 0)


def _own_blends(loaded: Mapping[Path, Predictor]) -> list[Path]:
    """The blends that `run` saved, where any single fit is there too."""
    blends = [path for path, fit in loaded.items() if not isinstance(fit, Fit) and run_of(fit)]
    return blends if len(blends) < len(loaded) else []


def _refuse_other_data(loaded: Mapping[Path, Predictor]) -> None:
    """Fits in different folders may have different inputs. Within one, they are left-overs."""
    remedy = "Delete those that an earlier run left, or name only files that belong together."
    for folder in {path.resolve().parent for path in loaded}:
        digests = {
            path: run_of(fit)["data"]
            for path, fit in loaded.items()
            if run_of(fit) and path.resolve().parent == folder
        }
        _refuse_differences(digests, "came from runs on different data", remedy)
    targets = {path: (fit.classes, fit.data.observed.tobytes()) for path, fit in loaded.items()}
    _refuse_differences(targets, "were fitted to different or reordered targets", remedy)


def _refuse_differences(values: Mapping[Path, Any], what: str, remedy: str) -> None:
    if len(set(values.values())) > 1:
        newest = values[max(values, key=lambda path: path.stat().st_mtime_ns)]
        old = [path for path, value in values.items() if value != newest]
        new = [path for path in values if path not in old]
        raise InputError(f"{listed(old)} and the newer {listed(new)} {what}. {remedy}")
