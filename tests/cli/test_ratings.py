"""Ratings in a run: the order of a Categorical, test rows, and what the command then predicts."""

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo import InputError
from uqzoo.diagnostics.report.page import named_scores
from uqzoo.workflow.job import Job, Modelling, Roles, Validation
from uqzoo.workflow.log import Log
from uqzoo.workflow.preparation import prepare

LEVELS = ["poor", "fair", "good"]
x, noise = np.random.default_rng(0).normal(size=(2, 150))
RANKS = np.digitize(x + noise, [-0.6, 0.9])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rated(levels=LEVELS, *, ordered=True):
    return pd.DataFrame({"x": x, "y": pd.Categorical.from_codes(RANKS, levels, ordered)})


def chosen(table, test=None, model="linear", **options):
    """The options for the target, and the notes, of a run that has fitted nothing yet."""
    log = Log()
    modelling = Modelling(models=[model], **options)
    validation = Validation(test=test)
    prepare(
        Job(table=table, out=None, roles=Roles("y"), modelling=modelling, validation=validation),
        log,
    )
    return log.facts["target"], " ".join([*log.notes, *log.warnings])


@pytest.mark.parametrize(
    "levels", [LEVELS, pd.interval_range(0, 3), [3, 2, 1]], ids=["words", "bands", "numbers"]
)
def test_an_ordered_categorical_is_ordinal(levels):
    options, said = chosen(rated(levels))
    assert options == {"noise": "ordinal", "levels": tuple(map(str, levels))}
    assert "task='classification'" in said
    assert chosen(rated(levels), task="classification")[0] == {}


def test_other_categoricals_stay_classes():
    assert chosen(rated(ordered=False))[0] == {}
    assert chosen(rated([*LEVELS, "best"]), model="mle")[0] == {}


def test_a_test_row_may_have_any_declared_level_and_no_other():
    table = rated([*LEVELS, "best"])
    assert chosen(table, table[:4].assign(y="best"))[0]["levels"] == (*LEVELS, "best")
    table = table.assign(y=RANKS)
    with pytest.raises(InputError, match=r"has the class '3'.*every level"):
        chosen(table, table[:4].assign(y=3), noise="ordinal")


def test_noticed_ratings_keep_their_mean_their_level_and_their_thresholds(call):
    pd.DataFrame({"x": x, "y": RANKS + 1}).to_csv("data.csv", index=False)
    result = call("run data.csv --target y --models mle --seed 0 --out out")
    assert result["target"] == {"noise": "ordinal"}
    call("predict out/mle.nc data.csv --level 0.5 --above 1.5")
    rows = pd.read_csv("predictions.csv")
    p = rows[["p_1", "p_2", "p_3"]].to_numpy()
    np.testing.assert_allclose(rows["mean"], p @ [1, 2, 3])
    np.testing.assert_allclose(rows["sd"] ** 2, p @ [1, 4, 9] - rows["mean"] ** 2)
    np.testing.assert_allclose(rows["p_above_1.5"], 1 - rows["p_1"])
    np.testing.assert_array_equal(rows["lower"], 1 + (p.cumsum(axis=1) < 0.25).sum(axis=1))
    scores = uqzoo.calibration(uqzoo.load("out/mle.nc"), test=(x, RANKS + 1)).scores
    assert "ranked probability score" in named_scores(scores)
