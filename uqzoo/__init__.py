"""uqzoo: Bayesian models that say how far to trust a prediction.

The models are in `uqzoo.models`. Names here load on first use, which keeps `import uqzoo` quick.
"""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from uqzoo.errors import InputError, SamplingError, TrustWarning

if TYPE_CHECKING:
    from uqzoo.blending import Blend, blend
    from uqzoo.comparison import compare
    from uqzoo.diagnostics.calibration import calibration
    from uqzoo.diagnostics.report import report
    from uqzoo.external import decompose
    from uqzoo.fit import Fit
    from uqzoo.inference.external import bridge_evidence
    from uqzoo.model import Model
    from uqzoo.models.degrees import compare_degrees
    from uqzoo.priors import Prior
    from uqzoo.storage import load

__version__ = version("uqzoo")
__all__ = [
    "Blend",
    "Fit",
    "InputError",
    "Model",
    "Prior",
    "SamplingError",
    "TrustWarning",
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
    "Blend": "uqzoo.blending",
    "blend": "uqzoo.blending",
    "bridge_evidence": "uqzoo.inference.external",
    "calibration": "uqzoo.diagnostics.calibration",
    "compare": "uqzoo.comparison",
    "compare_degrees": "uqzoo.models.degrees",
    "decompose": "uqzoo.external",
    "load": "uqzoo.storage",
    "report": "uqzoo.diagnostics.report",
    "Fit": "uqzoo.fit",
    "Model": "uqzoo.model",
    "Prior": "uqzoo.priors",
}


def __getattr__(name: str) -> Any:
    if name in ("models", "diagnostics", "estimators"):
        return import_module(f"uqzoo.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'uqzoo' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "models"]
