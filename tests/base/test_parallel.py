"""Threads leave BLAS as they found it, and work travels to other processes."""

import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (loads its BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

from uqzoo.base.parallel import Parcel, executor_map, serial_blas, thread_map
from uqzoo.models import Linear


def blas_threads(*_):
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_blas_is_serial_until_the_last_of_several_threads_is_done():
    first, second = ExitStack(), ExitStack()
    with threadpool_limits(3), ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.enter_context, serial_blas()).result()
        assert one.submit(blas_threads).result() == {1}
        other.submit(second.enter_context, serial_blas()).result()
        one.submit(first.close).result()
        assert other.submit(blas_threads).result() == {1}
        other.submit(second.close).result()
        assert blas_threads() == {3}
        assert thread_map(blas_threads, range(2)) == [{1}, {1}]
        assert blas_threads() == {3}


def test_afterwards_any_thread_may_set_its_own_limit():
    def limited():
        with threadpool_limits(3):
            seen.append(blas_threads())

    seen = []
    with serial_blas():
        pass
    (thread := threading.Thread(target=limited)).start()
    thread.join()
    assert seen == [{3}]


def test_closures_go_to_a_new_process_and_come_back():
    step = np.arange(3.0)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        [made] = executor_map(lambda n: lambda: n * step, [2], pool)
    np.testing.assert_array_equal(made(), [0, 2, 4])


@pytest.mark.parametrize("protocol", [4, 5])
def test_a_parcel_leaves_its_arrays_to_a_pickler_that_takes_them(protocol):
    arrays = []
    apart = arrays.append if protocol == 5 else None
    packed = pickle.dumps(Parcel(np.ones(9999)), protocol, buffer_callback=apart)
    assert (len(packed) < 999) == (protocol == 5)
    content = pickle.loads(packed, buffers=arrays).content
    assert (content.sum(), content.flags.writeable) == (9999, True)


def test_a_process_pool_gives_the_same_fit_folds_and_predictions(sine):
    (X, y), options = sine(), {"method": "exact", "draws": 50, "seed": 0}
    here = Linear().fit(X, y, **options)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there = Linear().fit(X, y, executor=pool, **options)
        assert there.kfold(2, executor=pool).elpd == pytest.approx(here.kfold(2).elpd)
        found = there.predict(X, executor=pool)
        np.testing.assert_allclose(found.mean(), here.predict(X).mean())
        np.testing.assert_allclose(found.rvs(3, seed=0), here.predict(X).rvs(3, seed=0))


def test_a_prediction_can_be_pickled(sine):
    X, y = sine()
    fit = Linear(transform="log").fit(X, np.exp(y), method="exact", draws=50, seed=0)
    with ThreadPoolExecutor(1) as pool:
        found = fit.predict(X, executor=pool).log_scale()
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(found)).std(), found.std())
