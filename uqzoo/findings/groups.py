"""Findings on groups of rows that share an error."""

from uqzoo.base.audience import for_audience, option, quoted_option
from uqzoo.base.errors import joined, listed
from uqzoo.findings.finding import Words, kind


def _shared(column: str, share: float) -> str:
    return f"Rows with the same {column!r} share an error, about {share:.0%} of its variance"


@kind("note")
def shared_error_modelled(column: str, share: float, pooled: bool) -> Words:
    """A column was given a random effect if `pooled`, and was otherwise read as labels."""
    treatment = "gets a pooled effect" if pooled else "is an input of labels"
    return Words(
        f"{_shared(column, share)}, so the column {treatment}, and new rows need it.",
        f"To prevent that, pass {option('effects', 'none')}.",
    )


@kind("note")
def groups_not_sought(columns: list[str]) -> Words:
    return Words(
        f"The rows have weights, so no shared errors were looked for in {listed(columns)}.",
        f"Name any groups in {option('effects', ...)}.",
    )


@kind("warning")
def shared_error_ignored(column: str, share: float, obstacle: str) -> Words:
    """A `"trend"`, or the user's `"roles"`, `"test"` rows or `"models"`, rule out an effect."""
    remedies = {
        "roles": f"Name it in {option('effects', ...)}, and not in {option('features', ...)}.",
        "trend": "It stays an input, for its trend. To have both, add a copy of the column, and "
        f"name that in {option('effects', ...)}.",
        "formula": f"Add (1 | {column}) to the {option('formula', ...)}.",
        "test": f"Add the column to the {option('test', ...)} rows.",
        "models": f"Use the default {option('method', ...)} and {option('models', ...)}, which "
        "can give it an effect.",
    }
    return Words(
        f"{_shared(column, share)}. The models take them as independent, so the intervals of "
        "totals and of coefficients are too narrow.",
        remedies[obstacle],
    )


@kind("warning")
def formula_lacks_effects(columns: list[str]) -> Words:
    """The other models of a run have effects that the user's formula does not name."""
    return Words(
        f"The formula has no effect for {listed(columns)}, as the other models have.",
        f"If those are groups, add (1 | {columns[0]}) to it, or its intervals may be too narrow.",
    )


@kind("caution")
def slopes_differ(column: str, by: str, share: float) -> Words:
    """The held-out errors show a slope by group that the model lacks."""
    term = f"({column} | {by})"
    in_run = f"Fit it with {quoted_option('formula', f's(.) + {term}')}."
    return Words(
        f"The slope of {column!r} differs by {by!r}, which explains about {share:.0%} of the "
        "errors within groups. The model lacks that, so it is too sure of the slope, and of new "
        "groups.",
        for_audience(
            library=f"Fit Additive, with {term} in its formula.", run=in_run, shell=in_run
        ),
    )


@kind("note")
def slopes_modelled(pairs: list[list[str]], formula: str) -> Words:
    """A run gave its additive model slopes by group, for these pairs of input and grouping."""
    found = joined(f"of {column!r} differs by {by!r}" for column, by in pairs)
    return Words(
        f"The slope {found}, so additive is {formula!r}. The other models lack such slopes.",
        f"To choose the terms yourself, pass {option('formula', ...)}.",
    )


@kind("note")
def totals_by_unmodelled_column(column: str) -> Words:
    """Totals are by a column that the fit does not use."""
    return Words(
        f"The model does not use {column!r}, so these intervals hold only if the rows of one of "
        "its groups share no error.",
        f"If they may, fit with {option('effects', column)}.",
    )
