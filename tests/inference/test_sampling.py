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

import uqzoo
from uqzoo.base.progress import SILENT
from uqzoo.inference.convergence import judge_chains
from uqzoo.inference.density.log_density import Density
from uqzoo.inference.reparameterisation import whitening
from uqzoo.inference.samplers.nuts import Sampler
from uqzoo.models import GP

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
    arguments = whitening.Identity(Density(program)), [np.ones(1)], np.random.default_rng(0), ""
    if error is KeyError:
        with pytest.raises(KeyError):
            sampler.run(*arguments)
        return
    chains = sampler.run(*arguments)
    assert chains.stats["diverging"].any()
    assert np.abs(chains.points).max() <= 2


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
    no_compiling = "import uqzoo.inference.density.compiling as c; c._differentiated = None\n"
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
