"""Fixtures for the tests of reported faults."""

import pytest

import uqzoo


@pytest.fixture
def bare_runs(tmp_path, monkeypatch, no_prior_check):
    """Runs work in a folder of their own, and write no report."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(uqzoo), "report", lambda *_, **__: None)
