"""What does not lower a fit's grade, but should be known before its numbers are quoted."""

from uqzoo.findings import Finding, distinct, fitting
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.validation import prior_sensitivity
from uqzoo.validation.grading import Verdict
from uqzoo.validation.schemes import HeldOut

APPROXIMATIONS = {"laplace": "Laplace approximation", "advi": "ADVI approximation"}


def reservations(fit: ModelAverage, held: HeldOut, verdict: Verdict) -> tuple[Finding, ...]:
    """The faults that the `verdict` excuses, any approximation, and priors that matter."""
    graded = {finding.with_severity("warning") for finding in verdict.findings}
    faults = [found for found in fit.sampling_findings if found.severity != "note"]
    excused = [fault.with_severity("warning") for fault in (*faults, *held.problems)]
    members = fit.members.values()
    return distinct(
        [
            *(fault for fault in excused if fault not in graded),
            *fit.gathered([_approximation(member) for member in members]),
            *fit.gathered([prior_sensitivity.findings(member) for member in members]),
        ]
    )


def _approximation(fit: Posterior) -> list[Finding]:
    k = fit.convergence.approximation_k
    if fit.settings.method not in APPROXIMATIONS or fit.sampling_findings or k is None:
        return []
    return [fitting.approximate_posterior(APPROXIMATIONS[fit.settings.method], k)]
