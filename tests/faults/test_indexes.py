"""Groups, times and targets are aligned with the rows by their index."""

import numpy as np
import pandas as pd
import pytest
from small_runs import EXACT, ROWS, table_of

import uqzoo
from uqzoo.models import Linear

pytestmark = pytest.mark.usefixtures("bare_runs")


@pytest.fixture(scope="module")
def sites():
    table = table_of({f"s{k}": 3 * k for k in range(6)})
    return table.assign(t=np.arange(ROWS), code=table["g"].str[1].astype(float))


@pytest.mark.parametrize(
    ("index", "keyword", "column"),
    [(None, "groups", "g"), (pd.date_range("2024-01-01", periods=ROWS), "time", "t")],
)
def test_groups_and_times_are_aligned_by_index(sites, index, keyword, column):
    table = sites if index is None else sites.set_axis(index)
    shuffled = table.sample(frac=1, random_state=0)
    X = shuffled[["x", "code"]].copy()
    X.iloc[:3, 0] = np.nan
    with pytest.warns(uqzoo.TrustWarning, match="Dropped 3"):
        fit = Linear().fit(X, shuffled["y"], drop_missing=True, **EXACT)
    expected = fit.kfold(3, **{keyword: shuffled[column].to_numpy()[3:]}).elpd
    fit.save("fit.nc")
    for each in (fit, uqzoo.load("fit.nc")):
        for values in (table[column], shuffled[column].to_numpy()):
            assert each.kfold(3, **{keyword: values}).elpd == pytest.approx(expected)


def test_shuffled_rows_hold_out_the_groups_that_their_index_names(sites):
    shuffled = sites.sample(frac=1, random_state=0)
    fit = Linear().fit(shuffled[["x", "code"]], shuffled["y"], **EXACT)
    expected = fit.kfold(3, groups=shuffled["g"].to_numpy()).elpd
    assert fit.kfold(3, groups=sites["g"]).elpd == pytest.approx(expected)
    assert fit.kfold(3, groups=fit.X["code"]).elpd == pytest.approx(expected)
    unlabelled = Linear().fit(shuffled[["x", "code"]].to_numpy(), shuffled["y"].to_numpy(), **EXACT)
    both = uqzoo.compare([unlabelled, fit], groups=sites["g"], folds=3)
    assert both["elpd"].tolist() == pytest.approx([expected, expected])


def test_targets_and_test_rows_are_aligned_by_index(sites):
    train, test = sites[1:60], sites[60:]
    fit = Linear().fit(train[["x", "code"]], train["y"][::-1], **EXACT)
    np.testing.assert_array_equal(fit.y, train["y"])
    scores = [
        uqzoo.compare([fit], test=(test, y), groups=groups)[["elpd", "se"]].to_numpy()
        for y, groups in [(test["y"], test["g"]), (test["y"][::-1], sites["g"].sort_values())]
    ]
    np.testing.assert_allclose(*scores)


def test_an_index_that_cannot_be_aligned_is_refused(sites):
    fit = Linear().fit(sites[["x"]][10:70], sites["y"][10:70], **EXACT)
    with pytest.raises(uqzoo.InputError, match=r"lacks some.*to_numpy"):
        fit.kfold(3, groups=sites["g"][20:80])
    resampled = sites.sample(frac=1, replace=True, random_state=0)
    with pytest.raises(uqzoo.InputError, match=r"repeats labels.*\.loc"):
        Linear().fit(resampled[["x"]], sites["y"], **EXACT)
