"""uqzoo: Bayesian models that say how far to trust a prediction.

The models are in `uqzoo.models`. Names here load on first use, which keeps `import uqzoo` quick.
"""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from uqzoo.base.errors import InputError, SamplingError, TrustWarning

if TYPE_CHECKING:
    from uqzoo.api.advice import answer
    from uqzoo.api.blend import Blend, blend
    from uqzoo.api.comparison import compare
    from uqzoo.api.fit import Fit
    from uqzoo.api.foreign_draws import decompose
    from uqzoo.api.model import Model
    from uqzoo.contract.priors import Prior
    from uqzoo.diagnostics.report.writing import report
    from uqzoo.inference.pymc_evidence import bridge_evidence
    from uqzoo.loading import load
    from uqzoo.models.linear.degrees import compare_degrees
    from uqzoo.validation.calibration import calibration

__version__ = version("uqzoo")
__all__ = [
    "Blend",
    "Fit",
    "InputError",
    "Model",
    "Prior",
    "SamplingError",
    "TrustWarning",
    "answer",
    "blend",
    "bridge_evidence",
    "calibration",
    "compare",
    "compare_degrees",
    "decompose",
    "load",
    "report",
]

_HOMES = {
    "answer": "uqzoo.api.advice",
    "Blend": "uqzoo.api.blend",
    "blend": "uqzoo.api.blend",
    "bridge_evidence": "uqzoo.inference.pymc_evidence",
    "calibration": "uqzoo.validation.calibration",
    "compare": "uqzoo.api.comparison",
    "compare_degrees": "uqzoo.models.linear.degrees",
    "decompose": "uqzoo.api.foreign_draws",
    "load": "uqzoo.loading",
    "report": "uqzoo.diagnostics.report.writing",
    "Fit": "uqzoo.api.fit",
    "Model": "uqzoo.api.model",
    "Prior": "uqzoo.contract.priors",
}
_MODULES = ("models", "diagnostics", "estimators", "model", "predictive", "storage", "validation")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"uqzoo.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'uqzoo' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "models"]
