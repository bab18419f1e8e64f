"""Turning the flags into model specifications, and finding out early which of them cannot run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from uqzoo import models
from uqzoo.api.model import Model
from uqzoo.base.errors import InputError, did_you_mean, listed
from uqzoo.base.parallel import serial_blas
from uqzoo.cli.flags import Modelling, Sampling
from uqzoo.cli.output import Output, plain
from uqzoo.cli.reading import Training
from uqzoo.contract.spec import checked, prepared, seen
from uqzoo.contract.terms import has_missing, has_terms
from uqzoo.data.rows import Data
from uqzoo.families import is_gaussian
from uqzoo.models.linear.degrees import plainly, score_degrees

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


@dataclass(frozen=True)
class Entry:
    """A model to fit, and what to save with it."""

    model: Model
    annotations: dict[str, Any] = field(default_factory=dict)


def requested(modelling: Modelling) -> list[str]:
    """The names that --models gives."""
    typed = [part.strip().lower() for item in modelling.models or () for part in item.split(",")]
    for name in typed:
        if name not in CLASSES:
            raise InputError(f"--models has no model {name!r}. {did_you_mean(name, CLASSES)}")
    return [name for name in CLASSES if name in typed]


def choose_models(
    training: Training,
    classes: bool,
    target: Mapping[str, Any],
    modelling: Modelling,
    sampling: Sampling,
    output: Output,
) -> tuple[dict[str, Entry], dict[str, str]]:
    """The models to fit, and why each other default was skipped. A named model is never skipped."""
    if classes and (target.get("noise", "gaussian") != "gaussian" or "noise_column" in target):
        raise InputError("Classes have no noise model. Leave out --noise and --noise-column.")
    asked = requested(modelling)
    entries = {}
    skipped = {}
    for name in asked or (_FOR_CLASSES if classes else _FOR_NUMBERS):
        try:
            entries[name] = _entry(name, training, target, modelling, sampling, output)
        except InputError as error:
            if asked:
                raise InputError(f"{name} cannot be fitted. {error}") from error
            skipped[name] = str(error)
            output.warn(f"Skipped {name}. {error}")
    if not entries:
        raise InputError("No model can be fitted to this table with these flags.")
    if training.members and "bne" not in entries:
        output.warn("Only bne weighs --members as an ensemble. Here they are ordinary inputs.")
    return entries, skipped


def _entry(
    name: str,
    training: Training,
    target: Mapping[str, Any],
    modelling: Modelling,
    sampling: Sampling,
    output: Output,
) -> Entry:
    kind = getattr(models, CLASSES[name])
    given = {**target, **training.roles, "task": modelling.task}
    if name == "bne":
        given["members"] = training.members or None
        if target == {"noise": "negative_binomial"} and not modelling.noise:
            given |= {"noise": "gaussian", "transform": "sqrt", "resolution": 1}
    for option in given.keys() - {item.name for item in fields(kind) if item.init}:
        raise InputError(f"It does not take {option}.")
    if modelling.task == "classification" and "classification" not in kind.tasks:
        raise InputError("It is for regression only.")
    if modelling.task == "regression" and "regression" not in kind.tasks:
        raise InputError("It is for classes only.")
    if sampling.method not in (None, *kind.methods):
        raise InputError(f"It does not take --method {sampling.method}.")
    model = kind(**given)
    # A line stands in for the polynomial, whose degree is chosen only once it is known to run.
    trial = replace(model, degree=1) if name == "polynomial" else model
    data = checked(trial, training.X, training.y, fill_missing=training.fill)
    if name != "polynomial" and sampling.method != "exact":
        with serial_blas():
            model.check(seen(model, data))
        return Entry(model)
    data = prepared(trial, data)
    if sampling.method == "exact" and trial.closed_form(data) is None:
        if has_missing(data):
            names = [data.schema.names[i] for i in data.schema.incomplete]
            raise InputError(
                f"The empty cells of {listed(names)} "
                "leave it no closed form, which --method exact needs. Leave that out, or pass "
                "--drop-missing."
            )
        raise InputError(
            "It has no closed form here, which --method exact needs. Leave that out, or use "
            "--models mle."
        )
    return _with_degree(model, data, output) if name == "polynomial" else Entry(model)


def _with_degree(model: Any, data: Data, output: Output) -> Entry:
    """Chosen in closed form, where Gaussian noise on the modelled scale stands in for others."""
    is_plain = is_gaussian(data, model.noise) and model.noise_column is None and not has_terms(data)
    table = score_degrees(model, data) if is_plain else score_degrees(type(model)(), plainly(data))
    best = int(table.attrs["best"])
    output.note(
        f"The polynomial has degree {best}, which has the highest evidence of degrees "
        f"{table.index.min()} to {table.index.max()}"
        + ("." if is_plain else " under plain Gaussian noise.")
        + " All the rows took part in that choice, which flatters its cross-validation a little."
    )
    degrees = plain(table.reset_index().to_dict("list"))
    return Entry(replace(model, degree=best), {"degrees": degrees})
