"""Which fit of a comparison to use, and that in words."""

from collections.abc import Mapping
from typing import NamedTuple

from uqzoo.api.blend import Blend
from uqzoo.api.entrants import Entrant
from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import listed
from uqzoo.findings import Finding, messages
from uqzoo.validation.grading import Verdict
from uqzoo.validation.model_weights import is_tie
from uqzoo.validation.schemes import HeldOut

#: In ELPD, the least gain for which a blend is worth giving up one model's parameters.
WORTH_BLENDING = 0.5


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
    """The first tied model that is sound, or else reliably scored; or a blend that beats it."""
    failed = [name for name in fits if verdicts[name].unusable]
    refused = [f"Unusable, whatever the score: {listed(failed)}."] if failed else []
    if not ranked:
        nothing = "No usable model has a finite score on every row. The notes say why."
        return Conclusion(None, " ".join([*refused, nothing]))

    top, *others = [name for name in ranked if not isinstance(fits[name], Blend)] or ranked
    tied = [name for name in others if _are_tied(scored[top], scored[name])]
    sentences = _ranking(top, others, tied, scored)
    # A few stretches seldom tell a drifting level from a fixed one, and only a model of drift
    # widens its intervals with the horizon.
    level = [name for name in (top, *tied) if _sees_time(fits[name], scored[name])] or [top, *tied]
    single = min(level, key=lambda name: (verdicts[name].grade != "sound", scored[name].in_doubt))
    best = next((n for n in ranked if _replaces(n, single, fits, scored, verdicts)), single)
    if best != single:
        sentences[0] = f"Of the single models: {sentences[0][0].lower()}{sentences[0][1:]}"
        sentences.insert(0, _blend_chosen(best, single, scored))
    elif ranked[0] != top and isinstance(fits[ranked[0]], Blend):
        sentences += _blend_ahead(ranked[0], scored[ranked[0]], scored[top])

    if best == single and top not in level:
        sentences.append(f"Use {best!r}, which allows for change to come, as {top!r} does not.")
    elif best == single != top and verdicts[best].caution:
        sentences.append(f"Use {best!r}, whose score is reliable, though it calls for caution too.")
    elif best == single != top:
        sentences.append(f"Use {best!r}, which is sound, where {top!r} calls for caution.")
    elif verdicts[best].caution:
        sentences.append(f"{best!r} calls for caution.")
    else:
        sentences.append(f"{best!r} is sound.")

    # An unreliable score is too kind, so it cannot hide a clear lead over a sound model,
    # or over one that is scored by folds.
    unreliable = [name for name in dict.fromkeys([top, *tied, best]) if scored[name].in_doubt]
    is_by_folds = scored[single].scheme.is_kfold and not scored[best].in_doubt
    provisional = bool(unreliable) and verdicts[best].grade != "sound" and not is_by_folds
    if provisional:
        sentences.append(
            f"Treat this as provisional: the score of {listed(unreliable)} is unreliable."
        )
    if missing := [name for name in fits if name not in ranked and name not in failed]:
        sentences.append(f"Not ranked, for want of a finite score on every row: {listed(missing)}.")
    return Conclusion(best, " ".join(sentences + refused), provisional)


def _replaces(
    name: str,
    single: str,
    fits: Mapping[str, Entrant],
    scored: Mapping[str, HeldOut],
    verdicts: Mapping[str, Verdict],
) -> bool:
    """Whether a blend is to be used in place of the `single` model.

    Only bagged weights have a score that they did not choose. A mixture of y and ln y has no mean.
    """
    blend = fits[name]
    if not isinstance(blend, Blend) or blend.weighting != "bagged":
        return False
    members = blend.model_average.members.values()
    return (
        len(members) > 1
        and not _optimism(scored[name])
        and (
            not _sees_time(fits[single], scored[single])
            or all(member.time_terms for member in members)
            or not _are_tied(scored[name], scored[single])
        )
        and len({member.data.schema.logged for member in members}) == 1
        and (scored[name].elpd - scored[single].elpd).sum() > WORTH_BLENDING
        and verdicts[name].grade in ("sound", verdicts[single].grade)
        and scored[name].in_doubt <= scored[single].in_doubt
    )


def _optimism(held: HeldOut) -> list[Finding]:
    return [finding for finding in held.findings if finding.code == "blend_optimism"]


def _sees_time(fit: Entrant, held: HeldOut) -> bool:
    """Whether a fit has terms in time, and is scored on other rows than its neighbours."""
    has_terms = isinstance(fit, Predictor) and bool(fit.model_average.time_terms)
    return has_terms and not held.scheme.interpolates


def _blend_chosen(name: str, single: str, scored: Mapping[str, HeldOut]) -> str:
    size = "within the noise" if _are_tied(scored[name], scored[single]) else "clear"
    return (
        f"Use {name!r}: on rows that did not choose its weights, it leads {single!r} by "
        f"{_lead(scored[name], scored[single])}, which is {size}."
    )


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


def _blend_ahead(name: str, held: HeldOut, top: HeldOut) -> list[str]:
    ending = ", which is within the noise." if _are_tied(held, top) else "."
    ahead = f"The blend {name!r} scores higher still, by {_lead(held, top)}{ending}"
    return [ahead, *messages(_optimism(held))]
