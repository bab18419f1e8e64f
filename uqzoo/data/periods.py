"""Finding the seasons of a series, and whether it drifts.

Terms are tested by the likelihood ratio of two regressions, whose errors are white noise plus a
random walk or an autoregression. Those take up any drift, which would otherwise pass for a long
cycle, but cannot mimic a season. The cosine transform nearly diagonalises their covariance, so a
fit is a weighted regression. It takes the times as consecutive, though the terms follow the clock.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import fft, stats

from uqzoo.base.arrays import Array
from uqzoo.base.parallel import serial_blas
from uqzoo.data.calendar import Clock

#: A period as a formula's `season` takes it.
type Period = str | float

_FEWEST_TIMES = 10
_MOST_TIMES = 30_000
#: The bands of frequency, within each of which the errors' spectrum is taken as level.
_BANDS = 80
_HARMONICS = (1, 3, 6)
#: A wandering level can mimic fewer turns of a cycle than this, so those need far more evidence.
_FEW_TURNS = 4
_STRICTER = 0.01
#: A period that is not the calendar's must be this clear, over all that are tried.
_OTHER_CHANCE = 0.001
#: It must also explain this share of the remaining variance.
_OTHER_SHARE = 0.15
_SHORTEST_OTHER = 2.95
#: In turns per season, how near to a season's harmonic a peak is only that season's drift.
_BESIDE = 0.15


class Test(NamedTuple):
    """A p-value, and the share of the remaining variance that the tested terms explain."""

    chance: float
    share: float


class Regression(NamedTuple):
    """Its highest log likelihood, its residual degrees of freedom, and its whitened residuals."""

    log_likelihood: float
    df: int
    innovations: Array


@dataclass(frozen=True, eq=False)
class Series:
    """The mean value at each of the latest distinct `times`, in order, and its number of rows."""

    clock: Clock
    times: Array
    values: Array
    counts: Array

    @classmethod
    def of(cls, clock: Clock, times: Array, values: Array) -> Self:
        """From rows in any order."""
        distinct, codes, counts = np.unique(times, return_inverse=True, return_counts=True)
        means = np.bincount(codes, values) / counts
        return cls(clock, *(each[-_MOST_TIMES:] for each in (distinct, means, counts)))

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def steps(self) -> Array:
        """The steps since the first of these times."""
        steps = self.clock.steps(self.times)
        return np.asarray(steps - steps[0])

    def curve(self, degree: int) -> Array:
        """The terms of a polynomial in time, without its constant."""
        places = 2 * self.steps / self.steps[-1] - 1
        return np.polynomial.legendre.legvander(places, degree)[:, 1:]

    def harmonics(self, period: Period, count: int = max(_HARMONICS)) -> Array:
        """The first sines and cosines of a period, as far as the steps resolve them."""
        orders = np.arange(1, min(count, self.clock.length(period) / 2 + 0.01) // 1 + 1)
        angles = 2 * np.pi * self.clock.phase(self.times, period)[:, None] * orders
        return np.hstack([np.cos(angles), np.sin(angles)])

    @cached_property
    def _spectra(self) -> tuple[Array, Array]:
        """The edges of the bands, and the errors' possible spectra in them. The first is white."""
        size = len(self)
        edges = np.unique(np.geomspace(1, size, _BANDS).round().astype(int)) - 1
        cosines = np.cos(np.pi * (edges[:-1] + edges[1:] + 1) / 2 / size)
        shapes = [
            1 + ratio / (1 + rho**2 - 2 * rho * cosines)
            for rho, least in ((1.0, 3 / size**2), (0.85, 0.1), (0.5, 0.3))
            for ratio in np.geomspace(least, 100, 20 if rho == 1 else 6)
        ]
        return edges, np.array([np.ones(len(cosines)), *shapes])

    def fit(self, *terms: Array, white: bool = False) -> Regression:
        """The regression on a constant and some terms. If `white`, its errors are independent."""
        edges, spectra = self._spectra
        spectra = spectra[:1] if white else spectra
        design = np.column_stack([np.empty((len(self), 0)), *terms])
        basis, sizes, _ = np.linalg.svd(design - design.mean(axis=0), full_matrices=False)
        basis = basis[:, sizes > 1e-3]
        scale = self.values.std() or 1.0
        columns = np.column_stack([basis, (self.values - self.values.mean()) / scale])
        waves = fft.dct(columns, axis=0, norm="ortho")[1:]
        grams = np.tensordot(1 / spectra, [b.T @ b for b in np.split(waves, edges[1:-1])], 1)
        weights = np.linalg.solve(grams[:, :-1, :-1], grams[:, :-1, -1:])[..., 0]
        squares = np.maximum(grams[:, -1, -1] - (grams[:, -1, :-1] * weights).sum(axis=1), 1e-9)
        scores = -(len(waves) * np.log(scale**2 * squares) + np.log(spectra) @ np.diff(edges)) / 2
        best = int(scores.argmax())
        left = waves[:, -1] - waves[:, :-1] @ weights[best]
        left /= np.sqrt(np.repeat(spectra[best], np.diff(edges)))
        innovations = fft.idct(np.r_[0, left], norm="ortho")
        return Regression(float(scores[best]), len(waves) - basis.shape[1], innovations)

    def explained(self, terms: Sequence[Array], given: Sequence[Array] = ()) -> float:
        """The variance that some terms take from the errors of a regression on others."""
        fits = self.fit(*given, white=True), self.fit(*given, *terms, white=True)
        before, after = (fit.innovations @ fit.innovations / max(fit.df, 1) for fit in fits)
        return float((before - after) * self.values.var())


def ratio_test(simpler: Regression, richer: Regression, parameters: int = 0) -> Test:
    """An F test, in which the richer regression's errors may have further `parameters`."""
    df = richer.df - parameters
    if df < 4 or df == simpler.df:
        return Test(1.0, 0.0)
    gain = max(richer.log_likelihood - simpler.log_likelihood, 0)
    share = -np.expm1(-2 * gain / (len(richer.innovations) - 1))
    chance = stats.beta.sf(share, (simpler.df - df) / 2, df / 2)
    return Test(float(chance), float(1 - (1 - share) * simpler.df / df))


@serial_blas()
def find_periods(
    series: Series, chance: float = 0.02, beside: Sequence[Array] = ()
) -> list[Period]:
    """The calendar's cycles that the series shows, and one clear period of another length.

    Parameters
    ----------
    chance
        How often a series with no season may be given one of the calendar's.
    beside
        Further terms, by time, that are no season.
    """
    if len(series) < _FEWEST_TIMES:
        return []
    base = [series.curve(1), *beside]
    cycles = usual_cycles(series.clock, series.steps[-1] + 1)

    def is_clear(period: Period, others: Sequence[Period]) -> bool:
        given = [*base, *(series.harmonics(other) for other in others)]
        without = series.fit(*given)
        fits = [series.fit(*given, series.harmonics(period, count)) for count in _HARMONICS]
        tests = [ratio_test(without, fit) for fit in fits]
        threshold = chance / len(cycles) / len(tests)
        if series.steps[-1] < _FEW_TURNS * series.clock.length(period) and len(series) > 60:
            threshold *= _STRICTER
        return any(test.chance < threshold for test in tests)

    found: list[Period] = []
    for period in sorted(cycles, key=series.clock.length):
        if is_clear(period, found):
            found.append(period)
    other = _other_period(series, base, found)
    if other is None:
        return found
    # A multiple of a calendar's cycle holds that cycle among its harmonics.
    return [*(period for period in found if is_clear(period, [other])), other]


def usual_cycles(clock: Clock, span: float) -> list[Period]:
    """The calendar's cycles that so many steps can show, also where the time is a number."""
    if clock.column.kind == "date":
        return [*clock.cycles(span)]
    periods = {"year": [1.0], "quarter": [4.0], "month": [12.0], "week": [52.18], "day": [7.0]}
    own = periods.get(clock.unit, [])
    return [period for period in own if 1.9 < clock.length(period) <= span / 1.5]


def _other_period(series: Series, base: list[Array], known: list[Period]) -> float | None:
    """The period of the highest peak that the `known` seasons leave in the periodogram."""
    clock = series.clock
    span = series.steps[-1] + 1
    if span > 10 * len(series):  # times so uneven have no grid
        return None
    seasons = [series.harmonics(period) for period in known]
    # A season that grows or shifts leaves peaks beside its own.
    given = [*base, *seasons, *(each * series.curve(1) for each in seasons)]
    without = series.fit(*given)
    grid = np.bincount(series.steps.round().astype(int), without.innovations)
    size = fft.next_fast_len(16 * len(grid))
    frequencies = fft.rfftfreq(size)
    allowed = (frequencies >= _FEW_TURNS / span) & (frequencies <= 1 / _SHORTEST_OTHER)
    for period in known:
        order = frequencies * clock.length(period)
        allowed &= np.abs(order - order.round().clip(1)) > max(
            _BESIDE, 1.5 * clock.length(period) / span
        )
    if not allowed.any():
        return None
    peak = 1 / frequencies[allowed][np.abs(fft.rfft(grid, size))[allowed].argmax()]
    unit = 1.0 if clock.column.kind == "date" else clock.step

    def fit(*lengths: float) -> Regression:
        return series.fit(*given, *(series.harmonics(unit * length, 1) for length in lengths))

    # Whitening has moved the peak a little.
    nearby = 1 / (1 / peak + np.linspace(-0.2, 0.2, 9) / span)
    peak = max(nearby, key=lambda length: fit(length).log_likelihood)
    found = ratio_test(without, fit(peak))
    if found.chance > _OTHER_CHANCE / (2 * span) or found.share < _OTHER_SHARE:
        return None
    # The highest peak may be a harmonic of a longer period.
    multiple = 1
    for k in range(2, min(7, int(span / peak / _FEW_TURNS) + 1)):
        own = series.harmonics(unit * multiple * peak, 3 * multiple)
        longer = series.harmonics(unit * k * peak, 2 * k)
        test = ratio_test(series.fit(*given, own), series.fit(*given, own, longer))
        if test.chance < _OTHER_CHANCE and test.share > _OTHER_SHARE / 2:
            multiple = k
    length = float(multiple * peak)
    # A whole number of steps is likelier, if it stays in phase over the series.
    is_whole = abs(round(length) - length) * span / length < 0.15 * peak
    length = round(length) if is_whole else length
    cycles = usual_cycles(clock, span)
    if any(abs(clock.length(cycle) - length) * span / length < 0.15 * length for cycle in cycles):
        return None
    return float(f"{unit * length:.5g}")


def in_words(clock: Clock, period: Period) -> str:
    """A season's name, such as "yearly" or "28-step"."""
    if isinstance(period, str):
        return {"year": "yearly", "week": "weekly", "day": "daily"}.get(period, period)
    if clock.column.kind != "date" and period in usual_cycles(clock, np.inf):
        return "weekly" if clock.unit == "day" else "yearly"
    return f"{clock.length(period):.4g}-step"
