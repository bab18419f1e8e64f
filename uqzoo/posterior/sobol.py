"""Sobol indices of a fit's function, for independent inputs with given distributions.

Two Sobol' designs A and B, and A with each input taken from B, give the first-order indices
(Saltelli and others, 2010) and the total ones (Jansen, 1999). Joint draws of the function are
costly, so they are made on a small design, and say how far a draw's indices lie from the mean
function's. Those come from several large designs, whose scatter joins the intervals.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import qmc

from uqzoo.base.arrays import Array
from uqzoo.base.errors import InputError, did_you_mean, listed
from uqzoo.findings import prediction, warn
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.thinning import thinned

_JOINT_ROWS = 1500
_MEAN_ROWS = 12_000
_DESIGNS = 6
_DRAWS = 400
_MOSTLY_INSIDE = 0.2


def sobol(fit: ModelAverage, inputs: Mapping[str, Any], level: float, seed: int) -> pd.DataFrame:
    """See `Predictor.sensitivity`."""
    varied, fixed = _checked(fit, inputs)
    rng = np.random.default_rng(seed)
    few = fit.sketch()
    few = few.with_members([thinned(member, 200) for member in few.members.values()])
    small = _design(varied, fixed, _JOINT_ROWS, rng)
    draws = fit.function_draws(small, _DRAWS, seed)
    draws = np.log(draws) if _is_logged(fit) else draws
    moves = [_indices(draw, len(varied)) for draw in draws] - _indices(draws.mean(0), len(varied))
    large = [
        _indices(_mean(few, _design(varied, fixed, _MEAN_ROWS, rng)), len(varied))
        for _ in range(_DESIGNS)
    ]
    error = np.std(large, axis=0, ddof=1) / np.sqrt(_DESIGNS)
    each = np.mean(large, axis=0) + moves + error * rng.standard_t(_DESIGNS - 1, moves.shape)
    ends = np.clip(np.quantile(each, [0.5, (1 - level) / 2, (1 + level) / 2], axis=0), 0, 1)
    table = pd.DataFrame(
        {
            f"{kind}{end}": ends[place, row]
            for row, kind in enumerate(("first", "total"))
            for place, end in enumerate(("", "_lower", "_upper"))
        },
        index=pd.Index(list(varied), name="input"),
    )
    if (outside := float(fit.outside(small).mean())) > _MOSTLY_INSIDE:
        warn(prediction.sobol_extrapolation(outside), stacklevel=3)
    scale = "log" if _is_logged(fit) else "original"
    problems = " ".join(fit.sampling_problems)
    table.attrs = {"level": level, "scale": scale, "outside": outside, "problems": problems}
    return table


def _is_logged(fit: ModelAverage) -> bool:
    return fit.data.schema.logged and fit.measure == "variance"


def _checked(fit: ModelAverage, inputs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The inputs that vary, and the values of all other columns."""
    if not isinstance(inputs, Mapping):
        raise InputError("inputs must be a dict, such as {'a': scipy.stats.uniform(0, 1)}.")
    schema = fit.data.schema
    given = {str(k): value for k, value in inputs.items() if str(k) not in schema.constants}
    if unknown := [name for name in given if name not in (*schema.names, *schema.extras)]:
        name = unknown[0]
        raise InputError(f"The fit has no input {name!r}. {did_you_mean(name, schema.names)}")
    if lacking := [column.name for column in schema.columns if column.name not in given]:
        raise InputError(f"Give {listed(lacking)} a distribution too, or one value to hold it at.")
    varied = {
        k: v for k, v in given.items() if hasattr(v, "ppf") or hasattr(v, "icdf") or np.ndim(v)
    }
    if not varied or any(np.ndim(value) and not len(value) for value in varied.values()):
        raise InputError("An input needs a distribution, or a list with values in it. Give one.")
    for column in schema.columns:  # imputing a mistyped level would give its input an index of 0
        if column.kind == "text" and not hasattr(given[column.name], "ppf"):
            column.encode(pd.Series(given[column.name]))
    usual: dict[Any, Any] = {each.name: "(any)" for each in schema.factors} | {
        schema.observation.exposure_column: 1.0,
        schema.observation.trials_column: 1.0,
    }
    return varied, {k: v for k, v in {**usual, **given}.items() if k and k not in varied}


def _design(
    varied: Mapping[str, Any], fixed: Mapping[str, Any], rows: int, rng: np.random.Generator
) -> pd.DataFrame:
    """A, B, and then A with each input from B, in at most about so many `rows`."""
    size = len(varied)
    points = qmc.Sobol(2 * size, rng=rng).random_base2(max(int(np.log2(rows / (size + 2))), 4))
    a, b = np.split(np.clip(points, 1e-9, 1 - 1e-9), 2, axis=1)
    units = np.vstack([a, b, *(np.where(own, b, a) for own in np.eye(size, dtype=bool))])
    columns = {}
    for (name, given), u in zip(varied.items(), units.T, strict=True):
        quantile = getattr(given, "ppf", getattr(given, "icdf", None))
        columns[name] = (
            quantile(u) if quantile else pd.Series(given).array[(u * len(given)).astype(int)]
        )
    return pd.DataFrame(columns).assign(**fixed)


def _mean(fit: ModelAverage, X: pd.DataFrame) -> Array:
    """The posterior mean of the function, with a last axis for any classes."""
    if fit.data.n_classes:
        return fit.predict(X).proba()
    predictive = fit.predict(X, noise=False)
    if predictive.partly_logged:  # as the function's draws are mixed
        each = [
            (m.data.schema.logged, _mean(ModelAverage({n: m}), X)) for n, m in fit.members.items()
        ]
        return np.asarray(fit.shares @ [np.exp(f) if logged else f for logged, f in each])
    return (predictive.log_scale() if predictive.logged else predictive).mean()


def _indices(values: Array, size: int) -> Array:
    """2 x inputs. The variances of several outputs are summed."""
    blocks = values.reshape(size + 2, len(values) // (size + 2), -1)
    blocks = blocks - blocks[:2].mean(axis=(0, 1))
    a, b = blocks[:2]
    changes = blocks[2:] - blocks[0]
    variance = max((a**2 + b**2).sum() / 2, 1e-300)
    return np.array([(b * changes).sum(axis=(1, 2)), (changes**2).sum(axis=(1, 2)) / 2]) / variance
