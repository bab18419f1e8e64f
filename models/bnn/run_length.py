"""How long a network's run is by default, what it costs, and how to shorten it."""

from dataclasses import dataclass, replace

import numpy as np

from uqzoo.models.bnn.ratios import MOST_RATIOS
from uqzoo.models.bnn.sizes import SAMPLED, default_widths
from uqzoo.models.bnn.state import Architecture
from uqzoo.models.bnn.steps import MOST_EACH, MOST_STEPS

#: Beyond so many rows, a run takes ever fewer passes over them.
_SMALL = 700
_MINIBATCH = 256
#: Ever shorter runs, as the most chains and the share of the default length. Rows are cut last.
_CUTS = ((8, 1), (8, 0.7), (6, 0.7), (6, 0.5), (4, 0.5), (4, 0.4), (4, 0.3), (2, 0.4), (2, 0.3))
_SHORTEST = (2, 0.2)
_FEWEST_ROWS = 500


@dataclass(frozen=True, kw_only=True)
class Run:
    """The settings of a run. `adam_steps` and `langevin_steps` are for each round of warm-up."""

    rows: int
    chains: int
    tune: int
    draws: int
    max_depth: int
    minibatches: int
    adam_steps: int
    langevin_steps: int


def default_run(rows: int, most_minibatches: int = SAMPLED.rows) -> Run:
    """With more rows, the work moves from passes over them all to Adam's minibatches.

    Where those must be fewer, Adam takes fewer steps, and so as many passes.
    """
    growth = max(rows / _SMALL, 1)
    usual = max(rows // _MINIBATCH, 1)
    minibatches = min(usual, most_minibatches)
    return Run(
        rows=rows,
        chains=2 * int(np.clip(round(7 / growth**0.2), 2, 4)),
        tune=70,
        draws=max(round(25 / growth**0.25), 10),
        max_depth=max(round(6 - np.log2(growth) * 0.45), 3),
        minibatches=minibatches,
        adam_steps=round(56 * (growth**0.5 - 1) * minibatches / usual),
        langevin_steps=max(round(np.clip(rows / 5.6, 26, 80) / growth**0.65), 2),
    )


def cpu_seconds(run: Run, inputs: int, classes: int = 0) -> float:
    """About what a run of the default network takes with warm caches, on an AMD EPYC with AVX2."""
    plain = _perceptron(run.rows, inputs, classes)
    steps = min(MOST_EACH, MOST_STEPS // inputs) * inputs if inputs else 0
    ratios = min(inputs // 2, MOST_RATIOS)  # a guess, since the rows decide
    whole = Architecture([inputs + steps + ratios, *plain.sizes[1:]], linear=classes or 1)
    weights = max(min(whole.n_weights, SAMPLED.weights(run.rows)), plain.n_weights)
    single = 0.08 + 1.0e-4 * weights  # microseconds for each row of a gradient
    double = 0.10 + 1.9e-4 * weights
    step = 5 + 0.024 * weights  # and for all else in a step
    rounds = run.tune * 6 / 7
    adam = (400 + rounds * run.adam_steps) * (step + single * run.rows / run.minibatches)
    langevin = rounds * run.langevin_steps * (step + single * run.rows)
    nuts = (run.tune / 7 + run.draws) * (2**run.max_depth - 1) * (step + double * run.rows)
    return float(1 + 1e-6 * (run.rows * inputs + run.chains * (adam + langevin + nuts)))


def affordable_run(rows: int, inputs: int, classes: int, seconds: float) -> Run:
    """The best run of the default network within so many `cpu_seconds`, or else the cheapest.

    Its `chains`, `tune` and `draws` are for `fit`, on a sample of so many `rows`.
    """
    rows = min(rows, SAMPLED.rows)
    while rows * _perceptron(rows, inputs, classes).n_weights > SAMPLED.work:
        rows = rows * 4 // 5
    for chains, share in _CUTS:
        run = _shortened(default_run(rows), chains, share)
        if cpu_seconds(run, inputs, classes) <= seconds:
            return run
    run = _shortened(default_run(rows), *_SHORTEST)
    while cpu_seconds(run, inputs, classes) > seconds and run.rows > _FEWEST_ROWS:
        run = _shortened(default_run(max(run.rows * 4 // 5, _FEWEST_ROWS)), *_SHORTEST)
    return run


def _shortened(run: Run, chains: int, share: float) -> Run:
    draws = max(round(share * run.draws), 4)
    return replace(run, chains=min(run.chains, chains), tune=round(share * run.tune), draws=draws)


def _perceptron(rows: int, inputs: int, classes: int) -> Architecture:
    outputs = classes or 8  # those of the default noise, which has three components
    return Architecture([inputs, *default_widths(rows, inputs, outputs), outputs])
