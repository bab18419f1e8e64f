"""A run's time, and the model and the scoring that follow from it."""

from dataclasses import dataclass

import numpy as np

from uqzoo.data.calendar import Clock
from uqzoo.data.periods import Period, Series, in_words, usual_cycles
from uqzoo.data.rows import Data
from uqzoo.findings import Finding, forecasting
from uqzoo.models.additive.syntax import quoted
from uqzoo.workflow.shared_errors import held_out_errors
from uqzoo.workflow.time_dependence import move_together
from uqzoo.workflow.training_rows import Training

#: The latest rows, on which time is tested.
MOST_ROWS = 30_000
#: From this share of the errors' variance, a model that cannot see time has no chance.
_DOMINANT = 1 / 3
_FOLDS = 5
_FEWEST_FOLDS = 3
#: The fewest steps in a stretch, which is otherwise a whole number of seasons.
_SHORT_HORIZON = 6
#: The least and the most of the times that are scored.
_SCORED = (0.1, 0.5)


@dataclass(frozen=True)
class Time:
    """A run's time, and how its errors depend on it.

    Attributes
    ----------
    periods
        The seasons that they show.
    share
        The share of their variance that time accounts for.
    matters
        Whether that is beyond chance. It need not be, if the user named the column.
    copies
        The other inputs that only count time, as the year of a date does.
    count
        The number of distinct times.
    series
        The column that tells several series apart.
    """

    clock: Clock
    periods: tuple[Period, ...]
    share: float
    matters: bool
    copies: tuple[str, ...]
    count: int
    series: str | None

    @property
    def name(self) -> str:
        """The column."""
        return self.clock.column.name

    def dominates(self, training: Training) -> bool:
        """Whether time accounts for much of the error, or no two other inputs could interact."""
        own = {self.name, *self.copies, self.series, *training.target_options.values()}
        return self.matters and (self.share > _DOMINANT or len(set(training.X) - own) < 2)

    def stretches(self, folds: int | None, horizon: int | None) -> tuple[int, int]:
        """The number and the length of the stretches to score, where the user has not given them.

        They are the latest, since a forecast from a short past says little of today's.
        """
        least, most = (int(share * self.count) for share in _SCORED)
        if horizon is None:
            lengths = [self.clock.length(cycle) for cycle in usual_cycles(self.clock, np.inf)]
            # Weekly rows are forecast by the quarter, and not by the year.
            turn = round(min((each for each in lengths if each < 50), default=13 * bool(lengths)))
            wanted = max(_SHORT_HORIZON + (turn == 7) * 7, least / (folds or _FOLDS))
            horizon = int(np.ceil(wanted / max(turn, 1))) * max(turn, 1)
            horizon = max(min(horizon, most // (folds or _FEWEST_FOLDS)), 1)
        return folds or int(np.clip(most // horizon, 2, _FOLDS)), horizon

    def formula(self, data: Data, has_gaussian_noise: bool) -> str:
        """A trend, the seasons and any autoregression, for each series, and the other inputs."""
        time = quoted(self.name)
        series = self.series
        by = f", by={quoted(series)}" if series else ""
        terms = [f"trend({time}{by})"]
        # A level that they all share costs several times the rest, but their totals need it.
        if series and self._is_shared(data, series):
            terms.insert(0, f"trend({time})")
        terms += [f"season({time}, {period!r}{by})" for period in self.periods]
        terms += [f"ar({time}{by})"] * has_gaussian_noise
        return " - ".join([" + ".join([*terms, "s(.)"]), *map(quoted, self.copies)])

    def _is_shared(self, data: Data, key: str) -> bool:
        X = data.schema.decode(data)
        times = self.clock.column.encode(X[self.name])[:, 0]
        latest = np.argsort(times, kind="stable")[-MOST_ROWS:]
        errors = held_out_errors(data.take(latest), [self.name, *self.copies])
        series = Series.of(self.clock, times[latest], errors)
        places = np.searchsorted(series.times, times[latest])
        return move_together(series, places, X[key].to_numpy()[latest], errors, self.periods)

    def finding(self, was_named: bool) -> Finding:
        """What was found."""
        seasons = [in_words(self.clock, period) for period in self.periods]
        return forecasting.time_found(self.name, seasons, self.series, was_named)
