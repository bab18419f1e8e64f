"""A new kind of per-row column needs one declaration, and no change to what carries it."""

from dataclasses import dataclass

import numpy as np
import pytest

import uqzoo
from uqzoo.contract.spec import checked
from uqzoo.data.row_columns import ROW_COLUMNS, RowColumn
from uqzoo.data.training import without
from uqzoo.models import MLE


@dataclass(frozen=True, kw_only=True, repr=False)
class Tagged(MLE):
    tag_column: str | None = None


@pytest.fixture
def declare(monkeypatch):
    kind = RowColumn(option="tag_column", default=np.float64(7), encode=lambda _, v, __: v)
    return lambda: monkeypatch.setitem(ROW_COLUMNS, "tag", kind)


def test_it_is_no_input_and_follows_its_rows_into_folds(declare, sine):
    declare()
    X, y = sine()
    tags = np.arange(len(X), dtype=float)
    data = checked(Tagged(tag_column="t"), X.assign(t=tags), y)
    assert data.schema.features == ["x"]
    np.testing.assert_array_equal(without(data, np.arange(10)).per_row["tag"], tags[10:])
    np.testing.assert_array_equal(data.schema.decode(data)["t"], tags)
    np.testing.assert_array_equal(data.schema.encode(X[:2]).per_row["tag"], [7, 7])


def test_it_is_saved_and_blended(declare, sine, tmp_path):
    X, y = sine()
    MLE().fit(X, y, seed=0).save(tmp_path / "older.nc")
    declare()
    older = uqzoo.load(tmp_path / "older.nc")
    np.testing.assert_array_equal(older.data.per_row["tag"], np.full(len(X), 7))

    tags = np.arange(len(X), dtype=float)
    model = Tagged(tag_column="t")
    model.fit(X.assign(t=tags), y, seed=0).save(tmp_path / "tagged.nc")
    tagged = uqzoo.load(tmp_path / "tagged.nc", model=model)
    np.testing.assert_array_equal(tagged.data.per_row["tag"], tags)
    blend = uqzoo.blend({"older": older, "tagged": tagged})
    np.testing.assert_array_equal(blend.data.per_row["tag"], tags)
