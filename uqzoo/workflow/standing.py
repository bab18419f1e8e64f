"""What a run says between fits: the best answer so far, and what is still to come."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from uqzoo.api.answer_wording import amount
from uqzoo.api.fit import Fit
from uqzoo.base.errors import joined
from uqzoo.base.progress import set_status
from uqzoo.validation import baselines
from uqzoo.validation.schemes import HeldOut
from uqzoo.workflow.log import Log


@dataclass
class Standing:
    """Tells the error of each model that takes the lead, in the target's units."""

    log: Log
    leader: str | None = None
    _in_brief: str = ""

    def tell_scores(self, fits: Mapping[str, Fit], ranked: Mapping[str, HeldOut]) -> None:
        """Give the scores, which are `ranked` best first, and the error of a new leader."""
        shown = []
        for name, held in ranked.items():
            score = f"{name} {held.total:,.1f} ± {held.se:,.1f}"
            shown.append(f"{score} (unreliable)" if held.in_doubt else score)
        self.log.say(f"So far, by ELPD, best first and not yet graded: {', '.join(shown)}.")
        # An unreliable score is too kind, and its error would be so too.
        reliable = [name for name, held in ranked.items() if not held.in_doubt]
        candidates = reliable or ([] if self.leader else list(ranked))
        if candidates and candidates[0] != self.leader:
            self._tell_error(candidates[0], fits[candidates[0]], ranked[candidates[0]])

    def tell_outlook(self, names: Sequence[str], seconds: float) -> None:
        """List the models to come, with the time that they should take."""
        left = f"about {duration(seconds)} left"
        if names:
            self.log.say(f"To come: {joined(names)}, with {left}.")
        set_status(f"{self._in_brief}{', '.join(names) or 'the answer'} to come, {left}")

    def _tell_error(self, name: str, fit: Fit, held: HeldOut) -> None:
        errors = baselines.errors(fit.model_average, held)
        target = fit.data.schema.target
        if fit.classes:
            own = f"wrong {errors.own:.1%} of the time"
            found = f"{name} gets {target} {own}, against {errors.theirs:.1%}"
        else:
            own = f"off by {amount(errors.own)}"
            found = f"{name} is typically {own} in {target}, against {amount(errors.theirs)}"
        opening = "A better answer" if self.leader else "A first answer"
        doubt = " That may be too kind, until its score is repaired." if held.in_doubt else ""
        self.log.say(f"{opening}: {found} for {errors.baseline}.{doubt}", bold=True)
        self.leader = name
        self._in_brief = f"{name} is {own}; "


def duration(seconds: float) -> str:
    """A time, no more exactly than an estimate deserves."""
    if seconds < 100:
        return f"{max(5 * round(seconds / 5), 5)} s"
    return f"{round(seconds / 60)} min"
