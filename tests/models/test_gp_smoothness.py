"""The default GP's choice of smoothness."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

import uqzoo
from uqzoo.contract.spec import checked, prepared, prepared_again
from uqzoo.inference.optimisation import laplace_evidence
from uqzoo.models import GP
from uqzoo.models.gp.state import State
from uqzoo.storage.manifest import describe, restore

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (80, 1))
NOISE = RNG.normal(0, 0.003, 80)
WAVE = np.sin(7 * X[:, 0]) + NOISE
KINK = np.abs(X[:, 0]) + NOISE


def rows_of(model, y):
    return prepared(model, checked(model, X, y))


def is_smooth(data):
    return State.read(data.state).smooth


def test_laplace_is_exact_for_a_gaussian_and_refuses_a_saddle():
    normal = stats.multivariate_normal([1, -2], [[2, 0.5], [0.5, 0.3]])

    def density(point):
        return normal.logpdf(point) + 7, np.linalg.solve(normal.cov, normal.mean - point)

    assert laplace_evidence(density, [np.zeros(2)], 50)[0] == pytest.approx(7, abs=1e-6)
    assert np.isnan(laplace_evidence(lambda p: (p @ p, 2 * p), [np.zeros(2)], 5)[0])


@pytest.mark.parametrize(
    "options",
    [{}, {"solver": "neighbours"}, {"n_inducing": 30}, {"noise": "student"}],
    ids=["exact", "neighbours", "inducing", "latent"],
)
def test_a_wave_is_smooth_and_a_kink_is_not(options):
    assert is_smooth(rows_of(GP(**options), WAVE))
    assert not is_smooth(rows_of(GP(**options), KINK))


def test_weak_evidence_and_sharp_classes_leave_it_matern():
    assert not is_smooth(rows_of(GP(), WAVE + 100 * NOISE))
    assert not is_smooth(rows_of(GP(), np.where(KINK > 0.5, "out", "in")))
    assert not is_smooth(rows_of(GP(), np.array([*"abcd"])[(2 * X[:, 0] + 2).astype(int)]))


def test_a_kernel_or_its_priors_are_obeyed():
    assert not is_smooth(rows_of(GP("matern52"), WAVE))
    assert not is_smooth(rows_of(GP(priors={"lengthscale": 0.3}), WAVE))


def test_a_fold_chooses_for_itself():
    inherited = replace(rows_of(GP(), KINK), state=rows_of(GP(), WAVE).state)
    assert not is_smooth(prepared_again(GP(), inherited))


def test_the_choice_is_told_saved_and_predicted_with(tmp_path):
    GP().fit(X, WAVE, seed=0, draws=10, tune=10, chains=1, method="laplace").save(
        tmp_path / "gp.nc"
    )
    fit = uqzoo.load(tmp_path / "gp.nc")
    assert any("squared exponential" in note for note in fit.health.notes)
    draws = fit.posterior.draws
    new = np.array([[-1.2], [0.0], [1.2]])
    means = []
    names = ("amplitude", "lengthscale", "noise_sd", "intercept")
    for amplitude, length, noise, level in zip(*(draws[name] for name in names), strict=True):
        peer = GaussianProcessRegressor(amplitude**2 * RBF(length), alpha=noise**2, optimizer=None)
        means.append(level + peer.fit(X, WAVE - level).predict(new))
    np.testing.assert_allclose(fit.predict(new).mean(), np.mean(means, axis=0), atol=1e-4)


class Centred(GP):
    """A user's GP, which learns something of its own from the rows."""

    def prepare(self, data):
        return {**super().prepare(data), "middle": np.median(data.y)[None]}


def test_a_subclass_saved_under_the_former_default_is_restored_with_it():
    assert restore(describe(Centred("matern52")), Centred(), {}).kernel == "matern52"
    assert restore(describe(Centred()), Centred(), {}).kernel == "auto"
    with pytest.raises(uqzoo.InputError, match="whose kernel was rbf"):
        restore(describe(Centred("rbf")), Centred(), {})


def test_a_subclass_prepares_its_own_folds():
    model = Centred("matern52")
    fold = rows_of(model, WAVE).take(np.arange(30))
    assert prepared_again(model, fold).state["middle"] == np.median(WAVE[:30])
