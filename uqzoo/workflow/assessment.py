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
    blend_weights
        Those of the run's blend, if there is one.
    accuracy
        For classes, each model's share of held-out rows that it got right.
    unreliable
        The models whose held-out scores may be wrong.
    """

    table: pd.DataFrame
    answer: Answer | None
    blend_weights: Mapping[str, float] | None
    accuracy: Mapping[str, float] | None
    unreliable: frozenset[str]

    @property
    def trusted(self) -> bool:
        """Whether the model to use is sound, and every fit's sampling and score passed."""
        passed = self.table["sampling_ok"] & self.table["elpd_ok"]
        return bool(passed.all()) and self.table.attrs["grade"] == "sound"
