"""Findings as values, and the one place where each kind is put into words."""

from uqzoo.findings import run
from uqzoo.findings.finding import KINDS, Finding, distinct, in_words, messages, warn

__all__ = ["KINDS", "Finding", "distinct", "in_words", "messages", "run", "warn"]
