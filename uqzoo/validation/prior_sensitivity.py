"""Power-scaling: how far a posterior moves when its prior or its likelihood is strengthened."""

from collections.abc import Mapping
from itertools import product
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from uqzoo.base.arrays import Array, Draws, count, some_rows
from uqzoo.base.parallel import serial_blas
from uqzoo.contract.form import program_of
from uqzoo.findings import Finding, calibration
from uqzoo.posterior.posterior import Posterior

#: Above this, a posterior is sensitive to power-scaling (Kallioinen et al., 2024).
SENSITIVE = 0.05
_ROWS = 40
_FEWEST_DRAWS = 100
_MOST_PARAMETERS = 60
_POWERS = (0.99, 1.01)
#: The width of the coefficients' prior is meant to lean on its own. Any harm shows in theirs.
_OF_THE_PRIOR = ("w_scale",)


@runtime_checkable
class _HasLikelihood(Protocol):
    """A closed form that gives the log likelihood of all the rows, up to a constant."""

    def log_likelihood(self, draws: Draws) -> Array: ...


def has_chains(fit: Posterior) -> bool:
    """Whether the draws come from Markov chains, with the sampler's statistics."""
    return fit.settings.method == "nuts" and "energy" in fit.trace.children.get("sample_stats", ())


def has_only_nuisances(fit: Posterior) -> bool:
    """Whether no parameter means anything by itself, as with a network's weights."""
    return set(fit.parameters) <= set(fit.plan.nuisance)


def has_log_prior(fit: Posterior) -> bool:
    """Whether the densities that power-scaling needs came with the draws, or have a closed form."""
    if fit.settings.method == "exact":
        return count(fit.draws) >= _FEWEST_DRAWS and isinstance(_closed_form(fit), _HasLikelihood)
    return has_chains(fit) and "log_prior" in fit.trace


def _closed_form(fit: Posterior) -> Any:
    with serial_blas():
        return fit.model.closed_form(fit.data)


def _log_densities(fit: Posterior) -> tuple[Mapping[str, Any], Array]:
    """As chains x draws: each variable's log prior, and the log likelihood of all the rows."""
    if fit.settings.method != "exact":
        # A GP's pointwise terms are leave-one-out terms, and do not sum to its likelihood.
        likelihood = fit.trace["sample_stats"].dataset["joint_log_likelihood"].values
        return dict(fit.trace["log_prior"].items()), likelihood
    from uqzoo.inference.density.log_density import Density

    density = Density(small_program(fit))
    priors = density.log_priors(density.points(fit.draws))[0]
    shape = (fit.trace["posterior"].sizes["chain"], -1)
    likelihood = _closed_form(fit).log_likelihood(fit.draws)
    return {name: v.reshape(shape) for name, v in priors.items()}, likelihood.reshape(shape)


def scalars(fit: Posterior) -> dict[str, Array]:
    """Each element of the parameters worth showing, as chains x draws."""
    found = {}
    for name in fit.parameters:
        values = fit.trace["posterior"].dataset[name]
        labels = product(*(values[dim].values for dim in values.dims[2:]))
        flat = np.moveaxis(values.values.reshape(*values.shape[:2], -1), 2, 0)
        for label, draws in zip(labels, flat, strict=True):
            found[f"{name}[{', '.join(map(str, label))}]" if label else name] = draws
    return found


def small_program(fit: Posterior) -> Any:
    """The fit's PyMC program on a few rows, which is enough to follow its priors."""
    rows = fit.data.take(some_rows(len(fit.data), _ROWS))
    if not fit.plan.integrated:
        return program_of(fit.model, rows)
    from uqzoo.contract.textbook import Textbook

    return Textbook.of(fit.model, rows)  # only the plain form of such a program can draw y


def scaled_priors(fit: Posterior) -> list[str]:
    """The free variables that are shown, or that a shown parameter is computed from.

    That leaves out the coefficients beneath a hierarchy. Scaling their prior would only rescale
    the amplitude above them.
    """
    from pytensor.graph.traversal import ancestors

    program = small_program(fit)
    shown = [program[name] for name in fit.parameters if name in program.named_vars]
    reached = set(ancestors(shown, program.free_RVs))
    names = [variable.name for variable in program.free_RVs if variable in reached]
    return [name for name in names if name not in fit.plan.pooled]


def sensitivity(fit: Posterior) -> pd.DataFrame:
    """ArviZ's sensitivity to the `prior` and the `likelihood`, greatest first. It is remembered."""
    if "prior_sensitivity" not in fit.memory:
        fit.memory["prior_sensitivity"] = _power_scaled(fit)
    return fit.memory["prior_sensitivity"]


def _power_scaled(fit: Posterior) -> pd.DataFrame:
    from arviz_stats.base import array_stats

    draws = scalars(fit)
    moving = [
        name for name, values in draws.items() if np.ptp(values) > 0 and name not in _OF_THE_PRIOR
    ]
    # Scalars come first, so that a long vector does not crowd them out.
    names = sorted(moving, key=lambda name: name not in fit.parameters)[:_MOST_PARAMETERS]
    priors, likelihood = _log_densities(fit)
    densities: dict[str, Any] = {
        "prior": np.sum([priors[name] for name in scaled_priors(fit)], axis=0),
        "likelihood": likelihood,
    }
    result = pd.DataFrame(0.0, names, list(densities))
    for part, density in densities.items():
        if np.ptp(density) > 0:  # a flat prior has no power to scale
            logs = [array_stats.power_scale_lw(density, power, axis=(0, 1)) for power in _POWERS]
            lower, upper = (np.exp(log - log.max()) for log in logs)
            result[part] = [
                array_stats.power_scale_sense(draws[name], lower, upper, *_POWERS) for name in names
            ]
    return result.sort_values("prior", ascending=False)


def findings(fit: Posterior) -> list[Finding]:
    """The parameters that lean on their priors, where that can be checked.

    Chains in separate modes cannot tell: reweighting moves their shares, which mean nothing.
    """
    if not has_log_prior(fit) or has_only_nuisances(fit) or fit.convergence.separate_modes:
        return []
    moved = sensitivity(fit) >= SENSITIVE
    kinds = {
        calibration.prior_conflict: moved["prior"] & moved["likelihood"],
        calibration.prior_dominates: moved["prior"] & ~moved["likelihood"],
    }
    return [kind(list(moved.index[hit])) for kind, hit in kinds.items() if hit.any()]
