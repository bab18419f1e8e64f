"""Findings on how a held-out score was found, and whether it can be trusted."""

from collections.abc import Mapping

from uqzoo.base.audience import for_audience, option
from uqzoo.base.errors import counted
from uqzoo.findings.finding import Finding, Words, kind

#: A score is for one kind of row if at least this share of its rows are of that kind.
_NEARLY_ALL = 0.9


def _repairing() -> str:
    return for_audience(library="loo(repair=True)", run="refits=", shell="--refits")


@kind("caution")
def high_pareto_k(doubtful: int, rows: int, limit: float, repaired: bool) -> Words:
    return Words(
        f"LOO is unreliable at {doubtful} of {rows} rows, where Pareto k is above {limit:.2f}, "
        "and is probably too kind.",
        "" if repaired else f"Refit without them, with {_repairing()}.",
    )


@kind("caution")
def loo_needs_folds(reason: str) -> Words:
    return Words(
        f"{reason}, so LOO cannot be trusted.", f"Use {_repairing()}, which falls back on K-fold."
    )


@kind("caution")
def loo_of_poor_draws() -> Words:
    checks = for_audience(library="fit.health", shell="their checks")
    return Words(f"LOO rests on draws that fail {checks}.")


@kind("caution")
def refits_failed(failed: int, refits: int, rows: int, cause: Finding) -> Words:
    return Words(
        f"{failed} of {counted(refits, 'refit')} failed, which leaves {counted(rows, 'row')} "
        "without a refitted score.",
        cause.message,
    )


@kind("caution")
def refit_error(text: str) -> Words:
    """The message of the error that stopped a refit."""
    return Words(text)


@kind("caution")
def refits_unconverged(unconverged: int, refits: int, cause: Finding) -> Words:
    return Words(f"{unconverged} of {counted(refits, 'refit')} did not converge.", cause.message)


@kind("note")
def noisy_refit_scores(rows: int) -> Words:
    return Words(
        f"At {counted(rows, 'held-out row')} far in the tail, the score rests on a draw or two, "
        "and is probably too harsh."
    )


def _harsher(largest_fold: int) -> str:
    if largest_fold == 1:
        return ""
    return f" Each refit left out up to {largest_fold} rows, which is harsher than LOO."


@kind("note")
def loo_repaired(rows: int, refits: int, largest_fold: int) -> Words:
    return Words(
        f"LOO was repaired at {counted(rows, 'row')} of high Pareto k, by "
        f"{counted(refits, 'refit')}.{_harsher(largest_fold)}"
    )


@kind("note")
def folds_replace_loo(reason: str, folds: int, largest_fold: int) -> Words:
    return Words(
        f"{reason}, so {folds}-fold cross-validation stands in for LOO.{_harsher(largest_fold)}"
    )


@kind("note")
def first_stretch_unscored(stretches: int, rows: int) -> Words:
    return Words(
        f"Each of {stretches} stretches of time was predicted from the rows before it, so the "
        f"first {rows:,} rows have no score."
    )


@kind("note")
def scored_on_sample(rows: int) -> Words:
    return Words(
        f"Scores come from a random {rows:,} rows, the same for every model. Totals are scaled to "
        "the table, and their errors allow for that."
    )


@kind("note")
def test_rows_uncensored(column: str) -> Words:
    return Words(f"The test rows have no column {column!r}, so each is taken as measured.")


@kind("note")
def blend_optimism() -> Words:
    return Words(
        "The blend's weights were fitted to the rows that it is scored on, so its cross-validated "
        "score is slightly optimistic."
    )


@kind("note")
def score_scope(new_shares: Mapping[str, float], chosen: bool) -> Words:
    """Whether a score is for known or new groups. Unless the user has `chosen`, both are told."""
    known = [name for name, share in new_shares.items() if share <= 1 - _NEARLY_ALL]
    kinds = []
    for name, share in new_shares.items():
        if name in known:
            kinds.append(f"new rows of known {name!r} groups")
        elif share >= _NEARLY_ALL:
            kinds.append(f"new {name!r} groups")
        else:
            kinds.append(
                f"a mix of known and new {name!r} groups ({share:.0%} of its rows are in new ones)"
            )
    problem = f"The score is for {', and '.join(kinds)}."
    if chosen or not known:
        return Words(problem)
    return Words(problem, f"For new groups, hold them out with {option('group', known[0])}.")


@kind("note")
def few_units(count: int, units: str, remedy: str) -> Words:
    return Words(f"These figures rest on only {count} {units}, so they are rough.", remedy)
