"""Bridge sampling and SMC against closed forms and quadrature."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import uqzoo
from uqzoo.models import MLE, Linear

Y = np.array([0.3, -1.2, 0.8, 2.1, -0.4])


def half_normal_model(y=Y):
    with pm.Model() as model:
        pm.Normal("y", 0, pm.HalfNormal("sd", 2), observed=pm.Data("data", y))
    return model


def joint(sd):
    return stats.halfnorm.pdf(sd, scale=2) * stats.norm.pdf(Y[:, None], 0, sd).prod(axis=0)


def half_normal_draws(seed=0):
    """Independent posterior draws, by inverting the CDF."""
    grid = np.linspace(0.05, 12, 20_000)
    cdf = np.cumsum(joint(grid))
    return np.interp(np.random.default_rng(seed).random((4, 1000)), cdf / cdf[-1], grid)


def trace(**posterior):
    return az.from_dict({"posterior": posterior})


def test_a_half_normal_prior_keeps_every_constant_and_jacobian():
    model = half_normal_model()
    idata = pm.sample(model=model, chains=4, cores=1, random_seed=0, progressbar=False)
    found = uqzoo.bridge_evidence(model, idata)
    exact = np.log(integrate.quad(lambda sd: joint(sd).item(), 0, 30)[0])
    assert (found.method, found.reliable) == ("bridge", True)
    assert found.se < 0.01
    assert found.log_evidence == pytest.approx(exact, abs=4 * found.se)
    changed = uqzoo.bridge_evidence(half_normal_model(1.2 * Y), idata)
    assert not changed.reliable
    assert "not this model's" in changed.note


def test_a_simplex_keeps_its_jacobian():
    counts, alpha = np.array([3, 9, 1]), np.array([1.0, 2.0, 3.0])
    with pm.Model() as model:
        pm.Multinomial("y", 13, pm.Dirichlet("p", alpha), observed=counts)
    draws = np.random.default_rng(0).dirichlet(alpha + counts, (4, 1000))
    found = uqzoo.bridge_evidence(model, trace(p=draws))
    exact = stats.dirichlet_multinomial.logpmf(counts, alpha, 13)
    assert found.log_evidence == pytest.approx(exact, abs=4 * found.se)


def test_the_standard_error_allows_for_autocorrelation():
    model, errors = half_normal_model(), []
    exact = np.log(integrate.quad(lambda sd: joint(sd).item(), 0, 30)[0])
    for seed in range(20):
        sticky = np.repeat(half_normal_draws(seed)[:, :125], 8, axis=1)
        found = uqzoo.bridge_evidence(model, trace(sd=sticky), seed=seed)
        errors.append((found.log_evidence - exact, found.se))
    spread, stated = np.sqrt(np.mean(np.square(errors), axis=0))
    assert 0.5 < stated / spread < 2


def test_chains_that_disagree_are_not_trusted():
    apart = half_normal_draws() * np.array([[1], [1], [1], [2]])
    found = uqzoo.bridge_evidence(half_normal_model(), trace(sd=apart))
    assert not found.reliable
    assert "r-hat" in found.note


def test_an_ordered_prior_is_not_trusted():
    with pm.Model() as model:
        pm.Normal("m", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1])
    draws = np.sort(np.random.default_rng(0).normal(size=(4, 1000, 2)))
    found = uqzoo.bridge_evidence(model, trace(m=draws))
    assert not found.reliable
    assert "ln k!" in found.note
    assert found.log_evidence + special.gammaln(3) == pytest.approx(0, abs=4 * found.se)


def test_densities_that_do_not_integrate_to_one_are_not_trusted():
    rng = np.random.default_rng(0)
    with pm.Model() as circle:
        pm.VonMises("m", mu=2.8, kappa=4)
    found = uqzoo.bridge_evidence(circle, trace(m=rng.vonmises(2.8, 4, (4, 1000))))
    assert (found.reliable, "angle" in found.note) == (False, True)
    with pm.Model() as pair:
        pm.CAR("m", mu=np.zeros(2), W=1 - np.eye(2), alpha=0.0001, tau=1)
    found = uqzoo.bridge_evidence(pair, trace(m=rng.normal(size=(4, 1000, 2))))
    assert (found.reliable, "CAR" in found.note) == (False, True)


def test_what_has_no_evidence_is_refused(fitted):
    with pm.Model() as flat:
        pm.Normal("y", pm.Normal("inner", pm.Flat("m")), observed=Y)
    with pm.Model() as discrete:
        pm.Normal("y", pm.Poisson("k", 2), observed=Y)
    draws = trace(sd=half_normal_draws())
    for model, idata, message in [
        (flat, draws, "prior of 'm' is improper"),
        (discrete, draws, "discrete"),
        (half_normal_model(), trace(other=half_normal_draws()), "lacks 'sd'"),
        (half_normal_model(), trace(sd=np.ones((2, 50, 3))), "shapes"),
        (half_normal_model(), {"sd": 1}, "InferenceData"),
        (Linear(), draws, "fit.evidence"),
    ]:
        with pytest.raises(uqzoo.InputError, match=message):
            uqzoo.bridge_evidence(model, idata)
    assert fitted(MLE()).evidence("smc").method == "none"


@pytest.fixture(scope="module")
def logged(sine):
    X, y = sine()
    return Linear(transform="log").fit(X, np.exp(3 + y), seed=0)


def test_bridge_sampling_matches_the_closed_form(logged):
    exact = logged.evidence("exact").log_evidence
    assert logged.evidence("bridge").log_evidence == pytest.approx(exact, abs=0.05)
    outside = uqzoo.bridge_evidence(logged.model.build(logged.X, logged.y), logged.idata)
    assert outside.reliable
    assert outside.log_evidence - np.log(logged.y).sum() == pytest.approx(exact, abs=0.05)


def test_smc_matches_the_closed_form(logged):
    found = logged.evidence("smc")
    assert (found.method, found.reliable) == ("smc", True)
    # Six runs give the standard error, so its ratio to the error is Student's t with 5 df.
    bound = stats.t.isf(0.001, 5) * found.se
    assert found.log_evidence == pytest.approx(logged.evidence("exact").log_evidence, abs=bound)
