"""Calling the command line in this process."""

import json

import pytest

import uqzoo
from uqzoo.cli import main


@pytest.fixture
def reports(monkeypatch):
    """Records what the report is given, and spares the drawing of it."""
    calls = []
    monkeypatch.setitem(vars(uqzoo), "report", lambda fits, _, **rest: calls.append((fits, rest)))
    return calls


@pytest.fixture
def call(capsys, reports):
    def call(line, code=0):
        found = main([*line.split(), "--json"])
        streams = capsys.readouterr()
        assert found == code, streams.err
        return json.loads(streams.out)

    return call
