"""uqzoo.decompose against values worked out by hand, and against adaptive quadrature."""

from itertools import pairwise

import arviz as az
import numpy as np
import pytest
from scipy import integrate, special, stats

import uqzoo


def test_classes_by_hand():
    # Two members that agree on a coin, that are sure and opposed, and that lean opposite ways.
    p = np.array([[0.5, 1.0, 0.25], [0.5, 0.0, 0.75]])
    leaning = 2 - 0.75 * np.log2(3)
    for proba in (p, np.stack([1 - p, p], axis=2)):
        parts = uqzoo.decompose(proba=proba, unit="bits")
        np.testing.assert_allclose(parts["total"], 1)
        np.testing.assert_allclose(parts["aleatoric"], [1, 0, leaning], atol=1e-12)
        np.testing.assert_allclose(parts["epistemic"], [0, 1, 1 - leaning], atol=1e-12)
    three = uqzoo.decompose(proba=[[[0.5, 0.5, 0]], [[0.5, 0, 0.5]]], unit="bits")
    assert [three[name].item() for name in three] == pytest.approx([1.5, 1, 0.5])


@pytest.mark.parametrize("df", [None, 4])
@pytest.mark.parametrize("spread", [0.05, 1, 8])
def test_regression_matches_quadrature(spread, df):
    mean, sd = spread * np.array([-1, 0.2, 1.5]), np.array([1, 1 + spread / 10, 1 / (1 + spread)])
    members = stats.t(df, mean, sd) if df else stats.norm(mean, sd)
    edges = [-np.inf, *mean, np.inf]

    def integral(function):
        pieces = pairwise(edges)
        return sum(
            integrate.quad(lambda y: function(y, members.pdf(y).mean()), *e)[0] for e in pieces
        )

    entropy = integral(lambda _, p: special.entr(p))
    parts = uqzoo.decompose(mean=mean[:, None], sd=sd, df=df, measure="entropy")
    assert parts["total"].item() == pytest.approx(entropy, abs=1e-4)
    assert parts["epistemic"].item() == pytest.approx(entropy - members.entropy().mean(), rel=1e-3)
    parts = uqzoo.decompose(mean=mean[:, None], sd=sd, df=df)
    assert parts["total"].item() == pytest.approx(integral(lambda y, p: (y - mean.mean()) ** 2 * p))
    assert parts["epistemic"].item() == pytest.approx(mean.var())


def test_inference_data_is_matched_by_dimension():
    rng = np.random.default_rng(0)
    mu, sigma = rng.normal(size=(2, 3, 3)), rng.uniform(1, 2, (2, 3))
    each = rng.uniform(1, 2, (2, 3, 3))
    posterior = {"mu": mu, "sigma": sigma, "each": each, "p": special.expit(mu)}
    idata = az.from_dict(
        {"posterior": posterior, "predictions": {"mu": 2 * mu}},
        dims={"mu": ["site"]},
        coords={"site": list("abc")},
    )
    parts = uqzoo.decompose(idata, mean="mu", sd="sigma")
    assert list(parts["obs"].values) == list("abc")
    np.testing.assert_allclose(parts["epistemic"], mu.var(axis=(0, 1)))
    np.testing.assert_allclose(parts["aleatoric"], (sigma**2).mean())
    parts = uqzoo.decompose(idata, mean="mu", sd="each")
    np.testing.assert_allclose(parts["aleatoric"], (each**2).mean(axis=(0, 1)))
    parts = uqzoo.decompose(idata, mean="mu", sd="sigma", group="predictions")
    np.testing.assert_allclose(parts["epistemic"], 4 * mu.var(axis=(0, 1)))
    total = stats.bernoulli(posterior["p"].mean(axis=(0, 1))).entropy()
    np.testing.assert_allclose(uqzoo.decompose(idata, proba="p")["total"], total)
    with pytest.raises(uqzoo.InputError, match="Did you mean 'sigma'"):
        uqzoo.decompose(idata, mean="mu", sd="sigmas")
    with pytest.raises(uqzoo.InputError, match="one for the rows"):
        uqzoo.decompose(idata, mean="sigma", sd=1.0)


def test_noise_from_other_rows_is_refused():
    idata = az.from_dict({"posterior": {"mu": np.ones((2, 5, 3)), "sd": np.ones((2, 5, 4))}})
    with pytest.raises(uqzoo.InputError, match="same rows"):
        uqzoo.decompose(idata, mean="mu", sd="sd")


def test_predictions_never_take_the_training_rows_noise():
    groups = {"predictions": {"mu": np.ones((2, 5, 3))}, "constant_data": {"sd": np.ones(3)}}
    asked = {"mean": "mu", "sd": "sd", "group": "predictions"}
    with pytest.raises(uqzoo.InputError, match="has no variable 'sd'"):
        uqzoo.decompose(az.from_dict(groups), **asked)
    groups["predictions_constant_data"] = {"sd": np.full(3, 2.0)}
    np.testing.assert_allclose(uqzoo.decompose(az.from_dict(groups), **asked)["aleatoric"], 4)


def test_only_posterior_draws_warn_of_the_ceiling(recwarn):
    mean = 100.0 * np.arange(5)[:, None]
    parts = uqzoo.decompose(mean=mean, sd=1, measure="entropy")
    assert parts["epistemic"].item() == pytest.approx(np.log(5), abs=1e-4)
    assert parts["near_ceiling"].item()
    assert not recwarn
    idata = az.from_dict({"posterior": {"mu": mean[None]}})
    with pytest.warns(uqzoo.TrustWarning, match="lower bound"):
        uqzoo.decompose(idata, mean="mu", sd=1, measure="entropy")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mean": np.ones((2, 3))}, "mean= and sd="),
        ({"mean": np.ones((3, 3)), "sd": np.ones(3)}, "ambiguous"),
        ({"mean": np.ones((2, 3)), "sd": np.ones(4)}, "same shape"),
        ({"mean": np.ones((2, 3)), "sd": -1}, "negative"),
        ({"mean": np.ones((1, 3)), "sd": 1}, "two or more"),
        ({"mean": [[np.nan], [1]], "sd": 1}, "1 missing"),
        ({"mean": "mu", "sd": "sigma"}, "InferenceData first"),
        ({"proba": [[[2, -1]], [[0, 1]]]}, "softmax"),
        ({"proba": np.full((2, 2, 3), 0.5)}, "sum to 1"),
        ({"proba": [[0.2, 0.8], [0.6, 0.4]]}, "as classes do"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(uqzoo.InputError, match=message):
        uqzoo.decompose(**arguments)
