"""Every plot of the report, as a function that returns a matplotlib `Figure`.

The figures are made without pyplot: they need no display, and neither read nor change any global
setting. Save one with `figure.savefig(path)`. Names here load on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
