"""Likelihood families: how y arises from a model's function f. Every model shares them.

Each family has a file, and is built from what is in `shared`. Three files are no family: `registry`
names them, `censoring` wraps one for censored rows, and `dispatch` calls one from a model's kernel.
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
