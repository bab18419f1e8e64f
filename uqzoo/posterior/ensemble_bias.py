"""Where and how the simplest of a fit's nested models is wrong."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from uqzoo.base.arrays import Array, chunks, thin
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import serial_blas
from uqzoo.posterior import prediction
from uqzoo.posterior.posterior import Posterior
from uqzoo.predictive.distribution import check_level
from uqzoo.predictive.families import Shaped

_DRAWS = 1000
_ROWS = 500


def has_shape(fit: Posterior) -> bool:
    """Whether the model learns the shape of its noise."""
    row = fit.data.take(np.arange(1))
    return isinstance(fit.model.components(fit.data, thin(fit.draws, 1), row), Shaped)


def _constant_sd(fit: Posterior) -> float:
    """The noise of the richest nested model whose noise is constant.

    The weights alone would book a wrong mean as noise, and so blame the wrong cause.
    """
    if not fit.nested:
        raise InputError("Only a BNE with delta or warp has nested models to measure bias against.")
    constant = [part for part in fit.nested.values() if not has_shape(part)]
    return float(np.median(constant[-1].draws["noise_sd"]))


def _summary(name: str, values: Array, level: float) -> dict[str, Array]:
    lower, upper = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=-1)
    return {name: values.mean(axis=-1), f"{name}_lower": lower, f"{name}_upper": upper}


def _dataset(
    fit: Posterior, X: Any, level: float, summarise: Any, dims: tuple[str, ...]
) -> xr.Dataset:
    check_level(level)
    rows = fit.data.schema.encode(X)
    draws = thin(fit.draws, _DRAWS)
    with serial_blas():
        pieces = [
            summarise(prediction.components(fit.model, fit.data, draws, rows.take(index)), index)
            for index in chunks(len(rows), _ROWS)
        ]
    return xr.Dataset(
        {name: (dims, np.concatenate([piece[name] for piece in pieces])) for name in pieces[0]},
        coords={
            "obs": np.arange(len(rows)),
            "outside": ("obs", fit.outside(rows)),
        },
        attrs={
            "level": level,
            "scale": fit.data.schema.observation.transform or "original",
            "problems": " ".join(fit.sampling_problems),
        },
    )


def bias(fit: Posterior, X: Any, level: float) -> xr.Dataset:
    """See `Fit.bias`.

    The ensemble is that of the weights-only fit. The full fit's own weights describe the median,
    so under skewed noise they would show a bias where the mean is right.
    """
    constant = _constant_sd(fit)
    classic = next(iter(fit.nested.values())).predictive(fit.data.schema.encode(X))
    ensemble = classic.chunked.collect(lambda chunk: getattr(chunk, "inner", chunk).mean())

    def summarise(parts: Any, index: Array) -> dict[str, Array]:
        noise, latent = parts.variances()
        scores = np.random.default_rng(0).standard_normal(parts.loc.shape[1])
        error = parts.mean() + np.sqrt(latent) * scores - ensemble[index, None]
        skewness = parts.skewness() if isinstance(parts, Shaped) else np.zeros(error.shape)
        return {
            **_summary("mean", error, level),
            "p_positive": (error > 0).mean(axis=1),
            **_summary("sd_ratio", np.broadcast_to(np.sqrt(noise) / constant, error.shape), level),
            **_summary("skewness", skewness, level),
        }

    return _dataset(fit, X, level, summarise, ("obs",))


def warp(fit: Posterior, X: Any, level: float) -> xr.Dataset:
    """See `Fit.warp`."""
    constant = _constant_sd(fit)
    grid = np.linspace(0.005, 0.995, 67)

    def summarise(parts: Any, index: Array) -> dict[str, Array]:
        each = [_summary("G", parts.cdf(parts.loc + constant * ndtri(u)), level) for u in grid]
        return {name: np.column_stack([at[name] for at in each]) for name in each[0]}

    return _dataset(fit, X, level, summarise, ("obs", "u")).assign_coords(u=grid)
