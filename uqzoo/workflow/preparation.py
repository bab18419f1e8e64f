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
from uqzoo.workflow.training_rows import Training, read_training

_GROUP_FOLDS = 5
#: The value of `effects` that turns off the search for groups.
_NO_EFFECTS = "none"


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
    job, (training, options, data) = _read_with_groups(job, log)
    scoring = _scoring(job, training, data, log)
    if set(options) <= {"weight_column"} and job.sampling.method != "exact":
        test_y = scoring.test and scoring.test[1]
        if detected := target.detected_options(data, test_y, training, job.modelling, log):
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
    )
    entries, skipped = model_choice.choose_models(
        training, data, options, job.modelling, job.sampling, planner, log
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
    training = read_training(job.table, job.roles, task, job.reading, log)
    options = target.given_options(training, job, log)
    return _Read(training, options, target.checked_rows(training, options, job))


def _read_with_groups(job: Job, log: Log) -> tuple[Job, _Read]:
    """Read the table, and read it again if groups that share an error change a column's role."""
    if tuple(job.roles.effects) == (_NO_EFFECTS,):
        job = replace(job, roles=replace(job.roles, effects=()))
        return job, _read(job, log)
    draft = DraftLog()
    try:
        read = _read(job, draft)
        grouped, findings = model_groups(job, read.training, read.data)
        if grouped is not job:
            draft = DraftLog()
            read = _read(grouped, draft)
    finally:
        draft.publish(log)
    log.tell(*findings)
    return grouped, read


def _scoring(job: Job, training: Training, data: Data, log: Log) -> Scoring:
    weights = data.schema.observation.weight_column
    refuse_fractions(weights, data.weight)
    folds = _folds(job, training, len(data))
    timed = bool(job.roles.time)
    source = job.validation.test
    if source is None:
        return Scoring(training.groups, folds, timed=timed)
    group = None if training.groups is None or timed else str(training.groups.name)
    reading = job.reading.for_other_tables()
    test = read_test(
        source, training.rules, training.y, group, imputable(data), reading, log, weights
    )
    if isinstance(source, Path) and isinstance(job.table, Path) and source.samefile(job.table):
        raise same_rows_error(test.name)
    check_test(test, data)
    refuse_unseen_ends(test, data)
    return Scoring(training.groups, folds, (test.X, test.y), test.groups, timed=timed)


def _folds(job: Job, training: Training, rows: int) -> int | None:
    """The number of folds, checked against the table. None means LOO."""
    folds = job.validation.folds
    groups = training.groups
    if job.roles.time:
        folds = folds or _GROUP_FOLDS
        Forward(folds, groups).stretches(training.X)  # refuses times that cannot be split so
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
