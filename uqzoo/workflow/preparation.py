"""All that a run checks and settles before its first fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, listed
from uqzoo.contract.spec import with_duplicates
from uqzoo.data.frequencies import refuse_fractions
from uqzoo.data.rows import Data
from uqzoo.findings import Finding, forecasting
from uqzoo.posterior.posterior import findings_of
from uqzoo.validation.schemes import Forward
from uqzoo.workflow import model_choice, target
from uqzoo.workflow.compiling_ahead import has_kernels, is_compiled
from uqzoo.workflow.costs import Effort, Size, compiling
from uqzoo.workflow.draft_log import DraftLog
from uqzoo.workflow.group_search import model_groups
from uqzoo.workflow.job import Job
from uqzoo.workflow.log import Log
from uqzoo.workflow.new_rows import (
    check_test,
    imputable,
    read_test,
    refuse_unseen_ends,
    same_rows_error,
)
from uqzoo.workflow.plan_record import read_plan
from uqzoo.workflow.planning import Planner
from uqzoo.workflow.scoring import Scoring
from uqzoo.workflow.time_model import Time
from uqzoo.workflow.time_search import faults_of_times, find_time, time_in_formula
from uqzoo.workflow.training_rows import Training, read_training

_GROUP_FOLDS = 5
#: The value of `effects` or of `time` that turns off its search.
_NONE = "none"


class _Read(NamedTuple):
    """The training rows, the options that were given for their target, and the rows as checked."""

    training: Training
    options: dict[str, Any]
    data: Data


@dataclass(frozen=True)
class Prepared:
    """A job whose table has been read and whose models are chosen. `notes` are the report's."""

    job: Job
    training: Training
    scoring: Scoring
    entries: Mapping[str, model_choice.Entry]
    planner: Planner
    notes: list[str]


def prepare(job: Job, log: Log) -> Prepared:
    """Find every mistake that can be found beforehand. Nothing is fitted or written."""
    model_choice.requested(job.modelling)
    job, repeated = _with_plan(job)
    earlier_notes = len(log.notes)
    earlier_warnings = len(log.warnings)
    job, (training, options, data), time = _read_with_structure(job, log)
    scoring = _scoring(job, training, data, time, log)
    if set(options) <= {"weight_column"} and job.sampling.method != "exact":
        test_y = scoring.test and scoring.test[1]
        is_series = time is not None and time.dominates(training) and not job.modelling.models
        detected = target.detected_options(data, test_y, training, job.modelling, is_series, log)
        if detected:
            options = options | detected
            data = target.checked_rows(training, options, job)
    log.facts["target"] = options
    if job.out is not None:
        check_folder(job.out)
    planner = Planner(
        size=Size.of(data, options.get("noise", "gaussian"), scoring.folds),
        started=log.started,
        budget=job.timing.budget,
        cores=job.sampling.cores,
        in_full=job.validation.thorough or bool(job.modelling.models),
        writes=job.out is not None,
        repeated=repeated,
        favoured=["additive"] * bool(job.modelling.formulas) + ["timeseries"],
    )
    entries, skipped = model_choice.choose_models(
        training, data, options, job.modelling, job.sampling, planner, time, log
    )
    log.facts["skipped"] = skipped
    for name, entry in entries.items():
        if not is_compiled(entry.model, training.X, training.y):
            planner.compiling[name] = compiling(name, has_kernels(entry.model))
    if not any(map(planner.without_budget, entries)):
        raise InputError(
            f"{option('plan', ...)} has none of {listed(entries)}. Give the options of its own run."
        )
    notes = [*job.notes, *log.notes[earlier_notes:], *list(log.warnings)[earlier_warnings:]]
    # What is found in the rows depends on a model only through how it treats duplicates.
    by_treatment = {
        (entry.model.counts_duplicates, entry.model.interpolates): entry.model
        for entry in entries.values()
    }
    for model in by_treatment.values():
        log.tell_once(
            *findings_of(model, data if job.sampling.count_copies else with_duplicates(model, data))
        )
    return Prepared(job, training, scoring, entries, planner, notes)


def _with_plan(job: Job) -> tuple[Job, dict[str, Effort | None] | None]:
    """The job with the seed of any plan that it repeats, and that plan's efforts."""
    if job.timing.plan is None:
        return job, None
    seed, efforts = read_plan(job.timing.plan)
    if job.sampling.seed is None:
        job = replace(job, sampling=replace(job.sampling, seed=seed))
    return job, efforts


def check_folder(folder: Path) -> None:
    """Refuse a name that cannot be made a folder."""
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(
            f"{folder} is a file, or lies in one. Give {option('out', ...)} the name of a folder."
        )


def _read(job: Job, log: Log) -> _Read:
    task = job.modelling.task or ("classification" if job.modelling.is_ordered else None)
    formulas = list(job.modelling.formulas.values())
    training = read_training(job.table, job.roles, formulas, task, job.reading, log)
    options = target.given_options(training, job, log)
    return _Read(training, options, target.checked_rows(training, options, job))


def _read_with_structure(job: Job, log: Log) -> tuple[Job, _Read, Time | None]:
    """Read the table, and read it again if its time or its groups change a column's role."""
    seeks_time = job.roles.time != _NONE
    seeks_groups = tuple(job.roles.effects) != (_NONE,)
    roles = replace(
        job.roles,
        time=(job.roles.time or time_in_formula(job)) if seeks_time else None,
        effects=job.roles.effects if seeks_groups else (),
    )
    job = replace(job, roles=roles)
    findings: list[Finding] = []
    draft = DraftLog()
    try:
        read = _read(job, draft)
        time = find_time(job, read.training, read.data, seeks_groups) if seeks_time else None
        if time is not None and not roles.time:
            job = replace(job, roles=replace(roles, time=time.name))
            read = _read(job, draft := DraftLog())
        if seeks_groups:
            grouped, findings = model_groups(job, read.training, read.data)
            if time is not None and time.series is not None:
                grouped, findings = _with_series(grouped, findings, time.series, read.training)
            if grouped is not job:
                job = grouped
                read = _read(job, draft := DraftLog())
    finally:
        draft.publish(log)
    if time is not None:
        findings.insert(0, time.finding(was_named=bool(roles.time)))
    if seeks_time:
        findings = [*faults_of_times(job, read.training), *findings]
    log.tell(*findings)
    return job, read, time


def _with_series(
    job: Job, findings: list[Finding], series: str, training: Training
) -> tuple[Job, list[Finding]]:
    """The job in which codes that tell series apart are an effect, unless read as labels."""
    is_text = series in training.rules and training.rules[series].kind == "text"
    if is_text or series in (*job.roles.effects, *job.reading.text):
        return job, findings
    roles = replace(job.roles, effects=(*job.roles.effects, series))
    return replace(job, roles=roles), [f for f in findings if f.figures.get("column") != series]


def _scoring(job: Job, training: Training, data: Data, time: Time | None, log: Log) -> Scoring:
    weights = data.schema.observation.weight_column
    refuse_fractions(weights, data.weight)
    folds, horizon = job.validation.folds, job.validation.horizon
    if horizon and not job.roles.time:
        raise InputError(
            f"{option('horizon', ...)} counts steps of time, and no time was found. Name it in "
            f"{option('time', ...)}."
        )
    if time is not None and time.matters:
        folds, horizon = time.stretches(folds, horizon)
    folds = _folds(job, training, len(data), folds, horizon)
    timed = bool(job.roles.time)
    source = job.validation.test
    if source is None:
        if folds and horizon:
            log.tell(forecasting.scored_in_time(folds, horizon))
        return Scoring(training.groups, folds, timed=timed, horizon=horizon)
    group = None if training.groups is None or timed else str(training.groups.name)
    reading = job.reading.for_other_tables()
    test = read_test(
        source, training.rules, training.y, group, imputable(data), reading, log, weights
    )
    if isinstance(source, Path) and isinstance(job.table, Path) and source.samefile(job.table):
        raise same_rows_error(test.name)
    check_test(test, data)
    refuse_unseen_ends(test, data)
    return Scoring(training.groups, folds, (test.X, test.y), test.groups, timed, horizon)


def _folds(
    job: Job, training: Training, rows: int, folds: int | None, horizon: int | None
) -> int | None:
    """The number of folds, checked against the table. None means LOO."""
    groups = training.groups
    if job.roles.time:
        folds = folds or _GROUP_FOLDS
        Forward(folds, groups, horizon).stretches(
            training.X
        )  # refuses times that cannot be split so
        return folds
    if groups is not None:
        count = groups.nunique()
        if count < 2:
            raise InputError(
                f"{option('group', ...)} needs at least 2 groups, and {groups.name!r} has {count}."
            )
        return int(min(folds or _GROUP_FOLDS, count))
    if folds and folds > rows:
        raise InputError(f"{option('folds')} is {folds}, but there are only {rows} rows. Lower it.")
    return folds
