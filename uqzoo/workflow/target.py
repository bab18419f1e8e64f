"""The kind of target: the models' options for it, as given, or else detected from its values."""

from functools import partial
from typing import Any

import pandas as pd

from uqzoo.base.audience import numbering_rows, option
from uqzoo.base.errors import InputError
from uqzoo.contract.spec import checked
from uqzoo.data.rows import Data
from uqzoo.findings.run import exposure_implies_counts, family_detected
from uqzoo.models.linear.model import Linear
from uqzoo.workflow.family_detection import propose
from uqzoo.workflow.job import Job, Modelling
from uqzoo.workflow.log import Log
from uqzoo.workflow.model_choice import all_take
from uqzoo.workflow.training_rows import Training


def given_options(training: Training, job: Job, log: Log) -> dict[str, Any]:
    """What the user's options and the target's cells say."""
    modelling = job.modelling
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
        "levels": tuple(modelling.levels) or _own_order(training, job),
        **training.target_options,
    }
    if options.get("exposure_column") and not modelling.noise:
        options["noise"] = "negative_binomial"
        log.tell(exposure_implies_counts())
    return {name: value for name, value in options.items() if value is not None}


def _own_order(training: Training, job: Job) -> tuple[Any, ...] | None:
    """The levels of an ordinal target that a DataFrame holds as an ordered Categorical."""
    if job.modelling.is_ordered and isinstance(job.table, pd.DataFrame):
        kind = job.table.dtypes.get(training.y.name)
        if isinstance(kind, pd.CategoricalDtype) and kind.ordered:
            return tuple(kind.categories.tolist())
    return None


def checked_rows(training: Training, options: dict[str, Any], job: Job) -> Data:
    """The training rows, checked under these options. An error names a row as its table does."""
    with numbering_rows(training.rows.tolist()):
        model = Linear(task=job.modelling.task, **options, **training.input_options)
        count_copies = job.sampling.count_copies
        return checked(model, training.X, training.y, False, count_copies, training.impute)


def detected_options(
    data: Data, test_y: Any, training: Training, modelling: Modelling, log: Log
) -> dict[str, Any]:
    """A family, a bound or a resolution, where the values suggest one and quick fits agree."""
    options, reason = propose(data, test_y, partial(all_take, modelling, training.members))
    if options:
        log.tell(family_detected(options, reason))
    return options
