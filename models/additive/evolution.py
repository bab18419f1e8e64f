"""What the processes in time add to f at any rows, given a draw of everything else.

A filtered process is conditioned on the training rows. One on knots has its values there among the
coefficients, and goes on from the last by its prior. Before the first time, either runs backwards
by its prior, and so does all of a level that training lacked.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from uqzoo.base.arrays import Array, Draws, count, select
from uqzoo.data.grouping import AVERAGE
from uqzoo.data.rows import Rows
from uqzoo.models.additive.chain import Chain, States
from uqzoo.models.additive.marginal import Marginal
from uqzoo.models.additive.processes import Process
from uqzoo.models.additive.reduction import Readings


@dataclass(frozen=True, eq=False)
class Evolution:
    """The processes of a fit.

    Attributes
    ----------
    residuals, variances
        For any draws: training rows x draws of y less the rest of f, and draws x rows of noise.
    is_still
        Whether to leave out all that happens after the last training time.
    """

    marginal: Marginal
    residuals: Callable[[Draws], Array]
    variances: Callable[[Draws], Array]
    is_still: bool

    def at(
        self,
        draws: Draws,
        rows: Rows,
        terms: Sequence[str | None] = (None,),
        rng: np.random.Generator | None = None,
    ) -> tuple[Array, Array]:
        """`terms` x rows x draws of means and variances, where None is the sum of all.

        With a generator, the means are a joint draw.
        """
        found = np.zeros((2, len(terms), len(rows), count(draws)))
        for piece in self._pieces(rows):
            some = np.flatnonzero(piece.chosen)
            if not (len(some) and piece.processes):
                continue
            first = piece.processes[0]
            own = rows.take(some)
            copies = np.tile(np.arange(len(some)), len(terms))
            loadings = np.vstack([_loadings(piece, own, term) for term in terms])
            unset = np.zeros(len(copies), int)
            asked = Readings(
                _series(first, own)[copies], piece.steps[some][copies], loadings, unset
            )
            still = (first.steps(own) > first.end)[copies] & self.is_still
            moments = self._run(piece, asked, still, draws, rng)
            found[:, :, some] += moments.reshape(2, len(terms), len(some), -1)
        return found[0], found[1]

    def left_out(self, draws: Draws, index: Array) -> Array:
        """2 x rows x draws of means and variances at training rows, each given all the others."""
        processes = self.marginal.design.filtered
        chain = Chain.of(self._states(processes), self._training(processes))
        return self._moments(chain, True, index, draws, None)

    def _states(self, processes: Sequence[Process]) -> States:
        design = self.marginal.design
        scales = [*(b.scale for b in design.blocks), *(each.scale for each in design.filtered)]
        first = 1 + len(design.effects)
        return States(processes, [first + scales.index(each.scale) for each in processes])

    def _pieces(self, rows: Rows) -> Iterator["_Piece"]:
        design = self.marginal.design
        for (_, _, is_filtered), group in groupby(
            [*design.filtered, *sorted(design.knotted, key=lambda p: (p.time, str(p.by)))],
            lambda each: (each.time, each.by, each in design.filtered),
        ):
            processes = list(group)
            moving = [each for each in processes if each.kind != "constant"]
            steps = processes[0].steps(rows)
            series = _series(processes[0], rows)
            is_own = series != AVERAGE
            yield _Piece(moving, is_own & (steps < 0), -steps, is_backwards=True)
            if is_filtered:
                yield _Piece(processes, is_own, np.maximum(steps, 0), is_observed=True)
            else:
                beyond = steps - processes[0].end
                yield _Piece(moving, (series >= 0) & (beyond > 0), beyond, from_zero=True)
                yield _Piece(processes, series < AVERAGE, np.maximum(steps, 0))

    def _training(self, processes: Sequence[Process]) -> Readings:
        data = self.marginal.data
        loadings = np.hstack([each.state_loadings(data) for each in processes])
        first = processes[0]
        return Readings(_series(first, data), first.steps(data), loadings, np.arange(len(data)))

    def _run(
        self,
        piece: "_Piece",
        asked: Readings,
        still: Array,
        draws: Draws,
        rng: np.random.Generator | None,
    ) -> Array:
        """2 x the rows that are `asked` about x draws."""
        known = len(self.marginal.data) if piece.is_observed else 0
        readings = asked._replace(noise=asked.noise + known)  # the variance after the last is none
        if still.any() and not piece.from_zero:
            # A series whose rows stop early has gone on changing until the table's last time.
            series = np.unique(asked.series[still])
            ends = np.full(len(series), piece.processes[0].end)
            nothing = np.zeros((len(series), asked.loadings.shape[1]))
            readings = Readings(series, ends, nothing, np.full(len(series), known)).then(readings)
        if known:
            readings = self._training(piece.processes).then(readings)
        first = len(readings.steps) - len(still)
        still = np.r_[np.zeros(first, bool), still]
        chain = Chain.of(self._states(piece.processes), readings, still, piece.from_zero)
        return self._moments(chain, piece.is_observed, np.arange(first, len(still)), draws, rng)

    def _moments(
        self,
        chain: Chain,
        is_observed: bool,
        wanted: Array,
        draws: Draws,
        rng: np.random.Generator | None,
    ) -> Array:
        found = np.empty((2, len(wanted), count(draws)))
        for some in chain.batches(count(draws)):
            chosen = select(draws, some)
            values = np.empty((0, len(some)))
            variances = values.T
            if is_observed:
                values = self.residuals(chosen)
                variances = self.variances(chosen) / self.marginal.data.weight
            scales = self.marginal.scales(chosen, variances)
            means, spreads = chain.given_the_others(scales, values, rng)
            found[:, :, some] = means[wanted], spreads[wanted]
        return found


@dataclass(frozen=True)
class _Piece:
    """Some processes at the `chosen` rows, `steps` after they open. Pieces are independent."""

    processes: Sequence[Process]
    chosen: Array
    steps: Array
    is_observed: bool = False
    is_backwards: bool = False
    from_zero: bool = False


def _series(process: Process, rows: Rows) -> Array:
    return np.zeros(len(rows), np.int64) if process.by is None else rows.levels[:, process.by]


def _loadings(piece: _Piece, rows: Rows, term: str | None) -> Array:
    """Rows x states, which are zero for other terms than the one that is asked for."""
    parts = []
    for each in piece.processes:
        counts = np.full(len(rows), term in (None, each.term))
        if each.kind == "ar" and not piece.is_backwards:  # it does not open at zero, as others do
            counts &= each.steps(rows) >= 0
        parts.append(each.state_loadings(rows) * counts[:, None])
    return np.hstack(parts)
