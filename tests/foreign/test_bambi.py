"""Bambi's models, against Bambi's own predictions. Draws are compared one by one, so few do."""

import bambi
import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo import InputError, TrustWarning

SHORT = {"draws": 20, "tune": 10, "chains": 1, "random_seed": 0, "quiet": True}
SHORT |= {"compile_kwargs": {"mode": "FAST_COMPILE"}, "nuts": {"max_treedepth": 2}}
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "subject": 300 + np.arange(48) % 6,
        "days": RNG.integers(10, size=48),
        "diet": RNG.choice(["lean", "mixed", "rich"], 48),
        "age": RNG.uniform(20, 70, 48),
        "y": RNG.normal(5, 2, 48),
        "choice": pd.Categorical(RNG.choice(["no", "yes"], 48), ["yes", "no"]),
    }
)
NEW = pd.DataFrame({"subject": [305, 301], "days": [4.5, 12], "diet": "rich", "age": [30.0, 60]})


def fitted(formula, **options):
    model = bambi.Model(formula, TABLE, **options)
    trace = model.fit(**SHORT)
    with pytest.warns(TrustWarning):
        fit = uqzoo.from_pymc(model, trace, seed=0)
    return model, trace, fit, model.predict(trace, data=NEW, inplace=False)["posterior"]


def test_offsets_intercepts_and_splines_are_bambis(tmp_path):
    model, trace, fit, theirs = fitted("y ~ bs(age, df=4) + diet + days + (days | subject)")
    np.testing.assert_allclose(fit.predict(NEW).mean(), theirs["mu"].mean(["chain", "draw"]))
    np.testing.assert_allclose(fit.predict(NEW[1:]).mean(), fit.predict(NEW).mean()[1])
    summary = fit.summary()["mean"]
    assert summary["Intercept"] == pytest.approx(float(trace["posterior"]["Intercept"].mean()))
    assert not summary.index.str.contains("offset|centered").any()
    with pytest.raises(InputError, match="'subject' has '999'"):
        fit.predict(NEW.assign(subject=999))
    with pytest.raises(InputError, match="Pass the Bambi model itself"):
        uqzoo.from_pymc(model.backend.model, trace)
    fit.save(tmp_path / "fit.nc")
    again = uqzoo.load(tmp_path / "fit.nc", model=bambi.Model(model.formula, TABLE))
    np.testing.assert_allclose(again.predict(NEW).mean(), fit.predict(NEW).mean())


def test_classes_keep_their_labels():
    model, _, fit, theirs = fitted("choice ~ scale(age)", family="bernoulli")
    assert fit.classes == ("no", "yes")
    assert (fit.y == TABLE["choice"]).all()
    success = fit.classes.index(model.response_term.success)
    np.testing.assert_allclose(fit.predict(NEW).proba()[:, success], theirs["p"][0].mean("draw"))
