"""How the target was recorded, and the scale on which it is modelled."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from uqzoo.base.arrays import Array
from uqzoo.base.audience import for_audience, option
from uqzoo.base.errors import InputError
from uqzoo.data.columns import refuse_rows
from uqzoo.data.links import Link
from uqzoo.data.row_columns import ROW_COLUMNS, Censoring
from uqzoo.data.support import Support

type Transform = Literal["log", "sqrt"] | None


def forward(transform: Transform, y: Array) -> Array:
    """From the user's units to the modelled scale. What has no root or log goes to -inf."""
    if transform is None:
        return y
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(y < 0, -np.inf, np.log(y) if transform == "log" else np.sqrt(y))


def backward(transform: Transform, z: Array) -> Array:
    """The inverse of `forward`. A negative root stands for zero."""
    if transform is None:
        return z
    return np.exp(z) if transform == "log" else np.maximum(z, 0) ** 2


def log_slope(transform: Transform, z: Array) -> Array:
    """The log of the derivative of `forward`, where that gave `z`."""
    if transform == "sqrt":
        return -np.log(2 * np.where(z > 0, z, np.inf))
    return -z if transform else np.zeros(np.shape(z))


@dataclass(frozen=True)
class ObservationModel:
    """A model's options for its target.

    Attributes
    ----------
    row_columns
        The names of the per-row columns of X, by their keys in `ROW_COLUMNS`.
    interval_censored
        Whether any training row is known only to lie within an interval.
    link
        How the model's function gives the mean of y. By default, as the support implies.
    inflated_at
        The values that a family gives extra probability. Of an inflated support, they are the
        bounds that some training row lies at.
    ordinal, levels
        Whether the classes share one function, and any order that the user has given them.
    pivot
        The position of the ordinal level whose upper cut point is zero.
    """

    transform: Transform = None
    support: Support = field(default_factory=Support)
    censoring: Censoring = None
    row_columns: Mapping[str, str] = field(default_factory=dict, hash=False)
    interval_censored: bool = False
    link: Link = "identity"
    inflated_at: tuple[float, ...] = ()
    ordinal: bool = False
    levels: tuple[Any, ...] | None = None
    pivot: int = 0

    def __post_init__(self) -> None:
        if self.support.is_native and self.support.bounds and self.link == "identity":
            object.__setattr__(self, "link", "logit" if self.support.upper == 1 else "log")

    @property
    def is_ordered(self) -> bool:
        """Whether the target is classes that have an order."""
        return self.ordinal or self.levels is not None

    @property
    def columns(self) -> list[str]:
        """The columns of X that describe the target, and are no inputs."""
        return list(self.row_columns.values())

    @property
    def columns_to_predict(self) -> list[str]:
        """Those of them that new rows must have."""
        named = self.row_columns.items()
        return [name for key, name in named if ROW_COLUMNS[key].needed_to_predict]

    @property
    def exposure_column(self) -> str | None:
        """The column that a count's mean is proportional to."""
        return self.row_columns.get("exposure")

    @property
    def trials_column(self) -> str | None:
        """The column of the trials, of which y counts the successes."""
        return self.row_columns.get("trials")

    @property
    def weight_column(self) -> str | None:
        """The column that says how many times each row counts."""
        return self.row_columns.get("weight")

    @property
    def censored_column(self) -> str | None:
        """The column that marks censored rows."""
        return self.row_columns.get("censored")

    @property
    def mean_needs_quadrature(self) -> bool:
        """Whether the mean of y must be found by integrating over what is modelled."""
        return self.support.censors and self.transform != "log"

    def modelled(self, observed: Array) -> Array:
        """The target on the modelled scale.

        Under a log, a rounded zero is a quarter of a step. Any other zero is a limit that tells
        nothing, and the least positive value stands in for it.
        """
        if self.transform != "log":
            return forward(self.transform, observed)
        positive = observed[observed > 0]
        least = self.support.step / 4 or (positive.min() if len(positive) else 1.0)
        return np.log(np.maximum(observed, least))

    def check(self, name: str, y: Array, per_row: Mapping[str, Array]) -> None:
        """Refuse targets that could not have been recorded so."""
        support = self.support
        if self.trials_column:
            remedy = f"That is more than the trials in {self.trials_column!r}. Correct the row."
            refuse_rows(name, y, y > per_row["trials"], remedy)
            remedy = "Give the number of successes, which is a whole number, and not their share."
        elif support.inflated and self.link == "logit":
            remedy = "A proportion lies between 0 and 1. Divide percentages by 100."
        elif support.inflated:
            remedy = f"An amount cannot be negative. Correct the row, or change {option('noise')}."
        elif support.counted:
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
        if self.transform != "log":
            return
        bad = (y < 0) | (support.interval(y, per_row["censored"])[1] <= 0)
        if bad.any():
            root = for_audience(library="'sqrt'", shell=option("transform", "sqrt"))
            raise InputError(
                f"A log transform needs a positive target, but {name!r} has {bad.sum()} values of "
                f"zero or less. Leave the transform out, or use {root}, which allows zeros."
            )

    def learnt(self, name: str, y: Array, per_row: Mapping[str, Array]) -> "ObservationModel":
        """The same, checked against the training rows and with what they settle."""
        support = self.support
        if support.step and not support.bounds:
            offsets, counts = np.unique(np.round(y / support.step % 1, 3) % 1, return_counts=True)
            origin = offsets[counts.argmax()] * support.step if 2 * counts.max() > len(y) else 0.0
            support = replace(support, origin=float(f"{origin:.12g}"))
        self.check(name, y, per_row)
        low, high = support.interval(y, per_row["censored"])
        if not support.counted and (np.isinf(low) | np.isinf(high)).all():
            raise InputError(
                f"Every value of {name!r} is censored or at a bound, so its size and its noise "
                "cannot be learnt. Add measured rows, check which rows are marked as censored, or "
                "treat it as classes."
            )
        reached = tuple(end for end in support.bounds if end in y)
        return replace(
            self,
            support=support,
            interval_censored=not support.is_native and bool((low < high).any()),
            inflated_at=reached if support.inflated else self.inflated_at,
        )
