"""The distribution of a PyMC model's observed variable at any rows, read from its graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pytensor.tensor.basic import MakeVector
from pytensor.tensor.math import All
from pytensor.tensor.random.op import RandomVariable
from scipy import special

from uqzoo.base.arrays import Array, Draws, chunks, count, even_scores
from uqzoo.base.errors import InputError
from uqzoo.data.support import COUNTS, INTEGERS, Support
from uqzoo.foreign.components import WholeNumbers, as_components
from uqzoo.foreign.evaluation import OverDraws, depends_on, stabilised, substituted
from uqzoo.foreign.joint import Joint
from uqzoo.foreign.law_reader import LawReader, has_classes, is_whole, name_of
from uqzoo.foreign.laws import Law
from uqzoo.foreign.row_axis import Leaf, RowAxis, TiedRowsError
from uqzoo.foreign.scored_laws import Scored, peak
from uqzoo.predictive.families import Categorical, Components, Normal

# A row's own variable is integrated over these widths from its mode, by the trapezoid rule.
_STEPS = np.linspace(-2.4, 2.4, 21)
_OFFSETS = 1.5 * np.sinh(_STEPS)
_LOG_WEIGHTS = np.log(1.5 * np.cosh(_STEPS) * (_STEPS[1] - _STEPS[0]))


@dataclass(frozen=True)
class _Conditional:
    """A variable's distribution: its `law`, or None for classes, and what fills the slots."""

    law: Law | None
    slots: OverDraws
    #: Whether the zoo's components may stand in. Its counts have no quantiles of their own.
    as_zoo: bool
    #: PyMC's words for the conditions on its parameters, whose values follow the slots.
    conditions: Sequence[str]

    def evaluated(
        self, drawn: Sequence[Array], data: Sequence[Any]
    ) -> tuple[list[Array], list[Array]]:
        """As rows x draws: each slot, and where each of the `conditions` fails."""
        found = [np.atleast_2d(values.T) for values in self.slots(drawn, data)]
        end = len(found) - len(self.conditions)
        return [np.asarray(v, float, order="C") for v in found[:end]], [v == 0 for v in found[end:]]

    def components(self, drawn: Sequence[Array], data: Sequence[Any]) -> Any:
        """The last of the `data` is the number of rows."""
        shape = (int(data[-1]), max(map(len, drawn)))
        values, failures = self.evaluated(drawn, data)
        for fails in filter(np.any, failures):  # a formula may give a number there all the same
            values = [np.where(fails, np.nan, each) for each in values]
        if self.law is None:
            return Categorical(np.stack([np.broadcast_to(v, shape) for v in values], axis=2))
        if self.law.is_discrete and not self.as_zoo:
            return WholeNumbers.packed(self.law, dict(enumerate(values)), *shape)
        return as_components(self.law, values, *shape)


@dataclass(frozen=True)
class Latent:
    """A free variable with an independent value for each row.

    `parameters` are those of its Op, as functions of the rows.
    """

    rv: Any
    symbol: Any
    prior: _Conditional
    parameters: list[Any]


class Reading:
    """What a model's graph says of one observed variable.

    Parameters
    ----------
    name
        The variable's.
    as_classes
        Whether a Bernoulli or categorical variable has classes, and not counts.
    tie
        A clause that says why only the training rows can be predicted, if that is already known.

    Attributes
    ----------
    y, censored, support
        The observed values, each one's side of censoring, and what values can be recorded.
    inputs
        The data that have a value for each row. Methods take `arrays` of these, in this order.
    tie
        If it is not empty, the only input is each row's position in training.
    """

    def __init__(self, joint: Joint, name: str, as_classes: bool = True, tie: str = "") -> None:
        self.joint = joint
        self.name = name
        self.tie = tie
        self.rv = joint.model[name]
        self._given = joint.model.rvs_to_values[self.rv]
        observed = np.asarray(joint.values[self._given])
        self.y = observed.ravel()
        self.censored = np.zeros(len(self.y), np.int8)
        self.support = COUNTS if is_whole(self.rv) else Support()
        [self._whole] = joint.plain([self.rv], but=self.rv)
        self._base = self._uncensored(observed.shape)

        reader = LawReader(joint.values, observed)
        self.law = None
        self.n_classes = 0
        if as_classes and has_classes(self._base):
            reader.classes(self._base)
            self.n_classes = len(reader.slots)
            self.support = Support()
        else:
            self.law = reader.law(self._base)
            self.support = INTEGERS if self.law.is_signed else self.support
        if reader.has_hurdle:
            self.support = replace(self.support, lower=max(self.support.lower, 0.0))
        for slot in reader.slots:
            if joint.values[slot].size not in (1, len(self.y)):
                raise InputError(
                    f"{name!r} has {len(self.y)} values, but its parameters have "
                    f"{joint.values[slot].size} rows. If pm.set_data has changed some of the "
                    "model's data, set them back to those that it was sampled with."
                )
        self.slots = reader.slots
        #: What stand for y and for the bounds of its censoring in `logp`.
        self.value = pt.vector(dtype=self.rv.dtype)
        self.bounds = pt.dvector(), pt.dvector()
        #: By a vector that is true at the rows which meet it, each of PyMC's conditions in words.
        self._conditions: dict[Any, str] = {}
        try:
            if not tie:
                self._follow_rows(reader.slots)
        except TiedRowsError as error:
            self.tie = str(error)
        if self.tie:
            self._index_rows(reader.slots)

    def _uncensored(self, shape: tuple[int, ...]) -> Any:
        """The variable within any censoring, which becomes the support or the rows' sides."""
        if not isinstance(self._whole.owner.op, CensoredRV) or is_whole(self.rv):
            return self._whole
        base, *bounds = self._whole.owner.inputs
        if any(map(self.joint.values.varies, bounds)):
            raise InputError(
                f"The bounds at which {self.name!r} is censored are unknown, so no row is known to "
                "be censored. Give them as data."
            )
        lower, upper = (np.broadcast_to(self.joint.values[b], shape).ravel() for b in bounds)
        containers = [v for v in self.joint.model.data_vars if self.joint.values[v].size > 1]
        is_fixed = (lower == lower[0]).all() and (upper == upper[0]).all()
        if is_fixed and not depends_on(bounds, containers):
            self.support = Support(float(lower[0]), float(upper[0]))
        else:
            self.censored = (self.y >= upper).astype(np.int8) - (self.y <= lower)
        return base

    def _follow_rows(self, slots: list[Any]) -> None:
        values = self.joint.values
        symbols = {symbol: name for name, symbol in self.joint.symbols.items()}
        containers = self.joint.model.data_vars
        size = len(self.y)

        def is_constant(variable: Any) -> bool:
            return not depends_on([variable], [*symbols, *containers, self.value, *self.bounds])

        axis = RowAxis(values, size, is_constant=is_constant)

        def by_row(tensor: Any) -> Any:
            return axis.follow(tensor) if values[tensor].shape[:1] == (size,) else tensor

        followed = [by_row(slot) for slot in slots]
        self.logp = by_row(self._pointwise())
        conditions = {
            by_row(met): words
            for met, words in self._conditions.items()
            if not depends_on([met], [self.value, *self.bounds])
        }
        priors = {}
        for leaf in [leaf for leaf in axis.leaves.values() if leaf.source in symbols]:
            rv = self.joint.model[symbols[leaf.source]]
            self._check_independent(rv, leaf, [*followed, self.logp])
            prior = rv.owner.clone_with_new_inputs(
                self.joint.plain(rv.owner.inputs)
            ).default_output()
            reader = LawReader(values, leaf.values)
            law = None if has_classes(prior) else reader.law(prior)
            if law is None:
                reader.classes(prior)
            parameters = [by_row(each) for each in prior.owner.op.dist_params(prior.owner)]
            priors[rv] = (leaf.symbol, law, [by_row(slot) for slot in reader.slots], parameters)

        own = {
            leaf.symbol: leaf.source.astype(leaf.symbol.dtype)
            for leaf in axis.leaves.values()
            if leaf.source in (self.value, *self.bounds)
        }
        [self.logp] = substituted([self.logp], own)
        self.inputs = [
            leaf
            for leaf in axis.leaves.values()
            if leaf.source not in symbols and leaf.symbol not in own
        ]
        for leaf in self.inputs:
            if depends_on([self._given], [leaf.source]):
                raise InputError(
                    f"The distribution of each row of {self.name!r} is computed from its own "
                    "observed value, so no row can be predicted. Take that out of the model."
                )
            if not np.isfinite(leaf.values).all():
                raise TiedRowsError("some of its data are infinite")
        self.rows = axis.rows
        self.latents = [
            Latent(rv, symbol, self._conditional(law, own_slots, [], {}), parameters)
            for rv, (symbol, law, own_slots, parameters) in priors.items()
        ]
        self._observed = self._conditional(self.law, followed, self.latents, conditions)

    def _check_independent(self, rv: Any, leaf: Leaf, outputs: list[Any]) -> None:
        model = self.joint.model
        others = [v for v in (*model.basic_RVs, *model.potentials) if v not in (rv, self.rv)]
        is_plain = isinstance(rv.owner.op, RandomVariable) and rv.owner.op.ndim_supp == 0
        is_shared = depends_on(outputs, [leaf.source]) or depends_on(others, [rv])
        if is_shared or not is_plain or rv.ndim > 1:
            raise TiedRowsError(f"{rv.name!r} has a value for each row, and these go together")

    def _index_rows(self, slots: list[Any]) -> None:
        """Compute every training row, and then take those that are asked for."""
        size = len(self.y)
        position = pt.dvector()
        self.inputs = [Leaf(None, 0, np.arange(size), position, is_index=True)]
        self.rows = pt.lscalar()
        self.latents = []
        index = position.astype("int64")
        taken = [s[index] if self.joint.values[s].size == size else s for s in slots]
        self._observed = self._conditional(self.law, taken, [], {})
        logp = pm.logp(self._whole, self._given, warn_rvs=False)
        self.logp = substituted([logp], {}, self._checked)[0].reshape((-1,))[index]

    def _pointwise(self) -> Any:
        """PyMC's log density of each row, as a function of `value` and the `bounds`."""
        shape = self.joint.values[self._given].shape
        known = [self.y, *bounds_of(self.y, self.censored)]
        self.joint.values.known.update(zip((self.value, *self.bounds), known, strict=True))

        def shaped(vector: Any) -> Any:
            return vector if len(shape) == 1 else vector.reshape(shape)

        rv = self._whole
        if self._base is not rv and not self.support.bounds:
            rv = CensoredRV.rv_op(self._base, *map(shaped, self.bounds))
        [logp] = substituted([pm.logp(rv, shaped(self.value), warn_rvs=False)], {}, self._checked)
        return logp if len(shape) == 1 else logp.reshape((-1,))

    def _checked(self, words: str, logp: Any, *conditions: Any) -> Any:
        """PyMC's check of parameters, made row by row."""
        values = self.joint.values
        for each in _conjuncts(conditions):
            if values[each].shape[:1] == values[logp].shape[:1] == (len(self.y),):
                by_row = each.all(axis=tuple(range(1, each.ndim))) if each.ndim > 1 else each
                self._conditions[by_row] = words
                logp = pt.switch(pt.shape_padright(by_row, logp.ndim - 1), logp, -np.inf)
            else:
                logp = pt.switch(each.all(), logp, -np.inf)
        return logp

    def _conditional(
        self, law: Law | None, slots: list[Any], latents: list[Latent], conditions: dict[Any, str]
    ) -> _Conditional:
        drawn = [*self.joint.symbols.values(), *(latent.symbol for latent in latents)]
        data = [*(leaf.symbol for leaf in self.inputs), self.rows]
        function = OverDraws(drawn, data, stabilised([*slots, *conditions]))
        return _Conditional(law, function, law is self.law, list(conditions.values()))

    @cached_property
    def family(self) -> str:
        """As PyMC prints it."""
        return name_of(self.rv)

    def components(
        self,
        draws: Draws,
        arrays: Sequence[Array],
        rows: int,
        rng: np.random.Generator | None = None,
    ) -> Components:
        """For each draw, y before any censoring.

        Each of the `latents` is drawn from its prior: by an `rng` for every row anew, or else at
        the same quantiles for all, so that no row depends on its companions.
        """
        return self.given(draws, arrays, rows, self._latents(draws, arrays, rows, rng))

    def faults(self, draws: Draws, arrays: Sequence[Array], rows: int) -> dict[str, Array]:
        """By what its parameters need, the share of the draws that lack it at each row."""
        pieces = [
            self._faults(draws, [array[some] for array in arrays], len(some))
            for some in chunks(rows, 500_000 // count(draws))
        ]
        return {words: np.concatenate([piece[words] for piece in pieces]) for words in pieces[0]}

    def _faults(self, draws: Draws, arrays: Sequence[Array], rows: int) -> dict[str, Array]:
        drawn, data = self._arguments(draws, arrays, rows)
        drawn += [values.T for values in self._latents(draws, arrays, rows, None)]
        values, failures = self._observed.evaluated(drawn, data)
        nowhere = np.zeros((rows, count(draws)), bool)
        found = dict.fromkeys(self._observed.conditions, nowhere)
        for words, fails in zip(self._observed.conditions, failures, strict=True):
            found[words] = found[words] | fails
        if not isinstance(self.law, Scored):  # whose slots also feed branches that are not taken
            is_nan = reduce(np.logical_or, map(np.isnan, values), nowhere)
            is_named = reduce(np.logical_or, failures, nowhere)
            found["parameters that are not NaN"] = is_nan & ~is_named
        return {words: fails.mean(axis=1) for words, fails in found.items()}

    def _latents(
        self, draws: Draws, arrays: Sequence[Array], rows: int, rng: np.random.Generator | None
    ) -> list[Array]:
        size = count(draws)
        own = []
        for place, latent in enumerate(self.latents):
            if rng is None:
                scores = even_scores(size, len(self.latents), purpose=11)[None, :, place]
            else:
                scores = rng.standard_normal((rows, size))
            prior = latent.prior.components(*self._arguments(draws, arrays, rows))
            own.append(_quantiles(prior, scores))
        return own

    def given(
        self, draws: Draws, arrays: Sequence[Array], rows: int, latents: Sequence[Array]
    ) -> Components:
        """The same where the latents have these values, as rows x draws."""
        drawn, data = self._arguments(draws, arrays, rows)
        parts: Components = self._observed.components([*drawn, *(v.T for v in latents)], data)
        return parts

    def _arguments(
        self, draws: Draws, arrays: Sequence[Array], rows: int
    ) -> tuple[list[Array], list[Any]]:
        return [draws[name] for name in self.joint.symbols], [*arrays, np.array(rows)]

    @property
    def can_integrate(self) -> bool:
        """Whether it has one latent, which is continuous or has classes."""
        laws = [latent.prior.law for latent in self.latents]
        return len(laws) == 1 and not (laws[0] and laws[0].is_discrete)

    def integrated(self, draws: Draws, arrays: Sequence[Array], rows: int, score: Any) -> Array:
        """The log of the mean of exp `score(components)` over the latent's prior: rows x draws."""
        [latent] = self.latents
        prior = latent.prior.components(*self._arguments(draws, arrays, rows))
        shape = (rows, count(draws))
        if isinstance(prior, Categorical):
            classes = range(prior.log_p.shape[2])
            each = [score(self.given(draws, arrays, rows, [np.full(shape, k)])) for k in classes]
            return np.asarray(special.logsumexp(prior.log_p + np.stack(each, axis=2), axis=2))

        def integrand(scores: Array) -> Array:
            terms = np.empty(scores.shape)
            for node in range(scores.shape[2]):
                values = _quantiles(prior, scores[..., node])
                terms[..., node] = score(self.given(draws, arrays, rows, [values]))
            return np.where(np.isnan(terms), -np.inf, terms) - (scores**2 + np.log(2 * np.pi)) / 2

        with np.errstate(all="ignore"):
            centre, width = (
                v[..., None] for v in peak(integrand, np.zeros(shape), np.ones(shape), 16)
            )
            terms = integrand(centre + width * _OFFSETS) + np.log(width) + _LOG_WEIGHTS
            return np.asarray(special.logsumexp(terms, axis=2))


def bounds_of(y: Array, censored: Array) -> tuple[Array, Array]:
    """Bounds at which exactly these rows are censored."""
    return np.where(censored < 0, y, -np.inf), np.where(censored > 0, y, np.inf)


def _quantiles(prior: Any, scores: Array) -> Array:
    """The values of components at these normal scores."""
    if isinstance(prior, Categorical):
        below = prior.mean().cumsum(axis=2)[..., :-1]
        return np.asarray((below < special.ndtr(scores)[..., None]).sum(axis=2), float)
    if isinstance(prior, Normal):
        return np.asarray(prior.loc + prior.noise_sd * scores)
    levels = np.clip(special.ndtr(scores), 1e-300, 1 - 2e-16)
    return np.asarray(prior.ppf(levels))


def _conjuncts(conditions: Sequence[Any]) -> Iterator[Any]:
    """The arrays that must be true throughout."""
    for each in conditions:
        if each.owner and isinstance(each.owner.op, All | MakeVector):
            yield from _conjuncts(each.owner.inputs)
        else:
            yield each
