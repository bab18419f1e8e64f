"""Labelling the parts of an uncertainty."""

import numpy as np
import xarray as xr

from uqzoo.findings import prediction, warn
from uqzoo.predictive.mixture import Parts


def as_dataset(parts: Parts, measure: str, unit: str) -> xr.Dataset:
    """The parts and their total, over `obs`."""
    terms = {"total": parts["aleatoric"] + parts["epistemic"], **parts}
    coords = {"obs": ("obs", np.arange(len(terms["total"])))}
    ceiling = terms.pop("near_ceiling", None)
    if ceiling is not None:
        coords["near_ceiling"] = ("obs", ceiling)
        if ceiling.any():
            warn(prediction.entropy_ceiling(int(ceiling.sum())), stacklevel=3)
    divisor = np.log(2) if (measure, unit) == ("entropy", "bits") else 1.0
    return xr.Dataset(
        {name: ("obs", values / divisor) for name, values in terms.items()},
        coords=coords,
        attrs={"measure": measure, "unit": unit if measure == "entropy" else "squared"},
    )
