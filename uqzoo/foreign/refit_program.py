"""A user's model again, observing other rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered

from uqzoo.base.arrays import Array
from uqzoo.foreign.evaluation import depends_on, substituted
from uqzoo.foreign.reading import Reading, bounds_of
from uqzoo.foreign.snapshot import snapshot
from uqzoo.predictive.operations import sampled


def program_for(
    reading: Reading, arrays: Sequence[Array], y: Array, censored: Array, dropped: Sequence[Any]
) -> Any:
    """The same priors and potentials, with PyMC's own log density of each of these rows.

    The deterministics that are `dropped` have a value for each training row.
    """
    model = reading.joint.model
    latents = [latent.rv for latent in reading.latents]
    gone = [reading.rv, *latents]
    gone += [v for v in model.deterministics if v in dropped or depends_on([v], gone)]
    program = snapshot(model, without=gone)
    # Shared variables have no static shape, so one compiled density serves every fold.
    observed = pytensor.shared(y.astype(reading.rv.dtype))
    symbols = [*(leaf.symbol for leaf in reading.inputs), *reading.bounds]
    values = [*arrays, *bounds_of(y.astype(float), censored)]
    data = {symbol: pytensor.shared(v) for symbol, v in zip(symbols, values, strict=True)}
    data[reading.rows] = observed.shape[0]
    free = {
        v: program[name] for name, v in reading.joint.symbols.items() if model[name] not in gone
    }
    names = [symbol.name for symbol in free]
    for latent in reading.latents:
        op = latent.rv.owner.op
        parameters = substituted(latent.parameters, data | free)
        rng = pt.random.shared_rng(seed=None)
        _, rv = op(*parameters, size=observed.shape, rng=rng, return_next_rng=True)
        transform = model.rvs_to_transforms[latent.rv]
        program.register_rv(rv, latent.rv.name, default_transform=None, transform=transform)
        free[latent.symbol] = rv

    def logp(value: Any, *given: Any) -> Any:
        known = {symbol: v.astype(symbol.dtype) for symbol, v in zip(free, given, strict=False)}
        return substituted([reading.logp], {**data, **known, reading.value: value})[0]

    def random(*given: Array, rng: np.random.Generator, size: Any) -> Array:
        draws = {name: np.asarray(v)[None] for name, v in zip(names, given, strict=False)}
        # PyMC draws from a prior without its transform, and disordered cutpoints are impossible.
        draws |= {name: np.sort(draws[name]) for name in names if _is_ordered(model, name)}
        own = given[len(names) : -1]
        draws |= {rv.name: v[None] for rv, v in zip(latents, own, strict=True)}
        parts = reading.given(draws, arrays, len(y), [v[:, None].astype(float) for v in own])
        with np.errstate(all="ignore"):
            return reading.support.record(sampled(parts, rng)[:, 0]).astype(reading.rv.dtype)

    cores = [",".join(f"d{i}_{k}" for k in range(v.ndim)) for i, v in enumerate(free.values())]
    signature = "".join(f"({core})," for core in cores) + "(n)->(n)"
    with program:
        pm.CustomDist(
            reading.name,
            *free.values(),
            observed,
            logp=logp,
            random=random,
            signature=signature,
            dtype=reading.rv.dtype,
            class_name="Rows",
            observed=observed,
        )
    program.observed_RVs.insert(0, program.observed_RVs.pop())
    return program


def _is_ordered(model: Any, name: str) -> bool:
    transform = model.rvs_to_transforms[model[name]]
    each = getattr(transform, "transform_list", [transform])
    return any(isinstance(own, Ordered) and own.ascending for own in each)
