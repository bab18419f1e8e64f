"""How much each model of a run gets: by the table's size, by a time budget, or by a record."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from uqzoo.base.parallel import available_cores
from uqzoo.findings import Finding, run
from uqzoo.workflow import costs
from uqzoo.workflow.costs import Effort, Offer, Size

#: Without a budget, a table of up to so many rows gets every model in full.
_SMALL = 2000
#: The share of the time that is planned for, since costs are only estimates.
_PLANNED = 0.8
#: The share by which a budget may be overrun before the model at work is given up.
_GRACE = 0.2
#: The models whose cost is small beside the others', and the most of the time that each may take.
_SHARES = {"linear": 0.3, "mle": 0.15, "polynomial": 0.15, "additive": 0.3}
_CONJUGATE = ("linear", "mle", "polynomial")
#: The seconds that those may take, whatever their share.
_TRIFLE = 1.5
#: The share of a budget that plots may take.
_PLOTS = 0.25
#: A default run has four chains, or eight, and part of each fit falls on one core.
_MOST_THREADS = 4
_SERIAL = 0.15
#: The seconds for which a probe of the machine holds.
_FRESH = 5.0


@dataclass(kw_only=True)
class Planner:
    """Decides what each model gets, just before it is fitted, and keeps the record of that.

    Attributes
    ----------
    started
        When the run began, by `time.monotonic`.
    in_full
        Whether models are cut only for a budget, as when the user has named them.
    writes
        Whether a report is to be written.
    favoured
        The models that the user wrote, which are served first and cut only for a budget.
    compiling
        The cost of compiling each model, given what is in the cache.
    repeated
        The record of an earlier run, to follow whatever the time.
    record
        The effort of each model so far. One that got nothing is None.
    withdrawn
        The models that gave no fit for a reason other than time, such as a failure.
    """

    size: Size
    started: float
    budget: float | None
    cores: int | None
    in_full: bool
    writes: bool
    favoured: Sequence[str] = ()
    compiling: dict[str, float] = field(default_factory=dict)
    repeated: Mapping[str, Effort | None] | None = None
    record: dict[str, Effort | None] = field(default_factory=dict)
    withdrawn: set[str] = field(default_factory=set)
    #: Seconds on the clock for each of the costs' CPU seconds, on one core and on all.
    _serial: float = 1.0
    _parallel: float = 1.0
    _probed: float = -math.inf

    def __post_init__(self) -> None:
        self._parallel = 1 / self._threads

    @property
    def is_timed(self) -> bool:
        """Whether a budget decides the efforts, or the record of one."""
        return self.budget is not None or self.repeated is not None

    @property
    def given(self) -> dict[str, Effort]:
        """The efforts of the models that are still in the run."""
        return {
            name: effort
            for name, effort in self.record.items()
            if effort is not None and name not in self.withdrawn
        }

    @property
    def has_plots(self) -> bool:
        """Whether a report is written with plots, which may take only a share of a budget."""
        allowed = _PLOTS * (self.budget or math.inf)
        return self.writes and self._serial * costs.plotting(self.size) <= allowed

    def without_budget(self, name: str) -> Effort | None:
        """A model's effort where time is no object. It does not depend on the machine."""
        if self.repeated is not None:
            return self.repeated.get(name)
        return self._offers(name)[0].effort

    def next(self, names: Sequence[str]) -> Effort | None:
        """The effort for the first of the models that are to come, or None if there is no time."""
        if self.budget is None:
            self.record[names[0]] = self.without_budget(names[0])
        else:
            self._probe()
            offer = self._allot(names).get(names[0])
            self.record[names[0]] = None if offer is None else offer.effort
        return self.record[names[0]]

    def outlook(self, names: Sequence[str]) -> tuple[list[str], float]:
        """Which of these models there should be time for, and the seconds to the run's end."""
        if self.budget is None:
            offers = {name: self._offers(name)[0] for name in names if self.without_budget(name)}
        else:
            offers = self._allot(names)
        seconds = sum(self._seconds(name, offer) for name, offer in offers.items())
        return [name for name in names if name in offers], seconds + self._concluding(len(offers))

    def allows(self, name: str, task: str, seconds: float) -> bool:
        """Whether a model may have a further `task`: "may_continue" or "may_repair"."""
        if seconds > self._left(0):
            self.deny(name, task)
        return bool(getattr(self.record[name], task))

    def withdraw(self, name: str) -> None:
        """Count a model no longer. It stays in the record, so that a repeat comes to it too."""
        self.record.setdefault(name, Effort())
        self.withdrawn.add(name)

    def deny(self, name: str, task: str) -> None:
        """Record that there was no time for a task."""
        effort = self.record[name]
        assert effort is not None
        self.record[name] = replace(effort, **{task: False})

    def patience(self) -> float:
        """The seconds after which the work in hand is given up."""
        return self._left(0) + _GRACE * (self.budget or 0)

    def cuts(self, has_own_lengths: bool = False) -> Finding | None:
        """What the models so far went without. Run lengths that the user gave are never cut."""
        given = self.given
        left_out = [name for name, effort in self.record.items() if effort is None]
        rows = {name: effort.max_rows for name, effort in given.items() if effort.max_rows}
        if self.in_full and not self.is_timed:  # no option would give a network its other rows
            rows = {}
        shortened = [name for name, effort in given.items() if effort.draws and not has_own_lengths]
        unfinished = [
            name
            for name, effort in given.items()
            if not (effort.may_continue and effort.may_repair)
        ]
        lacks_plots = self.writes and not self.has_plots
        if not (left_out or rows or shortened or unfinished or lacks_plots):
            return None
        return run.cut_for_time(left_out, rows, shortened, unfinished, lacks_plots)

    def overrun(self) -> Finding | None:
        """A warning, if the run has taken much more than its budget."""
        seconds = time.monotonic() - self.started
        if self.budget is None or seconds <= (1 + _GRACE) * self.budget + 1:
            return None
        return run.over_budget(self.budget, seconds)

    @property
    def _threads(self) -> int:
        return min(self.cores or available_cores(), _MOST_THREADS)

    def _probe(self) -> None:
        if time.monotonic() < self._probed + _FRESH:
            return
        self._probed = time.monotonic()
        self._parallel = costs.pace(self._threads)
        self._serial = min(costs.pace(1), self._parallel * self._threads)

    def _offers(self, name: str) -> list[Offer]:
        """Those within a cost that grows as the cube root of the rows, and so has no cliff."""
        offers = list(costs.offers(name, self.size))
        if self.in_full or name in self.favoured or self.size.rows <= _SMALL:
            return offers
        small = next(costs.offers(name, replace(self.size, rows=_SMALL))).seconds
        most = max(small, 120.0) * (self.size.rows / _SMALL) ** (1 / 3)
        return [offer for offer in offers if offer.seconds <= most] or offers[-1:]

    def _seconds(self, name: str, offer: Offer) -> float:
        """On the clock."""
        is_exact = name in _CONJUGATE and self.size.is_conjugate
        serial = offer.seconds * (1 if is_exact else _SERIAL)
        parallel = offer.seconds - serial
        if not is_exact:
            serial += self.compiling.get(name, 0.0)
        return serial * self._serial + parallel * self._parallel

    def _concluding(self, to_come: int) -> float:
        fitted = len(self.given)
        plots = costs.plotting(self.size) if self.has_plots else 0.0
        return self._serial * (costs.concluding(self.size, fitted + to_come) + plots)

    def _left(self, to_come: int) -> float:
        """The seconds that remain for fitting, once the conclusion is provided for."""
        if self.budget is None:
            return math.inf
        return self.budget - (time.monotonic() - self.started) - self._concluding(to_come)

    def _allot(self, names: Sequence[str]) -> dict[str, Offer]:
        """Share out the time. The likeliest winner is served first, and in full if that fits."""
        allotted: dict[str, Offer] = {}
        spent = 0.0
        fewest_rows = 0
        for name in self._by_priority(names):
            left = _PLANNED * self._left(len(allotted) + 1) - spent
            offers = self._offers(name)
            has_rivals = len(names) + len(self.record) > 1 and name not in self.favoured
            share = _SHARES.get(name, 1.0) if has_rivals else 1.0
            is_first = not (allotted or self.given)
            offer = self._best_within(name, offers, max(share * left, min(_TRIFLE, left)))
            if offer is None and is_first:  # there must be some answer
                floor = 1.5 * self._seconds(name, offers[-1])
                offer = self._best_within(name, offers, floor)
            if offer is None or (offer.effort.max_rows or self.size.rows) < fewest_rows:
                continue
            allotted[name] = offer
            spent += self._seconds(name, offer)
            if name not in _SHARES:  # a rival on far fewer rows could not win
                fewest_rows = max(fewest_rows, (offer.effort.max_rows or self.size.rows) // 2)
        return allotted

    def _best_within(self, name: str, offers: Sequence[Offer], seconds: float) -> Offer | None:
        return next((offer for offer in offers if self._seconds(name, offer) <= seconds), None)

    def _by_priority(self, names: Sequence[str]) -> list[str]:
        """The quick models; then the GP if it can see every row, and otherwise the network."""
        order = [*_SHARES, "gp", "bnn", "bne"]
        whole = next(costs.offers("gp", self.size))
        if self.size.rows > _SMALL or self._seconds("gp", whole) > _PLANNED * self._left(1):
            order = [*_SHARES, "bnn", "gp", "bne"]
        order = [*self.favoured, *order]
        return sorted(names, key=lambda name: order.index(name) if name in order else len(order))
