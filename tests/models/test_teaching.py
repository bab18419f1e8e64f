"""A conjugate fit to no rows, one or two, against the textbook's updates."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import uqzoo
from uqzoo import InputError, Prior
from uqzoo.models import Linear, Polynomial

X, Y = pd.DataFrame({"x": [0.9, -0.6, 0.2]}), np.array([0.1, -0.7, -0.2])
NEW = pd.DataFrame({"x": [-1.0, 0.5]})


def update(rows, degree, noise_variance):
    design, new = (np.vander(t["x"], degree + 1, increasing=True) for t in (X[:rows], NEW))
    covariance = np.linalg.inv(2 * np.eye(degree + 1) + design.T @ design / noise_variance)
    marginal = design @ design.T / 2 + noise_variance * np.eye(rows)
    mean = covariance @ design.T @ Y[:rows] / noise_variance
    return new @ mean, np.diag(new @ covariance @ new.T), marginal


@pytest.mark.parametrize("rows", [0, 1, 2, 3])
@pytest.mark.parametrize(("kind", "degree"), [(Linear, 1), (Polynomial, 3)])
def test_known_noise(kind, degree, rows, tmp_path):
    fit = kind(prior_cov=0.5, noise_sd=0.2).fit(
        X[:rows], Y[:rows], seed=0, method="exact" if rows > 2 else None
    )
    fit.save(tmp_path / "fit.nc")
    mean, doubt, marginal = update(rows, degree, 0.04)
    for each in (fit, uqzoo.load(tmp_path / "fit.nc")):
        np.testing.assert_allclose(each.predict(NEW).mean(), mean, atol=1e-9)
        np.testing.assert_allclose(each.decompose(NEW)["epistemic"], doubt)
    evidence = stats.multivariate_normal.logpdf(Y[:rows], cov=marginal) if rows else 0.0
    assert fit.evidence().log_evidence == pytest.approx(evidence, abs=1e-9)
    np.testing.assert_allclose(fit.function_draws(NEW, 4000, seed=0).var(axis=0), doubt, rtol=0.09)
    assert len(fit.summary()) == degree + 1
    assert "w[x]" in fit._repr_html_()


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_unknown_noise(rows):
    model = Linear(
        prior_cov_scale=0.5, priors={"noise_variance": Prior("InverseGamma", alpha=3, beta=1)}
    )
    fit, (mean, doubt, marginal) = model.fit(X[:rows], Y[:rows], seed=0), update(rows, 1, 1.0)
    shape, scale = 3 + rows / 2, 1 + Y[:rows] @ np.linalg.solve(marginal, Y[:rows]) / 2
    exact = stats.t(2 * shape, mean, np.sqrt(scale / shape * (1 + doubt)))
    np.testing.assert_allclose(fit.predict(NEW).ppf(0.9), exact.ppf(0.9))
    assert "rests on your priors" in fit.health.reasons[0]
    with pytest.raises(InputError, match="at least 3"):
        fit.loo()


def test_a_default_prior_needs_rows():
    with pytest.raises(InputError, match="prior_cov and noise_sd"):
        Linear(noise_sd=0.2).fit(X[:2], Y[:2])
