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
