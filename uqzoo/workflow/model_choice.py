"""Which models a run fits: their specifications, and why any of them cannot run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from uqzoo import models
from uqzoo.api.model import Model
from uqzoo.base.audience import for_audience, option
from uqzoo.base.errors import InputError, did_you_mean, listed
from uqzoo.base.parallel import serial_blas
from uqzoo.contract.effects_and_imputation import has_missing, has_terms
from uqzoo.contract.spec import checked, limited, prepared, seen
from uqzoo.data.rows import Data
from uqzoo.families import is_gaussian
from uqzoo.findings import Finding, run
from uqzoo.models.linear.degrees import plainly, score_degrees
from uqzoo.workflow.job import Modelling, Sampling
from uqzoo.workflow.json_values import plain
from uqzoo.workflow.log import Log
from uqzoo.workflow.planning import Planner
from uqzoo.workflow.training_rows import Training

#: The quickest come first, so that an interrupted run has the most to show.
CLASSES = {
    "linear": "Linear",
    "mle": "MLE",
    "polynomial": "Polynomial",
    "gp": "GP",
    "bne": "BNE",
    "bnn": "BNN",
    "priornetwork": "PriorNetwork",
    "deepensemble": "DeepEnsemble",
    "dropout": "Dropout",
    "batchensemble": "BatchEnsemble",
    "deepkernel": "DeepKernel",
    "deepgp": "DeepGP",
}
_FOR_NUMBERS = ("linear", "polynomial", "gp", "bne", "bnn")
_FOR_CLASSES = ("linear", "gp", "bnn")
#: The BNE learns the shape of its noise, so a scale stands in for a family that the run detected.
_ON_ROOTS = {"noise": "gaussian", "transform": "sqrt", "resolution": 1}
_FOR_THE_BNE: dict[str, dict[str, Any]] = {
    "negative_binomial": _ON_ROOTS,
    "zero_inflated": _ON_ROOTS,
    "gamma": {"noise": "gaussian", "transform": "log"},
    "beta": {"noise": "gaussian", "bounds": (0, 1)},
}


@dataclass(frozen=True)
class Entry:
    """A model to fit, and what to save with it.

    Attributes
    ----------
    is_conjugate
        Whether it has a closed form that can take the place of NUTS.
    degree_search
        For a polynomial whose degree is not yet chosen, the rows to choose it by.
    """

    model: Model
    annotations: dict[str, Any] = field(default_factory=dict)
    is_conjugate: bool = False
    degree_search: Data | None = None


def requested(modelling: Modelling) -> list[str]:
    """The models that the user named, in the order of fitting."""
    typed = [part.strip().lower() for item in modelling.models for part in item.split(",")]
    for name in typed:
        if name not in CLASSES:
            raise InputError(
                f"{option('models', ...)} has no model {name!r}. {did_you_mean(name, CLASSES)}"
            )
    return [name for name in CLASSES if name in typed]


def take_effects(modelling: Modelling, sampling: Sampling) -> bool:
    """Whether every model of the run is sampled, as the sd of a random effect must be."""
    kinds = [getattr(models, CLASSES[name]) for name in requested(modelling)]
    return sampling.method in (None, "nuts") and all(kind.methods[0] == "nuts" for kind in kinds)


def all_take(modelling: Modelling, members: Sequence[str], target: Mapping[str, Any]) -> bool:
    """Whether what the user asked for leaves the run free to choose these options for y."""
    if members or (modelling.task == "regression" and target.get("noise") == "ordinal"):
        return False
    for name in requested(modelling):
        try:
            getattr(models, CLASSES[name])(**target)
        except (InputError, TypeError):
            return False
    return True


def choose_models(
    training: Training,
    data: Data,
    target: Mapping[str, Any],
    modelling: Modelling,
    sampling: Sampling,
    planner: Planner,
    log: Log,
) -> tuple[dict[str, Entry], dict[str, str]]:
    """The models to fit, and why each other default was skipped. A named model is never skipped.

    `data` has the rows as the linear model checks them.
    """
    classes = bool(data.n_classes)
    has_noise = target.get("noise", "gaussian") not in ("gaussian", "ordinal")
    if classes and (has_noise or "noise_column" in target):
        raise InputError(
            f"Classes have no noise model. Leave out {option('noise', ...)} and "
            f"{option('noise_column', ...)}."
        )
    asked = requested(modelling)
    entries = {}
    skipped = {}
    for name in asked or (_FOR_CLASSES if classes else _FOR_NUMBERS):
        try:
            entries[name] = _entry(name, training, data, target, modelling, sampling, planner)
        except InputError as error:
            if asked:
                raise InputError(f"{name} cannot be fitted. {error}") from error
            skipped[name] = str(error)
            log.tell(run.model_skipped(name, str(error)))
    if not entries:
        options = for_audience(library="options", shell="flags")
        raise InputError(f"No model can be fitted to this table with these {options}.")
    if training.members and "bne" not in entries:
        log.tell(run.members_as_inputs())
    return entries, skipped


def _entry(
    name: str,
    training: Training,
    data: Data,
    target: Mapping[str, Any],
    modelling: Modelling,
    sampling: Sampling,
    planner: Planner,
) -> Entry:
    kind = getattr(models, CLASSES[name])
    given = {**target, **training.input_options, "task": modelling.task}
    if name == "bne":
        given["members"] = training.members or None
        if target.keys() - {"weight_column"} == {"noise"} and not modelling.noise:
            given |= _FOR_THE_BNE.get(target["noise"], {})
            if given.get("transform") == "log" and not data.observed.all():
                given["transform"] = "sqrt"
    taken = {item.name for item in fields(kind) if item.init}
    refused = [keyword for keyword in given if keyword not in taken]
    if refused:
        raise InputError(f"It does not take {option(refused[0], ...)}.")
    if modelling.task == "classification" and "classification" not in kind.tasks:
        raise InputError("It is for regression only.")
    if modelling.task == "regression" and "regression" not in kind.tasks:
        raise InputError("It is for classes only.")
    if sampling.method not in (None, *kind.methods):
        raise InputError(f"It does not take {option('method', sampling.method)}.")
    model = kind(**given)
    # A line stands in for the polynomial, whose degree is chosen only when its turn comes.
    trial = replace(model, degree=1) if name == "polynomial" else model
    is_linear = name in ("linear", "polynomial")
    if not is_linear:
        data = checked(
            trial, training.X, training.y, count_copies=True, fill_missing=training.impute
        )
    effort = planner.without_budget(name)
    data = limited(trial, data, effort.max_rows if effort else None)
    if sampling.method != "exact":
        with serial_blas():
            trial.check(seen(trial, data))
    elif trial.closed_form(prepared(trial, data)) is None:
        raise _no_closed_form(data)
    is_conjugate = is_linear and _is_plain(model, data)
    return Entry(model, {}, is_conjugate, data if name == "polynomial" else None)


def _is_plain(model: Any, data: Data) -> bool:
    return is_gaussian(data, model.noise) and model.noise_column is None and not has_terms(data)


def _no_closed_form(data: Data) -> InputError:
    exact = option("method", "exact")
    if has_missing(data):
        names = [data.schema.names[i] for i in data.schema.incomplete]
        return InputError(
            f"The empty cells of {listed(names)} leave it no closed form, which {exact} needs. "
            f"Leave that out, or pass {option('drop_missing', True)}."
        )
    return InputError(
        f"It has no closed form here, which {exact} needs. Leave that out, or use "
        f"{option('models', 'mle')}."
    )


def with_degree(entry: Entry) -> tuple[Entry, Finding]:
    """A polynomial of the degree with the highest evidence, and a note of that choice.

    It is chosen in closed form, where Gaussian noise on the modelled scale stands in for others.
    """
    model: Any = entry.model
    data = entry.degree_search
    assert data is not None
    is_plain = entry.is_conjugate
    table = score_degrees(model, data) if is_plain else score_degrees(type(model)(), plainly(data))
    best = int(table.attrs["best"])
    lowest = int(table.index.min())
    highest = int(table.index.max())
    degrees = plain(table.reset_index().to_dict("list"))
    # A curve keeps the prior that it was scored with. A line's coefficients will be read.
    chosen = Entry(replace(model, degree=best, shrink=best > 1), {"degrees": degrees}, is_plain)
    return chosen, run.degree_chosen(best, lowest, highest, stand_in=not is_plain)
