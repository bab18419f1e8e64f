"""Which fit of a comparison to use, and that in words."""

from collections.abc import Mapping
from typing import NamedTuple

from uqzoo.api.blend import Blend
from uqzoo.api.entrants import Entrant
from uqzoo.base.errors import listed
from uqzoo.findings import messages
from uqzoo.validation.grading import Verdict
from uqzoo.validation.model_weights import is_tie
from uqzoo.validation.schemes import HeldOut


class Conclusion(NamedTuple):
    """The fit to use, if any; why; and whether an unreliable score could overturn that."""

    best: str | None
    verdict: str
    provisional: bool = False


def conclusion(
    fits: Mapping[str, Entrant],
    scored: Mapping[str, HeldOut],
    verdicts: Mapping[str, Verdict],
    ranked: list[str],
) -> Conclusion:
    """The first sound model of those tied for best, or else the best."""
    failed = [name for name in fits if verdicts[name].unusable]
    refused = [f"Unusable, whatever the score: {listed(failed)}."] if failed else []
    if not ranked:
        nothing = "No usable model has a finite score on every row. The notes say why."
        return Conclusion(None, " ".join([*refused, nothing]))

    top, *others = [name for name in ranked if not isinstance(fits[name], Blend)] or ranked
    tied = [name for name in others if _are_tied(scored[top], scored[name])]
    sentences = _ranking(top, others, tied, scored)
    if ranked[0] != top and isinstance(blend := fits[ranked[0]], Blend):
        sentences += _blend_ahead(ranked[0], blend, scored[ranked[0]], scored[top])

    best = next((name for name in (top, *tied) if verdicts[name].grade == "sound"), top)
    if best != top:
        sentences.append(f"Use {best!r}, which is sound, where {top!r} calls for caution.")
    elif verdicts[best].caution:
        sentences.append(f"{best!r} calls for caution.")
    else:
        sentences.append(f"{best!r} is sound.")

    # An unreliable score is too kind, so it cannot hide a clear lead over a sound model.
    unreliable = [name for name in (top, *tied) if scored[name].in_doubt]
    provisional = bool(unreliable) and verdicts[best].grade != "sound"
    if provisional:
        sentences.append(
            f"Treat this as provisional: the score of {listed(unreliable)} is unreliable."
        )
    if missing := [name for name in fits if name not in ranked and name not in failed]:
        sentences.append(f"Not ranked, for want of a finite score on every row: {listed(missing)}.")
    return Conclusion(best, " ".join(sentences + refused), provisional)


def _are_tied(first: HeldOut, second: HeldOut) -> bool:
    return is_tie(first.elpd - second.elpd, first.groups)


def _lead(first: HeldOut, second: HeldOut) -> str:
    lead, error = first.summed(first.elpd - second.elpd)
    return f"{abs(lead):,.1f} ± {error:,.1f} in ELPD"


def _ranking(
    top: str, others: list[str], tied: list[str], scored: Mapping[str, HeldOut]
) -> list[str]:
    if not others:
        return [f"{top!r} is the only usable model with a score, so there is nothing to rank."]
    if not tied:
        lead = _lead(scored[top], scored[others[0]])
        return [f"{top!r} predicts best, and its lead over {others[0]!r} is clear: {lead}."]
    sentences = [
        f"It is a tie: {top!r} scores highest, but these data cannot tell it from "
        f"{listed(tied)} (a lead of {_lead(scored[top], scored[tied[0]])} over {tied[0]!r})."
    ]
    if behind := [name for name in others if name not in tied]:
        sentences.append(f"Clearly behind: {listed(behind)}.")
    return sentences


def _blend_ahead(name: str, blend: Blend, held: HeldOut, top: HeldOut) -> list[str]:
    ending = ", which is within the noise." if _are_tied(held, top) else "."
    sentences = [f"The blend {name!r} scores higher still, by {_lead(held, top)}{ending}"]
    if not held.scheme.is_test:
        sentences += messages(blend.model_average.optimism)
    return sentences
