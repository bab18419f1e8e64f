"""Tables from other libraries, and tables too large to encode."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from uqzoo import InputError
from uqzoo.data.training import check_data


def test_too_many_levels_in_all_are_refused_before_they_are_encoded():
    labels = pd.Categorical(np.arange(20_000) % 100)
    X = pd.DataFrame({f"x{i}": labels for i in range(20)})
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"1,980 inputs .* limit"):
            check_data(X, np.arange(20_000.0))
        assert tracemalloc.get_traced_memory()[1] < 30e6  # as numbers, they take 317 MB
    finally:
        tracemalloc.stop()


def test_whole_numbers_are_the_same_levels_as_integers_and_as_floats():
    y, codes = np.arange(6.0), np.arange(6) % 3
    for trained, new in [(codes, codes * 1.0), (codes * 1.0, codes)]:
        data = check_data(pd.DataFrame({"g": pd.Categorical(trained)}), y)
        np.testing.assert_array_equal(data.schema.encode(pd.DataFrame({"g": new})).x, data.x)


def test_dictionary_columns_and_wide_integers_are_as_plain_ones():
    plain, y = {"g": list("abcabc"), "n": [5, -6, 7, 1, 2, 3]}, np.arange(6.0)
    coded = pa.table(plain | {"g": pa.array(plain["g"]).dictionary_encode()})
    wide = pl.DataFrame(plain).cast({"n": pl.Int128})
    for X in (coded, coded.to_pandas(types_mapper=pd.ArrowDtype), wide, wide.to_dict()):
        np.testing.assert_array_equal(check_data(X, y).x, check_data(plain, y).x)
