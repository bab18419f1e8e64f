"""A prepared run from end to end: its seed, its stages, and its result."""

import secrets
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from uqzoo.api.predictor import Predictor
from uqzoo.base.audience import for_audience
from uqzoo.base.errors import SamplingError, TrustWarning, listed
from uqzoo.base.files import sole_use
from uqzoo.base.parallel import Executor
from uqzoo.workflow import reuse
from uqzoo.workflow.job import Job
from uqzoo.workflow.log import Log
from uqzoo.workflow.preparation import Prepared
from uqzoo.workflow.result import ReportContents, Result
from uqzoo.workflow.stages import Run
from uqzoo.workflow.training_rows import Training


def carry_out(prepared: Prepared, executor: Executor | None, log: Log) -> Result:
    """Fit, score and compare the models, and save each result if the job has a folder."""
    folder = prepared.job.out
    if folder is None:
        return _work(prepared, {}, executor, log)
    folder.mkdir(parents=True, exist_ok=True)
    with sole_use(folder):
        return _work(prepared, reuse.earlier_fits(folder), executor, log)


def _work(
    prepared: Prepared,
    earlier: Mapping[str, Predictor | None],
    executor: Executor | None,
    log: Log,
) -> Result:
    job = prepared.job
    training = prepared.training
    scoring = prepared.scoring
    seed = _seed(job.sampling.seed, earlier, training, log)
    title = job.title or _title(job, training)
    run = Run(
        folder=job.out,
        training=training,
        sampling=replace(job.sampling, seed=seed),
        validation=job.validation,
        scoring=scoring,
        entries=prepared.entries,
        title=title,
        notes=list(prepared.notes),
        executor=executor,
        log=log,
    )
    # These fill as the run goes on, so the log has them even if it is interrupted.
    log.facts |= {
        "seed": seed,
        "failures": run.failures,
        "reused": run.reused,
        "files": run.files,
        "cut_short": run.cut_short,
        "unrepaired": run.unrepaired,
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TrustWarning)  # each is given later, with its model's name
        run.fit(earlier)
        run.cross_validate()
    if not run.fits:
        run.warn_of_leftovers(earlier)
        in_full = " ".join(f"{name}: {reason}" for name, reason in run.failures.items())
        reasons = for_audience(library=in_full, shell="The reasons are above.")
        raise SamplingError(f"Every model failed: {listed(run.failures)}. {reasons}")

    assessment = run.conclude()
    report = ReportContents(scoring, title, run.notes, run.failures, not job.validation.thorough)
    if job.out is not None:
        report.write(run.fits, job.out / "report.html", log.listener.progress)
        run.files["report"] = job.out / "report.html"
    run.warn_of_leftovers(earlier)
    return Result(
        answer=assessment.answer,
        comparison=assessment.table,
        fits=run.fits,
        blend=run.blend,
        findings=tuple(log.findings),
        columns=pd.DataFrame.from_dict(dict(training.columns), orient="index"),
        failures=run.failures,
        seed=seed,
        _reading=job.reading.for_other_tables(),
        _report=report,
    )


def _title(job: Job, training: Training) -> str:
    if isinstance(job.table, Path):
        return f"{training.y.name} in {job.table.name}"
    return str(training.y.name)


def _seed(
    given: int | None, earlier: Mapping[str, Predictor | None], training: Training, log: Log
) -> int:
    """With no seed given any will do, so a second run carries on with the first one's."""
    if given is not None:
        return given
    seed = reuse.earlier_seed(earlier, training)
    source = "as in the saved fits"
    if seed is None:
        seed = secrets.randbits(31)
        source = "chosen at random"
    log.say(f"The seed is {seed}, {source}.")
    return seed
