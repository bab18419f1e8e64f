"""The sampler's verdicts, its compile cache, and its life as a process."""

import os
import signal
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor.sparse
import pytensor.tensor as pt
import pytest
from pytensor.graph.op import Op
from scipy import sparse, stats
from scipy.optimize import approx_fprime

import uqzoo
from uqzoo.base.progress import SILENT
from uqzoo.inference.convergence import judge_chains
from uqzoo.inference.density.graphs import fingerprint, hoist
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.reparameterisation import whitening
from uqzoo.inference.samplers.nuts import Sampler
from uqzoo.models import GP, Linear

SMALL_FIT = """
import multiprocessing, numpy as np
multiprocessing.set_start_method("spawn")
from uqzoo.models import Linear
x = np.arange({rows}.0)
fit = Linear().fit(x, x + np.sin(x), seed=0)
print(fit.health.ok, fit.idata["posterior"]["noise_sd"].sum().item())
"""


def verdict(values, **changed):
    rng = np.random.default_rng(1)
    calm = np.zeros(values.shape, bool)
    usual = {
        "energy": rng.normal(size=values.shape),
        "diverging": calm,
        "reached_max_treedepth": calm,
    }
    return judge_chains({"a": values}, usual | changed)


def test_each_fault_of_a_chain_is_named():
    good = np.random.default_rng(0).normal(size=(4, 1000))
    first = np.arange(4)[:, None] == 0
    assert verdict(good).ok
    for found, words in [
        (verdict(np.where(first, 0.0, good)), "did not move"),
        (verdict(np.where(first, np.nan, good)), "r-hat is undefined"),
        (verdict(good + 0.5 * first), "chains disagree"),
        (verdict(good[:, :50]), "too few effective draws"),
        (verdict(good, diverging=np.abs(good) > 2.5), "diverged"),
        (verdict(good, energy=good.cumsum(axis=1)), "E-BFMI"),
    ]:
        assert words in " ".join(found.sampling_problems)


def test_five_tuning_steps_are_flagged(sine):
    with pytest.warns(uqzoo.TrustWarning, match="tun"):
        fit = GP().fit(*sine(), tune=5, seed=0)
    assert not fit.health.ok
    assert fit.decompose([1]).attrs["problems"]


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyError])
def test_a_density_that_raises_gives_a_divergence_or_its_own_error(error):
    class Fussy(Op):
        itypes, otypes = [pt.dscalar], [pt.dscalar]

        def perform(self, node, inputs, outputs):
            if abs(inputs[0]) > 2:
                raise error
            outputs[0][0] = np.array(0.0)

        def pullback(self, inputs, outputs, cotangents):
            return [pt.zeros_like(inputs[0])]

    with pm.Model() as program:
        pm.Potential("wall", Fussy()(pm.Normal("x")))
    sampler = Sampler(draws=300, tune=50, max_depth=5, target_accept=0.8, cores=1, progress=SILENT)
    arguments = whitening.Plain(Density(program)), [np.ones(1)], np.random.default_rng(0), ""
    if error is KeyError:
        with pytest.raises(KeyError):
            sampler.run(*arguments)
        return
    chains = sampler.run(*arguments)
    assert chains.stats["diverging"].any()
    assert np.abs(chains.points).max() <= 2


def test_compiled_changes_of_variable_match_numpy(sine):
    density, rng = Density(Linear().build(*sine())), np.random.default_rng(0)
    centre, skew, v, *root = rng.uniform(-0.8, 0.8, (density.size + 3, density.size))
    space = whitening.Skewed(
        whitening.Affine(whitening.Plain(density), centre, np.array(root).T), skew
    )
    np.testing.assert_allclose(np.hstack(space.callback(v)), np.hstack(space(v)), rtol=1e-10)


def test_unskewing_is_an_exact_change_of_variable_that_evens_the_tails():
    def density(x):  # of the log of a unit exponential, and of its mirror image
        signs = np.array([1, -1])
        return (signs * x - np.exp(signs * x)).sum(), signs * (1 - np.exp(signs * x))

    start = np.array([0.7, -3.0])
    space, [v] = whitening.unskew(whitening.Plain(density), [start])
    np.testing.assert_allclose(space.forward(v)[0], start)
    np.testing.assert_allclose(space(v)[1], approx_fprime(v, lambda u: space(u)[0]), atol=1e-4)
    assert space(v)[0] == pytest.approx(density(start)[0] + space.forward(v)[1])
    axis = np.linspace(-15, 15, 61)
    mass = np.exp([[space(np.array([a, b]))[0] for b in axis] for a in axis]) / 4
    assert mass.sum() == pytest.approx(1, abs=1e-4)
    for margin in (mass.sum(axis=0), mass.sum(axis=1)):
        skewness = stats.rv_discrete(values=(axis, margin / margin.sum())).stats(moments="s")
        assert abs(skewness) < stats.gumbel_r.stats(moments="s") / 2


def form(program):
    logp, inputs, _ = hoist(program.logp(), program.value_vars)
    return fingerprint([logp], [*program.value_vars, *inputs])


def test_one_compiled_form_serves_any_data_but_no_other_program(sine):
    wide = np.random.default_rng(0).normal(size=(9, 3))
    assert form(GP().build(*sine())) == form(GP("rbf").build(wide, wide[:, 0] ** 2)) is not None
    assert form(Linear().build(*sine())) == form(Linear(basis="radial").build(*sine(7)))
    forms = set()
    for function in (lambda a: a**2, lambda a: a**3, pm.math.sin, pm.math.cos):
        with pm.Model() as program:
            pm.Normal("y", function(pm.Normal("a")), observed=np.zeros(20))
        forms.add(form(program))
    assert len(forms) == 4


def test_the_compiled_density_is_the_plain_likelihood_plus_the_prior(sine):
    X, y = sine()
    density = Density(Linear(prior_cov=1, noise_sd=0.5).build(X, y))
    point = np.array([0.3, -0.2])
    [w] = density.variables(point[None])[0]["w"]
    expected = stats.norm.logpdf(w).sum() + stats.norm.logpdf(y, w[0] + w[1] * X["x"], 0.5).sum()
    assert density(point)[0] == pytest.approx(expected)


@pytest.mark.parametrize("wrap", [pytensor.sparse.as_sparse_variable, pytensor.shared])
def test_sparse_matrices_of_one_shape_keep_their_own_values(wrap):
    point = np.array([0.3, -0.2])
    for Z in (np.eye(2)[np.arange(6) % 2], 5 * np.eye(2)[np.arange(6) // 3], np.ones((6, 2))):
        with pm.Model() as program:
            w = pm.Flat("w", shape=2)
            mean = pytensor.sparse.structured_dot(wrap(sparse.csr_matrix(Z)), w[:, None])
            pm.Normal("y", mean[:, 0], observed=np.ones(6))
        assert Density(program)(point)[0] == pytest.approx(stats.norm.logpdf(1, Z @ point).sum())


def test_single_precision_is_refused(sine):
    with (
        pytensor.config.change_flags(floatX="float32"),
        pytest.raises(uqzoo.InputError, match="floatX=float64"),
    ):
        GP().fit(*sine())


def test_two_runs_at_once_on_an_empty_cache_with_no_compiler_and_no_main_guard(tmp_path):
    environment = os.environ | {
        "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PATH": str(tmp_path),
    }

    def start(rows, extra=""):
        (script := tmp_path / f"fit{rows}.py").write_text(extra + SMALL_FIT.format(rows=rows))
        return subprocess.Popen(
            [sys.executable, script], env=environment, stdout=subprocess.PIPE, text=True
        )

    first = [run.communicate()[0] for run in [start(20), start(30)]]
    no_compiling = "import uqzoo.inference.compiling as c; c.compile_pymc = None\n"
    later = [run.communicate()[0] for run in [start(rows, no_compiling) for rows in (20, 40)]]
    assert all(said.startswith("True ") for said in first + later)
    assert later[0] == first[0]  # cached code gives the very same draws


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_sampling_and_returns_no_fit():
    script = """
import contextlib, signal, numpy as np
from uqzoo.models import Linear
from uqzoo.base.progress import Progress
signal.signal(signal.SIGINT, signal.default_int_handler)
once = iter([lambda: print("sampling", flush=True)])
Progress.stage = lambda *_: contextlib.nullcontext(lambda: next(once, int)())
x = np.arange(20.0)
Linear().fit(x, x + np.sin(x), draws=10**7, cores=2, seed=0)
print("finished")
"""
    run = subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    assert run.stdout.readline() == "sampling\n"
    run.send_signal(signal.SIGINT)
    out, err = run.communicate(timeout=120)
    assert out == ""
    assert "KeyboardInterrupt" in err
