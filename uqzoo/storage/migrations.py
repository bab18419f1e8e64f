"""Bringing an older file's manifest and groups up to the current format, a step at a time."""

from collections.abc import Callable

from uqzoo.storage.records import Groups, Record


def _from_1(manifest: Record, groups: Groups) -> None:
    """Format 1 counted every row, and held no verdict."""
    for fit in manifest["members"].values() if manifest["kind"] == "blend" else [manifest]:
        fit["rows"]["original"] = None
        for posterior in (fit, *fit["nested"].values()):
            posterior["verdict"] = None


#: By format, what turns it into the next, in place.
MIGRATIONS: dict[int, Callable[[Record, Groups], None]] = {1: _from_1}
