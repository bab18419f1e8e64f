"""A subclass that supplies only its program."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import uqzoo

X = {"dose": np.linspace(1, 5, 30)}
Y = np.random.default_rng(0).poisson(2 * X["dose"])


@dataclass(frozen=True, repr=False)
class Rate(uqzoo.Model):
    centred: bool = False

    def program(self, data):
        dose = np.log(data.x[:, 0])
        with pm.Model() as program:
            log_dose = pm.Data("log_dose", dose - dose.mean() * self.centred)
            mean = pm.Gamma("rate", 2, 1) * pm.math.exp(log_dose)
            pm.Poisson("y", mean, observed=pm.Data("observed", data.y))
        return program


def test_its_predictions_are_read_from_the_program(tmp_path):
    fit = Rate().fit(X, Y, seed=0)
    dose = np.array([0.5, 20.0])
    rate = 1 + X["dose"].sum()
    exact = stats.nbinom(2 + Y.sum(), rate / (rate + dose))
    predicted = fit.predict({"dose": dose})
    error = 4 * stats.gamma.std(2 + Y.sum(), scale=dose / rate) / np.sqrt(400)
    assert (np.abs(predicted.mean() - exact.mean()) < error).all()
    assert predicted.support.counted
    np.testing.assert_allclose(predicted.ppf(0.9), exact.ppf(0.9), atol=1)
    fit.save(tmp_path / "fit.nc")
    again = uqzoo.load(tmp_path / "fit.nc", model=Rate())
    np.testing.assert_array_equal(again.predict({"dose": dose}).mean(), predicted.mean())


def test_inputs_that_numpy_centres_are_refused_before_sampling():
    with pytest.raises(uqzoo.InputError, match="change with the other rows"):
        Rate(centred=True).fit(X, Y)
