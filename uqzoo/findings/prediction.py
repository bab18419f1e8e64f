"""Findings on one prediction, or on one file that is saved."""

from uqzoo.findings.finding import Words, kind


@kind("warning")
def time_zone_mismatch(column: str, trained: str, given: str) -> Words:
    then, now = (f"the time zone {zone}" if zone else "no time zone" for zone in (trained, given))
    return Words(
        f"Column {column!r} had {then} in training, but has {now} here. Times without a zone are "
        "read as UTC, so these predictions may be for other hours than you mean.",
        "Give both tables their zone, or neither.",
    )


@kind("warning")
def parameter_out_of_range(rows: str, target: str, needed: str, share: float) -> Words:
    """`rows` is a phrase such as "rows 1, 4". `needed` is a condition such as "sigma > 0"."""
    return Words(
        f"The prediction at {rows} is NaN. The distribution of {target!r} needs {needed}, which "
        f"fails there in up to {100 * share:.3g}% of the draws.",
        "Check those inputs, or give the parameter a link that keeps it in range, such as exp.",
    )


@kind("warning")
def entropy_ceiling(rows: int) -> Words:
    return Words(
        f"At {rows} rows the mutual information nears the most that these draws can show, so read "
        "it as a lower bound.",
        "The coordinate near_ceiling marks them.",
    )


@kind("warning")
def conformal_unbounded(rows: str, units: str, needed: int, found: int) -> Words:
    """`rows` is a phrase such as "rows with a new 'site'". `units` could calibrate them."""
    return Words(
        f"There is no conformal interval for {rows}, so their ends are infinite. It needs "
        f"{needed} {units}, and training had {found}.",
        "Lower the level, or use the model's own intervals for those rows.",
    )


@kind("warning")
def sobol_extrapolation(share: float) -> Words:
    return Words(
        f"{share:.0%} of these inputs lie outside the training data, so the indices rest on "
        "extrapolation.",
        "Narrow the distributions, or add rows there.",
    )


@kind("warning")
def saved_as_text(type_name: str, value: str, text: str) -> Words:
    return Words(f"A file cannot hold a {type_name}, so {value} will load as {text!r}.")
