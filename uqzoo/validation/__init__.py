"""How good a fit is: folds, LOO, refits, calibration and weights."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name != "held_out":
        raise AttributeError(f"module 'uqzoo.validation' has no attribute {name!r}")
    return import_module("uqzoo.validation.holding").held_out
