"""What `run` is asked, and all that it checks and settles before the first fit."""

import secrets
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from uqzoo.api.predictor import Predictor
from uqzoo.base.errors import InputError, SamplingError, TrustWarning, listed
from uqzoo.base.files import sole_use
from uqzoo.cli import saved, target, zoo
from uqzoo.cli.cluster import Cluster
from uqzoo.cli.exits import Exit
from uqzoo.cli.flags import Modelling, Reading, Roles, Sampling, Validation
from uqzoo.cli.output import Output
from uqzoo.cli.reading import Training, check_test, fillable, read_test, read_training
from uqzoo.cli.scoring import Scoring
from uqzoo.cli.stages import Run
from uqzoo.data.rows import Data
from uqzoo.posterior.posterior import findings_of
from uqzoo.validation.schemes import Forward

_GROUP_FOLDS = 5


@dataclass(frozen=True, kw_only=True)
class Job:
    """What the user asked for. `title` and `notes` are for the report."""

    data: Path
    out: Path
    roles: Roles
    modelling: Modelling = field(default_factory=Modelling)
    sampling: Sampling = field(default_factory=Sampling)
    validation: Validation = field(default_factory=Validation)
    reading: Reading = field(default_factory=Reading)
    title: str | None = None
    notes: Sequence[str] = ()


def carry_out(job: Job, cluster: Cluster | None, output: Output) -> Exit:
    """Do a whole run. Every mistake that can be found beforehand is, before anything is written."""
    zoo.requested(job.modelling)
    said = len(output.notes)
    warned = len(output.warnings)
    training = read_training(job.data, job.roles, job.modelling.task, job.reading, output)
    options = target.given_options(training, job.modelling, output)
    rows_under = partial(
        target.rows_under,
        training=training,
        task=job.modelling.task,
        count_copies=job.sampling.count_copies,
    )
    data = rows_under(options)
    scoring = _scoring(job, training, data, output)
    if not options and job.sampling.method != "exact":
        options = target.noticed_options(data, scoring.test and scoring.test[1], output)
        data = rows_under(options) if options else data
    output.results["target"] = options
    if any(path.is_file() for path in (job.out, *job.out.parents)):
        raise InputError(f"{job.out} is a file, or lies in one. Give --out the name of a folder.")
    entries, skipped = zoo.choose_models(
        training, bool(data.n_classes), options, job.modelling, job.sampling, output
    )
    notes = [*job.notes, *output.notes[said:], *output.warnings[warned:]]
    for model in {
        entry.model.counts_duplicates: entry.model for entry in entries.values()
    }.values():
        output.findings(findings_of(model, data))
    job.out.mkdir(parents=True, exist_ok=True)
    with sole_use(job.out):
        output.results["skipped"] = skipped
        return _work(job, training, scoring, entries, notes, cluster, output)


def _work(
    job: Job,
    training: Training,
    scoring: Scoring,
    entries: Mapping[str, zoo.Entry],
    notes: list[str],
    cluster: Cluster | None,
    output: Output,
) -> Exit:
    earlier = saved.earlier_fits(job.out)
    sampling = replace(job.sampling, seed=_seed(job.sampling, earlier, training, output))
    noted = {
        "data": training.digest,
        "seed": sampling.seed,
        "scoring": scoring.record(),
        "title": job.title or f"{training.y.name} in {job.data.name}",
        "notes": notes,
        "count_copies": sampling.count_copies,
    }
    run = Run(job.out, training, sampling, job.validation, entries, noted, cluster, output)
    output.results |= {"seed": sampling.seed, "failures": run.failures}
    output.results |= {"reused": run.reused, "files": run.files}
    output.results |= {"cut_short": run.cut_short, "unrepaired": run.unrepaired}

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TrustWarning)  # each is given later, with its model's name
        run.fit(earlier, scoring)
        run.cross_validate(scoring)
    if run.fits:
        run.conclude(scoring)
    run.warn_of_leftovers(earlier)
    if not run.fits:
        raise SamplingError(f"Every model failed: {listed(run.failures)}. The reasons are above.")
    output.say()
    output.say(f"Open {job.out / 'report.html'}", "bold")
    return Exit.MODEL_FAILED if run.failures else Exit.DONE


def _scoring(job: Job, training: Training, data: Data, output: Output) -> Scoring:
    folds = job.validation.folds
    groups = training.groups
    test = None
    units = None
    if job.roles.time:
        folds = folds or _GROUP_FOLDS
        Forward(folds, groups).stretches(training.X)
    elif groups is not None:
        if (count := groups.nunique()) < 2:
            raise InputError(f"--group needs at least 2 groups, and {groups.name!r} has {count}.")
        folds = min(folds or _GROUP_FOLDS, count)
    elif folds and folds > len(data):
        raise InputError(f"--folds is {folds}, but there are only {len(data)} rows. Lower it.")
    if (path := job.validation.test) is not None:
        # The numbers in --skip-rows are those of the training file.
        reading = replace(job.reading, skip_rows=None)
        group = None if groups is None or job.roles.time else str(groups.name)
        X, y, units = read_test(
            path, training.rules, training.y, group, fillable(data), reading, output
        )
        test = X, y
        if path.samefile(job.data):
            raise InputError(f"{path.name} holds the training rows. Give --test other rows.")
        check_test(path, X, y, data)
    return Scoring(groups, folds, test, units, timed=bool(job.roles.time))


def _seed(
    sampling: Sampling, earlier: Mapping[str, Predictor | None], training: Training, output: Output
) -> int:
    """No --seed means that any will do, so a second run carries on with the first one's."""
    if sampling.seed is not None:
        return sampling.seed
    runs = (saved.run_of(fit) for fit in earlier.values() if fit is not None)
    seed = next((run["seed"] for run in runs if run.get("data") == training.digest), None)
    source = "chosen at random" if seed is None else "as in the saved fits"
    seed = secrets.randbits(31) if seed is None else int(seed)
    output.say(f"The seed is {seed}, {source}.")
    return seed
