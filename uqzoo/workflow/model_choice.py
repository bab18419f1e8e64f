"""Which models a run fits: their specifications, and why any of them cannot run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from uqzoo import models
from uqzoo.api.model import Model
from uqzoo.base.audience import for_audience, option
from uqzoo.base.errors import InputError, did_you_mean, listed
from uqzoo.base.parallel import serial_blas
from uqzoo.contract.effects_and_imputation import has_missing, has_terms
from uqzoo.contract.spec import checked, limited, prepared, seen
from uqzoo.data.rows import Data
from uqzoo.data.series import FEWEST_TIMES
from uqzoo.families import is_gaussian
from uqzoo.findings import Finding, forecasting, groups, run
from uqzoo.models.linear.degrees import plainly, score_degrees
from uqzoo.workflow.formulas import as_written, lacked_by
from uqzoo.workflow.job import Modelling, Sampling
from uqzoo.workflow.json_values import plain
from uqzoo.workflow.log import Log
from uqzoo.workflow.planning import Planner
from uqzoo.workflow.time_model import Time
from uqzoo.workflow.training_rows import Training

#: The quickest come first, so that an interrupted run has the most to show.
CLASSES = {
    "linear": "Linear",
    "mle": "MLE",
    "polynomial": "Polynomial",
    "timeseries": "Additive",
    "additive": "Additive",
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
_FOR_NUMBERS = ("linear", "polynomial", "additive", "gp", "bne", "bnn")
_FOR_CLASSES = ("linear", "additive", "gp", "bnn")
_ON_ROOTS = {"noise": "gaussian", "transform": "sqrt"}
_ROUNDED_ROOTS = {**_ON_ROOTS, "resolution": 1}
#: The BNE and the network learn the shape of their noise, so a scale stands in for a family that
#: the run detected. The other models keep that family, and held-out rows decide between them.
_STAND_INS: dict[str, dict[str, dict[str, Any]]] = {
    "bne": {
        "negative_binomial": _ROUNDED_ROOTS,
        "zero_inflated": _ROUNDED_ROOTS,
        "gamma": _ON_ROOTS,
        "beta": {"noise": "gaussian", "bounds": (0, 1)},
    },
    "bnn": {"negative_binomial": _ROUNDED_ROOTS, "gamma": _ON_ROOTS},
}
#: Below this mean, most of a count's noise is Poisson's, which a network need not learn.
_LARGE_COUNT = 5
#: Beyond so many inputs, the lengthscales of a GP whose f is sampled take minutes to mix.
_LATENT_INPUTS = 5
#: The rows and the runs by which a time model's scale is chosen.
_SCALE_ROWS = 2000
_PILOT: dict[str, Any] = {"chains": 1, "tune": 100, "draws": 200, "progress": False}


@dataclass(frozen=True)
class Entry:
    """A model to fit, and what to save with it.

    Attributes
    ----------
    is_conjugate
        Whether it has a closed form that can take the place of NUTS.
    degree_search
        For a polynomial whose degree is not yet chosen, the rows to choose it by.
    may_take_log
        Whether it has yet to choose between the plain and the log scale.
    """

    model: Model
    annotations: dict[str, Any] = field(default_factory=dict)
    is_conjugate: bool = False
    degree_search: Data | None = None
    may_take_log: bool = False


def requested(modelling: Modelling) -> list[str]:
    """The models that the user named, in the order of fitting."""
    typed = [part.strip().lower() for item in modelling.models for part in item.split(",")]
    for name in typed:
        if name not in CLASSES:
            raise InputError(
                f"{option('models', ...)} has no model {name!r}. {did_you_mean(name, CLASSES)}"
            )
    if typed and modelling.formulas:
        typed.append("additive")
    return [name for name in CLASSES if name in typed]


def take_effects(modelling: Modelling, sampling: Sampling) -> bool:
    """Whether every model of the run is sampled, as the sd of a random effect must be."""
    kinds = [getattr(models, CLASSES[name]) for name in requested(modelling)]
    return sampling.method in (None, "nuts") and all(kind.methods[0] == "nuts" for kind in kinds)


def all_take(modelling: Modelling, members: Sequence[str], target: Mapping[str, Any]) -> bool:
    """Whether what the user asked for leaves the run free to choose these options for y."""
    if members or (modelling.task == "regression" and target.get("noise") == "ordinal"):
        return False
    try:
        for name in requested(modelling):
            getattr(models, CLASSES[name])(**target)
        if modelling.formulas:
            models.Additive(**modelling.formulas, **target)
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
    time: Time | None,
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
    for name in asked or _defaults(classes, time, training, modelling, log):
        try:
            entries[name] = _entry(name, training, data, target, modelling, sampling, planner, time)
        except InputError as error:
            if asked or (name == "additive" and modelling.formulas):
                raise InputError(f"{name} cannot be fitted. {error}") from error
            skipped[name] = str(error)
            log.tell(run.model_skipped(name, str(error)))
    if _gp_is_outdone(entries, data, planner):
        del entries["gp"]
        spared = run.gp_spared(_LATENT_INPUTS)
        skipped["gp"] = spared.message
        log.tell(spared)
    if replaced := [name for name in entries if _stand_in(name, target, data, modelling)]:
        log.tell(run.family_replaced(replaced, target["noise"]))
    if not entries:
        options = for_audience(library="options", shell="flags")
        raise InputError(f"No model can be fitted to this table with these {options}.")
    if modelling.formula and (lacking := lacked_by(modelling.formula, _effects(training))):
        log.tell(groups.formula_lacks_effects(lacking))
    if training.members and "bne" not in entries:
        log.tell(run.members_as_inputs())
    return entries, skipped


def _defaults(
    classes: bool, time: Time | None, training: Training, modelling: Modelling, log: Log
) -> list[str]:
    """Where time dominates, only a line is kept of the models that would be refitted in vain."""
    names = list(_FOR_CLASSES if classes else _FOR_NUMBERS)
    if time is None:
        return names
    kept = {"linear": True, "additive": bool(modelling.formulas), "bne": bool(training.members)}
    spared = [name for name in names if time.dominates(training) and not kept.get(name)]
    if spared:
        log.tell(forecasting.timeless_models_spared(spared))
    return [name for name in CLASSES if name in (*names, "timeseries") and name not in spared]


def _entry(
    name: str,
    training: Training,
    data: Data,
    target: Mapping[str, Any],
    modelling: Modelling,
    sampling: Sampling,
    planner: Planner,
    time: Time | None,
) -> Entry:
    kind = getattr(models, CLASSES[name])
    given = {**target, **training.input_options, "task": modelling.task}
    if name == "bne":
        given["members"] = training.members or None
    given |= _stand_in(name, target, data, modelling)
    if name == "additive":
        given |= modelling.formulas
        if modelling.formula:
            formula = as_written(modelling.formula, _effects(training))
            given |= {"formula": formula, "effects": (), "places": None}
    if name == "timeseries":
        given = _in_time(given, time, training, data, modelling)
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
    may_take_log = name == "timeseries" and _has_open_scale(target, data, modelling)
    return Entry(model, {}, is_conjugate, data if name == "polynomial" else None, may_take_log)


def _stand_in(
    name: str, target: Mapping[str, Any], data: Data, modelling: Modelling
) -> dict[str, Any]:
    """The options that take the place of a detected family in this model, if any do."""
    if modelling.noise or target.keys() - {"weight_column"} != {"noise"}:
        return {}
    options = _STAND_INS.get(name, {}).get(target["noise"], {})
    has_small_counts = options == _ROUNDED_ROOTS and data.observed.mean() < _LARGE_COUNT
    is_mostly_zero = np.mean(data.observed == 0) > 0.5  # a network's noise is then one normal
    return {} if name == "bnn" and (has_small_counts or is_mostly_zero) else options


def _gp_is_outdone(entries: Mapping[str, Entry], data: Data, planner: Planner) -> bool:
    """Whether the GP would take minutes to sample what the BNE's own GP fits as well in seconds."""
    size = planner.size
    may_spare = entries.keys() >= {"gp", "bne"} and not (planner.in_full or data.schema.places)
    return may_spare and size.inputs > _LATENT_INPUTS and not size.is_gaussian


def _has_open_scale(target: Mapping[str, Any], data: Data, modelling: Modelling) -> bool:
    """Whether y is a positive amount, of which the user has said nothing."""
    kind = {key: value for key, value in target.items() if key != "weight_column"}
    is_given = modelling.noise or modelling.log or modelling.transform
    is_amount = kind in ({}, {"noise": "gamma"}, {"transform": "log"})
    return is_amount and not (is_given or data.n_classes) and bool(data.observed.min() > 0)


def _in_time(
    given: dict[str, Any], time: Time | None, training: Training, data: Data, modelling: Modelling
) -> dict[str, Any]:
    """The options of the time model, from those that the other models have."""
    if time is None:
        raise InputError(
            f"It needs an input of at least {FEWEST_TIMES} dates or numbers, named in "
            f"{option('time', ...)}."
        )
    target = {key: given[key] for key in given.keys() - {*training.input_options, "task"}}
    if _has_open_scale(target, data, modelling):
        given = {key: value for key, value in given.items() if key not in ("noise", "transform")}
    model = models.Additive(**given)
    rows = checked(model, training.X, training.y, count_copies=True, fill_missing=training.impute)
    effects = [name for name in given["effects"] if name != time.series]
    formula = time.formula(data, is_gaussian(rows, model.noise))
    return given | {"formula": formula, "effects": effects}


def _effects(training: Training) -> list[str]:
    return [name for name, column in training.columns.items() if column["role"] == "effect"]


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


def with_scale(
    entry: Entry, training: Training, time: pd.Series | None, options: Mapping[str, Any]
) -> tuple[Entry, Finding | None]:
    """The model on the scale with the higher evidence, plain or log, and a note of that choice.

    The evidences come from short runs on the latest rows, with these `options` of `fit`.
    """
    order = np.arange(len(training.y)) if time is None else time.argsort(kind="stable").to_numpy()
    latest = np.sort(order[-_SCALE_ROWS:])
    X, y = training.X.iloc[latest], training.y.iloc[latest]
    both = [entry.model, replace(entry.model, transform="log")]
    on_y, on_log = (model.fit(X, y, **options, **_PILOT).evidence().log_evidence for model in both)
    if np.isnan(on_log - on_y):
        return Entry(entry.model), None
    logged = bool(on_log > on_y)
    return Entry(both[logged]), forecasting.scale_chosen(str(y.name), logged, abs(on_log - on_y))
