"""The second process fills the cache, only when it is empty, and never outlives the run."""

import subprocess
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from uqzoo.inference.density import compiling
from uqzoo.inference.density.log_density import Density
from uqzoo.models import GP, Linear
from uqzoo.workflow.compiling_ahead import compiling_ahead, is_compiled

X = pd.DataFrame({"x": np.linspace(0, 1, 30)})
Y = pd.Series(np.sin(7 * X["x"]), name="y")


@pytest.fixture
def started(tmp_path, monkeypatch):
    """The processes that are started, with an empty cache."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    processes = []
    usual = subprocess.Popen

    def start(*arguments, **options):
        processes.append(usual(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", start)
    return processes


def test_a_later_model_is_compiled_in_silence_and_only_once(started, monkeypatch, capfd):
    @dataclass(frozen=True, kw_only=True)
    class Tiny(Linear):
        def program(self, data):
            import pymc as pm

            with pm.Model() as program:
                pm.Normal("mean", pm.Data("centre", data.y.mean()))
            return program

    models = [GP(), Tiny()]
    with compiling_ahead(models, X, Y, {}, cores=2):
        [process] = started
        assert process.wait(600) == 0
    assert [is_compiled(model, X, Y) for model in models] == [False, True]
    assert capfd.readouterr() == ("", "")

    monkeypatch.setattr(compiling, "_compiled", {})
    monkeypatch.setattr(compiling, "_differentiated", None)  # so that it can only be loaded
    density = Density(Tiny().build(X, Y))
    assert density(density.point({}) + 2)[1] == pytest.approx(-2)
    with compiling_ahead(models, X.rename(columns=str.upper)[:20], 3 * Y[:20], {}, cores=2):
        assert started == [process]


def test_only_a_fit_that_succeeds_counts_as_compiled(started):
    with compiling_ahead([Linear(), GP()], X, Y, {}, cores=1) as ahead:
        with pytest.raises(KeyError), ahead.fitting(GP()):
            raise KeyError
        with ahead.fitting(Linear()):
            pass
    assert not started
    assert is_compiled(Linear(), X, Y)
    assert not is_compiled(GP(), X, Y)
    assert not is_compiled(Linear(), X, Y > 0)
    assert not is_compiled(Linear(noise="student"), X, Y)


def test_an_interrupt_stops_the_second_process(started):
    with pytest.raises(KeyboardInterrupt), compiling_ahead([Linear(), GP()], X, Y, {}, cores=2):
        raise KeyboardInterrupt
    [process] = started
    assert process.returncode is not None


def test_the_second_process_ends_by_itself_if_the_run_is_killed(started):
    with compiling_ahead([Linear(), GP()], X, Y, {}, cores=2):
        [process] = started
        process.stdin.close()  # as the system does for a process that is killed
        assert process.wait(600) == 0
    assert not is_compiled(GP(), X, Y)
