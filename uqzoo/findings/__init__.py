"""Findings as values, and the one place where each kind is put into words."""

from uqzoo.findings import (
    calibration,
    comparison,
    cross_validation,
    fitting,
    forecasting,
    groups,
    prediction,
    reading,
    run,
    sampling,
    table,
    traces,
)
from uqzoo.findings.finding import KINDS, Finding, distinct, in_words, messages, warn

__all__ = [
    "KINDS",
    "Finding",
    "calibration",
    "comparison",
    "cross_validation",
    "distinct",
    "fitting",
    "forecasting",
    "groups",
    "in_words",
    "messages",
    "prediction",
    "reading",
    "run",
    "sampling",
    "table",
    "traces",
    "warn",
]
