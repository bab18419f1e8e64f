"""How good a fit is: folds, LOO, refits, calibration and weights."""

from uqzoo.validation.holdout import held_out

__all__ = ["held_out"]
