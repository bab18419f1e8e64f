"""Rows in the order, and with the links, in which the Kalman filter takes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from uqzoo.base.arrays import Array, chunks
from uqzoo.models.additive import kalman, kernels
from uqzoo.models.additive.processes import Process
from uqzoo.models.additive.reduction import Readings

#: The most values, over draws, rows and states, that are held at once.
_MOST_VALUES = 4_000_000


class Scales(NamedTuple):
    """The first arguments of the `kernels`. Each has the draws on its first axis."""

    sds: Array
    correlation: Array
    rho: Array
    variances: Array


@dataclass(frozen=True)
class States:
    """What a series carries: some `processes`, and after them a group's `effects`.

    `owners` and `effects` are the positions of their scales among the `Scales.sds`.
    """

    processes: Sequence[Process] = ()
    owners: Sequence[int] = ()
    effects: Sequence[int] = ()

    @property
    def has_ar(self) -> bool:
        """An autoregression always comes first."""
        return bool(self.processes) and self.processes[0].kind == "ar"

    def __len__(self) -> int:
        return sum(process.states for process in self.processes) + len(self.effects)


@dataclass(frozen=True)
class Chain:
    """`arrays` are the last arguments of the kernels, and `order` says which row comes when."""

    order: Array
    arrays: tuple[Array, ...]
    has_ar: bool

    @classmethod
    def of(
        cls, states: States, readings: Readings, still: Array | None = None, from_zero: bool = False
    ) -> Self:
        """From rows in any order.

        Nothing new happens on the way to a row that is `still`. A chain `from_zero` opens with its
        states known, and so gives only what happens afterwards.
        """
        series, steps, loadings, noise = readings
        order = np.lexsort([steps, series])
        opens = np.r_[True, np.diff(series[order]) != 0][: len(order)]
        elapsed = np.where(opens, steps[order], np.diff(steps[order], prepend=0.0)).round(6)
        moves = elapsed > 0
        if still is not None:
            elapsed[still[order]] *= -1
        signed, which = np.unique(elapsed[moves], return_inverse=True)
        links = np.column_stack([opens, np.full(len(order), -1), noise[order]]).astype(np.int64)
        links[moves, kalman.GAP] = which

        gaps = np.abs(signed)
        fixed = np.zeros((len(gaps), 4, len(states.effects)))
        fixed[:, kalman.DECAY] = 1.0
        bands = np.concatenate([*(each.bands(gaps) for each in states.processes), fixed], axis=2)
        bands[signed < 0, kalman.VARIANCE :] = 0.0
        initial = block_diag(
            *(np.diag(each.initial) for each in states.processes),
            np.ones([len(states.effects)] * 2),
        )
        sizes = [each.states for each in states.processes]
        owners = np.array([*np.repeat(states.owners, sizes), *states.effects], np.int64)
        arrays = loadings[order], links, bands, gaps, initial * (not from_zero), owners
        return cls(order, tuple(map(np.ascontiguousarray, arrays)), states.has_ar)

    def batches(self, draws: int) -> list[Array]:
        """The positions of the draws, as many at a time as memory allows."""
        return list(chunks(draws, _MOST_VALUES // (self.arrays[0].size + len(self.order) + 1)))

    def given_the_others(
        self, scales: Scales, values: Array, rng: np.random.Generator | None
    ) -> tuple[Array, Array]:
        """Rows x draws of means and variances, from the first rows' `values`. The rest have none.

        With a generator, the means at those others are a joint draw.
        """
        loadings, links = self.arrays[:2]
        draws = len(scales.sds)
        padded = np.zeros((draws, len(links)))
        padded[:, : len(values)] = values.T
        shocks = links[:, kalman.OPENS].sum() + (links[:, kalman.GAP] >= 0).sum()
        scores = np.empty((draws, 0))
        if rng is not None:
            scores = rng.standard_normal((draws, shocks * loadings.shape[1] + len(links)))
        variances = np.column_stack([scales.variances, np.full(draws, kernels.UNOBSERVED)])
        rho = scales.rho if self.has_ar else np.empty((draws, 0))
        in_order = np.ascontiguousarray(padded[:, self.order])
        found = kernels.given_the_others(
            scales.sds, scales.correlation, rho, variances, in_order, scores, *self.arrays
        )
        means, spreads = found[:, :, np.argsort(self.order)]
        return means.T, spreads.T
