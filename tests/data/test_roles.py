"""Chosen inputs, numbers as labels, and effects of several columns."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo import InputError
from uqzoo.data.grouping import Grouping
from uqzoo.data.training import check_data
from uqzoo.models import Linear
from uqzoo.storage.manifest import decode, encode

y = pd.Series(np.arange(12.0) ** 2, name="y")
X = pd.DataFrame(
    {
        "x": np.arange(12.0),
        "year": [2001, 2002, 2003] * 4,
        "code": [10.0, 2.0, 1.0, 1.0] * 3,
        "g": ["a:b"] * 6 + ["a"] * 6,
        "h": ["c", "b:c"] * 6,
    }
)


def test_unused_columns_do_not_matter():
    table = X.assign(y=y, gaps=np.nan, odd=[[1]] * 12)
    data = check_data(table, y, inputs=["x"], effects=["g"])
    assert data.schema.names == ["x", "g"]
    assert np.array_equal(data.schema.encode(table.assign(code=np.inf)).x, X[["x"]])
    rest = check_data(table, y, inputs=["g", ...], ignored=["y", "gaps", "odd"], effects=["g", "h"])
    assert [column.name for column in rest.schema.columns] == ["x", "year", "code", "g"]
    array = X[["x", "year", "code"]].to_numpy()
    assert np.array_equal(check_data(array, y, inputs=["x1"]).schema.encode(array).x, X[["year"]])


def test_numbers_as_labels_keep_their_order():
    data = check_data(X, y, inputs=["code"], labels=["code"])
    assert data.schema.features == ["code[2]", "code[10]"]
    assert data.schema.encode({"code": [10]}).x.tolist() == [[0, 1]]
    again = check_data(data.schema.decode(data), y, labels=["code"])
    assert np.array_equal(again.x, data.x)
    with pytest.raises(InputError, match="'code' has the level '3'"):
        data.schema.encode({"code": [3]})


def test_one_label_under_two_parents_is_two_levels():
    data = check_data(X, y, inputs=["year"], effects=[("g", "h"), "g", "year"])
    schema = data.schema
    assert [each.title for each in schema.effects] == ["g:h", "g", "year"]
    assert [sizes.tolist() for sizes in data.sizes] == [[3] * 4, [6, 6], [4] * 3]
    pd.testing.assert_frame_equal(schema.decode(data), X[schema.names], check_dtype=False)
    rows = schema.encode({"g": ["a", "a", "a", "new"], "h": ["c", "d", "d", "d"], "year": [7] * 4})
    known, first, second, other = rows.levels[:, 0]
    assert known == data.levels[6, 0]
    assert first == second != other
    assert max(first, other) < -1
    assert schema.decode(rows)["g"].tolist()[:3] == ["a"] * 3
    saved = decode(encode(asdict(schema.effects[0]), None), None)
    assert Grouping.rebuilt(saved) == schema.effects[0]


def test_a_gap_in_an_input_that_is_also_an_effect():
    table = X.assign(year=X.year.mask(X.x == 0))
    data = check_data(table, y, inputs=["year"], effects=["year", ("g", "year")], fill_missing=True)
    assert data.missing.sum() == 1
    assert [sizes[sizes == 1].size for sizes in data.sizes] == [1, 2]


@pytest.mark.parametrize("kind", [float, str])
def test_a_blend_serves_members_that_read_codes_differently(kind):
    rows = X[["x"]].assign(code=X["code"].astype(int).astype(kind))
    ordered = pd.Categorical(X["code"].astype(int).astype(str), ["1", "2", "10"])
    tables = {"plain": rows, "labelled": rows.assign(code=ordered)}
    fits = {name: Linear().fit(table, y, method="exact", seed=0) for name, table in tables.items()}
    both = uqzoo.blend(fits)
    means = [fits[name].predict(table).mean() for name, table in tables.items()]
    assert np.allclose(both.predict(both.X).mean(), both.weights.to_numpy() @ means)
