"""The options for the target that every model of the zoo shares, and their checks."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from uqzoo.api.model import Model
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, check_choice
from uqzoo.data.observation_model import ObservationModel, Transform
from uqzoo.data.row_columns import ROW_COLUMNS, Censoring, named_by
from uqzoo.data.support import Support
from uqzoo.families import Likelihood, family_named

#: The options that a model takes only if its family does.
_FAMILY_OPTIONS = (
    "bounds",
    "resolution",
    *(kind.option for key, kind in ROW_COLUMNS.items() if key != "weight"),
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Observed(Model):
    """How y arises from a model's function f. The zoo's models share these, and `Model`'s options.

    Parameters
    ----------
    noise
        `"gaussian"`, or `"student"`, which resists outliers. With the mean eᶠ: `"poisson"`,
        `"negative_binomial"` or `"zero_inflated"` for counts, and `"gamma"` for amounts. With the
        log odds f: `"binomial"` for successes, `"beta"` for proportions, and `"ordinal"` for
        ordered levels. `uqzoo.families.FAMILIES` has all, and `register` there adds others.
    trials_column
        A column of X with each row's number of trials, of which a binomial y counts the successes.
    levels
        The classes, from the lowest to the highest. An ordinal target of numbers, or one that is
        an ordered `pandas.Categorical`, needs none.
    weight_column
        A column of X that says how many times each row counts. These are frequencies, and not
        survey weights: a weight of 3 makes the posterior as sure as three rows would.
    exposure_column
        A column of X, such as days or area, that a count's mean is proportional to.
    transform
        `"log"` models ln y. `"sqrt"` models √y, and gives zero a probability of its own.
    censored_column, censoring
        A column of X that marks the rows whose y is only a limit. The true value is at most y if
        `censoring` is `"left"`, and at least y if `"right"`. With `"both"`, mark them -1 and 1.
    bounds
        The least and the greatest y, of which one may be None. Each has a probability.
    resolution
        The step to which y was rounded.
    effects
        Columns of X whose levels are groups, such as sites. Each level adds its own Gaussian
        intercept to f, with a learnt `effect_sd`. A new level is drawn from that population.
        A tuple among them, as in `["school", ("school", "room")]`, nests one column in another.
    places
        The columns of X that hold a longitude and a latitude, in degrees. The model then sees
        points on the globe, in km, so that 179° and -179° are neighbours.

    Examples
    --------
    >>> from uqzoo.models import MLE
    >>> days = rng.integers(1, 10, 60)
    >>> catch = rng.poisson(days * np.exp(0.5 * X["x"]))
    >>> model = MLE(noise="poisson", exposure_column="days")
    >>> model.fit(X.assign(days=days), catch, seed=0).coefficients()["mean"].round(1)["x"].item()
    0.5
    """

    noise: str = "gaussian"
    exposure_column: str | None = None
    trials_column: str | None = None
    levels: Sequence[Any] | None = None
    weight_column: str | None = None
    censored_column: str | None = None
    censoring: Censoring = None
    bounds: tuple[float | None, float | None] | None = None
    resolution: float | None = None
    effects: Sequence[str | tuple[str, ...]] = ()
    places: tuple[str, str] | None = None

    transforms: ClassVar[tuple[Transform, ...]] = (None, "log", "sqrt")

    def __post_init__(self) -> None:
        super().__post_init__()
        family_named(self.noise)
        check_choice("censoring", self.censoring, (None, "left", "right", "both"))
        if self.bounds is not None:
            object.__setattr__(self, "bounds", _checked_bounds(self.bounds))
        if self.resolution is not None:
            if not (isinstance(self.resolution, Real) and 0 < self.resolution < np.inf):
                raise InputError(f"resolution must be a positive step, not {self.resolution!r}.")
            object.__setattr__(self, "resolution", float(self.resolution))
        object.__setattr__(self, "effects", _names("effects", self.effects))
        if self.places is not None:
            object.__setattr__(self, "places", _names("places", self.places))
            if len(self.places) != 2:
                raise InputError("places must name a longitude and a latitude, as ('lon', 'lat').")
        if self.levels is not None:
            object.__setattr__(self, "levels", _checked_levels(self.levels))
        _check_pairs(self)
        _check_family(self)
        self.observation()

    @property
    def family(self) -> Likelihood:
        """The family that `noise` names."""
        return family_named(self.noise)

    def roles(self) -> dict[str, Any]:
        return {"effects": self.effects, "places": self.places}

    def observation(self) -> ObservationModel:
        family = self.family
        levels = None if self.levels is None else tuple(self.levels)
        if family.support.is_native or family.ordinal:
            return ObservationModel(
                support=family.support,
                row_columns=named_by(self),
                link=family.link,
                inflated_at=family.inflated_at,
                ordinal=family.ordinal,
                levels=levels,
            )
        lower, upper = self.bounds or (None, None)
        if self.transform and any(end is not None and end < 0 for end in (lower, upper)):
            raise InputError(f"A {self.transform} transform allows no negative bound. Raise it.")
        if lower is None and (self.transform == "sqrt" or (self.transform and self.resolution)):
            lower = 0.0
        step = self.resolution or 0.0
        origin = (upper or 0.0) if lower is None else lower
        if 0 < step < 1 and abs(step * round(1 / step) - 1) < 1e-5:  # as 0.0166667 is a sixtieth
            step = 1 / round(1 / step)
        support = Support(
            -np.inf if lower is None else lower,
            np.inf if upper is None else upper,
            step,
            origin if step else 0.0,
        )
        if not support.on_grid(np.array(support.bounds)).all():
            raise InputError("The bounds must be a whole number of steps of the resolution apart.")
        return ObservationModel(
            self.transform, support, self.censoring, named_by(self), levels=levels
        )


def _names(name: str, given: Any) -> tuple[Any, ...]:
    if given is None:
        return ()
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, Iterable) or hasattr(names, "iloc"):
        raise InputError(f"{name} must list the names of columns of X, such as ['site'].")
    return tuple(tuple(map(str, each)) if isinstance(each, tuple) else str(each) for each in names)


def _checked_levels(given: Any) -> tuple[Any, ...]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | Set)
    levels = [v.item() if isinstance(v, np.generic) else v for v in given] if is_list else []
    if len(levels) < 2 or len(set(map(str, levels))) < len(levels):
        raise InputError(
            f"{option('levels')} must list two or more different levels, from the lowest to the "
            f"highest, not {given!r}."
        )
    return tuple(levels)


def _checked_bounds(bounds: Any) -> tuple[float | None, float | None] | None:
    try:
        lower, upper = bounds
        lower = -np.inf if lower is None else float(lower)
        upper = np.inf if upper is None else float(upper)
    except (TypeError, ValueError):
        lower = upper = np.nan
    if not lower < upper:
        raise InputError(
            f"bounds must be a lower and a higher number, such as (0, None), not {bounds!r}."
        )
    ends = (lower if np.isfinite(lower) else None, upper if np.isfinite(upper) else None)
    return None if ends == (None, None) else ends


def _check_pairs(model: Observed) -> None:
    """Refuse options that cannot work together."""
    if "effect_sd" in model.priors and not model.roles()["effects"]:
        raise InputError("A prior for effect_sd needs effects. Name some columns, or leave it out.")
    if (model.censored_column is None) != (model.censoring is None):
        raise InputError(
            f"{option('censored_column')} and {option('censoring')} go together. Name the column "
            "that marks the rows, and say 'left' for values below a detection limit, or 'right' "
            "for times cut short."
        )


def _check_family(model: Observed) -> None:
    """Refuse the options that the family does not declare."""
    family = model.family
    if model.exposure_column is not None and not family.support.counted:
        raise InputError(
            f"An exposure is for counts. Add {option('noise', 'negative_binomial')}, or divide y "
            "by the exposure."
        )
    if model.trials_column is not None and "trials_column" not in family.options:
        raise InputError(f"Trials are for successes. Add {option('noise', 'binomial')}.")
    if model.task == "regression" and (family.ordinal or model.levels):
        raise InputError(f"Ordered levels are classes. Leave {option('task')} out.")
    for name, remedy in family.needs.items():
        if getattr(model, name) is None:
            raise InputError(f"{option('noise', family.name)} needs a {option(name)}. {remedy}")
    if model.transform is not None and model.transform not in family.transforms:
        raise InputError(family.refusal(f"{model.transform} transform"))
    for name in _FAMILY_OPTIONS:
        if getattr(model, name, None) is not None and name not in family.options:
            raise InputError(family.refusal(option(name)))
