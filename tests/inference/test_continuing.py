"""A run that was stopped short goes on from where it was."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest

from uqzoo.models import Linear
from uqzoo.posterior import fitting


@dataclass(frozen=True, repr=False)
class Hurried(Linear):
    def plan(self, data):
        return replace(super().plan(data), draws=30)


@pytest.mark.filterwarnings("ignore::uqzoo.TrustWarning")  # 30 draws are meant to be too few
def test_a_continued_fit_is_the_one_that_never_stopped_and_is_not_started_again(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 2))
    y = X[:, 0] + rng.normal(size=40)
    whole = Hurried().fit(X, y, seed=1).posterior
    short = Hurried().fit(X, y, seed=1, extend=False).posterior
    assert len(short.draws["w"]) < len(whole.draws["w"])

    sent = pickle.loads(pickle.dumps(short))
    assert np.array_equal(fitting.continued(sent, False).draws["w"], whole.draws["w"])
    monkeypatch.delattr(fitting, "sample_nuts")
    assert np.array_equal(fitting.continued(short, False).draws["w"], whole.draws["w"])
