"""How the target was recorded, and the scale on which it is modelled."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array
from uqzoo.base.audience import for_audience, option, row_at
from uqzoo.base.errors import InputError, counted
from uqzoo.data import columns
from uqzoo.data.support import Support

type Transform = Literal["log", "sqrt"] | None
type Censoring = Literal["left", "right", "both"] | None


def forward(transform: Transform, y: Array) -> Array:
    """From the user's units to the modelled scale. What has no root or log goes to -inf."""
    if transform is None:
        return y
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(y < 0, -np.inf, np.log(y) if transform == "log" else np.sqrt(y))


def backward(transform: Transform, z: Array) -> Array:
    """The inverse of `forward`. A negative root stands for zero."""
    return z if transform is None else np.exp(z) if transform == "log" else np.maximum(z, 0) ** 2


def log_slope(transform: Transform, z: Array) -> Array:
    """The log of the derivative of `forward`, where that gave `z`."""
    if transform == "sqrt":
        return -np.log(2 * np.where(z > 0, z, np.inf))
    return -z if transform else np.zeros(np.shape(z))


@dataclass(frozen=True)
class ObservationModel:
    """A model's options for its target.

    `coarse` says whether any training row is known only to lie within a stretch.
    """

    transform: Transform = None
    support: Support = field(default_factory=Support)
    censoring: Censoring = None
    censored_column: str | None = None
    exposure_column: str | None = None
    interval_censored: bool = False

    @property
    def columns(self) -> list[str]:
        """Those of X that describe the target, and are no inputs."""
        return [name for name in (self.censored_column, self.exposure_column) if name is not None]

    @property
    def bends(self) -> bool:
        """Whether the mean of y must be found by integrating over what is modelled."""
        return bool(self.support) and not self.support.counted and self.transform != "log"

    def modelled(self, observed: Array) -> Array:
        """The target on the modelled scale. Under a log, a rounded zero is a quarter of a step."""
        least = self.support.step / 4 if self.transform == "log" else -np.inf
        return forward(self.transform, np.maximum(observed, least)) if self.transform else observed

    def exposures(self, frame: pd.DataFrame) -> Array:
        """Each row's exposure, or 1."""
        if (name := self.exposure_column) is None:
            return np.ones(len(frame))
        values = columns.as_numbers(name, frame[name])
        refuse_rows(name, values, values <= 0, "An exposure must be positive: drop such rows.")
        return values

    def sides(self, frame: pd.DataFrame) -> Array:
        """-1 where the true value is at most the recorded one, 1 where at least, and else 0."""
        if (name := self.censored_column) is None or name not in frame:
            return np.zeros(len(frame), dtype=np.int8)
        values = columns.as_numbers(name, frame[name])
        both = self.censoring == "both"
        remedy = "-1 for left, 1 for right and 0" if both else "true or 1 if censored, and else 0"
        refuse_rows(name, values, ~np.isin(values, [0, 1, -both]), f"Mark rows with {remedy}.")
        return np.asarray(values * (-1 if self.censoring == "left" else 1), dtype=np.int8)

    def check(self, name: str, y: Array, censored: Array) -> None:
        """Refuse targets that could not have been recorded so."""
        support = self.support
        if support.counted:
            remedy = (
                "A count is a whole number from zero up. "
                f"For a rate, give an {option('exposure_column')}."
            )
        elif self.transform == "sqrt" and (y < 0).any():
            remedy = "A negative value has no square root. Leave the transform out."
        else:
            remedy = (
                f"That is beyond the bounds, {support.lower:g} to {support.upper:g}. Widen them."
            )
        refuse_rows(name, y, ~support.allows(y), remedy)
        if (
            self.transform == "log"
            and (bad := (y < 0) | (support.interval(y, censored)[1] <= 0)).any()
        ):
            root = for_audience(library="'sqrt'", shell=option("transform", "sqrt"))
            raise InputError(
                f"A log transform needs a positive target, but {name!r} has {bad.sum()} values of "
                f"zero or less. Leave the transform out, or use {root}, which allows zeros."
            )

    def learnt(self, name: str, y: Array, censored: Array) -> "ObservationModel":
        """The same, checked against the training rows and with what they settle."""
        support = self.support
        if support.step and not support.bounds:
            offsets, counts = np.unique(np.round(y / support.step % 1, 3) % 1, return_counts=True)
            origin = offsets[counts.argmax()] * support.step if 2 * counts.max() > len(y) else 0.0
            support = replace(support, origin=float(f"{origin:.12g}"))
        self.check(name, y, censored)
        low, high = support.interval(y, censored)
        if not support.counted and (np.isinf(low) | np.isinf(high)).all():
            raise InputError(
                f"Every value of {name!r} is censored or at a bound, so its size and its noise "
                "cannot be learnt. Add measured rows, check which rows are marked as censored, or "
                "treat it as classes."
            )
        return replace(
            self,
            support=support,
            interval_censored=not support.counted and bool((low < high).any()),
        )


def refuse_rows(name: str, values: Array, bad: Array, remedy: str) -> None:
    """Name the first of the `bad` rows, if there are any."""
    if bad.any():
        raise InputError(
            f"{name!r} is {values[bad][0]:.10g} in {row_at(int(bad.argmax()))} "
            f"({counted(int(bad.sum()), 'such row')}). {remedy}"
        )
