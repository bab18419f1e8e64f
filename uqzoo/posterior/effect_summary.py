"""What a fit has learnt of each level of its effects."""

import numpy as np
import pandas as pd

from uqzoo.base.errors import InputError
from uqzoo.base.parallel import serial_blas
from uqzoo.posterior.posterior import Posterior


def summary(fit: Posterior, level: float) -> pd.DataFrame:
    """See `Fit.effects`."""
    data = fit.data
    if not data.schema.effects:
        raise InputError("This fit has no effects. Name some columns, as in Linear(effects=[...]).")
    with serial_blas():
        draws = fit.model.effect_draws(data, fit.draws)
    terms = fit.model.effect_terms(data)
    owned = zip(terms.names, terms.owners, strict=True)
    labels = [(name, label) for name, k in owned for label in data.schema.effects[k].levels]
    index = pd.MultiIndex.from_tuples(labels, names=["effect", "level"])
    if draws.ndim == 3:  # only differences between the classes have a meaning
        draws = draws - draws.mean(axis=2, keepdims=True)
        labels = [(*label, name) for label in labels for name in data.schema.logits]  # type: ignore[misc]
        index = pd.MultiIndex.from_tuples(labels, names=["effect", "level", "class"])
    table = draws.reshape(len(draws), -1)
    weight = data.weight if data.is_weighted else None
    pairs = zip(data.levels.T[terms.owners], terms.sizes, strict=True)
    sizes = np.concatenate([np.bincount(codes, weight, size) for codes, size in pairs])
    lower, upper = np.quantile(table, [(1 - level) / 2, (1 + level) / 2], axis=0)
    columns = {"mean": table.mean(axis=0), "sd": table.std(axis=0), "lower": lower, "upper": upper}
    result = pd.DataFrame({"rows": np.repeat(sizes, len(index) // len(sizes)), **columns}, index)
    result.attrs["problems"] = " ".join(fit.sampling_problems)
    return result
