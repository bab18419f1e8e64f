"""uqzoo: Bayesian models that say how far to trust a prediction.

The models are in `uqzoo.models`. Names here load on first use, which keeps `import uqzoo` quick.
"""

from importlib.metadata import version

import lazy_loader

from uqzoo.base.home import redirect_libraries

redirect_libraries()  # before anything imports them

__version__ = version("uqzoo")
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# A star import leaves the modules out, since `model` and `models` are often the user's own names.
_MODULES = {"diagnostics", "estimators", "model", "models", "predictive", "storage", "validation"}
__all__ = [name for name in _names if name not in _MODULES]
