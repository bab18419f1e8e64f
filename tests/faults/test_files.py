"""A folder of results is consistent, and no file is lost, after any rerun, interruption or lock."""

import errno
import io
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo.cli import main
from uqzoo.models import MLE, Linear

RUN = "run data.csv --target y --method exact --draws 50 --chains 2 --seed 0 --out out"
ONE = f"{RUN} --models linear"
TWO = f"{RUN} --models linear,mle"
KEYWORDS = {"method": "exact", "draws": 50, "chains": 2, "seed": 0, "out": "out"}
RESULTS = {"linear.nc", "mle.nc", "blend.nc", "comparison.csv", "report.html"}
MARK = '<p class="eyebrow">uqzoo report</p>'
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs modes, links or signals")
pytestmark = pytest.mark.filterwarnings("default::uqzoo.TrustWarning")


def line_table(slope=2.0):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 40)
    return pd.DataFrame({"x": x, "y": slope * x + rng.normal(0, 0.3, 40)})


def small_report(fits, path, **_):
    Path(path).write_text(f"{MARK}{list(fits)}")


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setitem(vars(uqzoo), "report", small_report)
        line_table().to_csv("data.csv", index=False)
        assert main(TWO.split()) == 0
    return folder


@pytest.fixture(autouse=True)
def used_folder(first_run, tmp_path, monkeypatch, no_prior_check):
    """data.csv, and in `out` the results of two models."""
    shutil.copytree(first_run, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(uqzoo), "report", small_report)


@pytest.fixture
def call(capsys):
    def call(line, code=0):
        capsys.readouterr()
        found = main([*line.split(), "--json"])
        streams = capsys.readouterr()
        assert found == code, streams.err
        return json.loads(streams.out)

    return call


@pytest.fixture
def lock(monkeypatch):
    """As on Windows, a file that is open elsewhere can be neither replaced nor moved."""

    def lock(name, *, readable=True):
        def guarded(function):
            def call(*paths, **options):
                named = [p for p in paths[:2] if isinstance(p, str | Path)]
                if any(Path(p).absolute() == Path(name).absolute() for p in named):
                    raise PermissionError(errno.EACCES, "Access is denied", str(paths[0]))
                return function(*paths, **options)

            return call

        for function in ("replace", "rename"):
            monkeypatch.setattr(os, function, guarded(getattr(os, function)))
        if not readable:
            monkeypatch.setattr(io, "open", guarded(io.open))

    return lock


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def interrupt(monkeypatch, model):
    def fit(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(model, "fit", fit, raising=False)


def test_a_run_does_not_write_over_its_table(call):
    shutil.copy("data.csv", "out/comparison.csv")
    before = contents("out")
    assert "is also read" in call(ONE.replace("data.csv", "out/comparison.csv"), 2)["error"]
    assert contents("out") == before


@posix
@pytest.mark.parametrize(
    ("link", "to", "line"),
    [
        ("out/comparison.csv", "test.csv", f"{ONE} --test test.csv"),
        ("out/report.html", "data.csv", ONE),
        ("page.html", "out/mle.nc", "report out --out page.html"),
        ("table.csv", "out/mle.nc", "compare out/linear.nc out/mle.nc --out table.csv"),
    ],
)
def test_no_command_writes_through_a_link_to_what_it_reads(call, link, to, line):
    (line_table() + 0.01).to_csv("test.csv", index=False)
    Path(link).unlink(missing_ok=True)
    Path(link).symlink_to(Path(to).absolute())
    before = Path(to).read_bytes()
    assert "is also read" in call(line, 2)["error"]
    assert Path(to).read_bytes() == before


@pytest.mark.parametrize("name", ["report.html", "comparison.csv", "linear.nc"])
def test_a_file_of_the_users_own_is_never_displaced(call, name):
    Path("out", name).write_text("my own notes")
    before = contents("out")
    assert f"{name} was not written by uqzoo" in call(ONE, 2)["error"]
    assert contents("out") == before


def test_another_targets_results_are_kept_aside(call):
    before = contents("out")
    own = {"notes.txt": b"mine", "gp.nc": b"not a fit"}
    for name, content in own.items():
        Path("out", name).write_bytes(content)
    result = call(ONE.replace("--target y", "--target x"))
    assert contents("out").keys() == {"linear.nc", "comparison.csv", "report.html", *own}
    assert contents("out").items() >= own.items()
    assert contents("out/earlier/1") == before
    assert "results_set_aside" in [finding["code"] for finding in result["findings"]]


def test_each_rerun_from_python_keeps_the_last_ones_results():
    for slope in (3.0, 4.0):
        uqzoo.run(line_table(slope), target="y", models="mle", **KEYWORDS)
    assert contents("out").keys() == {"mle.nc", "comparison.csv", "report.html"}
    at_one = pd.DataFrame({"x": [1.0]})
    for folder, slope in {"out/earlier/1": 2, "out/earlier/2": 3, "out": 4}.items():
        mean = uqzoo.load(f"{folder}/mle.nc").predict(at_one).mean()
        assert mean == pytest.approx(slope, abs=0.3)


def test_an_interrupted_rerun_leaves_nothing_stale(call, monkeypatch):
    before = contents("out")
    line_table(-2.0).to_csv("data.csv", index=False)
    interrupt(monkeypatch, MLE)
    call(TWO, 130)
    assert contents("out").keys() == {"linear.nc", "comparison.csv", "report.html"}
    assert contents("out/earlier/1") == before


@pytest.mark.parametrize(
    ("flags", "staying"), [("", {"linear.nc", "mle.nc"}), ("--folds 2", {"linear.nc"})]
)
def test_a_model_that_is_left_out_stays_only_if_it_is_still_comparable(call, flags, staying):
    assert call(f"{ONE} {flags}")["reused"] == ["linear"]
    assert contents("out").keys() == {*staying, "comparison.csv", "report.html"}
    assert contents("out/earlier/1").keys() == RESULTS - staying
    assert len(call("compare out")["comparison"]) == len(staying)


def test_a_rerun_that_changes_nothing_makes_no_clutter_even_with_its_table_open(call, lock):
    lock("out/comparison.csv")
    assert call(TWO)["reused"] == ["linear", "mle"]
    assert set(os.listdir("out")) == RESULTS


def test_the_stand_in_report_has_the_mark_by_which_the_real_one_is_known():
    page = files("uqzoo.diagnostics.report") / "templates/page.html"
    assert MARK in page.read_text(encoding="utf-8")


def test_another_versions_fits_are_kept_aside_and_not_reused(call, monkeypatch):
    before = contents("out")
    monkeypatch.setattr(uqzoo, "__version__", "99")
    assert call(ONE)["reused"] == []
    assert contents("out/earlier/1") == before


def test_the_demo_keeps_a_table_with_its_results(call, monkeypatch):
    interrupt(monkeypatch, Linear)
    call("demo --out demo", 130)
    first = contents("demo")
    shutil.copy("out/mle.nc", "demo/faults")
    call("demo --out demo --seed 1", 130)
    assert contents("demo/faults") == {}
    assert not Path("demo/iris/earlier").exists()
    assert contents("demo/faults/earlier/1")["faults.csv"] == first["faults.csv"]
    assert Path("demo/faults/earlier/1/mle.nc").exists()


def test_the_demo_does_not_write_over_a_table_of_the_users_own(call, monkeypatch):
    interrupt(monkeypatch, Linear)
    shutil.copy("data.csv", "iris.csv")
    before = contents(".")
    assert "iris.csv was not written by uqzoo" in call("demo --out .", 2)["error"]
    assert contents(".") == before


@posix
def test_rewriting_keeps_a_mode_and_a_link(call):
    Path("private.csv").write_text("old")
    Path("private.csv").chmod(0o600)
    Path("link.csv").symlink_to("private.csv")
    call("predict out/mle.nc data.csv --out link.csv")
    assert Path("link.csv").is_symlink()
    assert len(pd.read_csv("private.csv")) == 40
    assert stat.S_IMODE(os.stat("private.csv").st_mode) == 0o600


@posix
def test_a_rerun_keeps_the_modes_and_links_of_what_it_sets_aside(call):
    before = contents("out")
    Path("out/linear.nc").chmod(0o440)
    shutil.move("out/comparison.csv", "shared.csv")
    Path("out/comparison.csv").symlink_to("../shared.csv")
    call(ONE.replace("--seed 0", "--seed 1"))
    assert stat.S_IMODE(os.stat("out/linear.nc").st_mode) == 0o440
    assert Path("out/comparison.csv").is_symlink()
    assert list(pd.read_csv("shared.csv")["model"]) == ["linear"]
    assert contents("out/earlier/1")["comparison.csv"] == before["comparison.csv"]


@posix
@pytest.mark.parametrize(
    ("name", "statement"),
    [
        ("SIGTERM", "main('predict out/mle.nc data.csv'.split())"),
        ("SIGHUP", "uqzoo.load('out/mle.nc').save('copy.nc')"),
    ],
)
def test_a_signal_leaves_no_part_file(name, statement):
    script = (
        "import os, signal, uqzoo; from uqzoo.cli import main;"
        f"signal.signal(signal.{name}, signal.SIG_DFL);"
        f"os.fsync = lambda _: signal.raise_signal(signal.{name}); {statement}"
    )
    ended = subprocess.run([sys.executable, "-c", script], check=False)
    assert ended.returncode == -getattr(signal, name)
    assert sorted(os.listdir()) == ["data.csv", "out"]


def test_a_locked_output_keeps_the_result_under_another_name(call, lock):
    Path("predictions.csv").write_text("old")
    lock("predictions.csv")
    error = call("predict out/mle.nc data.csv", 4)["error"]
    assert error.startswith("predictions.csv is locked")
    assert "predictions-1.csv" in error
    assert len(pd.read_csv("predictions-1.csv")) == 40
    assert Path("predictions.csv").read_text() == "old"


def test_a_run_finishes_though_a_result_cannot_take_its_name(call, lock):
    lock("new/comparison.csv")
    result = call(ONE.replace("--out out", "--out new"), 4)
    assert contents("new").keys() == {"linear.nc", "comparison-1.csv", "report.html"}
    assert Path(result["files"]["comparison"]) == Path("new/comparison-1.csv")
    assert "comparison.csv is locked" in result["warnings"][-1]


@pytest.mark.parametrize("readable", [False, True])
def test_a_locked_fit_stops_a_rerun_before_anything_changes(call, lock, monkeypatch, readable):
    before = contents("out")
    line_table(-2.0).to_csv("data.csv", index=False)
    lock("out/mle.nc", readable=readable)
    assert "mle.nc is locked" in call(TWO, 4)["error"]
    here = Path.cwd()
    monkeypatch.undo()
    assert set(os.listdir(here / "out")) == RESULTS
    assert contents(here / "out") == before


@posix
def test_a_fit_that_another_program_holds_is_not_called_corrupt():
    import fcntl

    with open("out/mle.nc", "rb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)  # as HDF5 does for a program that may write
        assert len(uqzoo.load("out/mle.nc").X) == 40
