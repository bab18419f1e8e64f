"""With Gaussian noise, y given the scales is Gaussian, and every coefficient is integrated out.

NUTS then moves only the few scales, among which there is no funnel. The rows are reduced once to
sufficient statistics, so a gradient's cost follows the columns and the groups or times.

One set of terms is carried by a Kalman filter, a series at a time: the processes in time, or else
the largest grouping. All others are columns of a regression.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from uqzoo.base.arrays import Array, Draws, count, select
from uqzoo.contract.effects_and_imputation import slope_prior_sds
from uqzoo.contract.form import constant, library
from uqzoo.contract.group_means import GroupMeans
from uqzoo.data.rows import Data, Rows
from uqzoo.models.additive import kernels
from uqzoo.models.additive.chain import Chain, Scales, States
from uqzoo.models.additive.design import Design, level_indicators
from uqzoo.models.additive.priors import FixedPrior
from uqzoo.models.additive.reduction import Readings, Reduced

#: A scale that a user has fixed at zero is still divided by.
_TINY = 1e-100
_SCALES = ("effect_sd", "term_sd", "time_sd")


def least_noise(data: Data) -> float:
    """A floor on the noise's sd. Beneath it, sums of squares would be rounding error."""
    return 1e-5 * data.schema.y_scale


@dataclass(frozen=True, eq=False)
class Marginal:
    """The rows `data` under a design.

    Attributes
    ----------
    series
        The position of the effect whose levels are the filter's series, if any.
    is_noise_even
        Whether the noise has no formula.
    """

    design: Design
    prior: FixedPrior
    data: Data
    series: int | None
    is_noise_even: bool

    @cached_property
    def states(self) -> States:
        """What the filter carries."""
        effects = self.design.effects
        first = 1 + len(effects) + len(self.design.blocks)
        owners = range(first, first + len(self.design.filtered))
        return States(
            self.design.filtered,
            owners,
            (1 + np.flatnonzero(effects.owners == self.series)).tolist(),
        )

    @cached_property
    def noise_kinds(self) -> tuple[Data, Array]:
        """The rows whose noise is their own, then one for the rest; and each row's place there."""
        data = self.data
        is_own = data.missing.any(axis=1) | (data.error > 0) | (not self.is_noise_even)
        kinds = data.take(np.r_[np.flatnonzero(is_own), np.argmin(is_own)])
        return kinds, np.where(is_own, np.cumsum(is_own) - 1, len(kinds) - 1)

    def observe(self, p: Mapping[str, Any], variances: Any) -> None:
        """Add the likelihood to a fused program, given the variances of the `noise_kinds`."""
        import pymc as pm
        import pytensor.tensor as pt

        from uqzoo.contract.ops import Fused

        reduced, columns = self._reduced()
        chain = Chain.of(self.states, reduced.readings)
        kinds, noise = self.noise_kinds
        counts = np.bincount(noise, self.data.weight, len(kinds))
        counts -= np.bincount(reduced.readings.noise, minlength=len(kinds))
        arrays = reduced.table[chain.order], reduced.within, counts, columns, *chain.arrays

        sds = pt.concatenate([np.ones(1), *(p[name] for name in _SCALES if name in p)]) + _TINY
        correlation = p.get("effect_correlation", constant(None, np.eye(0)))
        rho = p["ar_rho"][None] if "ar_rho" in p else constant(None, np.zeros(0))
        op = Fused(kernels.marginal_logp, differentiable=4)
        logp = op.logp(sds, correlation, rho, variances, *(constant(None, each) for each in arrays))
        normaliser = constant(None, np.array(self.data.total_weight * np.log(2 * np.pi) / 2))
        pm.Potential("y", logp - normaliser)

    def weak_columns(self, rows: Rows) -> Any:
        """The fixed terms and any groups' means, scaled so that their coefficients are N(0, 1)."""
        columns = self.design.fixed_columns(rows) @ self.prior.root
        if means := GroupMeans.read(self.data.state):
            own = means.at(rows.levels) * slope_prior_sds(self.data, means)
            columns = library(columns).concatenate([columns, own], axis=1)
        return columns

    def _regression(self) -> tuple[Array, Array]:
        """Rows x the regression's columns and then y; and each column's scale and unit."""
        design = self.design
        data = self.data
        terms = design.effects
        parts = [self.weak_columns(data), design.block_columns(data)]
        owners = 1 + len(terms) + np.repeat(np.arange(len(design.blocks)), design.sizes)
        scales = [0] * parts[0].shape[1] + list(owners)
        units = list(range(len(scales)))
        for effect, own in self._dense_effects():
            by_level = level_indicators(data, effect)(data)[:, :, None]
            parts.append((by_level * terms.loadings(data)[:, None, own]).reshape(len(data), -1))
            levels = terms.sizes[own[0]]
            units += list(len(units) + np.repeat(np.arange(levels), len(own)))
            scales += list(1 + np.tile(own, levels))
        table = np.column_stack([*parts, data.y - design.fixed_columns(data) @ self.prior.mean])
        return table, np.array([scales, units], np.int64).T.copy()

    def _reduced(self) -> tuple[Reduced, Array]:
        """`_regression`, with the table reduced. A row is scaled by the root of its weight."""
        data = self.data
        processes = self.states.processes
        effects = self.design.effects.loadings(data)[:, np.array(self.states.effects, int) - 1]
        roots = np.sqrt(data.weight)[:, None]
        kinds, noise = self.noise_kinds
        readings = Readings(
            np.zeros(len(data), int) if self.series is None else data.levels[:, self.series],
            processes[0].steps(data) if processes else np.zeros(len(data)),
            roots * np.hstack([*(each.state_loadings(data) for each in processes), effects]),
            noise,
        )
        table, columns = self._regression()
        table *= roots
        return Reduced.of(readings, table, noise == len(kinds) - 1), columns

    def _dense_effects(self) -> list[tuple[int, Array]]:
        owners = self.design.effects.owners
        return [(k, np.flatnonzero(owners == k)) for k in np.unique(owners) if k != self.series]

    def scales(self, draws: Draws, variances: Array) -> Scales:
        """The kernels' arguments, for each of the `draws`."""
        size = count(draws)
        sds = [draws[name] for name in _SCALES if name in draws]
        rho = draws["ar_rho"][:, None] if "ar_rho" in draws else np.empty((size, 0))
        arrays = (
            np.hstack([np.ones((size, 1)), *sds]) + _TINY,
            self.design.effects.correlation(draws),
            rho,
        )
        return Scales(*(np.array(each, float, order="C") for each in (*arrays, variances)))

    def conditional_draws(
        self, draws: Draws, variances: Callable[[Draws], Array], rng: np.random.Generator
    ) -> Draws:
        """The coefficients and the effects, given each draw of the scales."""
        reduced, columns = self._reduced()
        chain = Chain.of(self.states, reduced.readings)
        arrays = reduced.table[chain.order], reduced.within, columns, *chain.arrays
        asked = self._asking_for_effects()
        with_effects = Chain.of(self.states, reduced.readings.then(asked))
        coefficients = np.empty((count(draws), len(columns)))
        carried = np.empty((count(draws), len(asked.series)))
        for some in with_effects.batches(count(draws)):
            chosen = select(draws, some)
            scales = self.scales(chosen, variances(chosen))
            scores = rng.standard_normal((len(some), len(columns)))
            coefficients[some] = kernels.draw_coefficients(*scales, scores, *arrays)
            if carried.size:
                residuals = reduced.table[:, -1:] - reduced.table[:, :-1] @ coefficients[some].T
                drawn = with_effects.given_the_others(scales, residuals, rng)[0]
                carried[some] = drawn[len(residuals) :].T
        return self._named(coefficients, carried)

    def _asking_for_effects(self) -> Readings:
        """A row with no y for each effect of each of the filter's series."""
        size = len(self.states.effects)
        levels = 0 if self.series is None else len(self.data.schema.effects[self.series].levels)
        loadings = np.repeat(np.eye(len(self.states))[len(self.states) - size :], levels, axis=0)
        unobserved = np.full(len(loadings), len(self.noise_kinds[0]))
        return Readings(
            np.tile(np.arange(levels), size), np.zeros(len(loadings)), loadings, unobserved
        )

    def _named(self, coefficients: Array, carried: Array) -> Draws:
        """The program's variables, from the regression's coefficients and the filter's effects."""
        terms = self.design.effects
        scores, rest = np.hsplit(coefficients, [len(self.design.names)])
        found = {"w": self.prior.mean + scores @ self.prior.root.T}
        if means := GroupMeans.read(self.data.state):
            scores, rest = np.hsplit(rest, [len(means.scale)])
            found["effect_slope"] = scores * slope_prior_sds(self.data, means)
        found["basis"], rest = np.hsplit(rest, [sum(self.design.sizes)])
        by_effect = {self.series: carried}
        for effect, own in self._dense_effects():
            by_level, rest = np.hsplit(rest, [terms.sizes[own].sum()])
            by_term = by_level.reshape(len(rest), -1, len(own)).swapaxes(1, 2)
            by_effect[effect] = by_term.reshape(len(rest), -1)
        if len(terms):
            found["effect"] = np.hstack([by_effect[k] for k in np.unique(terms.owners)])
        return {name: values for name, values in found.items() if values.size}
