"""The marginal likelihood of a model."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Evidence:
    """ln p(y), for y in the user's units. It depends on the priors far more than predictions do.

    Attributes
    ----------
    log_evidence, se
        The estimate and its Monte Carlo standard error. Both are NaN for a model that has none.
    method
        `"exact"`, `"bridge"`, `"importance"`, `"smc"` or `"none"`.
    reliable
        If false, `note` says why, and comparisons draw no model probability from it.
    """

    log_evidence: float
    se: float
    method: str
    reliable: bool
    note: str = ""

    @classmethod
    def missing(cls, why: str) -> "Evidence":
        """For a fit that has no evidence."""
        return cls(float("nan"), float("nan"), "none", False, why)
