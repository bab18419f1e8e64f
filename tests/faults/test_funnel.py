"""At a GP's settings, the sampler reaches a funnel's neck or says that it cannot."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
import pytest
from arviz_stats.base import array_stats

import uqzoo
from uqzoo.models import GP
from uqzoo.predictive.families import Normal


def funnel(plan):
    @dataclass(frozen=True, kw_only=True, repr=False)
    class Funnel(uqzoo.Model):
        """Neal's funnel, which the rows say nothing about."""

        depth: float

        def program(self, data):
            with pm.Model() as program:
                v = pm.Normal("v", 0, pm.Data("depth", self.depth))
                pm.Normal("x", 0, pm.math.exp(v / 2), shape=2)
                pm.Normal("y", 0, 1, observed=pm.Data("observed", data.y))
            return program

        def components(self, data, draws, rows):
            return Normal(np.zeros((len(rows), len(draws["v"]))), np.ones(1))

        def plan(self, data):
            return replace(plan, starts=[{}], extend=False)

    return Funnel


@pytest.mark.parametrize("depth", [3.0, pytest.param(4.0, marks=pytest.mark.slow)])
def test_a_funnel_is_sampled_to_its_true_width_or_its_divergences_are_found(depth, fitted, sine):
    model = funnel(fitted(GP()).posterior.plan)(depth=depth)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", uqzoo.TrustWarning)  # the convergence is read below
        fits = [model.fit(*sine(10), seed=seed) for seed in range(6)]
    # nutpie, in the program's own coordinates, diverges in 1% to 5% of its draws here.
    assert np.mean([fit.convergence.divergent for fit in fits]) > 0.005
    for fit in fits:
        squares = fit.trace["posterior"]["v"].to_numpy() ** 2
        error = squares.std() / np.sqrt(array_stats.ess(squares, method="mean"))
        assert not fit.convergence.ok or abs(squares.mean() - depth**2) < 4 * error
