"""Every plot of the report, as a function that returns a matplotlib `Figure`.

The figures are made without pyplot: they need no display, and neither read nor change any global
setting. Save one with `figure.savefig(path)`. Names here load on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uqzoo.diagnostics.plots.chains import plot_chains, plot_energy, plot_pareto_k
    from uqzoo.diagnostics.plots.checks import (
        plot_coverage,
        plot_held_out,
        plot_pit,
        plot_reliability,
        plot_rootogram,
    )
    from uqzoo.diagnostics.plots.ensemble import plot_bias, plot_bias_map, plot_densities, plot_warp
    from uqzoo.diagnostics.plots.groups import plot_effects
    from uqzoo.diagnostics.plots.influence import plot_input_effect, plot_sensitivity
    from uqzoo.diagnostics.plots.maps import plot_decision_regions, plot_uncertainty_map
    from uqzoo.diagnostics.plots.predictions import (
        plot_decomposition,
        plot_epistemic_split,
        plot_fit,
    )
    from uqzoo.diagnostics.plots.priors import plot_prior_predictive, plot_prior_sensitivity
    from uqzoo.diagnostics.plots.ranking import (
        plot_comparison,
        plot_likelihood_peak,
        plot_occam,
        plot_weights,
    )

__all__ = [
    "plot_bias",
    "plot_bias_map",
    "plot_chains",
    "plot_comparison",
    "plot_coverage",
    "plot_decision_regions",
    "plot_decomposition",
    "plot_densities",
    "plot_effects",
    "plot_energy",
    "plot_epistemic_split",
    "plot_fit",
    "plot_held_out",
    "plot_input_effect",
    "plot_likelihood_peak",
    "plot_occam",
    "plot_pareto_k",
    "plot_pit",
    "plot_prior_predictive",
    "plot_prior_sensitivity",
    "plot_reliability",
    "plot_rootogram",
    "plot_sensitivity",
    "plot_uncertainty_map",
    "plot_warp",
    "plot_weights",
]

_MODULES = (
    "predictions",
    "maps",
    "checks",
    "chains",
    "priors",
    "ranking",
    "ensemble",
    "groups",
    "influence",
)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'uqzoo.diagnostics' has no attribute {name!r}")
    modules = (import_module(f"uqzoo.diagnostics.plots.{module}") for module in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
