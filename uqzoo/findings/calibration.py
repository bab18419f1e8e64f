"""Findings from checks of a fit: predictions that are not calibrated, and priors that matter."""

from uqzoo.base.audience import option
from uqzoo.base.errors import counted, listed
from uqzoo.findings.finding import Words, kind


def _for_counts() -> str:
    return (
        f"a negative binomial for a Poisson, or the BNE with {option('transform', 'sqrt')} and "
        f"{option('resolution', 1)}"
    )


def _for_dependent_rows() -> str:
    return (
        f"Score each stretch from its past with {option('time', ...)}, hold out whole sites with "
        f"{option('group', ...)}, or score on later rows with {option('test', ...)}."
    )


_FLATTERED = "its score and intervals are too good for a later time or a new site."


@kind("caution")
def interval_coverage(level: float, coverage: float, where: str, counts: bool) -> Words:
    """`where` is a clause such as "x is 3 to 5", and is empty if the fault is of all rows."""
    fault = "wide" if coverage > level else "narrow"
    if where:
        fault += f" where {where}"
        remedy = "Try the BNE or the BNN, which let the noise change."
    elif counts:
        remedy = f"Try {_for_counts()}."
    else:
        remedy = "Try a model that learns the noise's shape, or conformal intervals."
    return Words(
        f"Its {level:.0%} intervals are too {fault}: they hold {coverage:.0%} of held-out rows.",
        remedy,
    )


@kind("caution")
def class_probability(label: str, predicted: float, observed: float) -> Words:
    return Words(
        f"Where it gives {label!r} a probability near {predicted:.0%}, that class occurs in "
        f"{observed:.0%} of held-out rows.",
        "Try a more flexible model.",
    )


@kind("caution")
def light_tails(outliers: int, rows: int, one_in: int, counts: bool) -> Words:
    model = _for_counts() if counts else option("noise", "student")
    return Words(
        f"{counted(outliers, 'held-out row')} of {rows:,} fell where it allows less than one row "
        f"in {one_in:,}, so its tails are too light.",
        f"Check those rows, or try {model}.",
    )


@kind("caution")
def correlated_errors(
    correlation: float, along: str | None, rows: int, interpolated: bool
) -> Words:
    """If the rows were `interpolated`, their neighbours were among the training rows."""
    order = "down the table" if along is None else f"along {along!r}"
    problem = (
        f"Neighbouring rows' errors are correlated: {correlation:.2f}, {order}, over {rows:,} "
        "rows. The model misses something that they share, so "
    )
    if interpolated:
        return Words(problem + _FLATTERED, _for_dependent_rows())
    return Words(
        problem + "their errors will not average out, and its score is less certain than it seems.",
        "Predict row by row, or add an input or an effect for what they share.",
    )


@kind("caution")
def random_walk(target: str, along: str, rows: int) -> Words:
    return Words(
        f"Neighbouring rows' errors are correlated: along {along!r}, the {rows:,} values of "
        f"{target!r} wander as a random walk does. Each is easy to fill in from its neighbours, "
        f"so {_FLATTERED}",
        _for_dependent_rows(),
    )


@kind("caution")
def noise_collapsed(target: str, nats: float) -> Words:
    return Words(
        f"Its noise has collapsed onto tied values of {target!r}, which adds {nats:.2f} nats a "
        "row to its score that no probability could.",
        "Remove copied rows, or say that the target is counted, bounded or rounded.",
    )


@kind("caution")
def impossible_test_rows(rows: int) -> Words:
    return Words(
        f"The model holds {counted(rows, 'test row')} to be impossible.",
        "Check those rows, and the bounds of the target.",
    )


@kind("caution")
def impossible_rows(rows: int) -> Words:
    return Words(
        f"The model holds {counted(rows, 'held-out row')} to be impossible.",
        "Check those rows, or try a model with heavier tails.",
    )


@kind("unusable")
def refits_contradict(nats: float) -> Words:
    return Words(
        f"Refits contradict it: rows that they leave out score {nats:.1f} nats each below what "
        "the fit claims for them.",
        "Use a simpler model.",
    )


@kind("caution")
def many_parameters(effective_parameters: float, rows: int) -> Words:
    return Words(
        f"It spends about {effective_parameters:.0f} of its {rows} rows on its parameters, so its "
        "score is less certain than its standard error says.",
        f"Add rows, use fewer inputs, or score on other rows with {option('test', ...)}.",
    )


@kind("warning")
def prior_conflict(parameters: list[str]) -> Words:
    return Words(
        f"The prior and the data may conflict over {listed(parameters, 4)}.",
        "Before you quote those, fit again with a wider prior, and see whether they move.",
    )


@kind("warning")
def prior_dominates(parameters: list[str]) -> Words:
    return Words(
        f"The prior, more than the data, sets {listed(parameters, 4)}.",
        "Before you quote those, check that the prior is one that you believe.",
    )
