"""The kind of target: the models' options for it, as given, or else detected from its values."""

from typing import Any

import pandas as pd

from uqzoo.base.audience import numbering_rows, option
from uqzoo.base.errors import InputError
from uqzoo.base.labels import spelt, tidy
from uqzoo.contract.spec import checked
from uqzoo.data.levels import MAX_ORDERED_LEVELS
from uqzoo.data.rows import Data
from uqzoo.findings.run import exposure_implies_counts, family_detected
from uqzoo.models.linear.model import Linear
from uqzoo.workflow.family_detection import propose
from uqzoo.workflow.job import Job, Modelling
from uqzoo.workflow.log import Log
from uqzoo.workflow.model_choice import all_take, requested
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
    own_order = _own_order(training, job)
    options = {
        "transform": "log" if modelling.log else modelling.transform,
        "noise": modelling.noise,
        "censoring": modelling.censoring,
        "bounds": modelling.bounds,
        "resolution": modelling.resolution,
        "levels": tuple(modelling.levels) or (own_order if modelling.is_ordered else None),
        **training.target_options,
    }
    is_open = {name for name in options if options[name] is not None} <= {"weight_column"}
    if own_order and is_open and _may_be_ordinal(own_order, training, modelling):
        ordinal = {"noise": "ordinal", "levels": own_order}
        reason = (
            f"{training.y.name!r} is an ordered Categorical, and is modelled as ordinal, from "
            f"{own_order[0]!r} up to {own_order[-1]!r}."
        )
        options |= ordinal
        log.tell(family_detected(ordinal, reason))
    if options.get("exposure_column") and not modelling.noise:
        options["noise"] = "negative_binomial"
        log.tell(exposure_implies_counts())
    return {name: value for name, value in options.items() if value is not None}


def _own_order(training: Training, job: Job) -> tuple[str, ...] | None:
    """The levels of a target that a DataFrame holds as an ordered Categorical, as they are read."""
    if isinstance(job.table, pd.DataFrame):
        kinds = {tidy(str(name)): kind for name, kind in job.table.dtypes.items()}
        kind = kinds.get(str(training.y.name))
        if isinstance(kind, pd.CategoricalDtype) and kind.ordered:
            return tuple(tidy(spelt(level)) for level in kind.categories)
    return None


def _may_be_ordinal(levels: tuple[str, ...], training: Training, modelling: Modelling) -> bool:
    """Two levels have no order to model, and maximum likelihood needs a row at each level."""
    is_full = training.y.nunique() == len(levels)
    return (
        modelling.task is None
        and 3 <= len(levels) <= MAX_ORDERED_LEVELS
        and (is_full or "mle" not in requested(modelling))
        and all_take(modelling, training.members, {"noise": "ordinal"})
    )


def checked_rows(training: Training, options: dict[str, Any], job: Job) -> Data:
    """The training rows, checked under these options. An error names a row as its table does."""
    with numbering_rows(training.rows.tolist()):
        model = Linear(task=job.modelling.task, **options, **training.input_options)
        count_copies = job.sampling.count_copies
        return checked(model, training.X, training.y, False, count_copies, training.impute)


def detected_options(
    data: Data, test_y: Any, training: Training, modelling: Modelling, is_series: bool, log: Log
) -> dict[str, Any]:
    """A family, a bound or a resolution, where the values suggest one and quick fits agree.

    Quick fits take a series' drift and seasons for skewed noise, so they do not choose its scale.
    """

    def is_usable(options: dict[str, Any]) -> bool:
        is_scale = options in ({"noise": "gamma"}, {"transform": "log"}) and data.observed.all()
        return all_take(modelling, training.members, options) and not (is_series and is_scale)

    options, reason = propose(data, test_y, is_usable)
    if options:
        log.tell(family_detected(options, reason))
    return options
