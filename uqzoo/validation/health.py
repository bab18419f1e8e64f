"""Whether a fit's numbers can be trusted."""

from dataclasses import dataclass, field

from uqzoo.base.arrays import count
from uqzoo.data.training import MIN_ROWS
from uqzoo.findings import Finding, distinct, fitting, messages
from uqzoo.inference.convergence import Convergence
from uqzoo.posterior import correlated_effects
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.validation.grading import Grade, Verdict, current_verdict
from uqzoo.validation.loo_repair import repaired_loo
from uqzoo.validation.schemes.training_rows import left_out_by


@dataclass(frozen=True, kw_only=True, repr=False)
class Health(Convergence):
    """A fit's `grade`, with `ok` for its sampling, `loo_ok` for LOO, and `problems` in words.

    `ok` needs r-hat of at most 1.01, bulk and tail ESS of at least 400, E-BFMI above 0.3 and under
    0.5% divergent draws. `notes` are worth knowing but are not faults. `findings` has all of
    these as values.

    Attributes
    ----------
    r_hat, ess_bulk, ess_tail, divergent, bfmi
        The worst of each, where there are chains.
    high_k
        The number of rows whose Pareto k is too high.

    References
    ----------
    Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Rank-normalization, folding, and
    localization: an improved R-hat for assessing convergence of MCMC.

    Examples
    --------
    >>> fit.health.grade, fit.health.ok, fit.health.problems
    ('sound', True, ())
    """

    verdict: Verdict = field(default_factory=Verdict)
    high_k: int = 0
    loo_findings: tuple[Finding, ...] = ()
    remarks: tuple[Finding, ...] = ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        """Everything that was found, the worst first. Each has a `code` and a `message`.

        A fault of the sampling or of LOO that does not lower the grade has the severity
        `"warning"`.
        """
        graded = self.verdict.findings
        problems = self.sampling_findings
        # An old file's verdict states any fault of its LOO, but only as a sentence.
        if not any(finding.code == "saved_remark" for finding in graded):
            problems += self.loo_findings
        excused = [
            problem if problem.severity == "note" else problem.with_severity("warning")
            for problem in problems
            if all(problem.with_severity(finding.severity) != finding for finding in graded)
        ]
        return distinct([*graded, *excused, *self.remarks])

    @property
    def loo_problems(self) -> tuple[str, ...]:
        """Each problem with LOO, and its remedy."""
        return messages(self.loo_findings)

    @property
    def notes(self) -> tuple[str, ...]:
        """What is worth knowing, but is no fault."""
        return messages(self.remarks)

    @property
    def grade(self) -> Grade:
        """`"sound"`, `"caution"` or `"unusable"`."""
        return self.verdict.grade

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why the grade is not `"sound"`, each with its remedy."""
        return self.verdict.reasons

    @property
    def loo_ok(self) -> bool:
        """Whether importance-sampled LOO is reliable."""
        return not self.loo_problems

    @property
    def problems(self) -> tuple[str, ...]:
        """Each problem with the sampling or with LOO, and its remedy."""
        return self.sampling_problems + self.loo_problems

    def __repr__(self) -> str:
        lines = [f"- {line}" for line in self.reasons + self.notes]
        return "\n".join(
            [f"Health(grade={self.grade!r}, ok={self.ok}, loo_ok={self.loo_ok})", *lines]
        )


def health_of(posterior: Posterior) -> Health:
    """The health of a single fit."""
    if len(posterior.data) < MIN_ROWS:
        unchecked = Verdict((fitting.prior_only(len(posterior.data)),))
        return Health(**vars(posterior.convergence), verdict=unchecked)
    if posterior.data.has_fractions:
        unchecked = Verdict((*posterior.sampling_findings, fitting.weighted_rows()))
        return Health(**vars(posterior.convergence), verdict=unchecked)
    verdict = current_verdict(ModelAverage({"": posterior}))  # first, since it may refit
    loo = repaired_loo(posterior)
    remarks = [fitting.model_note(text) for text in posterior.plan.notes]
    remarks += [finding for finding in loo.findings if finding.severity == "note"]
    remarks += [finding for finding in posterior.findings if finding.severity != "caution"]
    remarks += correlated_effects.findings(posterior.data, posterior.draws)
    remarks += left_out_by(posterior)
    drawn = posterior.memory.get("drawn", 0)
    if drawn > count(posterior.draws):
        remarks.append(fitting.thinned(count(posterior.draws), drawn))
    return Health(
        **{**vars(posterior.convergence), "sampling_findings": posterior.sampling_findings},
        high_k=int(loo.scores.doubtful.sum()),
        loo_findings=loo.problems,
        remarks=tuple(remarks),
        verdict=verdict,
    )
