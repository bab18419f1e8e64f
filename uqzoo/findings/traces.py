"""Findings on a trace that came without its model."""

from collections.abc import Sequence

from uqzoo.base.errors import joined, listed
from uqzoo.findings.finding import Words, kind

WITH_THE_MODEL = "uqzoo.from_pymc(model, idata)"


@kind("note")
def trace_lacks_model() -> Words:
    return Words(
        "A trace without its model gives no new predictions, split of the uncertainty, importance "
        "of inputs, evidence, K-fold or repair of LOO.",
        f"{WITH_THE_MODEL} gives them all.",
    )


@kind("note")
def trace_lacks_replicates(groups: Sequence[str]) -> Words:
    return Words(
        f"Its errors and calibration are unknown, for want of {joined(groups)} that match its "
        "log likelihood.",
        "Add them for the training rows, as pm.sample_posterior_predictive(idata, "
        "extend_inferencedata=True) does.",
    )


@kind("note")
def trace_lacks_statistics(checks: Sequence[str]) -> Words:
    return Words(f"The trace has nothing by which to check {joined(checks)}.")


@kind("caution")
def single_chain() -> Words:
    return Words(
        "With one chain, r-hat compares its halves, and cannot show a mode that it missed.",
        "Sample four chains.",
    )


@kind("note")
def taken_as_counts(target: str) -> Words:
    return Words(
        f"{target} holds whole numbers, so its likelihood is taken for a probability, and its "
        "values for counts. If they stand for classes, go by the ELPD alone."
    )


@kind("warning")
def rows_unchecked(models: Sequence[str]) -> Words:
    return Words(
        f"No observed_data shows that {listed(models)} scored the same y as the others, in the "
        "same order and units. If not, this comparison is wrong.",
        "Add the group observed_data to each trace.",
    )


@kind("warning")
def limits_unchecked(models: Sequence[str]) -> Words:
    return Words(
        f"Some rows are censored or at a bound, and are scored by their probability. The trace of "
        f"{listed(models)} cannot show that it does likewise. If not, this comparison is wrong."
    )
