"""Likelihood families: how y arises from a model's function f. Every model shares them.

The families, one to a file, are `gaussian`, `student`, `counts`, `categorical` and
`normal_mixture`. They are built from what is in `shared`. Three files draw on them: `registry`
names them, `censoring` wraps one for censored rows, and `dispatch` picks one within a kernel.
"""

from uqzoo.families.registry import FAMILIES, family_named, is_gaussian, likelihood_of, register
from uqzoo.families.shared.base import Likelihood
from uqzoo.families.shared.location_scale import LocationScale

__all__ = [
    "FAMILIES",
    "Likelihood",
    "LocationScale",
    "family_named",
    "is_gaussian",
    "likelihood_of",
    "register",
]
