"""Findings on how a fit was made, other than by its Markov chains."""

from uqzoo.base.audience import option
from uqzoo.base.errors import counted
from uqzoo.findings.finding import Words, kind


@kind("caution")
def still_improving(steps: int, tune: int) -> Words:
    return Words(
        f"Held-out rows were still gaining fast after {steps:,} steps, so what it has yet to learn "
        "is booked as noise.",
        f"Raise {option('tune')} above {tune}.",
    )


@kind("caution")
def single_optimum() -> Words:
    return Words(
        "One optimum has no spread, so it shows no epistemic doubt.", f"Raise {option('chains')}."
    )


@kind("caution")
def prior_only(rows: int) -> Words:
    return Words(f"With {counted(rows, 'row')}, nothing checks it: it rests on your priors.")


@kind("caution")
def weighted_rows() -> Words:
    return Words("Some weights are not whole, so no count can be held out to check the fit.")


@kind("warning")
def approximate_posterior(method: str, pareto_k: float) -> Words:
    return Words(
        f"It rests on the {method}. Importance sampling supports that (Pareto k {pareto_k:.2f}), "
        "but cannot see a mode that it leaves out."
    )


@kind("note")
def model_note(text: str) -> Words:
    """One of the `notes` of a model's plan, which a user's own model may give too."""
    return Words(text)


@kind("note")
def thinned(kept: int, drawn: int) -> Words:
    return Words(
        f"It keeps {kept:,} of its {drawn:,} draws. Its sampling checks, LOO and evidence used "
        "them all.",
        f"A run with {option('thorough', True)} keeps every draw.",
    )


@kind("note")
def rows_left_out(kept: int, rows: int) -> Words:
    return Words(
        f"It was fitted to a random {kept:,} of the {rows:,} rows, which leaves out "
        f"{rows - kept:,}. With them it might predict better."
    )


@kind("note")
def correlated_effects(effect: str, slope: float, feature: str | None = None) -> Words:
    direction = "rise" if slope > 0 else "fall"
    what = "the prediction" if feature is None else f"the group's mean of {feature!r}"
    return Words(
        f"The effects of {effect!r} {direction} with {what}, so the model's slopes are "
        "those within a group. A new group's effect follows that trend."
    )


@kind("note")
def saved_remark(text: str) -> Words:
    """A file of format 3 or earlier holds only the sentence."""
    return Words(text)
