"""statsforecast's quantiles for `forecasting.py`, which runs this in the peer's own environment.

It reads a JSON list of series, each with its `values`, its `season` and the `steps` to forecast,
and prints each model's quantiles, as steps x probabilities.
"""

import json
import sys

import numpy as np
from statsforecast.models import AutoETS, SeasonalNaive

#: The central intervals whose ends are the quantiles 0.05, 0.15, ..., 0.95.
LEVELS = [10, 30, 50, 70, 90]


def quantiles(kind, values, season, steps):
    found = kind(season_length=season).forecast(np.array(values, float), steps, level=LEVELS)
    ends = [f"lo-{level}" for level in LEVELS[::-1]] + [f"hi-{level}" for level in LEVELS]
    return np.column_stack([found[end] for end in ends]).tolist()


if __name__ == "__main__":
    series = json.load(sys.stdin)
    models = (AutoETS, SeasonalNaive)
    json.dump({m.__name__: [quantiles(m, **each) for each in series] for m in models}, sys.stdout)
