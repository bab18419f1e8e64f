"""Findings on whether the draws can be taken for the posterior."""

from uqzoo.base.audience import option
from uqzoo.findings.finding import Finding, Words, kind


@kind("caution")
def chain_stuck(parameter: str) -> Words:
    return Words(
        f"A chain did not move, or r-hat is undefined, for {parameter}. The draws are not from the "
        "posterior.",
        f"Raise {option('tune')}, and check that the priors suit the data's units.",
    )


@kind("caution")
def separate_modes(parameter: str, r_hat: float) -> Words:
    return Words(
        f"The chains sit in different modes (r-hat of {parameter} is up to {r_hat:.2f}).",
        "The predictions are an ensemble's, not the exact posterior's, and LOO and evidence are "
        "doubtful. Score it on held-out rows or by K-fold; more chains widen the ensemble.",
    )


@kind("caution")
def high_rhat(parameter: str, r_hat: float, limit: float) -> Words:
    return Words(
        f"The chains disagree: r-hat is {r_hat:.3f} for {parameter}, above {limit}.",
        f"Raise {option('tune')} and {option('draws')}; if it stays, the posterior has several "
        "modes, and needs firmer priors.",
    )


@kind("caution")
def low_ess(bulk: float, tail: float, needed: int, at_max_depth: float) -> Words:
    remedy = f"Raise {option('draws')}."
    if at_max_depth > 0.1:
        remedy += f" {at_max_depth:.0%} of the draws reached the limit on tree depth."
    return Words(
        f"There are too few effective draws: {bulk:.0f} in the bulk and {tail:.0f} in the tails, "
        f"where {needed} are needed.",
        remedy,
    )


@kind("caution")
def divergences(share: float) -> Words:
    return Words(
        f"{share:.1%} of the draws diverged, so part of the posterior may be missed.",
        f"Raise {option('tune')}, or use firmer priors or a simpler model.",
    )


@kind("caution")
def low_bfmi(bfmi: float, limit: float) -> Words:
    return Words(
        f"E-BFMI is {bfmi:.2f}, not above {limit}: the sampler struggles to reach the posterior's "
        "tails.",
        "Use firmer priors on the scale parameters.",
    )


@kind("caution")
def label_switching(parameter: str) -> Words:
    return Words(
        f"The chains give the mixture's components in different orders, so a summary of "
        f"{parameter!r} means nothing. The predictions agree.",
        "Order the components, as pm.distributions.transforms.ordered does.",
    )


@kind("note")
def predictions_converged() -> Words:
    return Words(
        "The predictions pass these checks, so only the parameters and the evidence are in doubt."
    )


@kind("caution")
def poor_approximation(method: str, pareto_k: float, limit: float) -> Words:
    return Words(
        f"Importance sampling does not support the {method} approximation: Pareto k is "
        f"{pareto_k:.2f}, above {limit}.",
        f"Its uncertainty may be far off. Use {option('method', 'nuts')}.",
    )


@kind("caution")
def nested_fit_problem(nested: str, cause: Finding) -> Words:
    return Words(
        f"In the nested fit {nested!r}, which the split of the uncertainty uses: {cause.problem}",
        cause.remedy,
    )


@kind("caution")
def saved_sampling_problem(text: str) -> Words:
    """A file of format 3 or earlier holds only the sentence."""
    return Words(text)
