"""The components of a `uqzoo.Model` that supplies only its `program`."""

from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from pytensor.graph.traversal import ancestors

from uqzoo.base.arrays import Array, Draws, chunks, count
from uqzoo.base.errors import InputError
from uqzoo.contract.form import program_of
from uqzoo.contract.spec import Spec
from uqzoo.data.encoded import stacked
from uqzoo.data.rows import Data, Rows
from uqzoo.foreign.adopted import read
from uqzoo.foreign.evaluation import Values
from uqzoo.foreign.inputs import observation_of
from uqzoo.foreign.reading import Reading
from uqzoo.predictive.families import Components, log_terms

_readings: WeakKeyDictionary[Data, tuple[Spec, Reading]] = WeakKeyDictionary()


def _reading(model: Spec, data: Data) -> Reading:
    if data not in _readings or _readings[data][0] is not model:
        program = program_of(model, data)
        first = program.observed_RVs[0].name if program.observed_RVs else None
        reading = read(program, first, as_classes=bool(data.n_classes))
        if reading.tie:
            raise _refusal(model, reading.tie)
        if reading.n_classes != data.n_classes or not np.allclose(reading.y, data.y):
            raise InputError(
                f"The program of {type(model).__name__} must observe data.y as it is, and classes "
                "through a Bernoulli or categorical distribution. Otherwise write its `components`."
            )
        _readings[data] = model, reading
    return _readings[data][1]


def _refusal(model: Spec, reason: str) -> InputError:
    return InputError(
        f"New rows cannot be read from the program of {type(model).__name__}, since {reason}. "
        "Learn such things in `prepare` and take them from data.state, or write `components`."
    )


def as_observed(model: Spec, data: Data) -> Data:
    """The rows with the support and the censoring that the program gives y."""
    reading = _reading(model, data)
    _arrays(model, data, data.take(np.argsort(data.x[:, 0])[:2]))  # refuses before any sampling
    observation = observation_of(reading, data.schema.observation)
    if observation.transform and (observation.support or observation.interval_censored):
        raise InputError(
            f"The program of {type(model).__name__} observes counts or censored values, which "
            "take no transform. Leave that out."
        )
    return replace(
        data,
        schema=replace(data.schema, observation=observation),
        per_row={**data.per_row, "censored": reading.censored},
    )


def components(
    model: Spec, data: Data, draws: Draws, rows: Rows, rng: np.random.Generator | None = None
) -> Components:
    """See `Spec.components`, and `Reading.components` for `rng`."""
    return _reading(model, data).components(draws, _arrays(model, data, rows), len(rows), rng)


def faults_at(model: Spec, data: Data, draws: Draws, rows: Rows) -> dict[str, Array]:
    """See `Spec.faults_at`."""
    return _reading(model, data).faults(draws, _arrays(model, data, rows), len(rows))


def loo_log_likelihood(model: Spec, data: Data, draws: Draws, index: Array) -> Array | None:
    """See `Spec.loo_log_likelihood`."""
    reading = _reading(model, data)
    if not reading.can_integrate:
        return None
    pieces = []
    for some in chunks(len(index), 100_000 // count(draws)):
        rows = data.take(index[some])
        arrays = _arrays(model, data, rows)
        pieces.append(reading.integrated(draws, arrays, len(rows), partial(log_terms, data=rows)))
    return np.concatenate(pieces)


def _arrays(model: Spec, data: Data, rows: Rows) -> list[Array]:
    """The program's inputs at `rows`, from a program of the training rows followed by those.

    What it then gives the training rows must not have moved, as it would under `x - x.mean()`.
    """
    reading = _reading(model, data)
    size = len(data)
    both = vars(stacked([data, rows]))
    observed = np.r_[data.observed, np.resize(data.observed, len(rows))]
    longer = program_of(model, replace(data, **both, observed=observed, original=None, kept=None))
    old, new = _variables(reading.joint.model), _variables(longer)
    values = Values()
    arrays = []
    for leaf in reading.inputs:
        found = np.empty(0)
        if len(old) == len(new) and leaf.source in old:
            found = np.moveaxis(values[new[old.index(leaf.source)]], leaf.axis, 0)
        has_shape = found.shape == (size + len(rows), *leaf.values.shape[1:])
        if not has_shape or not np.allclose(found[:size], leaf.values, rtol=1e-9, atol=0):
            raise _refusal(model, "a row's inputs change with the other rows")
        arrays.append(found[size:].astype(leaf.symbol.dtype))
    return arrays


def _variables(program: Any) -> list[Any]:
    """Those of its graph, in an order that does not depend on the data."""
    return list(ancestors(program.observed_RVs[:1]))
