"""The evidence by sequential Monte Carlo: a check on bridge sampling from fresh draws."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pymc as pm
from scipy.special import logsumexp

from uqzoo.data import Data
from uqzoo.evidence import Evidence
from uqzoo.inference.bridge import MAX_SE
from uqzoo.inference.external import improper_priors
from uqzoo.inference.graphs import evaluate
from uqzoo.inference.settings import Settings
from uqzoo.model import Model
from uqzoo.parallel import serial_blas

RUNS, PARTICLES = 6, 1000


def smc_evidence(model: Model, data: Data, settings: Settings) -> Evidence:
    """Temper from the prior to the posterior in independent runs, whose spread gives the error."""
    program, shift = model.program(data), float(data.log_jacobian.sum())
    if improper_priors(program):
        return Evidence.missing("This model has no proper prior, and so no evidence. Use LOO.")
    if not program.free_RVs:
        return Evidence(float(evaluate([program.logp()])[0]) + shift, 0.0, "exact", True)
    with serial_blas(), _quiet():
        trace = pm.sample_smc(
            PARTICLES,
            model=program,
            chains=RUNS,
            cores=1,  # more would start processes, which a script without a main guard cannot do
            random_seed=settings.rng("smc"),
            progressbar=False,
            compute_convergence_checks=False,
            return_inferencedata=False,
        )
    runs = np.array([stages[-1] for stages in trace.report.log_marginal_likelihood], dtype=float)
    estimate, se = logsumexp(runs) - np.log(RUNS), runs.std(ddof=1) / np.sqrt(RUNS)
    note = "" if se <= MAX_SE else "The runs of SMC disagree. Use bridge sampling, or LOO."
    return Evidence(float(estimate + shift), float(se), "smc", not note, note)


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep PyMC's running commentary out of the user's log."""
    logger = logging.getLogger("pymc.smc.sampling")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
