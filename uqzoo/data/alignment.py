"""The one rule by which a pandas argument is paired with the rows of a table: by its index.

The default index 0, 1, 2, ... is often no more than a count, as after `pd.Series(array)`. So where
the labels cannot be matched and one side has that index, rows are paired by position, as they are
for an array. Any other mismatch is refused, and so is a target whose order rests on such a count.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.base.labels import spelt


@dataclass(frozen=True, eq=False)
class RowIndex:
    """What a table's rows were called when the user gave it.

    Attributes
    ----------
    keys
        One for each row: its label if that is an integer, or else an unsigned hash of it. None for
        an array, and in a saved fit that is older than this record.
    dropped
        The positions of the rows that were left out for their missing values or zero weights.
    copies
        If weights have repeated the other rows, the position among them of each row that is held.
    """

    keys: Array | None = None
    dropped: Array = field(default_factory=lambda: np.empty(0, np.int64))
    copies: Array | None = None

    @classmethod
    def of(cls, *parts: Any) -> Self:
        """That of the first of these tables, dicts of columns or columns that has an index."""
        for part in parts:
            for item in part.values() if isinstance(part, dict) else [part]:
                if isinstance(item, pd.Series | pd.DataFrame):
                    return cls(_keys(item.index))
        return cls()

    def without(self, unusable: Array) -> Self:
        """The same, once the flagged rows have been left out."""
        return replace(self, dropped=np.flatnonzero(unusable))

    def repeated(self, copies: Array) -> Self:
        """The same, once the remaining rows have been repeated so."""
        return self if _is_default(copies) else replace(self, copies=copies)

    def places(self, rows: int) -> Array:
        """For each of the `rows` that are held, its position in the table as it was given."""
        copies = np.arange(rows) if self.copies is None else self.copies
        given = copies.max(initial=-1) + 1 + len(self.dropped)
        return np.delete(np.arange(given), self.dropped)[copies]

    def _repeated_labels(self, rows: int) -> Array:
        places = self.places(rows)
        return places if self.keys is None or self.keys.dtype.kind == "u" else self.keys[places]

    def labelled[T: (pd.Series, pd.DataFrame)](self, values: T) -> T:
        """Training values under any integer labels of theirs, so that they can be passed back."""
        if self.copies is not None:
            return values.set_axis(pd.Index(self._repeated_labels(len(values))))
        if self.keys is None or self.keys.dtype.kind == "u":
            return values
        kept = np.delete(self.keys, self.dropped)
        return values if _is_default(kept) else values.set_axis(pd.Index(kept))

    def positions(self, values: Any, size: int, rows: int, what: str) -> Array:
        """For each of the table's `rows` that were kept, its place among `size` given `values`."""
        own = RowIndex.of(values).keys
        if self.copies is not None and rows == len(self.copies):
            kept = int(self.copies.max()) + 1
            is_passed_back = own is not None and np.array_equal(own, self._repeated_labels(rows))
            if is_passed_back or (size == rows and size not in (kept, kept + len(self.dropped))):
                return np.arange(rows)
            return replace(self, copies=None).positions(values, size, kept, what)[self.copies]
        given = rows + len(self.dropped)
        if self.keys is not None and own is not None:
            found = self._by_label(self.keys, own, what)
            if found is not None:
                return found
        if size == rows:
            return np.arange(rows)
        if size == given:
            return np.delete(np.arange(given), self.dropped)
        raise InputError(f"X has {given} rows, but {what} has {size}. Give one for each row.")

    def refuse_if_ambiguous(self, values: Any, what: str) -> None:
        """Refuse values that labels would reorder, where one side's may be only a count.

        A Series that was made afresh for shuffled rows looks just like a column of the table
        before the shuffle, and the wrong choice would scramble the whole fit.
        """
        own = RowIndex.of(values).keys
        if self.keys is None or own is None or _is_default(own) == _is_default(self.keys):
            return
        if np.array_equal(np.sort(own), np.sort(self.keys)):
            raise InputError(
                f"X and {what} have the same index in different orders, and one of them only "
                "counts from 0. Pass its .loc[X.index] to pair the rows by label, or its "
                ".to_numpy() to pair them by position."
            )

    def _by_label(self, keys: Array, own: Array, what: str) -> Array | None:
        """The places that the labels give, or None if they say nothing against the order."""
        kept = np.delete(keys, self.dropped)
        if np.array_equal(own, keys) or np.array_equal(own, kept):
            return None
        index = pd.Index(own)
        places = index.get_indexer(kept) if index.is_unique else np.array([-1])
        same_length = len(own) in (len(keys), len(kept))
        if (places < 0).any():
            if _is_default(keys) or _is_default(own):
                return None
            cause = "lacks some of the labels in X's" if index.is_unique else "repeats labels"
        elif _is_default(keys) and len(own) > len(keys):
            return None  # X may have been renumbered since it was cut from the longer table
        elif _is_default(own) and same_length and not pd.Index(kept).is_unique:
            cause = "counts from 0, while X's repeats labels"  # resampled, or two tables joined?
        else:
            return np.asarray(places)
        raise InputError(
            f"The rows of {what} cannot be paired with those of X, since its index {cause}. Give "
            f"it the index of X, as .loc[X.index] does, or pass its .to_numpy() if the rows are "
            "in the same order."
        )


def _is_default(keys: Array) -> bool:
    return bool(np.array_equal(keys, np.arange(len(keys))))


def _keys(index: pd.Index) -> Array:
    """Numbers that are equal where labels are, whatever their storage."""
    if index.nlevels == 1 and index.dtype.kind in "iuf" and not index.hasnans:
        numbers = index.to_numpy()
        if (numbers % 1 == 0).all():
            return np.asarray(numbers, dtype=np.int64)
    levels = {at: _comparable(index.get_level_values(at)) for at in range(index.nlevels)}
    return np.asarray(pd.util.hash_pandas_object(pd.DataFrame(levels), index=False))


def _comparable(labels: pd.Index) -> Array:
    if isinstance(labels, pd.DatetimeIndex | pd.TimedeltaIndex):
        return np.asarray(labels.as_unit("us").asi8)
    return np.array([spelt(label) for label in labels], dtype=object)
