"""A prepared run from end to end: its seed, its stages, and its result."""

import secrets
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from uqzoo.api.predictor import Predictor
from uqzoo.base.audience import for_audience
from uqzoo.base.errors import SamplingError, TrustWarning, listed
from uqzoo.base.parallel import Executor
from uqzoo.base.progress import set_status
from uqzoo.findings.run import run_interrupted
from uqzoo.workflow import reuse
from uqzoo.workflow.failures import forget_interrupt
from uqzoo.workflow.finishing import Finishing
from uqzoo.workflow.job import Job
from uqzoo.workflow.log import Log
from uqzoo.workflow.plan_record import as_record, write_plan
from uqzoo.workflow.preparation import Prepared
from uqzoo.workflow.result import Fits, ReportContents, Result
from uqzoo.workflow.results_folder import ResultsFolder, opened, results_of
from uqzoo.workflow.stages import Run
from uqzoo.workflow.training_rows import Training


def carry_out(prepared: Prepared, executor: Executor | None, log: Log) -> Result:
    """Fit, score and compare the models, and save each result if the job has a folder."""
    job = prepared.job
    if job.out is None:
        return _work(prepared, None, executor, log)
    with opened(job.out, log) as folder:
        written = results_of(prepared.entries, prepared.planner.is_timed)
        folder.check_free(written, [job.table, job.validation.test])
        result = _work(prepared, folder, executor, log)
        folder.warn_of_others()
    return replace(result, findings=tuple(log.findings))


def _work(
    prepared: Prepared, folder: ResultsFolder | None, executor: Executor | None, log: Log
) -> Result:
    job = prepared.job
    training = prepared.training
    scoring = prepared.scoring
    seed = _seed(job.sampling.seed, folder.fits if folder else {}, training, log)
    title = job.title or _title(job, training)
    run = Run(
        folder=folder,
        training=training,
        sampling=replace(job.sampling, seed=seed),
        validation=job.validation,
        scoring=scoring,
        entries=dict(prepared.entries),
        planner=prepared.planner,
        named=bool(job.modelling.models),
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
        "files": folder.written if folder else {},
        "cut_short": run.cut_short,
        "unrepaired": run.unrepaired,
    }
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TrustWarning)  # given later, with the model's name
            run.fit()
            Finishing(run).finish_all()
    except KeyboardInterrupt:
        if folder is not None and run.fits:
            forget_interrupt()
            run.note(run_interrupted(run.to_come))
            for name in run.planner.given.keys() - run.fits.keys():
                run.planner.withdraw(name)
            log.say("Writing a report of what has finished. Press Ctrl-C again to stop at once.")
            _conclude(prepared, run)
        raise
    if not run.fits:
        in_full = " ".join(f"{name}: {reason}" for name, reason in run.failures.items())
        reasons = for_audience(library=in_full, shell="The reasons are above.")
        raise SamplingError(f"Every model failed: {listed(run.failures)}. {reasons}")
    result = _conclude(prepared, run)
    if overrun := prepared.planner.overrun():
        log.tell(overrun)
    return replace(result, findings=tuple(log.findings))


def _conclude(prepared: Prepared, run: Run) -> Result:
    """Compare the fits that there are, and write the report."""
    job = prepared.job
    folder = run.folder
    log = run.log
    seed = run.sampling.seed
    assert seed is not None
    plan = as_record(seed, prepared.planner.record)
    log.facts["plan"] = plan
    own = job.sampling
    if cuts := prepared.planner.cuts(bool(own.chains and own.tune and own.draws)):
        run.note(cuts)
    if folder is not None and prepared.planner.is_timed:
        folder.save("plan", partial(write_plan, plan))
    set_status("Comparing the models")
    assessment = run.conclude()
    brief = not job.validation.thorough
    weights = None if run.blend is None else run.blend.weights.to_dict()
    report = ReportContents(run.scoring, run.title, run.notes, run.failures, brief, weights)
    if folder is not None:
        set_status("Writing the report")
        plots = prepared.planner.has_plots
        fits = run.compared(assessment.table)
        folder.save("report", lambda path: report.write(fits, path, log.listener.progress, plots))
    return Result(
        answer=assessment.answer,
        comparison=assessment.table,
        fits=Fits(run.fits, run.blend),
        blend=run.blend,
        findings=tuple(log.findings),
        columns=pd.DataFrame.from_dict(dict(run.training.columns), orient="index"),
        failures=run.failures,
        seed=seed,
        plan=plan,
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
