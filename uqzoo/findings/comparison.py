"""Findings on several fits side by side: in a comparison, or in a blend."""

from collections.abc import Sequence

from uqzoo.base.audience import option
from uqzoo.base.errors import listed
from uqzoo.findings.finding import Finding, Words, kind

#: The codes that bear only on a comparison's evidences and model probabilities.
ABOUT_EVIDENCE = frozenset(
    {"too_few_evidences", "evidence_left_out", "probabilities_assume", "evidence_disagrees"}
)


@kind("note")
def independent_units(count: int, units: str, whole_groups: bool, few: bool) -> Words:
    opening = "Whole groups were held out, and standard" if whole_groups else "Standard"
    ending = ", which makes them rough." if few else "."
    return Words(f"{opening} errors treat the {count:,} {units} as the independent units{ending}")


@kind("note")
def few_rows_to_compare(rows: int, least_difference: float) -> Words:
    return Words(
        f"With {rows} rows, the standard errors of differences tend to be too small. A difference "
        f"under {least_difference:.0f} counts as a tie, whatever its error."
    )


@kind("note")
def mixed_schemes() -> Words:
    return Words(
        "Some scores are by K-fold, which trains on fewer rows than LOO and is a little harsher.",
        f"To score every model alike, pass {option('folds', 10)}.",
    )


@kind("note")
def many_models(models: int) -> Words:
    return Words(f"The best of {models} models owes part of its lead to chance.")


@kind("note")
def jacobian_included() -> Words:
    return Words("Models of ln y are scored on y, like the others, with the Jacobian included.")


@kind("note")
def rescored_on_intervals(models: Sequence[str]) -> Words:
    return Words(
        "A density cannot be compared with a probability, so every model is scored on the same "
        f"cells of y. That changes the score of {listed(models)}."
    )


@kind("note")
def blends_unweighted() -> Words:
    return Words("Blends take no part in the stacking weights or the model probabilities.")


@kind("note")
def too_few_evidences() -> Words:
    return Words("Model probabilities need at least two models with a reliable evidence.")


@kind("note")
def evidence_left_out(models: Sequence[str]) -> Words:
    return Words(
        f"The model probabilities leave out {listed(models)}, for want of a comparable evidence."
    )


@kind("note")
def probabilities_assume() -> Words:
    return Words(
        "Probabilities assume that one of the models with an evidence is true, at equal odds, and "
        "depend strongly on the priors."
    )


@kind("note")
def evidence_disagrees(favoured: str) -> Words:
    return Words(
        f"The evidence favours {favoured!r}, which does not predict best.",
        "To choose a model for prediction, go by ELPD.",
    )


@kind("note")
def unusable_member(member: str, cause: Finding) -> Words:
    return Words(f"{member!r} is unusable, and has no weight.", cause.message)


@kind("warning")
def unreliable_weight(member: str, cause: Finding) -> Words:
    return Words(f"The stacking weights rest on an unreliable score for {member!r}.", cause.message)


@kind("warning")
def unscored_member(member: str, cause: Finding) -> Words:
    return Words(f"{member!r} has no weight, for want of a score.", cause.message)


@kind("warning")
def taken_from_member(wanted: str, member: str, weight: float) -> Words:
    return Words(
        f"A blend has no {wanted} of its own, so the best single model, {member!r}, stands in. It "
        f"has {weight:.0%} of the weight, and does not predict as the blend does.",
        f"To name the model yourself, use .fits[{member!r}] in place of the blend.",
    )


@kind("note")
def lopsided_weights(member: str, weight: float, tied: Sequence[str]) -> Words:
    return Words(
        f"Stacking puts {weight:.0%} of the weight on {member!r}, although the data cannot tell "
        f"it from {listed(tied)}. That hides their disagreement, so the structural uncertainty is "
        "understated, above all beyond the data.",
        "To see it, blend them with equal weights.",
    )
