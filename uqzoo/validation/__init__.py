"""How good a fit is: folds, LOO, refits, calibration and weights."""

from uqzoo.validation.holding import held_out

__all__ = ["held_out"]
