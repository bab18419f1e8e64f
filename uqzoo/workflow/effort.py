"""Where a run spends its effort: on scores that could change the answer."""

from collections.abc import Mapping

from uqzoo.api.fit import Fit
from uqzoo.contract.effects_and_imputation import has_terms
from uqzoo.validation.grading import current_verdict
from uqzoo.validation.holdout import held_out, shared_support
from uqzoo.validation.model_weights import is_tie
from uqzoo.validation.schemes import HeldOut, rescored
from uqzoo.workflow.costs import folds_for
from uqzoo.workflow.scoring import Scoring


def default_refits(name: str, fit: Fit) -> int:
    """The most refits for repairing a model's LOO. It does not depend on the machine's speed."""
    data = fit.posterior.data
    # With random effects or imputation, a linear model has no closed form.
    is_heavy = has_terms(data) and data.x.size > 200_000
    if name in ("linear", "mle", "polynomial") and not is_heavy:
        return 10
    return folds_for(len(fit.data))


def ranking(fits: Mapping[str, Fit], scoring: Scoring) -> dict[str, HeldOut]:
    """The scores as they stand, best first, of those that have one for every row."""
    support = shared_support(fits.values())
    scored = {
        name: rescored(held_out(fit, **scoring.arguments), support) for name, fit in fits.items()
    }
    whole = [name for name, held in scored.items() if held.complete]
    return {name: scored[name] for name in sorted(whole, key=lambda n: -scored[n].elpd.sum())}


def cannot_win(name: str, fits: Mapping[str, Fit]) -> bool:
    """Whether more work on a model could not make it the clear choice.

    Its LOO is optimistic as it stands. So it is enough that a sound model's reliable score is tied
    with it or better, or that a usable model's is clearly better. A tie with a usable model's
    K-fold score is enough too, since refits on fewer rows understate that one.
    """
    scored = ranking(fits, Scoring())
    for other, held in scored.items():
        if other == name or name not in scored or held.in_doubt:
            continue
        differences = held.elpd - scored[name].elpd
        tied = is_tie(differences, held.groups)
        if tied or differences.sum() > 0:
            grade = current_verdict(fits[other].model_average).grade
            is_better = held.scheme.is_kfold or not tied
            if grade == "sound" or (grade == "caution" and is_better):
                return True
    return False


def has_kfold_rival(name: str, fits: Mapping[str, Fit]) -> bool:
    """Whether the best of the others is scored by K-fold, which LOO would have an edge over."""
    others = [held for other, held in ranking(fits, Scoring()).items() if other != name]
    return bool(others) and others[0].scheme.is_kfold


def needs_more_draws(fit: Fit) -> bool:
    """Whether a fit, or one nested in it, would have been continued if it had been allowed to."""
    return any(part.could_continue for part in (fit.posterior, *fit.posterior.simpler.values()))
