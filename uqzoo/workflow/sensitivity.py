"""The sensitivity of a saved fit: permutation importance, or Sobol indices for given inputs."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from uqzoo.api.entrants import fits_by_name
from uqzoo.api.predictor import Predictor
from uqzoo.base.audience import option, quoted_option
from uqzoo.base.errors import InputError, did_you_mean
from uqzoo.tables.names import find
from uqzoo.workflow.conclusions import log_grade
from uqzoo.workflow.job import Reading
from uqzoo.workflow.log import Log
from uqzoo.workflow.saved_fits import gather

_FORMS = "uniform(LOW,HIGH), loguniform(LOW,HIGH), normal(MEAN,SD), lognormal(MU,SIGMA), a|b|c"
_DISTRIBUTIONS: dict[str, Callable[[float, float], Any]] = {
    "uniform": lambda low, high: stats.uniform(low, high - low),
    "loguniform": stats.loguniform,
    "normal": stats.norm,
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
}


def sensitivity_of(
    path: Path, inputs: Sequence[str], test: Path | None, seed: int, reading: Reading, log: Log
) -> tuple[pd.DataFrame, str]:
    """A row for each input, and what the figures mean. `inputs` are like `x=uniform(0,1)`."""
    if inputs and test:
        raise InputError(
            f"Sobol indices hold out no rows. Leave out {option('test')}, or {option('input')}."
        )
    found = gather([path], test, reading, log)
    if len(found.fits) > 1:
        raise InputError(f"{path} holds several fits. Name one file.")
    [fit] = fits_by_name(found.fits).values()
    log_grade(path, fit, log)
    if inputs:
        table = fit.sensitivity(_parse_inputs(fit, inputs), seed=seed)
        meaning = (
            "first is the share of the function's variance that an input explains alone, and total "
            "adds its interactions."
        )
    else:
        table = fit.sensitivity(seed=seed, **found.scoring.arguments)
        meaning = (
            f"worth is the rise in the {table.attrs['score']}, from {table.attrs['whole']:.3g} by "
            f"{table.attrs['method']}, when an input is not known. Inputs that move together "
            "share it."
        )
        table["shared_with"] = table["shared_with"].map(", ".join)
    caveat = "The intervals are 90%. This describes the model, and not causes."
    return table.reset_index(), f"{meaning} {caveat}"


def _parse_inputs(fit: Predictor, inputs: Sequence[str]) -> dict[str, Any]:
    forms = {}
    for name, form in (_parse_input(fit, typed) for typed in inputs):
        if name in forms:
            raise InputError(f"{option('input')} names {name!r} twice. Give it one form.")
        forms[name] = form
    return forms


def _parse_input(fit: Predictor, typed: str) -> tuple[str, Any]:
    """An input's name, and its distribution or its values."""
    name, _, form = (part.strip() for part in typed.rpartition("="))
    schema = fit.data.schema
    known = [*schema.names, *schema.extras, *schema.constants]
    name = find(name, known) or name
    given = quoted_option("input", typed)
    if name not in known:
        raise InputError(f"{given} must begin with an input and =. {did_you_mean(name, known)}")
    kinds = {column.name: column.kind for column in schema.columns}
    try:
        return name, _parse_form(form, kinds.get(name))
    except (KeyError, ValueError):
        raise InputError(f"{given} is not understood. Give {_FORMS}, or one value.") from None


def _parse_form(form: str, kind: str | None) -> Any:
    call = re.fullmatch(r"(\w+)\((.*),(.*)\)", form)
    if call is None:
        values = [_parse_value(value.strip(), kind) for value in form.split("|")]
        return values if len(values) > 1 else values[0]
    distribution = _DISTRIBUTIONS[call[1].lower()](float(call[2]), float(call[3]))
    if not np.isfinite(distribution.ppf(0.5)):
        raise ValueError("The parameters are out of range.")
    return distribution


def _parse_value(value: str, kind: str | None) -> float | bool | str:
    if kind == "number":
        return float(value)
    if kind == "boolean":
        return {"true": True, "false": False}[value.lower()]
    return value
