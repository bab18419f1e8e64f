"""The zoo. Each model is an immutable specification with `build` and `fit`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uqzoo.models.bne.model import BNE
    from uqzoo.models.bnn.model import BNN
    from uqzoo.models.deep.batch_ensemble import BatchEnsemble
    from uqzoo.models.deep.deep_ensemble import DeepEnsemble
    from uqzoo.models.deep.deep_gp import DeepGP
    from uqzoo.models.deep.deep_kernel import DeepKernel
    from uqzoo.models.deep.dropout import Dropout
    from uqzoo.models.deep.prior_network import PriorNetwork
    from uqzoo.models.gp.model import GP
    from uqzoo.models.linear.model import Linear
    from uqzoo.models.linear.polynomial import Polynomial
    from uqzoo.models.mle.model import MLE

__all__ = [
    "BNE",
    "BNN",
    "GP",
    "MLE",
    "BatchEnsemble",
    "DeepEnsemble",
    "DeepGP",
    "DeepKernel",
    "Dropout",
    "Linear",
    "Polynomial",
    "PriorNetwork",
]
#: The modules of those that have no package to themselves.
_HOMES = {
    "BatchEnsemble": "deep.batch_ensemble",
    "DeepEnsemble": "deep.deep_ensemble",
    "DeepGP": "deep.deep_gp",
    "DeepKernel": "deep.deep_kernel",
    "Dropout": "deep.dropout",
    "Polynomial": "linear.polynomial",
    "PriorNetwork": "deep.prior_network",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'uqzoo.models' has no attribute {name!r}")
    home = _HOMES.get(name, f"{name.lower()}.model")
    return getattr(import_module(f"uqzoo.models.{home}"), name)


def __dir__() -> list[str]:
    return __all__
