"""The closed form of the BNE's nested models, against dense Gaussian algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from uqzoo import Prior
from uqzoo.contract.spec import checked, prepared
from uqzoo.models import BNE
from uqzoo.models.bne.state import State

PRIORS = {
    "level": Prior("Normal", mu=1, sigma=2),
    "weights": Prior("Normal", mu=[0.5, 0.2], sigma=[1, 0.3]),
    "noise_sd": Prior("LogNormal", mu=-1, sigma=1),
    "delta_amplitude": Prior("HalfNormal", sigma=0.7),
}


def table(wave):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 30)
    X = pd.DataFrame({"x": x, "a": x / 2 + 4, "b": rng.normal(size=30)})
    return X, rng.normal(x / 2 + wave * np.sin(2 * x), 0.2)


def dense(data, amplitudes):
    """On a fixed grid: the scales, ln p(y, node), and the moments of f at the training rows."""
    state = State.read(data.state)
    design = np.c_[np.ones(30), data.x[:, 1:] - data.x[:, 1:].mean(axis=0)]
    basis = state.delta(data.z[:, :1])
    noises = np.exp(np.linspace(-3.2, 1, 60))
    a, sd = (values.ravel() for values in np.meshgrid(amplitudes, noises))
    prior = design * [4, 1, 0.09] @ design.T + a[:, None, None] ** 2 * (basis @ basis.T)
    covariance = prior + sd[:, None, None] ** 2 * np.eye(30)
    inverse = np.linalg.inv(covariance)
    residual = data.y - design @ [1, 0.5, 0.2]
    logp = -(np.linalg.slogdet(2 * np.pi * covariance)[1] + inverse @ residual @ residual) / 2
    logp += stats.norm(-1, 1).logpdf(np.log(sd)) + np.log(4.2 / 59)
    if len(amplitudes) > 1:
        logp += stats.halfnorm(0, 0.7).logpdf(a) + np.log(amplitudes[1] - amplitudes[0])
    mean = data.y - residual + prior @ inverse @ residual
    return a, sd, logp, mean, np.einsum("nii->ni", prior - prior @ inverse @ prior)


@pytest.mark.parametrize(("delta", "wave"), [(False, 1), (True, 1), (True, 0)])
def test_evidence_predictions_and_draws_are_those_of_quadrature(delta, wave):
    model = BNE(["a", "b"], delta=delta, warp=False, priors=PRIORS)
    data = prepared(model, checked(model, *table(wave)))
    a, sd, logp, means, variances = dense(data, np.arange(0.02, 4, 0.04) if delta else [0.0])
    shares = special.softmax(logp)
    mean = shares @ means
    variance = shares @ (variances + (means - mean) ** 2)
    closed = model.closed_form(data)
    assert closed.log_evidence == pytest.approx(special.logsumexp(logp), abs=1e-3)

    parts, weights = closed.predictive(data)
    unit = {"level": np.zeros(1), "weights": np.zeros((1, 2)), "noise_sd": np.ones(1)}
    unit |= {"delta_amplitude": np.ones(1), "delta_raw": 0 * data.state["delta_start"][None]}
    missed = model.components(data, unit, data).latent_variance[:, 0] * (shares @ a**2)
    found = (parts.latent_variance + (parts.loc - mean[:, None]) ** 2) @ weights
    np.testing.assert_allclose(parts.loc @ weights, mean, atol=1e-4)
    np.testing.assert_allclose(found, variance + missed, rtol=2e-3)

    size = 20_000
    draws = closed.sample(size, np.random.default_rng(0))
    f = model.components(data, draws, data).loc
    assert (np.abs(f.mean(axis=1) - mean) < 4.5 * np.sqrt(variance / size)).all()
    squares = (f - mean[:, None]) ** 2
    assert (np.abs(squares.mean(axis=1) - variance) < 4.5 * stats.sem(squares, axis=1)).all()
    for name, values in [("noise_sd", sd), ("delta_amplitude", a)][: 1 + delta]:
        error = 4 * stats.sem(draws[name])
        assert draws[name].mean() == pytest.approx(shares @ values, abs=error)


@pytest.mark.parametrize(
    "options",
    [
        {"priors": {"weights": Prior("Laplace", mu=0, b=1)}},
        {"priors": {"noise_sd": Prior("Uniform", lower=0, upper=1)}},
        {"priors": {"delta_amplitude": 0.5}},
        {"resolution": 0.1},
        {"effects": "group"},
    ],
    ids=["laplace", "uniform", "fixed", "rounded", "effects"],
)
def test_what_is_not_gaussian_is_left_to_nuts(options):
    X, y = table(1)
    model = BNE(["a", "b"], warp=False, **options)
    data = prepared(model, checked(model, X.assign(group=list("abc") * 10), y.round(1)))
    assert model.closed_form(data) is None
