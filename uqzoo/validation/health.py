"""Whether a fit's numbers can be trusted."""

from dataclasses import asdict, dataclass, field

from uqzoo.base.arrays import count
from uqzoo.base.errors import counted
from uqzoo.data.training import MIN_ROWS
from uqzoo.inference.convergence import Convergence
from uqzoo.posterior import correlated_effects
from uqzoo.posterior.model_average import ModelAverage
from uqzoo.posterior.posterior import Posterior
from uqzoo.validation.grading import Grade, Verdict, standing
from uqzoo.validation.refits import leaving


@dataclass(frozen=True, kw_only=True, repr=False)
class Health(Convergence):
    """A fit's `grade`, with `ok` for its sampling, `loo_ok` for LOO, and `problems` in words.

    `ok` needs r-hat of at most 1.01, bulk and tail ESS of at least 400, E-BFMI above 0.3 and under
    0.5% divergent draws. `notes` are worth knowing but are not faults.
    """

    verdict: Verdict = field(default_factory=Verdict)
    high_k: int = 0
    loo_problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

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
        few = (
            f"With {counted(len(posterior.data), 'row')}, nothing checks it: it rests on your "
            "priors."
        )
        return Health(**asdict(posterior.convergence), verdict=Verdict(caution=(few,)))
    verdict = standing(ModelAverage({"": posterior}))  # first, since it may refit
    state = leaving(posterior)
    found = [finding.text for finding in posterior.findings if finding.weight != "doubt"]
    found += correlated_effects.notes(posterior.data, posterior.draws)
    if (drawn := posterior.memory.get("drawn", 0)) > (kept := count(posterior.draws)):
        found.append(
            f"It keeps {kept:,} of its {drawn:,} draws. Its sampling checks, LOO and evidence "
            "used them all. uqzoo run --thorough keeps every draw."
        )
    return Health(
        **{**asdict(posterior.convergence), "sampling_problems": posterior.sampling_problems},
        high_k=int(state.scores.doubtful.sum()),
        loo_problems=state.problems,
        notes=(*posterior.plan.notes, *state.notes, *found),
        verdict=verdict,
    )
