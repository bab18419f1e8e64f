"""Each term of an additive model at some rows, and the variance that it brings."""

import numpy as np
import xarray as xr

from uqzoo.base.arrays import Array, chunks, count, select
from uqzoo.base.errors import InputError
from uqzoo.base.parallel import serial_blas
from uqzoo.data.rows import Rows
from uqzoo.posterior import prediction
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior

#: A variance from so many independent draws has a relative error of 3%.
_DRAWS = 2000
#: The most values of all terms that are held at once.
_MOST_VALUES = 20_000_000


def with_terms(fit: ModelAverage) -> Posterior:
    """The posterior, if it is that of one model whose function is a sum of terms."""
    if fit.only is None:
        raise InputError("A blend has no terms of its own. Use its Additive member.")
    if not fit.only.model.terms(fit.only.data):
        raise InputError(f"{type(fit.only.model).__name__} is not a sum of terms. Fit Additive.")
    return fit.only


def term_draws(fit: Posterior, rows: Rows, size: int, seed: int = 0) -> dict[str, Array]:
    """By term, rows x `size` draws, and any classes. Those are centred, as only contrasts count."""
    draws = select(fit.draws, np.arange(size) * count(fit.draws) // size)
    with serial_blas():
        terms = prediction.by_term(fit.model, fit.data, draws, rows, np.random.default_rng(seed))
    if fit.data.n_logits <= 2:
        return terms
    centring = np.eye(fit.data.n_logits)[1:] - 1 / fit.data.n_logits
    return {name: against_first @ centring for name, against_first in terms.items()}


def decomposition(fit: Posterior, rows: Rows, seed: int) -> xr.Dataset:
    """See `Predictor.decompose_terms`."""
    names = list(dict.fromkeys(["intercept", *fit.model.terms(fit.data)]))
    classes = fit.data.schema.logits if fit.data.n_logits > 2 else ()
    mean = np.zeros((len(rows), len(names), len(classes) or 1))
    variance = np.zeros(mean.shape)
    total = np.zeros(len(rows))
    size = max(_MOST_VALUES // (_DRAWS * mean.shape[1] * mean.shape[2]), 1)
    for index in chunks(len(rows), size):
        drawn = term_draws(fit, rows.take(index), _DRAWS, seed)
        terms = np.stack([np.atleast_3d(drawn[name]) for name in names], axis=1)
        mean[index] = terms.mean(axis=2)
        variance[index] = terms.var(axis=2)
        total[index] = terms.sum(axis=1).var(axis=1).sum(axis=1)
    means = (("obs", "term", "class"), mean) if classes else (("obs", "term"), mean[..., 0])
    return xr.Dataset(
        {
            "mean": means,
            "variance": (("obs", "term"), variance.sum(axis=2)),
            "shared": ("obs", total - variance.sum(axis=(1, 2))),
            "total": ("obs", total),
        },
        {"obs": np.arange(len(rows)), "term": names}
        | ({"class": list(classes)} if classes else {}),
    )
