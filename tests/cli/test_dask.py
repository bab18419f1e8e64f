"""The command line on a real Dask cluster, which these tests start on loopback."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo.base.parallel import executor_map
from uqzoo.workflow import predictions
from uqzoo.workflow.dask_cluster import Cluster, connect
from uqzoo.workflow.log import Log

distributed = pytest.importorskip("distributed")


def start(**options):
    return distributed.LocalCluster(
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        threads_per_worker=1,
        memory_limit=None,
        **options,
    )


@pytest.fixture(scope="module")
def address():
    with start(n_workers=2) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_cluster_gives_the_local_numbers_though_a_worker_dies(address, call, sine, monkeypatch):
    X, y = sine()
    X.assign(y=y, site=np.arange(len(y)) % 4).to_csv("data.csv", index=False)
    run = "run data.csv --target y --group site --models linear,polynomial --method exact --seed 1"
    predict = "predict {0}/blend.nc data.csv --conformal --out {0}.csv"
    monkeypatch.setattr(predictions, "BLOCK_ROWS", 20)
    local = call(f"{run} --out local")
    call(predict.format("local"))

    log, submit = Path("tasks").absolute(), Cluster.submit
    log.mkdir()

    def mortal(number, function, *arguments):
        """The fourth task, a fold, kills the first worker that tries it."""
        with (log / str(number)).open("a") as file:
            file.write(f"{os.getpid()}\n")
        if number == 3 and len((log / "3").read_text().split()) == 1:
            os._exit(1)
        return function(*arguments)

    numbers = iter(range(1000))
    monkeypatch.setattr(Cluster, "submit", lambda c, *task: submit(c, mortal, next(numbers), *task))
    remote = call(f"{run} --out remote --scheduler {address}")
    assert len(os.listdir(log)) == 2 + 2 * 4  # the fits, and their folds
    call(f"{predict.format('remote')} --scheduler {address}")
    assert len(os.listdir(log)) >= 10 + 10 + 3  # the conformal folds, and the chunks

    assert len(set((log / "3").read_text().split())) == 2
    assert str(os.getpid()) not in " ".join(p.read_text() for p in log.iterdir()).split()
    assert remote["comparison"] == local["comparison"]
    pd.testing.assert_frame_equal(pd.read_csv("remote.csv"), pd.read_csv("local.csv"), rtol=1e-12)


@pytest.mark.slow
def test_nuts_fits_and_their_folds_are_the_same_on_a_cluster(address, call, sine):
    X, y = sine(30)
    X.assign(y=y).to_csv("data.csv", index=False)
    run = "run data.csv --target y --models linear,gp,bnn --folds 2 --seed 1"
    run += " --draws 20 --tune 30 --chains 2"
    local, remote = call(f"{run} --out local"), call(f"{run} --out remote --scheduler {address}")
    assert remote["comparison"] == local["comparison"]
    for name in ("linear", "gp", "bnn"):
        here, there = (uqzoo.load(f"{folder}/{name}.nc") for folder in ("local", "remote"))
        assert there.method == "nuts"
        assert there.trace["posterior"].equals(here.trace["posterior"])


def test_a_large_array_is_sent_once(address, monkeypatch):
    large, sent, submit = np.arange(100_000.0), [], distributed.Client.submit

    def counting(client, function, *arguments, **options):
        sent.extend(len(each) for each in arguments if isinstance(each, bytes))
        return submit(client, function, *arguments, **options)

    monkeypatch.setattr(distributed.Client, "submit", counting)
    with connect(address, Log()) as cluster:
        found = list(executor_map(lambda i: large[i], range(20), cluster))
    assert found == list(range(20))
    assert large.nbytes < sum(sent) < 1.1 * large.nbytes


def test_a_lost_scheduler_is_one_line():
    import dask

    def work():
        with connect(cluster.scheduler_address, Log()) as executor:
            waiting = executor.submit(abs, 1)
            cluster.close()
            waiting.result()

    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),
        start(n_workers=0, protocol="tcp") as cluster,
        pytest.raises(ConnectionError, match="was lost"),
    ):
        work()


def test_without_dask_the_extra_is_named(call, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "uqzoo[dask]" in call("run data.csv --target y --scheduler unused", 2)["error"]


def test_a_malformed_address_is_a_mistake(call):
    assert "tcp://HOST:PORT" in call("run data.csv --target y --scheduler nonsense://", 2)["error"]
