"""What each model costs on a table, and the ever cheaper ways in which it can be fitted.

Costs are CPU seconds with warm caches, on the machine of docs/benchmarks.md, and include scoring.
`pace` says how they translate to this one.
"""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from uqzoo.base.parallel import thread_map
from uqzoo.contract.effects_and_imputation import has_terms
from uqzoo.data.rows import Data
from uqzoo.data.subsampling import MOST_SCORED
from uqzoo.families import is_gaussian
from uqzoo.models.bnn import run_length
from uqzoo.validation.refits import FEW_ROWS

#: A model that can afford fewer rows than this is not worth fitting.
_FEWEST_ROWS = 200
#: Each cheaper way has this share of the rows.
_STEP = 0.8
#: A refit that scores a model lacks at most one row in so many.
_FOLDS = 5
#: From this many rows, the scored ones can be left out of a fit at little loss.
_LONG = _FOLDS * MOST_SCORED
#: Up to this many rows, a GP may be exact.
_MOST_EXACT_ROWS = 1500
#: What the probe takes on the machine of the costs.
_PROBE_SECONDS = 0.033
#: What compiling a model takes on an empty cache, and for a new form of one that has been fitted.
_FIRST_COMPILING = {"linear": 8.0, "polynomial": 2.0}
_FIRST_OF_ANY_OTHER = 18.0
_NEW_FORM = 3.0


@dataclass(frozen=True)
class Effort:
    """What a run spends on one model. None leaves a choice to the user or the model."""

    max_rows: int | None = None
    chains: int | None = None
    tune: int | None = None
    draws: int | None = None
    may_continue: bool = True
    may_repair: bool = True


@dataclass(frozen=True)
class Offer:
    """An effort, and its cost in CPU seconds."""

    effort: Effort
    seconds: float


@dataclass(frozen=True)
class Size:
    """What the cost of a table depends on.

    Attributes
    ----------
    logits
        The number of functions that classes need, or 0.
    is_gaussian
        Whether the noise is Gaussian, so that a GP's function is integrated out.
    has_terms
        Whether there are random effects or imputed cells.
    folds
        The number of refits that the user's scoring needs.
    levels
        The levels of the random effects.
    """

    rows: int
    inputs: int
    logits: int
    is_gaussian: bool
    has_terms: bool
    folds: int
    levels: int = 0

    @classmethod
    def of(cls, data: Data, noise: str, folds: int | None) -> Self:
        """The size of checked rows."""
        return cls(
            rows=len(data),
            inputs=data.z.shape[1],
            logits=data.n_logits,
            is_gaussian=is_gaussian(data, noise),
            has_terms=has_terms(data),
            folds=folds or 0,
            levels=sum(len(effect.levels) for effect in data.schema.effects),
        )

    @property
    def is_conjugate(self) -> bool:
        """Whether a linear model has a closed form."""
        return self.is_gaussian and not self.has_terms


def folds_for(rows: int) -> int:
    """The refits that score a table. Only the scored rows need be left out."""
    return min(_FOLDS, max(math.ceil(_LONG / rows), 2))


def offers(name: str, size: Size) -> Iterator[Offer]:
    """The ways to fit a model, from its default down to the least that is worth having."""
    if name == "bnn":
        return _network_offers(size)
    return _on_fewer_rows(partial(_COSTS.get(name, _other), size), size)


def _on_fewer_rows(cost: Callable[[int], float], size: Size) -> Iterator[Offer]:
    refits = 1 + 0.5 * size.folds
    yield Offer(Effort(), refits * cost(size.rows))
    rows = size.rows
    while (rows := _rounded(_STEP * rows)) >= _FEWEST_ROWS:
        yield Offer(Effort(max_rows=rows), refits * cost(rows))


def _rounded(rows: float) -> int:
    return int(float(f"{rows:.2g}"))


def _network_offers(size: Size) -> Iterator[Offer]:
    """A network has no LOO. It is scored by refits, or on rows that it was never given."""
    can_leave_out = size.rows > 1.5 * MOST_SCORED and not size.folds
    if size.rows < _LONG or size.folds:
        refits = size.folds or folds_for(size.rows)
        refit_share = 0.46 if size.rows <= FEW_ROWS else 0.85
        for offer in _shorter_runs(size, size.rows, 1 + refit_share * refits):
            if offer.effort.max_rows and can_leave_out:
                break
            yield offer
    if can_leave_out:
        yield from _shorter_runs(size, size.rows - MOST_SCORED, 1)


def _shorter_runs(size: Size, rows: int, times: float) -> Iterator[Offer]:
    allowed = math.inf
    while True:
        run = run_length.affordable_run(rows, size.inputs, size.logits, allowed)
        seconds = run_length.cpu_seconds(run, size.inputs, size.logits)
        if seconds > allowed:
            return
        max_rows = run.rows if run.rows < size.rows else None
        is_default = run == run_length.default_run(run.rows)
        lengths = (None, None, None) if is_default else (run.chains, run.tune, run.draws)
        yield Offer(Effort(max_rows, *lengths), times * seconds + 1)
        allowed = 0.99 * seconds


def _linear(size: Size, rows: int, terms: int | None = None) -> float:
    terms = terms or size.inputs + 1
    if size.is_conjugate:
        return 0.5 + 1e-9 * rows * terms**2
    return 2 + 1e-4 * rows * (10 + terms) * max(size.logits, 1)


def _polynomial(size: Size, rows: int) -> float:
    """The search for its degree is included. That stops at 300 terms, or sooner in long tables."""
    terms = min(math.comb(size.inputs + 4, 4), 300, int(math.sqrt(2e9 / size.rows)) + 1)
    return 4e-10 * size.rows * terms**2 + _linear(size, rows, terms)


def _additive(size: Size, rows: int) -> float:
    """With Gaussian noise a gradient's cost grows with the groups, and not with the rows."""
    columns = min(21 * size.inputs, max(120 + size.inputs, 5 * size.inputs))
    scales = 2 + 0.15 * size.inputs + 0.003 * size.inputs**2
    if size.is_gaussian:
        return scales + 4e-6 * min(size.levels, rows) * columns**2 + 1e-8 * rows * columns**2
    return scales + 2.3e-5 * rows * (10 + columns) * max(size.logits - 1, 1)


def _timeseries(size: Size, rows: int) -> float:
    """A filter reads every row at every step of the sampler."""
    return _additive(size, rows) + 0.005 * rows


def _gp(size: Size, rows: int) -> float:
    thousands = rows / 1000
    if not size.is_gaussian:
        return 25 * max(size.logits, 1) * max(rows / 300, 0.5)
    if rows > _MOST_EXACT_ROWS:
        return 25 + 25 * thousands
    return float(2 + 0.3 * size.inputs + 65 * thousands**2.3)


def _bne(size: Size, rows: int) -> float:
    pilots = 4 * min(rows / 1000, 2.4) ** 2.3
    return float(2 + 0.018 * rows + pilots)


def _other(size: Size, rows: int) -> float:
    """The deep models, which are scored by five refits."""
    return 10 + 0.05 * rows


_COSTS: dict[str, Callable[[Size, int], float]] = {
    "linear": _linear,
    "mle": lambda size, rows: 0.5 + 1e-8 * rows * (size.inputs + 1) ** 2 * max(size.logits, 1),
    "polynomial": _polynomial,
    "timeseries": _timeseries,
    "additive": _additive,
    "gp": _gp,
    "bne": _bne,
}


def compiling(name: str, has_kernels: bool) -> float:
    """The cost of compiling a form of model that is not in the cache."""
    first = _FIRST_COMPILING.get(name, _FIRST_OF_ANY_OTHER)
    return min(first, _NEW_FORM) if has_kernels else first


def concluding(size: Size, models: int) -> float:
    """The cost of the comparison, the answer and their saving. It all falls on one core."""
    scored = min(size.rows, MOST_SCORED) / MOST_SCORED
    return 2.5 + (0.5 + scored) * models


def plotting(size: Size) -> float:
    """What the plots of the model to use add to that."""
    return 5 + 3 * min(size.rows, MOST_SCORED) / MOST_SCORED


def pace(threads: int) -> float:
    """The seconds that one of the costs' CPU seconds takes here now, if so many threads share it.

    A probe is timed, since the machine may be slower than that of the costs, or busy.
    """
    matrix = np.random.default_rng(0).normal(size=(200, 200))

    def probe(_: int) -> None:
        for _ in range(25):
            np.tanh(matrix @ matrix)

    def timed() -> float:
        start = time.perf_counter()
        thread_map(probe, range(threads), threads)
        return time.perf_counter() - start

    # A moment's stall says little about the seconds to come.
    return statistics.median(timed() for _ in range(3)) / (_PROBE_SECONDS * threads)
