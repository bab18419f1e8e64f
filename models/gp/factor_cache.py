"""What each draw's factorisation gave, kept for the next call.

One bound serves all fits together. Nothing is kept on a fit, so nothing here is saved or pickled,
and a fit's entries go when its rows do. A result is the same whether it was kept or is found anew.
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from itertools import count
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from uqzoo.base.arrays import Draws
from uqzoo.data.rows import Data

MOST_BYTES = 400_000_000
#: The sets of draws that one fit may have entries for.
_MOST_SHELVES = 8
#: About what Python's own objects add to an entry.
_OVERHEAD_BYTES = 1000

_lock = threading.Lock()
_clock = count()
_shelves: WeakKeyDictionary[Data, OrderedDict[Hashable, "Shelf"]] = WeakKeyDictionary()


class Sized(Protocol):
    """An array, or something made of arrays. It must not refer to the `Data`."""

    @property
    def nbytes(self) -> int: ...


class Shelf:
    """Results that are used together, and so are given up together.

    A shelf makes room by emptying those that were used longest ago, but never drops its own
    entries. Draws are visited in a cycle, so dropping the oldest would lose each just before its
    turn. A shelf that is too large for the bound therefore keeps the part that fits.
    """

    def __init__(self) -> None:
        self.entries: dict[Hashable, Any] = {}
        self.nbytes = 0
        self.last_used = 0

    def get[T: Sized](self, key: Hashable, compute: Callable[[], T]) -> T:
        """The entry under `key`. If there is none, it is computed, and kept if there is room."""
        found: T | None = self.entries.get(key)
        if found is None:
            found = compute()  # outside the lock, so that threads factorise side by side
            with _lock:
                self._keep(key, found)
        return found

    def _keep(self, key: Hashable, value: Sized) -> None:
        size = value.nbytes + _OVERHEAD_BYTES
        shelves = _all_shelves()
        if key in self.entries or self not in shelves or self.nbytes + size > MOST_BYTES:
            return
        excess = sum(shelf.nbytes for shelf in shelves) + size - MOST_BYTES
        for other in sorted(shelves, key=lambda shelf: shelf.last_used):
            if excess > 0 and other is not self:
                excess -= other.nbytes
                other.entries = {}
                other.nbytes = 0
        self.entries[key] = value
        self.nbytes += size


def _all_shelves() -> list[Shelf]:
    return [shelf for own in _shelves.values() for shelf in own.values()]


def shelf(data: Data, purpose: Hashable) -> Shelf:
    """The shelf that these training rows have for a `purpose`."""
    with _lock:
        own = _shelves.setdefault(data, OrderedDict())
        found = own.setdefault(purpose, Shelf())
        found.last_used = next(_clock)
        own.move_to_end(purpose)
        if len(own) > _MOST_SHELVES:
            own.popitem(last=False)
        return found


def held_bytes() -> int:
    """What all the shelves hold."""
    with _lock:
        return sum(each.nbytes for each in _all_shelves())


def fingerprint(draws: Draws) -> bytes:
    """What tells one set of draws from another."""
    digest = hashlib.sha256()
    for name in sorted(draws):
        digest.update(f"{name}{draws[name].shape}".encode())
        digest.update(np.ascontiguousarray(draws[name]).tobytes())
    return digest.digest()
