"""Bringing an older file's manifest and groups up to the current format, a step at a time."""

from collections.abc import Callable

import numpy as np

from uqzoo.findings import Finding
from uqzoo.findings.cross_validation import refit_error
from uqzoo.findings.fitting import saved_remark
from uqzoo.findings.sampling import saved_sampling_problem
from uqzoo.storage.records import Groups, Record


def _fits(manifest: Record) -> list[Record]:
    """A blend's members, or the one fit."""
    return list(manifest["members"].values()) if manifest["kind"] == "blend" else [manifest]


def _from_1(manifest: Record, groups: Groups) -> None:
    """Format 1 counted every row, held no verdict, and had only continuous targets or classes."""
    for fit in _fits(manifest):
        size = len(fit["rows"]["x"])
        transform = "log" if fit["schema"].pop("logged") else None
        fit["schema"]["recording"] = {"transform": transform, "gauge": {}}
        fit["rows"] |= {"exposure": np.ones(size), "censored": np.zeros(size, np.int8)}
        fit["rows"]["original"] = None
        for posterior in (fit, *fit["nested"].values()):
            posterior["verdict"] = None


def _from_2(manifest: Record, groups: Groups) -> None:
    """Format 2 had no random effects, missing values or places."""
    for fit in _fits(manifest):
        nothing = np.empty((len(fit["rows"]["x"]), 0))
        fit["rows"] |= {"levels": nothing.astype(int), "gaps": nothing > 0, "degrees": nothing}
        fit["schema"] |= {"effects": [], "places": None, "filling": None}


def _from_3(manifest: Record, groups: Groups) -> None:
    """Format 3 held sentences in place of findings, and had other names for several fields."""
    if manifest["kind"] == "blend":
        warnings = [saved_remark(text).with_severity("warning") for text in manifest.pop("doubts")]
        manifest["findings"] = (*warnings, *map(saved_remark, manifest.pop("notes")))
    for fit in _fits(manifest):
        _rename(fit["rows"], gaps="missing")
        _rename(fit["schema"], recording="observation", filling="imputer", gapped="incomplete")
        _rename(fit["schema"]["observation"], gauge="support", coarse="interval_censored")
        _gather_row_columns(fit)
        for posterior in (fit, *fit["nested"].values()):
            _findings_from_sentences(posterior)


def _from_4(manifest: Record, groups: Groups) -> None:
    """Format 4 fitted every row. What else it lacks, such as links and weights, has a default."""
    for fit in _fits(manifest):
        fit["kept"] = None


def _from_5(manifest: Record, groups: Groups) -> None:
    """A network's weights lay along "weight", which a program needs for its rows' weights.

    What else format 5 lacks, such as nested groups and a network's steps, has a default.
    """
    for fit in _fits(manifest):
        path = f"{fit['path']}/posterior"
        is_network = "sizes" in fit["state"]  # those of its layers
        if is_network and "weight" in groups[path].dims:
            groups[path] = groups[path].rename(weight="connection")


def _findings_from_sentences(posterior: Record) -> None:
    sampled = _sampling_findings(posterior["convergence"])
    if (verdict := posterior["verdict"]) is not None:
        posterior["verdict"] = tuple(
            sampled.get(text, saved_remark(text)).with_severity(severity)
            for severity in ("unusable", "caution")
            for text in verdict[severity]
        )
    for refits in posterior["refits"].values():
        for refit in refits:
            finding = refit_error if refit["fit"] is None else saved_sampling_problem
            refit["problem"] = finding(refit["problem"]) if refit["problem"] else None
            if refit["fit"] is not None:
                _rename(refit["fit"], filling="imputer")
                _sampling_findings(refit["fit"]["convergence"])


def _sampling_findings(convergence: Record) -> dict[str, Finding]:
    """Turn the sampler's sentences into findings, and return those by sentence."""
    found = {text: saved_sampling_problem(text) for text in convergence.pop("sampling_problems")}
    convergence["sampling_findings"] = tuple(found.values())
    return found


def _gather_row_columns(fit: Record) -> None:
    """Up to format 3, each per-row column had a field of its own."""
    rows = fit["rows"]
    rows["per_row"] = {key: rows.pop(key) for key in ("error", "exposure", "censored")}
    observation = fit["schema"]["observation"]
    names = {
        "error": fit["schema"].pop("noise_column", None),
        "exposure": observation.pop("exposure_column", None),
        "censored": observation.pop("censored_column", None),
    }
    observation["row_columns"] = {key: name for key, name in names.items() if name is not None}


def _rename(record: Record, **names: str) -> None:
    for old, new in names.items():
        if old in record:
            record[new] = record.pop(old)


#: By format, what turns it into the next, in place.
MIGRATIONS: dict[int, Callable[[Record, Groups], None]] = {
    1: _from_1,
    2: _from_2,
    3: _from_3,
    4: _from_4,
    5: _from_5,
}
