"""Occam's razor: polynomials of rising degree, scored side by side in closed form."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from uqzoo.base.arrays import Array, moments
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import serial_blas
from uqzoo.contract.effects_and_imputation import line_residuals, rough_effects
from uqzoo.contract.spec import checked, prepared
from uqzoo.data.observation_model import ObservationModel
from uqzoo.data.row_columns import with_defaults
from uqzoo.data.rows import Data
from uqzoo.data.training import with_target_scale
from uqzoo.models.linear import bases
from uqzoo.models.linear.polynomial import Polynomial
from uqzoo.models.linear.ridge import fits_exactly
from uqzoo.models.linear.state import basis_of

#: Default degrees stop at this one,
_HIGHEST = 9
#: or at this many terms,
_MOST_TERMS = 300
#: or at this many rows x terms².
_MOST_WORK = 2e9


def compare_degrees(
    X: Any,
    y: Any,
    degrees: Iterable[int] | None = None,
    *,
    model: Polynomial | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Score polynomials of several degrees by likelihood, AIC, evidence and LOO.

    The likelihood can only rise with the degree. The evidence averages it over the prior, and so
    charges for every term that the data do not need. So that all degrees have one prior, each is
    scored as `Polynomial(degree, shrink=True)`.

    Parameters
    ----------
    X, y
        As for `Model.fit`.
    degrees
        By default 0 to 9, stopping earlier where the rows or the number of terms call for it.
    model
        A conjugate `Polynomial` whose other options, such as `transform`, are used for each degree.
    seed
        Has no effect: every column is a closed form.

    Returns
    -------
    pandas.DataFrame
        By degree: `terms`; the maximum `log_likelihood` and its `aic`, which are NaN where the
        curve passes through every row; `log_evidence`, and the `probability` that follows if the
        listed degrees are equally likely beforehand; exact leave-one-out `elpd` and its `se`; and
        `elpd_ok`, which is false where rounding error spoils those two. `attrs["best"]` is the
        degree with the highest evidence.

    References
    ----------
    MacKay (1992). Bayesian interpolation.

    Examples
    --------
    >>> uqzoo.compare_degrees(X[["x"]], y, range(5)).attrs["best"]
    2
    """
    model = Polynomial() if model is None else model
    if not isinstance(model, Polynomial):
        raise InputError(
            f"model must be a Polynomial, not {model!r}. Use uqzoo.compare for others."
        )
    return score_degrees(model, checked(model, X, y), degrees)


def plainly(data: Data) -> Data:
    """Rows with plain Gaussian noise that can stand in for these, less any rough effects."""
    y = data.working - rough_effects(data, line_residuals(data))[1].sum(axis=1)
    schema = replace(data.schema, observation=ObservationModel(), effects=(), incomplete=())
    per_row = with_defaults({"weight": data.weight}, len(data))
    plain = replace(data, observed=y, schema=schema, per_row=per_row, levels=data.levels[:, :0])
    return with_target_scale(plain)


def score_degrees(
    model: Polynomial, data: Data, degrees: Iterable[int] | None = None
) -> pd.DataFrame:
    """`compare_degrees`, for rows that are checked."""
    data = data.distinct()
    if data.n_classes:
        raise InputError(
            f"The target {data.schema.target!r} holds classes, which have no closed form. Fit each "
            "degree, and use uqzoo.compare."
        )
    with serial_blas():
        chosen = default_degrees(data) if degrees is None else _checked(degrees)
        # A floor fades as the terms grow many, and so would favour the highest degrees.
        scores = {d: _score(replace(model, degree=d, shrink=True), data) for d in chosen}
    table = pd.DataFrame.from_dict(scores, orient="index").rename_axis("degree")
    table.insert(4, "probability", special.softmax(table["log_evidence"].to_numpy()))
    table.attrs["best"] = int(table["log_evidence"].idxmax())
    return table


def _checked(degrees: Any) -> list[int]:
    given = list(degrees) if isinstance(degrees, Iterable) else []
    if not given or not all(isinstance(d, Integral) and int(d) >= 0 for d in given):
        raise InputError(
            f"degrees must list whole numbers of 0 or more, such as range(6), not {degrees!r}."
        )
    return sorted({int(degree) for degree in given})


def default_degrees(data: Data, most_work: float = _MOST_WORK) -> Iterator[int]:
    """The degrees that are worth scoring, within so many rows x terms²."""
    yield from (0, 1)
    inputs = data.x.shape[1]
    most = min(len(data) - 2, _MOST_TERMS, np.sqrt(most_work / len(data)))
    # Through k distinct values, no power beyond the (k - 1)th adds anything.
    useful = sum(len(np.unique(column)) - 1 for column in data.x.T)
    terms = inputs + 1
    for degree in range(2, min(_HIGHEST, useful) + 1):
        previous = terms
        try:
            terms = len(bases.polynomial_basis(data, degree).powers)
        except InputError:  # beyond the limits of any basis
            return
        if not previous < terms <= most:
            return
        yield degree


def _score(model: Polynomial, data: Data) -> dict[str, Any]:
    data = prepared(model, data)
    closed = model.closed_form(data)
    if closed is None:
        raise InputError(
            f"{model!r} has no closed form. Compare degrees with Gaussian noise and the default "
            "priors, or fit each degree and use uqzoo.compare."
        )
    design = basis_of(data).design(data)
    shift = data.total_log_jacobian
    unit = np.ones(len(data)) if closed.known is None else np.hypot(closed.known, data.error)
    peak, parameters = _peak(design, data, unit, closed.known is not None)
    # Each count of a row has the same score, so it counts as often as the row does.
    elpd, accurate = closed.leave_one_out(data)
    mean, variance = (
        (np.nan, np.nan) if data.has_fractions else moments(elpd + data.log_jacobian, data.weight)
    )
    return {
        "terms": design.shape[1],
        "log_likelihood": peak + shift,
        "aic": 2 * parameters - 2 * (peak + shift),
        "log_evidence": closed.log_evidence + shift,
        "elpd": data.total_weight * mean,
        "se": np.sqrt(data.total_weight * variance),
        "elpd_ok": accurate and not data.has_fractions,
    }


def _peak(design: Array, data: Data, unit: Array, known: bool) -> tuple[float, int]:
    """The greatest log likelihood, and the number of parameters that the data determine."""
    y = data.y
    rows = data.total_weight
    error = unit / np.sqrt(data.weight)
    weights, _, rank, _ = np.linalg.lstsq(design / error[:, None], y / error)
    residuals = y - design @ weights
    if known:
        return float(data.weight @ stats.norm.logpdf(residuals, 0, unit)), int(rank)
    if rank >= len(y) or fits_exactly(residuals, y):
        return np.nan, int(rank) + 1
    variance = data.weight @ residuals**2 / rows
    return float(-rows / 2 * (np.log(2 * np.pi * variance) + 1)), int(rank) + 1
