"""Trends, seasons and autocorrelated errors, as blocks of columns and as processes.

    trend(t)    = growth · t + a random walk + the integral of a slope that fades
    season(t)   = Σⱼ aⱼ(t) cos 2πjt/P + bⱼ(t) sin 2πjt/P,  whose first few a and b are random walks
    ar(t)       = a stationary autoregression of order 1

With `by`, the growth and the harmonics are shared, and each level departs from them and wanders
by itself. All levels have the same scales.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError
from uqzoo.contract.form import library, looked_up
from uqzoo.contract.spec import TermInfo
from uqzoo.data.calendar import CYCLES, Clock
from uqzoo.data.rows import Rows
from uqzoo.models.additive.blocks import Block
from uqzoo.models.additive.processes import Process
from uqzoo.models.additive.terms import InTime, Season, Trend
from uqzoo.models.additive.variables import Reader, Variables, ones

_MOST_HARMONICS = 10
#: The harmonics that drift. Each adds two states, and a filter's cost goes as their square.
_DRIFTING = 4
#: By default a slope's excursion fades over this share of the rows' span, or these steps if more.
_FADING_SHARE = 0.1
_LEAST_FADING = 10.0
#: A longer series than this is expected to wander less at each step.
_SHORT = 100


@dataclass
class TimeTerms:
    """Gathers what the formula's terms in time become."""

    variables: Variables
    #: The columns that have a slope already.
    sloped: set[str]
    info: dict[str, TermInfo] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    processes: list[Process] = field(default_factory=list)

    def add(self, term: InTime) -> None:
        """Add one term."""
        timeline = _Timeline.of(self.variables, term)
        if isinstance(term, Trend):
            self._add_trend(term, timeline)
        elif isinstance(term, Season):
            periods = self._periods(term, timeline)
            for period in periods:
                self._add_season(replace(term, period=period), timeline, "day" in periods)
        else:
            self.info[term.name] = TermInfo("ar", timeline.columns)
            self.processes.append(timeline.process(term.name, "", "ar", 0.5))

    def _add_trend(self, term: Trend, timeline: "_Timeline") -> None:
        name = term.name
        self.info[name] = TermInfo("trend", timeline.columns)

        def line(rows: Rows) -> Any:
            return timeline.steps(rows)[:, None] / timeline.end - 0.5

        if term.time not in self.sloped:
            self.sloped.add(term.time)
            self.blocks.append(Block(name, f"{name} growth", 1, line, 0.3))
        if term.by:
            self.processes.append(timeline.process(name, "own growth", "constant", 0.2, line))
        calm = min(np.sqrt(_SHORT / timeline.end), 1.0)
        self.processes.append(timeline.process(name, "level", "walk", 0.3 * calm))
        fading = max(_FADING_SHARE * timeline.end, _LEAST_FADING)
        if term.damping is not None:
            fading = -1 / np.log(np.clip(term.damping, 1e-9, 1 - 1e-4))
        timescale = float(self.variables.frozen(f"timescale of {name}", lambda: fading))
        slope = timeline.process(name, "slope", "slope", 0.05 * calm)
        self.processes.append(replace(slope, timescale=timescale))

    def _periods(self, term: Season, timeline: "_Timeline") -> list[str | float]:
        if term.period is not None:
            return [term.period]
        shown = timeline.clock.cycles(timeline.end)
        found = self.variables.frozen(f"cycles of {term.name}", lambda: np.isin([*CYCLES], shown))
        if not found.any():
            raise InputError(
                f"The times in {term.time!r} show no year, week or day often enough. Give the "
                f"period in steps, as in season({term.time}, 12), or leave the season out."
            )
        return [name for name, is_found in zip(CYCLES, found, strict=True) if is_found]

    def _add_season(self, term: Season, timeline: "_Timeline", has_days: bool) -> None:
        assert term.period is not None
        name = term.name
        if name in self.info:
            return
        length = timeline.clock.length(term.period)
        if length < 1.99:
            raise InputError(
                f"{name} lasts {length:.2g} steps, so the rows cannot show it. A season needs two "
                "or more. Give a longer period, or leave it out."
            )
        self.info[name] = TermInfo("season", timeline.columns, length)
        orders = np.arange(1, min(term.harmonics or _MOST_HARMONICS, int(length / 2 + 0.01)) + 1)
        if term.period == "week" and has_days:
            orders = orders[orders % 7 > 0]  # the others are the day's own
        # At half the period, the sine is zero at every step.
        sines = orders[2 * orders < length - 0.01]
        frequencies = np.r_[orders, sines]
        lags = np.r_[np.zeros(len(orders)), np.full(len(sines), 0.25)]
        phase = timeline.phase(term.period)

        def waves(chosen: Array) -> Reader:
            def read(rows: Rows) -> Any:
                turns = phase(rows)[:, None] * frequencies[chosen] - lags[chosen]
                return library(turns).cos(2 * np.pi * turns) / frequencies[chosen]

            return read

        if not any(
            block.scale.startswith(f"{replace(term, by=None).name} ") for block in self.blocks
        ):
            for part, chosen in {"wave": frequencies == 1, "detail": frequencies > 1}.items():
                scale = f"{replace(term, by=None).name} {part}"
                self.blocks.append(Block(name, scale, int(chosen.sum()), waves(chosen), 0.2))
        if term.by:
            own = timeline.process(name, "own shape", "constant", 0.1, waves(frequencies > 0))
            self.processes.append(replace(own, copies=len(frequencies)))
        if term.drift:
            slow = frequencies <= _DRIFTING
            typical = 0.15 / np.sqrt(max(length, timeline.end / 10))
            drift = timeline.process(name, "drift", "walk", typical, waves(slow))
            self.processes.append(replace(drift, copies=int(slow.sum())))


@dataclass(frozen=True)
class _Timeline:
    """A term's column of times, at `place` among the inputs and `feature` among the features."""

    clock: Clock
    end: float
    place: int
    feature: int
    by: int | None
    columns: tuple[str, ...]

    @classmethod
    def of(cls, variables: Variables, term: InTime) -> "_Timeline":
        data = variables.data
        place = variables.place(term.time)
        column = data.schema.columns[place]
        feature = int(variables.features(term.time)[0])

        def learn() -> list[float]:
            times = _times(data, place, feature, term.time)
            clock = Clock.learnt(times, column)
            end = clock.steps(times).max()
            return [clock.origin, clock.step, clock.months, clock.by_calendar, end]

        learnt = variables.frozen(f"clock of {term.time}", learn)
        origin, step, months, by_calendar, end = learnt.tolist()
        clock = Clock(column, origin, step, int(months), bool(by_calendar))
        if term.by is None:
            return cls(clock, end, place, feature, None, (term.time,))
        by = [effect.name for effect in data.schema.effects].index(term.by)
        return cls(clock, end, place, feature, by, (term.time, term.by))

    def _times(self, rows: Rows) -> Array:
        return _times(rows, self.place, self.feature, self.columns[0])

    def steps(self, rows: Rows) -> Any:
        return looked_up(f"steps_{self.place}", rows, lambda r: self.clock.steps(self._times(r)))

    def phase(self, period: str | float) -> Reader:
        name = f"phase_{self.place}_{self.clock.length(period):.6g}"
        return lambda rows: looked_up(
            name, rows, lambda r: self.clock.phase(self._times(r), period)
        )

    def process(
        self, term: str, part: str, kind: Any, typical: float, loadings: Reader = ones
    ) -> Process:
        scale = f"{term} {part}".strip()
        time = self.columns[0]
        return Process(term, scale, kind, time, self.steps, self.end, self.by, loadings, typical)


def _times(rows: Rows, place: int, feature: int, name: str) -> Array:
    if rows.missing.size and rows.missing[:, place].any():
        raise InputError(
            f"{name!r} is empty in {rows.missing[:, place].sum()} of the rows, and a time cannot "
            "be filled in from other columns. Give those rows their times, or drop them."
        )
    return rows.x[:, feature]
