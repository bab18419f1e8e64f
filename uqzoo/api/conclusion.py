"""Which fit to use, in words."""

from collections.abc import Mapping

from uqzoo.api.blend import Blend
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import listed
from uqzoo.validation.grading import Verdict
from uqzoo.validation.holdout import HeldOut
from uqzoo.validation.model_weights import is_tie
from uqzoo.validation.psis_loo import standard_error


def conclusion(
    fits: Mapping[str, Predictor],
    scored: Mapping[str, HeldOut],
    verdicts: Mapping[str, Verdict],
    ranked: list[str],
) -> tuple[str | None, str]:
    """The first sound model of those tied for best, or else the best; and the answer."""
    failed = [name for name in fits if verdicts[name].unusable]
    refused = [f"Unusable, whatever the score: {listed(failed)}."] if failed else []
    if not ranked:
        return None, " ".join(
            [*refused, "No usable model has a finite score on every row. The notes say why."]
        )
    single = [name for name in ranked if not isinstance(fits[name], Blend)] or ranked
    best, *others = single

    def lead(first: str, second: str) -> tuple[bool, str]:
        gaps = scored[first].elpd - scored[second].elpd
        groups = scored[first].groups
        size = f"{abs(gaps.sum()):,.1f} ± {standard_error(gaps, groups):,.1f} in ELPD"
        return is_tie(gaps, groups), size

    if not others:
        sentences = [
            f"{best!r} is the only usable model with a score, so there is nothing to rank."
        ]
    elif tied := [name for name in others if lead(best, name)[0]]:
        sentences = [
            f"It is a tie: {best!r} scores highest, but these data cannot tell it from "
            f"{listed(tied)} (a lead of {lead(best, tied[0])[1]} over {tied[0]!r})."
        ]
        if behind := [name for name in others if name not in tied]:
            sentences.append(f"Clearly behind: {listed(behind)}.")
    else:
        sentences = [
            f"{best!r} predicts best, and its lead over {others[0]!r} is clear: "
            f"{lead(best, others[0])[1]}."
        ]
    if ranked[0] != best:
        tie, size = lead(ranked[0], best)
        sentences.append(
            f"The blend {ranked[0]!r} scores higher still, by {size}"
            + (", which is within the noise." if tie else ".")
        )
        if scored[ranked[0]].method != "test rows":
            sentences += fits[ranked[0]].model_average.optimism
    level = [name for name in single if name == best or lead(best, name)[0]]
    chosen = next((name for name in level if verdicts[name].grade == "sound"), best)
    if chosen != best:
        sentences.append(f"Use {chosen!r}, which is sound, where {best!r} calls for caution.")
    else:
        sentences.append(
            f"{best!r} {'calls for caution' if verdicts[best].caution else 'is sound'}."
        )
    # An unreliable score is too kind, so it cannot hide a clear lead over a sound model.
    doubtful = [name for name in level if scored[name].in_doubt]
    if doubtful and verdicts[chosen].grade != "sound":
        sentences.append(
            f"Treat this as provisional: the score of {listed(doubtful)} is unreliable."
        )
    if missing := [name for name in fits if name not in ranked and name not in failed]:
        sentences.append(f"Not ranked, for want of a finite score on every row: {listed(missing)}.")
    return chosen, " ".join(sentences + refused)
