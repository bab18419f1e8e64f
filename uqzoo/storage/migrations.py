"""Bringing an older file's manifest and groups up to the current format, a step at a time."""

from collections.abc import Callable

import numpy as np

from uqzoo.storage.records import Groups, Record


def _from_1(manifest: Record, groups: Groups) -> None:
    """Format 1 counted every row, held no verdict, and had only continuous targets or classes."""
    for fit in manifest["members"].values() if manifest["kind"] == "blend" else [manifest]:
        size = len(fit["rows"]["x"])
        transform = "log" if fit["schema"].pop("logged") else None
        fit["schema"]["recording"] = {"transform": transform, "gauge": {}}
        fit["rows"] |= {"exposure": np.ones(size), "censored": np.zeros(size, np.int8)}
        fit["rows"]["original"] = None
        for posterior in (fit, *fit["nested"].values()):
            posterior["verdict"] = None


def _from_2(manifest: Record, groups: Groups) -> None:
    """Format 2 had no effects, gaps or places."""
    for fit in manifest["members"].values() if manifest["kind"] == "blend" else [manifest]:
        nothing = np.empty((len(fit["rows"]["x"]), 0))
        fit["rows"] |= {"levels": nothing.astype(int), "gaps": nothing > 0, "degrees": nothing}
        fit["schema"] |= {"effects": [], "places": None, "filling": None}


def _from_3(manifest: Record, groups: Groups) -> None:
    """Format 3 had other names for the observation model and the imputer."""
    for fit in manifest["members"].values() if manifest["kind"] == "blend" else [manifest]:
        _rename(fit["rows"], gaps="missing")
        _rename(fit["schema"], recording="observation", filling="imputer", gapped="incomplete")
        _rename(fit["schema"]["observation"], gauge="support", coarse="interval_censored")
        for posterior in (fit, *fit["nested"].values()):
            for refits in posterior["refits"].values():
                for refit in refits:
                    _rename(refit["fit"] or {}, filling="imputer")


def _rename(record: Record, **names: str) -> None:
    for old, new in names.items():
        if old in record:
            record[new] = record.pop(old)


#: By format, what turns it into the next, in place.
MIGRATIONS: dict[int, Callable[[Record, Groups], None]] = {1: _from_1, 2: _from_2, 3: _from_3}
