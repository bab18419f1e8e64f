"""Findings are values with stable codes, worded for whoever reads them."""

import ast
import json
import re
from pathlib import Path

import pandas as pd
import pytest

import uqzoo
from uqzoo.base.audience import speaking_to
from uqzoo.findings import KINDS, Finding, cross_validation, sampling
from uqzoo.models import MLE

ROOT = Path(__file__).parents[1]
SOURCE = [
    path for room in ("uqzoo", "models", "diagnostics") for path in (ROOT / room).rglob("*.py")
]


def test_the_manual_lists_every_code_with_its_severity():
    page = (ROOT / "docs/warnings.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| ((?:`\w+`(?:, )?)+) \| (unusable|caution|warning|note)\b", page, re.M)
    listed = [(code, severity) for codes, severity in rows for code in re.findall(r"\w+", codes)]
    assert sorted(listed) == sorted((code, kind.severity) for code, kind in KINDS.items())


def test_every_code_is_declared_once_and_used():
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in SOURCE]
    nodes = [node for tree in trees for node in ast.walk(tree)]
    declared = [
        node.name
        for node in nodes
        if isinstance(node, ast.FunctionDef)
        and any(ast.unparse(decorator).startswith("kind(") for decorator in node.decorator_list)
    ]
    assert sorted(declared) == sorted(KINDS)
    used = {getattr(node, "attr", None) or getattr(node, "id", None) for node in nodes}
    assert KINDS.keys() - used == set()


@pytest.mark.parametrize(
    ("audience", "remedy"),
    [("library", "groups='site'"), ("run", "group='site'"), ("shell", "--group site")],
)
def test_a_remedy_names_options_as_its_reader_types_them(audience, remedy):
    finding = cross_validation.score_scope({"site": 0.0}, chosen=False)
    with speaking_to(audience):
        assert finding.remedy == f"For new groups, hold them out with {remedy}."


def test_a_users_text_is_never_reworded():
    with speaking_to("shell"):
        assert "for raise tune," in sampling.high_rhat("raise tune", 1.2, 1.01).problem


def test_a_finding_survives_json():
    finding = sampling.nested_fit_problem("weights", sampling.divergences(0.1))
    assert Finding.from_dict(json.loads(json.dumps(finding.as_dict()))) == finding


def test_one_finding_reaches_the_warning_the_health_the_comparison_and_the_file(sine, tmp_path):
    X, y = sine()
    X.loc[:1, "x"] = -9999
    with pytest.warns(uqzoo.TrustWarning) as caught:
        fit = MLE().fit(X, y, seed=0)
    [warned] = [finding for warning in caught for finding in warning.message.findings]
    assert (warned.code, warned.severity, warned.figures["rows"]) == ("fill_code", "caution", 2)
    assert warned in fit.health.findings

    uqzoo.compare({"line": fit}).to_parquet(tmp_path / "table.parquet")
    assert warned.as_dict() in pd.read_parquet(tmp_path / "table.parquet").attrs["findings"]["line"]
    fit.save(tmp_path / "fit.nc")
    assert uqzoo.load(tmp_path / "fit.nc").health.findings == fit.health.findings
