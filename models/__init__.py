"""The zoo. Each model is an immutable specification with `build` and `fit`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uqzoo.models.bne.model import BNE
    from uqzoo.models.bnn.model import BNN
    from uqzoo.models.gp.model import GP
    from uqzoo.models.linear.model import Linear
    from uqzoo.models.linear.polynomial import Polynomial
    from uqzoo.models.mle.model import MLE

__all__ = ["BNE", "BNN", "GP", "MLE", "Linear", "Polynomial"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'uqzoo.models' has no attribute {name!r}")
    home = "linear.polynomial" if name == "Polynomial" else f"{name.lower()}.model"
    return getattr(import_module(f"uqzoo.models.{home}"), name)


def __dir__() -> list[str]:
    return __all__
