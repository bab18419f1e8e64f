"""A store on disk for machine code. Nothing depends on it: a failure only costs a compilation."""

import hashlib
import logging
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

_UNUSED_SECONDS = 90 * 86_400
_CHECKSUM_BYTES = 32
#: The longest wait for another process, which may have been suspended.
_PATIENCE_SECONDS = 60


def folder() -> Path:
    """Where the entries are."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return Path(chosen, "uqzoo") if chosen else user_cache_path("uqzoo", appauthor=False)


def is_writable() -> bool:
    """Whether entries can be kept."""
    with suppress(OSError):
        _prepare(folder())
    return os.access(folder(), os.W_OK | os.X_OK)


def fetch(key: str) -> bytes | None:
    """What was stored under `key`, unless it is absent or damaged."""
    path = _path(key)
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)  # marks the entry as used, so that it is not cleared
    checksum = stored[:_CHECKSUM_BYTES]
    content = stored[_CHECKSUM_BYTES:]
    return content if checksum == _checksum(key, content) else None


def store(key: str, content: bytes) -> None:
    """Keep `content` under `key`. A reader that meets it half written finds no entry."""
    path = _path(key)
    try:
        _prepare(path.parent)
        path.write_bytes(_checksum(key, content) + content)
    except OSError:
        _say_unwritable(path.parent)


@contextmanager
def making(key: str) -> Iterator[None]:
    """Wait while another process makes this entry, and have others wait during the block."""
    path = _path(key)
    with ExitStack() as stack:
        with suppress(OSError):  # which includes running out of patience
            if not path.exists():
                _prepare(path.parent)
                lock = path.with_suffix(".lock")
                stack.callback(_remove, lock)
                stack.enter_context(FileLock(lock, timeout=_PATIENCE_SECONDS))
        yield


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _path(key: str) -> Path:
    return folder() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.code"


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


@cache
def _prepare(place: Path) -> None:
    """Make the folder, and clear it of what earlier releases left."""
    place.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in place.glob("*.code"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                path.unlink()


@cache
def _say_unwritable(place: Path) -> None:
    logging.getLogger("uqzoo").warning(
        "Note: compiled code cannot be kept in %s, so each run compiles it again. "
        "To save that time, set NUMBA_CACHE_DIR to a folder that can be written.",
        place,
    )
