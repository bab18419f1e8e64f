"""The density that is sampled is that of the generative program, for every model and likelihood.

The plain side knows nothing of the fast one. It opens the graph from which PyMC draws y, and works
out that graph's density: by PyMC's own rules, by integrating out a Gaussian latent, or by inverting
a transform of a standard normal. Its gradient is from differences.
"""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.mixture import MixtureRV
from pytensor.compile.mode import Mode
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable
from scipy import stats

from uqzoo import Prior, models
from uqzoo.contract.spec import checked, prepared
from uqzoo.data.alignment import RowIndex
from uqzoo.inference.density.log_density import Density
from uqzoo.models import BNE, BNN, GP, MLE, Linear, Polynomial
from uqzoo.models.bne.likelihood import plain_warp

COMPILED = pytest.mark.parametrize(
    "compile_all", [False, pytest.param(True, marks=pytest.mark.slow)]
)
ROWS = 14
UNIT = Prior("HalfNormal", sigma=1)
rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.uniform(0, 5, ROWS), "u": rng.normal(size=ROWS)})
Y = 2 + np.sin(X["x"]) + rng.normal(0, 0.3, ROWS)
TABLES = {
    "numbers": (X, Y),
    "known errors": (X.assign(error=rng.uniform(0.1, 0.4, ROWS)), Y),
    "counts": (X.assign(days=rng.uniform(0.5, 2, ROWS)), rng.poisson(Y**2)),
    "two classes": (X, np.resize(["a", "b"], ROWS)),
    "three classes": (X, np.resize(["a", "b", "c"], ROWS)),
    "many numbers": (rng.normal(size=(45, 2)), rng.normal(size=45)),  # more than are neighbours
}
TRIALS = np.resize([1, 3, 8, 0, 25, 400, 9], ROWS)
EXTRA = np.resize([0, 0, 1, 0, 0, 2, 0], ROWS)
TABLES |= {
    "successes": (X.assign(n=TRIALS), rng.binomial(TRIALS, Y / 4)),
    "ratings": (X, pd.Categorical(np.resize(list("bdcbe"), ROWS), list("abcde"), ordered=True)),
    "two ratings": (X, np.resize([1, 2, 2], ROWS)),
    "proportions": (X, Y / 4),
    "proportions and ends": (X, np.choose(EXTRA, [Y / 4, 0, 1])),
    "proportions and ones": (X, np.where(EXTRA, 1, Y / 4)),
    "amounts and zeros": (X, np.where(EXTRA, 0, Y)),
    "counts and zeros": (TABLES["counts"][0], np.where(EXTRA, 0, rng.poisson(Y**3))),
}
#: A model's options and its table. The later ones are special cases of the first five.
FAMILIES = [
    ({"noise": "binomial", "trials_column": "n"}, "successes"),
    ({"noise": "ordinal"}, "ratings"),
    ({"noise": "beta"}, "proportions and ends"),
    ({"noise": "gamma"}, "amounts and zeros"),
    ({"noise": "zero_inflated", "exposure_column": "days"}, "counts and zeros"),
    ({"noise": "pure_binomial", "trials_column": "n"}, "successes"),
    ({"noise": "ordinal"}, "two ratings"),
    ({"noise": "beta"}, "proportions"),
    ({"noise": "beta"}, "proportions and ones"),
    ({"noise": "gamma"}, "numbers"),
    ({"noise": "zero_inflated_poisson"}, "counts and zeros"),
]


def own_kernel(inputs):
    return pm.HalfNormal("height") * pm.gp.cov.RatQuad(inputs, alpha=2, ls=pm.LogNormal("length"))


OTHER_NOISES = (Linear(), MLE(), BNN(hidden=3), GP(n_inducing=5))
CASES = [
    *(
        (model, "numbers")
        for model in (Linear(), Polynomial(2, transform="log"), MLE(), BNN(hidden=3))
    ),
    *(
        (model, "numbers")
        for model in (GP(), GP(n_inducing=5), GP(own_kernel), BNE(), BNE(warp=False))
    ),
    (GP(solver="neighbours"), "many numbers"),
    (BNN(hidden=3, activation="tanh", lumps=1), "numbers"),
    *((replace(model, noise="student"), "numbers") for model in OTHER_NOISES),
    *(
        (replace(model, noise=noise, exposure_column="days"), "counts")
        for model in OTHER_NOISES
        for noise in ("poisson", "negative_binomial")
    ),
    *((kind(noise_column="error"), "known errors") for kind in (Linear, GP)),
    *(
        (model, classes)
        for model in (Linear(), MLE(), GP(n_inducing=5), BNN(hidden=3))
        for classes in ("two classes", "three classes")
    ),
    *((Linear(**options), table) for options, table in FAMILIES),
]


def opened(program):
    """The graph that generates y, and the random variables beneath it that are not sampled."""
    [rv] = program.observed_RVs
    if isinstance(op := rv.owner.op, CustomSymbolicDistRV):
        rv = op.fgraph.bind(rv.owner.inputs)[rv.owner.outputs.index(rv)]
    latents = [
        v
        for v in ancestors(rv.owner.inputs, blockers=program.free_RVs)
        if v.owner and isinstance(v.owner.op, RandomVariable) and v not in program.free_RVs
    ]
    return rv, latents


def compiled(program, outputs, *inputs):
    outputs = program.replace_rvs_by_values(outputs)
    options = {"mode": Mode("py", "None"), "on_unused_input": "ignore", "accept_inplace": True}
    return pytensor.function([*inputs, *program.value_vars], outputs, **options)


def plain_cells(program, low, high):
    """The log density where each row lies between two ends, from the noise that generates it."""
    rv, [noise] = opened(program)
    prior, exact = compiled(program, [program.logp(program.free_RVs)]), low == high
    parameters = compiled(program, list(noise.owner.op.dist_params(noise.owner)))
    paths = [v for v in ancestors([rv]) if v.owner and isinstance(v.owner.op, Scan)]
    mixtures = [v for v in ancestors([rv]) if v.owner and isinstance(v.owner.op, MixtureRV)]
    shares = compiled(program, [v.owner.inputs[1] for v in mixtures])
    if paths:  # the BNE inverts its warp of a standard normal, so the warp itself gives the CDF
        [observed] = program.observed_RVs
        inner = compiled(program, list(observed.owner.inputs[1:4]))

    def at(point):
        if paths:
            median, log_scale, g = inner(*point)

            def score(y):
                z = np.clip((y - median) / np.exp(log_scale), -1e6, 1e6)
                return plain_warp(z, g).eval(mode=Mode("py", "None"))

            steps = [score(np.where(exact, low, 0) + h * 1e-3) for h in (-2, -1, 1, 2)]
            frozen, a, b = stats.norm(), score(low), score(high)
            pdf = frozen.pdf(a) * np.dot([1, -8, 8, -1], steps) / 12e-3
        else:
            given, a, b = [values.T for values in parameters(*point)], low, high
            frozen = (stats.norm if len(given) == 2 else stats.t)(*given)
            pdf = frozen.pdf(a)
        upper = frozen.sf(a) < 0.5
        mass = np.where(upper, frozen.sf(a) - frozen.sf(b), frozen.cdf(b) - frozen.cdf(a))
        each = np.where(exact, pdf, mass)
        if mixtures:  # `each` is components x rows
            each = (shares(*point)[0].T * each).sum(axis=0)
        return prior(*point)[0] + np.log(each).sum()

    return at


def plain_density(program):
    """The program's log density at a list of its value variables' values."""
    (rv, latents), numeric = opened(program), partial(compiled, program)
    y = program.rvs_to_values[program.observed_RVs[0]].eval()
    prior = numeric([program.logp(program.free_RVs)])
    if not latents or isinstance(rv.owner.op, SymbolicRandomVariable):
        likelihood = numeric([pm.logp(rv, y).sum()])
        return lambda point: prior(*point)[0] + likelihood(*point)[0]
    [latent], e = latents, latents[0].type()
    size = len(numeric([latent])(*program.initial_point().values())[0])

    def given(outputs):
        return numeric(graph_replace(outputs, {latent: e}, strict=False), e)

    if isinstance(rv.owner.op, RandomVariable):  # a Gaussian whose mean is linear in the latent
        moments = given(list(rv.owner.op.dist_params(rv.owner)))

        def marginal(point):
            mean, sd = moments(np.zeros(size), *point)
            root = np.column_stack([moments(axis, *point)[0] - mean for axis in np.eye(size)])
            return stats.multivariate_normal.logpdf(y, mean, root @ root.T + np.diag(sd**2))

        return lambda point: prior(*point)[0] + marginal(point)
    generate = given([rv])

    def inverted(point):
        def at(scores):
            return generate(scores, *point)[0]

        found = np.zeros(size)
        for _ in range(12):
            slope = (at(found + 1e-3) - at(found - 1e-3)) / 2e-3
            found = found - np.clip((at(found) - y) / slope, -3, 3)
        steps = [at(found + h * 1e-2) for h in (-2, -1, 1, 2)]
        return np.sum(stats.norm.logpdf(found) - np.log(np.dot([1, -8, 8, -1], steps) / 12e-2))

    return lambda point: prior(*point)[0] + inverted(point)


@pytest.mark.parametrize(("model", "table"), CASES, ids=lambda v: re.sub(" at 0x.*", "", repr(v)))
@COMPILED
def test_the_sampled_density_is_the_generative_programs(fused, model, table, compile_all):
    program, usual = fused(model, *TABLES[table]), model in (Linear(), GP(), BNE(), BNN(hidden=3))
    assert_samples(program, plain_density(program), Density if usual or compile_all else Uncompiled)


@pytest.mark.parametrize(
    ("model", "errors"),
    [
        *((model, False) for model in (*OTHER_NOISES, BNE(), BNE(warp=False))),
        *((replace(model, noise="student"), False) for model in OTHER_NOISES[::2]),
        (Linear(noise_column="error"), True),
    ],
    ids=repr,
)
@pytest.mark.parametrize("step", [0, 0.25])
@COMPILED
def test_an_inexact_row_has_the_probability_that_the_program_generates_it(
    model, errors, step, compile_all
):
    """The plain side is the CDF of the same program without its wrappers, row by row."""
    y = np.clip(np.round(Y / step) * step if step else Y, 1.25, 3.0).to_numpy()
    sides = np.resize([0, 0, -1, 0, 1, 0, 0], ROWS)
    options = {"bounds": (1.25, 3), "censored_column": "side", "censoring": "both"}
    model = replace(model, **options, resolution=step or None)
    table = TABLES["known errors" if errors else "numbers"][0].assign(side=sides)
    data, half = prepared(model, checked(model, table, y)), step / 2 * (sides == 0)
    low = np.where((sides < 0) | (y == 1.25), -np.inf, y - half)
    high = np.where((sides > 0) | (y == 3), np.inf, y + half)
    program = model.program(data)
    assert_samples(program, plain_cells(program, low, high), Density if compile_all else Uncompiled)
    [drawn] = compiled(program, [opened(program)[0]])(*program.initial_point().values())
    assert (drawn >= np.where(sides < 0, y, 1.25)).all()
    assert (drawn <= np.where(sides > 0, y, 3)).all()
    assert not step or not (drawn % step).any()


def with_terms(table):
    """The table with two crossed effects, and gaps in two inputs, which overlap in one row."""
    rows = np.arange(ROWS)
    holes = {"x": table["x"].mask(rows % 5 == 0), "u": table["u"].mask(rows % 6 == 0)}
    return table.assign(site=rows % 3, day=np.resize(list("aabbc"), ROWS), **holes)


@pytest.mark.parametrize(
    ("model", "table"),
    [
        *((model, "numbers") for model in (Linear(), GP(), GP(own_kernel), BNN(hidden=3), BNE())),
        (Linear(noise_column="error"), "known errors"),
        (Linear(noise="student"), "numbers"),
        (BNN(hidden=3, varying_noise=False), "numbers"),
        (GP(n_inducing=5), "numbers"),
        (Linear(noise="poisson", exposure_column="days"), "counts"),
        (BNN(hidden=3, noise="negative_binomial", exposure_column="days"), "counts"),
        (Linear(), "three classes"),
        (GP(n_inducing=5), "three classes"),
        (BNN(hidden=3), "two classes"),
        *((BNN(hidden=3, **options), table) for options, table in FAMILIES[:5]),
        *((GP(n_inducing=5, **options), table) for options, table in FAMILIES[1:3]),
    ],
    ids=lambda v: re.sub(" at 0x.*", "", repr(v)),
)
def test_so_it_is_with_effects_and_gaps(fused, model, table):
    X, y = TABLES[table]
    program = fused(replace(model, effects=["site", "day"]), with_terms(X), y, fill_missing=True)
    assert "effect_sd" in program.named_vars
    assert ("gap_sd" in program.named_vars) == ("classes" not in table)
    if model == GP(n_inducing=5) and table == "numbers":
        return assert_samples(program, plain_cells(program, y.to_numpy(), y.to_numpy()), Uncompiled)
    assert_samples(program, plain_density(program), Uncompiled)


def test_and_where_those_rows_are_inexact(fused):
    y, model = np.round(Y.to_numpy() * 4) / 4, Linear(resolution=0.25, effects=["site", "day"])
    program = fused(model, with_terms(X), y, fill_missing=True)
    assert_samples(program, plain_cells(program, y - 0.125, y + 0.125), Uncompiled)


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (models.DeepKernel(hidden=(3, 4), n_inducing=5), "numbers"),
        (models.DeepKernel(hidden=3, n_inducing=5, effects=["site", "day"]), "three classes"),
        (models.DeepGP(n_inducing=5, effects=["site", "day"]), "numbers"),
        (models.DeepGP(n_inducing=5), "two classes"),
        (models.DeepGP(n_inducing=5, noise="poisson", exposure_column="days"), "counts"),
        (models.Dropout(hidden=(3, 4), rate=0.45, noise="student"), "numbers"),
        (models.BatchEnsemble(hidden=3, n_members=3), "three classes"),
    ],
    ids=repr,
)
def test_so_it_is_for_the_deep_models(fused, model, table):
    X, y = TABLES[table]
    program = fused(model, with_terms(X) if model.effects else X, y, fill_missing=True)
    assert_samples(program, plain_density(program), Uncompiled)


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (Linear(prior_cov=4.0, priors={"noise_sd": UNIT}), "numbers"),
        (Linear(prior_cov=4.0, effects=["site", "day"]), "three classes"),
        (MLE(noise="negative_binomial", exposure_column="days"), "counts"),
        (MLE(noise="student", bounds=(1.25, None)), "numbers"),
        (BNN(hidden=3, effects=["site", "day"]), "numbers"),
        (GP(n_inducing=5, noise="ordinal"), "ratings"),
    ],
    ids=repr,
)
def test_a_weight_gives_the_likelihood_of_so_many_rows(model, table):
    X, y = TABLES[table]
    X = with_terms(X) if model.effects else X
    y = np.maximum(y, 1.25) if model.bounds else y
    weights = np.resize([3, 1, 0, 2, 1], ROWS)
    weighted = replace(model, weight_column="w")
    rows = prepared(weighted, checked(weighted, X.assign(w=weights), y, fill_missing=True))
    # The merged rows keep the same scaling and state, so that only the likelihood can differ.
    data = rows.folded()
    assert len(data) < len(rows) == weights.sum()
    rows = replace(rows, schema=replace(rows.schema, index=RowIndex()))
    once, repeated = Uncompiled(weighted.program(data)), Uncompiled(model.program(rows))
    point = once.point({}) + 0.3 * np.random.default_rng(1).standard_normal(once.size)
    for found, expected in zip(once(point), repeated(point), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-7)


class Uncompiled(Density):
    """The same graph and kernels, without the seconds that compiling each form takes."""

    def __call__(self, point):
        logp, values = self.program.logp(), self.program.value_vars
        shapes = [value.shape for value in self.program.initial_point().values()]
        parts = [point[at].reshape(s) for at, s in zip(self.where.values(), shapes, strict=True)]
        options = {"mode": Mode("py", "None"), "accept_inplace": True}
        value, *slopes = pytensor.function(values, [logp, *pytensor.grad(logp, values)], **options)(
            *parts
        )
        return value, np.concatenate(slopes, axis=None)


def assert_samples(program, plain, kind=Density):
    density, rng = kind(program), np.random.default_rng(1)
    shapes = [value.shape for value in program.initial_point().values()]

    def expected(point):
        parts = zip(density.where.values(), shapes, strict=True)
        return plain([point[part].reshape(shape) for part, shape in parts])

    point = density.point({}) + 0.3 * rng.standard_normal(density.size)
    value, gradient = density(point)
    assert value == pytest.approx(expected(point), rel=1e-7, abs=1e-5)
    for direction in 1e-4 * rng.standard_normal((2, density.size)):
        change = (expected(point + direction) - expected(point - direction)) / 2
        assert gradient @ direction == pytest.approx(change, rel=1e-4, abs=1e-8)
