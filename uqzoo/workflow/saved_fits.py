"""Loading saved fits that belong together, to be scored as their run scored them.

`run` notes in each fit's annotations how its `"columns"` were read, and under `"run"` the digest
of the data, the seed, the scoring, and what the report was told.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from uqzoo.api import entrants
from uqzoo.api.blend import Blend
from uqzoo.api.entrants import Entrant
from uqzoo.api.fit import Fit
from uqzoo.api.predictor import Predictor
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, listed
from uqzoo.findings.run import own_blend_left_out
from uqzoo.loading import load_fit_or_trace
from uqzoo.workflow.blending import BLEND, compared_with, is_recommended
from uqzoo.workflow.job import Reading
from uqzoo.workflow.log import Log
from uqzoo.workflow.new_rows import (
    check_test,
    imputable,
    read_test,
    rules_of,
)
from uqzoo.workflow.scoring import Scoring


def run_of(fit: Predictor) -> Mapping[str, Any]:
    """What `run` noted. It is empty for a fit saved from Python."""
    noted = fit.annotations.get("run")
    return noted if isinstance(noted, dict) and "data" in noted else {}


@dataclass(frozen=True)
class Gathered:
    """Fits that can be compared, their scoring, their run's notes, and its blend's weights."""

    fits: Mapping[str, Entrant]
    scoring: Scoring
    run: Mapping[str, Any]
    weights: Mapping[str, float] | None


def gather(paths: Sequence[Path], test: Path | None, reading: Reading, log: Log) -> Gathered:
    """Load fits, and any traces, to be scored as `run` scored them, or else on a `test` table."""
    opened = {path: load_fit_or_trace(path) for path in fit_files(paths)}
    loaded = {path: fit for path, fit in opened.items() if isinstance(fit, Predictor)}
    traces = {path: trace for path, trace in opened.items() if path not in loaded}
    _refuse_other_data(loaded)
    loaded = dict(sorted(loaded.items(), key=lambda item: _place(*item)))
    blends = {path: loaded.pop(path) for path in _own_blends(loaded)}
    every: dict[Path, Entrant] = {**loaded, **traces}
    unique = len({path.stem for path in every}) == len(every)
    fits = {path.stem if unique else str(path.with_suffix("")): f for path, f in every.items()}
    scoring, noted = _scoring(loaded, fits, test, reading, log)
    weights = None
    for path, mixture in blends.items():
        if weights is None and (own := _of_these(mixture, fits)):
            weights = own.weights.to_dict()
            if BLEND not in fits and is_recommended(compared_with(fits, own, scoring)):
                fits[BLEND] = own
                continue
        log.tell(own_blend_left_out(str(path)))
    return Gathered(fits, scoring, noted, weights)


def _scoring(
    loaded: Mapping[Path, Predictor],
    fits: Mapping[str, Entrant],
    test: Path | None,
    reading: Reading,
    log: Log,
) -> tuple[Scoring, Mapping[str, Any]]:
    """How to score the fits, and what their run noted that still holds."""
    runs = {path: run_of(fit) for path, fit in loaded.items() if run_of(fit)}
    latest = runs[max(runs, key=lambda path: path.stat().st_mtime_ns)] if runs else {}
    if len({path.resolve().parent for path in runs}) > 1:
        latest = {"scoring": latest["scoring"]}  # one run's notes do not describe another's fits
    if test is not None:
        able = list(entrants.fits_by_name(fits).values())
        return _test_scoring(test, able, latest.get("scoring", {}), reading, log), {}
    _refuse_differences(
        {path: json.dumps(run["scoring"], sort_keys=True) for path, run in runs.items()},
        f"came from runs with different {option('group')}, {option('time')}, {option('folds')} or "
        f"{option('test')}",
        f"Run them again with the same flags, or score them all on one {option('test')} table.",
    )
    return Scoring.from_record(latest.get("scoring", {})), latest


def _test_scoring(
    path: Path, fits: Sequence[Predictor], recorded: Mapping[str, Any], reading: Reading, log: Log
) -> Scoring:
    """Scoring on a test table, by the groups that the run `recorded`, if it had any."""
    rules = {name: rule for fit in fits for name, rule in rules_of(fit).items()}
    group = None
    if recorded.get("groups") and not recorded.get("timed"):
        [group] = recorded["groups"]
    imputed = imputable(*(data for fit in fits for data in fit.model_average.tables))
    weights = fits[0].data.schema.observation.weight_column
    test = read_test(path, rules, fits[0].y, group, imputed, reading, log, weights)
    for fit in fits:
        check_test(test, fit.data)
    return Scoring(test=(test.X, test.y), test_groups=test.groups)


def fit_files(paths: Sequence[Path]) -> list[Path]:
    """The files that these names, folders and patterns stand for, each once."""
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


def _of_these(blend: Predictor, fits: Mapping[str, Entrant]) -> Blend | None:
    """A blend that was saved with exactly these fits, with them in place of its own copies."""

    def origin(fit: Predictor) -> str:
        return json.dumps([run_of(fit).get(key) for key in ("data", "seed", "scoring")])

    singles = {name: fit for name, fit in fits.items() if isinstance(fit, Fit)}
    origins = {name: origin(fit) for name, fit in singles.items()}
    if not isinstance(blend, Blend) or len(singles) < len(fits):
        return None
    if origins != dict.fromkeys(blend.fits, origin(blend)):
        return None
    return replace(blend, fits={name: singles[name] for name in blend.fits})


def _refuse_other_data(loaded: Mapping[Path, Predictor]) -> None:
    """Fits in different folders may have different inputs. Within one, they are left-overs."""
    remedy = "Name only files that belong together."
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
