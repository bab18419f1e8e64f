"""A comparison with its answer, as a listener is given them."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from uqzoo.api.answer import Answer


@dataclass(frozen=True, eq=False)
class Assessment:
    """A comparison, with what follows from it.

    Attributes
    ----------
    table
        That of `uqzoo.compare`.
    answer
        None if it could not be made.
    accuracy
        For classes, each model's share of held-out rows that it got right.
    unreliable
        The models whose held-out scores may be wrong.
    """

    table: pd.DataFrame
    answer: Answer | None
    accuracy: Mapping[str, float] | None
    unreliable: frozenset[str]

    @property
    def blend_weights(self) -> Mapping[str, float] | None:
        """The table's weights, if they are those of a saved blend."""
        return dict(self.table["weight"]) if self.table.attrs["blended"] else None

    @property
    def trusted(self) -> bool:
        """Whether the model to use is sound, and every fit's sampling and score passed."""
        passed = self.table["sampling_ok"] & self.table["elpd_ok"]
        return bool(passed.all()) and self.table.attrs["grade"] == "sound"
