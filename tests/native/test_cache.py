"""The compile cache serves no stale code, survives damage, and is not needed."""

import ctypes
import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numba
import numpy as np
import pymc as pm
import pytest
import scipy

import uqzoo
from uqzoo.contract.ops import Fused
from uqzoo.inference.density import compiling
from uqzoo.inference.density.log_density import Density
from uqzoo.native import cache, jit, lapack, linking
from uqzoo.native.digests import digest
from uqzoo.native.elementary import kernel

SHARED = """
import numba
import numpy as np
from numba.extending import intrinsic
from uqzoo.native.elementary import kernel

SHIFT, SCALE = 10.0, 1.0

@intrinsic
def built(typing_context):
    return numba.float64(), lambda context, *_: context.get_constant(numba.float64, 100.0)

@kernel
def twice(x):
    return 2.0 * x

@kernel
def large(x, times):
    sums = np.cumsum(x)
    return times * np.sum(sums * sums)
"""
CALLER = """
import numpy as np
import shared_part
from shared_part import SHIFT, built, kernel

@kernel
def caller(x):
    return (shared_part.twice(x) + SHIFT + built()) * shared_part.SCALE

@kernel
def both(x):
    return shared_part.large(x, 2) + shared_part.large(x, 3)

@kernel
def logp(x):
    return caller(x[0]), x
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """`install(old, new)` imports the two modules afresh, with that edit to the shared one."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def fresh(old="", new=""):
        folder = tmp_path / f"release{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        (folder / "shared_part.py").write_text(SHARED.replace(old, new))
        (folder / "calling_part.py").write_text(CALLER)
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setattr(compiling, "_compiled", {})
        for name in ("shared_part", "calling_part"):
            sys.modules.pop(name, None)
        return importlib.import_module("calling_part")

    return fresh


def was_loaded(function):
    return bool(function._from_python.stats.cache_hits) and not function.body.stats.cache_misses  # noqa: SLF001


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [("2.0 *", "3.0 *", 113), ("10.0,", "20.0,", 122), (" 1.0", " 2.0", 224), ("100.", "0.", 12)],
    ids=["kernel", "imported constant", "module's constant", "intrinsic"],
)
def test_a_caller_follows_a_change_in_another_file(install, old, new, expected):
    assert install().caller(1.0) == 112
    assert install(old, new).caller(1.0) == expected
    again = install().caller
    assert (again(1.0), was_loaded(again)) == (112, True)


def test_an_edit_beside_a_kernel_keeps_its_name(install):
    before = digest(install().shared_part.twice)
    assert digest(install("SHIFT,", "OTHER = 1\nSHIFT,").shared_part.twice) == before


def test_a_density_follows_its_kernel_and_survives_damage(install):
    def value(module):
        with pm.Model() as program:
            pm.Potential("fused", Fused(module.logp, 1).logp(pm.Flat("x", shape=1)))
        return Density(program)(np.ones(1))[0]

    assert value(install()) == 112
    for path in cache.folder().iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert value(install()) == 112
    mended = install()
    assert (value(mended), mended.logp.body.overloads) == (112, {})  # loaded whole
    assert value(install("2.0 *", "3.0 *")) == 113


def test_a_large_kernel_is_compiled_once_and_its_callers_do_without_its_entry(install, monkeypatch):
    x = np.arange(1.0, 50.0)
    expected = 2 * np.sum(np.cumsum(x) ** 2) + 3 * np.sum(np.cumsum(x) ** 2)
    first = install()
    assert first.both(x) == pytest.approx(expected)
    [called] = first.shared_part.large.body.overloads.values()  # not one for each constant
    [caller] = first.both.body.overloads.values()
    assert linking.kernels_called(caller.library) == [called.fndesc.mangled_name]
    cache._path(called.fndesc.mangled_name).unlink()  # noqa: SLF001
    for loaded in (False, True):
        monkeypatch.setattr(jit, "_loaded", {})
        both = install().both
        assert (both(x), was_loaded(both)) == (pytest.approx(expected), loaded)


def test_a_small_kernel_is_copied_into_its_caller_also_from_the_cache(install):
    assert install().shared_part.twice(1.0) == 2
    module = install()
    assert module.caller(1.0) == 112
    assert module.shared_part.twice.body.stats.cache_hits
    [compiled] = module.caller.body.overloads.values()
    assert linking.kernels_called(compiled.library) == []


def test_a_kernel_takes_keywords_and_survives_pickling(install):
    large = cloudpickle.loads(cloudpickle.dumps(install().shared_part.large))
    assert large(np.ones(2), times=3) == 15


def test_an_upgrade_of_exp_reaches_the_kernels_that_call_it(tmp_path):
    shutil.copytree(Path(uqzoo.__file__).parent, tmp_path / "uqzoo")
    script = """
import numpy as np
from uqzoo.families.gaussian import precisions
print(precisions(np.ones((2, 1)), 1.0)[1][0])
"""

    def result():
        command = [sys.executable, "-B", "-c", script]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return float(subprocess.check_output(command, cwd=tmp_path, env=environment))

    assert result() == pytest.approx(np.exp(-2))
    source = tmp_path / "uqzoo" / "native" / "elementary.py"
    source.write_text(source.read_text().replace("float(series *", "float(3 * series *"))
    assert result() == pytest.approx(3 * np.exp(-2))


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:999] + bytes(99) + b[1098:]]
)
def test_a_damaged_entry_is_compiled_again_and_mended(install, damage):
    install().caller(1.0)
    for path in cache.folder().iterdir():
        path.write_bytes(damage(path.read_bytes()))
    for loaded in (False, True):
        caller = install().caller
        assert (caller(1.0), was_loaded(caller)) == (112, loaded)


def test_entries_that_lie_unused_for_months_are_cleared(install):
    cache.folder().mkdir()
    for name in ("old.code", "new.code", "old.txt"):
        (cache.folder() / name).touch()
        if name.startswith("old"):
            os.utime(cache.folder() / name, (0, 0))
    cache.store("key", b"code")
    assert [path.name for path in cache.folder().glob("???.*") if "old" in path.name] == ["old.txt"]
    assert (cache.folder() / "new.code").exists()


@pytest.mark.skipif(os.name != "posix", reason="HOME names the home folder")
def test_with_no_home_to_write_in_everything_works_with_one_note():
    script = """
import sys, matplotlib.figure, pytensor
fit = uqzoo.load(sys.argv[1])
print(len(fit.predict(fit.data.schema.decode(fit.data)).crps(0.0)) > 0)
"""
    saved = Path(__file__).parents[1] / "saved" / "format-2" / "linear.nc"
    done = subprocess.run(
        [sys.executable, "-c", "import uqzoo" + script, saved],
        env={"HOME": os.devnull, "PATH": os.environ["PATH"]},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "True\n", done.stderr
    assert done.stderr.count("uqzoo") == done.stderr.count("NUMBA_CACHE_DIR") == 1, done.stderr
    assert "matplotlib" not in done.stderr.lower()


def test_lapack_with_wide_integers_is_refused_only_where_it_is_called(monkeypatch):
    config = scipy.show_config(mode="dicts")
    monkeypatch.setitem(config["Build Dependencies"]["blas"], "cython blas ilp64", True)
    potrf = lapack._routine("lapack", "dpotrf", 5)  # noqa: SLF001
    with pytest.raises(OSError, match="64-bit LAPACK"):
        numba.njit(lambda: potrf(0, 0, 0, 0, 0))()


def test_numbas_private_interface_is_as_jit_py_expects():
    @kernel
    def halve(x):
        if x < 0:
            raise ValueError
        return x / 2

    @numba.extending.intrinsic
    def call(typing_context, at, x):
        def generate(context, builder, signature, arguments):
            return jit.call_address(context, builder, arguments[0], arguments[1:])

        return numba.float64(numba.intp, numba.intp), generate

    caller, at = numba.njit(lambda at, x: call(at, x)), jit.address(halve, (numba.intp,))
    np.testing.assert_array_equal([caller(at, 3), caller(at, -1)], [1.5, np.nan])
    from_c = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_ssize_t)
    assert from_c(jit.c_address(halve, (numba.intp,)))(5) == 2.5
