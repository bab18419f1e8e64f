"""The values that a target can take, and the interval that each stands for."""

from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError


@dataclass(frozen=True)
class Support:
    """It stops at `lower` and `upper`, and rounds to `origin` plus a multiple of any `step`.

    A value between the steps stands for the interval around it, unless the target is `counted`. A
    bound stands for all that lies beyond it, unless the target is `inflated`: its family then ends
    there, and itself says how likely the bound is.
    """

    lower: float = -np.inf
    upper: float = np.inf
    step: float = 0.0
    origin: float = 0.0
    counted: bool = False
    inflated: bool = False

    def __bool__(self) -> bool:
        """Whether any value has a probability of its own."""
        return bool(self.step or self.bounds)

    @property
    def is_native(self) -> bool:
        """Whether a family gives these values itself, so that none is clipped or rounded."""
        return self.counted or self.inflated

    @property
    def censors(self) -> bool:
        """Whether some of a family's values are clipped or rounded to fit."""
        return bool(self) and not self.is_native

    @property
    def bounds(self) -> list[float]:
        """Those that are finite."""
        return [end for end in (self.lower, self.upper) if np.isfinite(end)]

    def interval(self, y: Array, censored: Array | int = 0) -> tuple[Array, Array]:
        """The ends of what each `y` stands for, which are equal where it is exact.

        `censored` is -1 where the true value is at most y, and 1 where it is at least y.
        """
        half = np.where(censored, 0.0, self.step / 2)
        low = y - half
        high = y + half
        return (
            np.where((low <= self.lower) | (censored < 0), -np.inf, low),
            np.where((high >= self.upper) | (censored > 0), np.inf, high),
        )

    def record(self, values: Array) -> Array:
        """What is recorded for these true values."""
        if self.step:
            values = self._point(np.ceil((values - self.origin) / self.step - 0.5))
        return np.asarray(np.clip(values, self.lower, self.upper) + 0.0)

    def _point(self, steps: Array) -> Array:
        """A point of the grid, as people write it: three steps of 0.1 give 0.3 to the last bit."""
        places = max(
            -int(Decimal(repr(float(v))).as_tuple().exponent) for v in (self.step, self.origin)
        )
        if self.step < 1 and places > 12 and abs(1 / self.step - round(1 / self.step)) < 1e-9:
            return np.asarray(self.origin + steps / round(1 / self.step))
        values = self.origin + self.step * steps
        return np.asarray(np.round(values, places) if 0 < places <= 15 else values)

    def _slack(self, y: Array) -> Array:
        """In steps, how far from the grid a value may have strayed, as in single precision."""
        if self.counted:
            return np.zeros(np.shape(y))
        return np.clip(1.2e-7 * np.abs(y) / (self.step or 1.0), 1e-6, 0.01)

    def floor(self, y: Array) -> Array:
        """The highest point of the grid that is at most `y`."""
        if not self.step:
            return y
        below = self._point(np.floor((y - self.origin) / self.step + self._slack(y)))
        return np.asarray(np.where(y >= self.lower, np.maximum(below, self.lower), below))

    def on_grid(self, y: Array) -> Array:
        """Which values are a whole number of steps from the origin."""
        with np.errstate(invalid="ignore"):
            return np.asarray(np.abs(y - self.floor(y)) <= self._slack(y) * self.step)

    def allows(self, y: Array) -> Array:
        """Which values could be recorded."""
        inside = (y >= self.lower) & (y <= self.upper)
        return np.asarray(inside & self.on_grid(y) if self.counted else inside)


COUNTS = Support(lower=0.0, step=1.0, counted=True)
INTEGERS = Support(step=1.0, counted=True)
AMOUNTS = Support(lower=0.0, inflated=True)
PROPORTIONS = Support(lower=0.0, upper=1.0, inflated=True)


def common(supports: Iterable[Support]) -> Support:
    """The coarsest of several, by which all their models can be scored alike."""
    each = list(supports)
    widest = max(each, key=lambda support: (support.step, support.counted, bool(support.bounds)))
    lower = max(one.lower for one in each)
    upper = min(one.upper for one in each)
    inflated = any(one.inflated for one in each)
    found = Support(lower, upper, widest.step, widest.origin, widest.counted, inflated)
    spoils_a_family = any(one.is_native and one != found for one in each)
    if spoils_a_family or not found.on_grid(np.array(found.bounds)).all():
        raise InputError(
            "These fits record the target in ways that have no cells in common. Give them the "
            "same bounds and resolution. Beside counts, those are (0, None) and 1. Beside a gamma "
            "or a beta, leave the resolution out."
        )
    return found
