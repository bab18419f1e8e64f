"""What differs on Windows and macOS, which is imitated here, and what a release must declare."""

import errno
import os
import re
import sys
import threading
import time
import tomllib
from concurrent.futures import Future, ThreadPoolExecutor
from importlib.metadata import requires
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from packaging.requirements import Requirement

import uqzoo
from uqzoo.cli import main
from uqzoo.models import MLE, Linear


def test_no_wait_for_another_thread_is_endless(monkeypatch):
    """On Windows, Ctrl-C does not end a wait that has no timeout."""
    endless = []

    def result(future, timeout=None, usual=Future.result):
        if threading.current_thread() is threading.main_thread():
            endless.append(timeout is None and not future.done())
        return usual(future, timeout)

    monkeypatch.setattr(Future, "result", result)
    x = np.arange(12.0)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(time.sleep, 0.3)
        MLE().fit(x[:, None], x + np.sin(x), executor=pool, seed=0)
    assert endless
    assert not any(endless)


@pytest.mark.parametrize("code", [errno.EINVAL, errno.EIO])
def test_a_reader_that_has_gone_does_not_stop_a_command(code, monkeypatch, tmp_path):
    def write(_):
        raise OSError(code, os.strerror(code))

    with (tmp_path / "stream").open("w") as file:
        stream = SimpleNamespace(write=write, flush=None, encoding="utf-8", fileno=file.fileno)
        monkeypatch.setattr(sys, "stdout", stream)
        assert main(["compare", str(tmp_path), "--json"]) == 2


def test_the_demo_quotes_its_commands_as_windows_does(monkeypatch, tmp_path, capsys):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Linear, "fit", interrupt, raising=False)
    windows = SimpleNamespace(platform="win32")
    monkeypatch.setattr(sys.modules["uqzoo.cli.demo"], "sys", windows, raising=False)
    main(["demo", "--out", "my demo"])
    [line] = [line for line in capsys.readouterr().out.splitlines() if "The same as" in line]
    assert '"my demo' in line
    assert "'" not in line


def test_the_command_holds_accelerate_to_one_thread(monkeypatch):
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    main(["--version"])
    assert os.environ["VECLIB_MAXIMUM_THREADS"] == "1"


def test_numba_has_an_upper_bound():
    """Its private classes are patched, so a new minor version must be tested first."""
    [numba] = [r for r in map(Requirement, requires("uqzoo")) if r.name == "numba"]
    assert "<" in {bound.operator for bound in numba.specifier}


def test_the_version_has_moved_and_heads_the_changelog():
    root = Path(uqzoo.__file__).parents[1]
    version = tomllib.loads((root / "pyproject.toml").read_text())["project"]["version"]
    assert version == uqzoo.__version__ != "0.1.0"
    changelog = (root / "CHANGELOG.md").read_text(encoding="utf-8")
    assert re.findall(r"^## (\S+)", changelog, re.M)[0] == version
