"""The zoo. Each model is an immutable specification with `build` and `fit`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uqzoo.models.bne import BNE
    from uqzoo.models.bnn import BNN
    from uqzoo.models.gp import GP
    from uqzoo.models.linear import Linear
    from uqzoo.models.mle import MLE
    from uqzoo.models.polynomial import Polynomial

__all__ = ["BNE", "BNN", "GP", "MLE", "Linear", "Polynomial"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'uqzoo.models' has no attribute {name!r}")
    return getattr(import_module(f"uqzoo.models.{name.lower()}"), name)


def __dir__() -> list[str]:
    return __all__
