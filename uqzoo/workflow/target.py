"""The kind of target: the models' options for it, as given, or else detected from its values."""

from typing import Any

from uqzoo.base.audience import numbering_rows, option
from uqzoo.base.errors import InputError
from uqzoo.contract.spec import checked
from uqzoo.data.rows import Data
from uqzoo.findings.run import exposure_implies_counts, family_detected
from uqzoo.models.linear.model import Linear
from uqzoo.workflow.family_detection import propose
from uqzoo.workflow.job import Job, Modelling
from uqzoo.workflow.log import Log
from uqzoo.workflow.training_rows import Training


def given_options(training: Training, modelling: Modelling, log: Log) -> dict[str, Any]:
    """What the user's options and the target's cells say."""
    if modelling.log and modelling.transform not in (None, "log"):
        raise InputError(
            f"{option('log', True)} and {option('transform', modelling.transform)} are two "
            "transforms. Leave one out."
        )
    in_cells = training.target_options.get("censoring")
    if in_cells and modelling.censoring not in (None, in_cells):
        flag = option("censoring", ...)
        raise InputError(f"The target's cells say on which side each is censored. Drop {flag}.")
    options = {
        "transform": "log" if modelling.log else modelling.transform,
        "noise": modelling.noise,
        "censoring": modelling.censoring,
        "bounds": modelling.bounds,
        "resolution": modelling.resolution,
        **training.target_options,
    }
    if options.get("exposure_column") and not modelling.noise:
        options["noise"] = "negative_binomial"
        log.tell(exposure_implies_counts())
    return {name: value for name, value in options.items() if value is not None}


def checked_rows(training: Training, options: dict[str, Any], job: Job) -> Data:
    """The training rows, checked under these options. An error names a row as its table does."""
    with numbering_rows(training.rows.tolist()):
        model = Linear(task=job.modelling.task, **options, **training.input_options)
        count_copies = job.sampling.count_copies
        return checked(model, training.X, training.y, False, count_copies, training.impute)


def detected_options(data: Data, test_y: Any, log: Log) -> dict[str, Any]:
    """Counts, a bound or a resolution, where the values suggest one and a quick fit agrees."""
    options, reason = propose(data, test_y)
    if options:
        log.tell(family_detected(options, reason))
    return options
