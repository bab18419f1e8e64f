"""Each plot shows the right numbers, and leaves global state alone."""

import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

import uqzoo
from uqzoo import InputError, diagnostics
from uqzoo.diagnostics.plots import checks, grids, priors
from uqzoo.models import MLE, Linear, Polynomial

NOISE, PRIOR = 0.2, 2.0


def artist(figure, label):
    [found, *_] = figure.findobj(lambda a: a.get_label() == label)
    return found


def band(figure, label):
    """The x, lower and upper of a filled band."""
    points = pd.DataFrame(artist(figure, label).get_paths()[0].vertices).groupby(0)[1]
    return points.min().index.to_numpy(), points.min().to_numpy(), points.max().to_numpy()


def line_table(rows=40):
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, rows)
    return pd.DataFrame({"x": x}), pd.Series(-0.3 + 0.5 * x + rng.normal(0, NOISE, rows), name="y")


def line_posterior(at):
    """The mean and variance of the line, from the textbook formulas."""
    X, y = line_table()
    design, new = np.vander(X["x"], 2, True), np.vander(at, 2, True)
    covariance = np.linalg.inv(np.eye(2) / PRIOR + design.T @ design / NOISE**2)
    return new @ covariance @ design.T @ y / NOISE**2, np.sum(new @ covariance * new, axis=1)


@pytest.fixture(scope="module")
def line():
    model = Linear(prior_mean=[0, 0], prior_cov=PRIOR, noise_sd=NOISE)
    return model.fit(*line_table(), seed=0, method="exact")


@pytest.fixture(scope="module")
def clouds():
    """Two Gaussian clouds, whose best boundary is a = 0."""
    rng = np.random.default_rng(0)
    side = rng.choice([-1, 1], 600)
    X = pd.DataFrame({"a": side + rng.normal(size=600), "b": rng.normal(size=600)})
    return MLE().fit(X, np.where(side > 0, "right", "left"), seed=0)


def test_bands_are_the_closed_form_90_percent_intervals(line):
    figure = diagnostics.plot_fit(line)
    for label, noise in [("90% with noise (aleatoric)", NOISE), ("90% of the mean (epistemic)", 0)]:
        x, lower, upper = band(figure, label)
        mean, variance = line_posterior(x)
        expected = stats.norm.interval(0.9, mean, np.sqrt(variance + noise**2))
        np.testing.assert_allclose([lower, upper], expected, atol=1e-8)


def test_variances_are_stacked_and_rows_outside_the_data_are_shaded(line):
    figure = diagnostics.plot_decomposition(line)
    x, lower, upper = band(figure, "epistemic")
    np.testing.assert_allclose(lower, NOISE**2)
    np.testing.assert_allclose(upper - lower, line_posterior(x)[1])
    shaded = [(p.get_x(), p.get_x() + p.get_width()) for p in figure.axes[0].patches]
    assert shaded[0][1] == pytest.approx(line.X["x"].min(), abs=x[1] - x[0])
    assert shaded[-1][0] == pytest.approx(line.X["x"].max(), abs=x[1] - x[0])


def test_a_variance_on_the_log_scale_says_so():
    X, y = line_table()
    fit = Linear(transform="log").fit(X, np.exp(y), seed=0, method="exact")
    assert diagnostics.plot_decomposition(fit).axes[0].get_ylabel() == "variance of ln y"
    assert diagnostics.plot_fit(fit).axes[0].get_ylabel() == "y"


def test_a_blends_structural_part_is_its_members_disagreement(line):
    cubic = Polynomial(degree=3).fit(*line_table(), seed=0, method="exact")
    blend = uqzoo.blend({"line": line, "cubic": cubic}, [1, 1])
    x, lower, upper = band(diagnostics.plot_epistemic_split(blend), "structural")
    gap = line.predict(x).mean() - cubic.predict(x).mean()
    np.testing.assert_allclose(upper - lower, gap**2 / 4, atol=1e-12)


def test_important_inputs_come_first_and_idle_ones_are_left_out():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3)), columns=["idle", "weak", "strong"])
    X["weak"] *= 1000
    y = 5 * X["strong"] + X["weak"] / 1000 + rng.normal(0, 0.1, 200)
    fit = Linear().fit(X, y, seed=0, method="exact")
    assert [column.name for column in grids.important(fit)] == ["strong", "weak"]
    assert diagnostics.plot_fit(fit, "idle").axes[0].get_xlabel() == "idle"


@pytest.mark.parametrize("rows", [40, 500])
def test_the_pit_band_holds_95_percent_of_whole_uniform_samples(rows):
    trials, u = 4000, np.linspace(0, 1, 101)
    lower, upper = checks.uniform_band(rows)
    samples = np.sort(np.random.default_rng(5).random((trials, rows)))
    below = np.array([np.searchsorted(sample, u) for sample in samples]) / rows
    inside = ((below >= lower) & (below <= upper)).all(axis=1).mean()
    # The band is itself found from 2,000 simulations.
    assert inside == pytest.approx(0.95, abs=4 * np.sqrt(0.95 * 0.05 * (1 / trials + 1 / 2000)))


def test_intervals_that_are_too_narrow_read_as_the_caption_says():
    fit = Linear(noise_sd=NOISE / 2).fit(*line_table(400), seed=0, method="exact")
    checked = uqzoo.calibration(fit)
    u, gap = artist(diagnostics.plot_pit(checked), "this model").get_data()
    error = 4 * np.sqrt(0.25 / 400)
    np.testing.assert_allclose(gap, stats.norm.cdf(stats.norm.ppf(u) / 2) - u, atol=error)
    assert gap[10] > 0 > gap[90]
    coverage = artist(diagnostics.plot_coverage(checked), "observed").get_ydata()
    truth = 2 * stats.norm.cdf(stats.norm.ppf([0.75, 0.9, 0.95, 0.975]) / 2) - 1
    np.testing.assert_allclose(coverage, truth, atol=error)


def test_the_prior_predictive_has_the_priors_spread(line):
    simulated, x = priors.prior_predictive(line), line.X["x"].to_numpy()
    covariance = PRIOR * (1 + np.outer(x, x)) + NOISE**2 * np.eye(len(x))
    assert (
        stats.kstest(
            np.linalg.solve(np.linalg.cholesky(covariance), simulated.T).ravel(), "norm"
        ).pvalue
        > 1e-3
    )


def test_sensitivity_is_arvizs(fitted):
    from arviz_stats import psense

    fit = fitted(Linear())
    table = priors.sensitivity(fit)
    for group in ("prior", "likelihood"):  # here the pointwise terms do sum to the likelihood
        expected = psense(fit.idata, var_names=["noise_sd", "w"], group=group)
        assert table[group]["noise_sd"] == pytest.approx(float(expected["noise_sd"]), rel=1e-4)
        assert table[group]["w[x]"] == pytest.approx(float(expected["w"].sel(term="x")), rel=1e-4)


def test_of_200_weights_a_few_are_plotted_and_the_worst_is_first(altered, fitted):
    fit = fitted(Linear())
    trace, sizes = fit.trace.copy(), fit.trace["posterior"].sizes
    weights = np.random.default_rng(0).normal(size=(sizes["chain"], sizes["draw"], 200))
    weights[0, :, 137] += 3
    trace["posterior"]["layer"] = xr.DataArray(weights, dims=["chain", "draw", "unit"])
    figure = diagnostics.plot_chains(altered(fit, trace=trace))
    assert len(figure.axes) == 8
    assert figure.axes[0].get_title("left") == "layer[137]"


@pytest.mark.usefixtures("no_exact_loo")
def test_pareto_k_marks_the_outlier():
    X, y = line_table()
    y[7] += 10
    figure = diagnostics.plot_pareto_k(Linear().fit(X, y, seed=0, method="exact"))
    assert list(figure.axes[0].lines[-1].get_xdata()) == [7]


def test_the_confidence_ellipse_follows_a_contour_of_the_likelihood():
    X, y = line_table()
    figure = diagnostics.plot_likelihood_peak(MLE().fit(X, y, seed=0), level=0.95)
    design = np.vander(X["x"], 2, True)
    least = np.linalg.lstsq(design, y)[1][0]

    def excess(points):
        return np.sum((points @ design.T - y.to_numpy()) ** 2, axis=1) / least

    ellipse = artist(figure, "95% confidence region").get_xydata()
    np.testing.assert_allclose(excess(ellipse), 1 + 2 / 38 * stats.f.ppf(0.95, 2, 38))
    contours = figure.axes[0].collections[0]
    drop = -20 * np.log(excess(contours.get_paths()[-1].vertices))
    np.testing.assert_allclose(drop, contours.levels[-2], atol=0.1)


def test_occams_razor_peaks_at_the_true_degree():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 80)
    figure = diagnostics.plot_occam(uqzoo.compare_degrees(x, 3 * x**3 - x + rng.normal(0, 0.1, 80)))
    degree, evidence = artist(figure, "evidence").get_data()
    assert degree[np.argmax(evidence)] == 3
    assert (np.diff(artist(figure, "maximum likelihood").get_ydata()) >= 0).all()


def test_regions_and_maps_lie_the_right_way_round(clouds):
    left, right = diagnostics.plot_decision_regions(clouds).axes[0].collections[:2]
    assert left.get_paths()[0].contains_point((-1, 1))
    assert right.get_paths()[0].contains_point((1, -1))
    assert not right.get_paths()[0].contains_point((-1, 1))
    darkest = {}
    for part in ("aleatoric", "epistemic"):
        paths = diagnostics.plot_uncertainty_map(clouds, part).axes[0].collections[0].get_paths()
        darkest[part] = np.abs([path for path in paths if len(path)][-1].vertices)
    assert darkest["aleatoric"][:, 0].max() < 1  # the overlap
    assert darkest["epistemic"][:, 1].min() > 2  # far out along the boundary


def test_global_settings_are_neither_used_nor_changed(line):
    from arviz_base import rc_context

    def drawn():
        figure = diagnostics.plot_fit(line)
        return figure.axes[0].xaxis.label.get_size(), band(figure, "90% with noise (aleatoric)")

    usual = drawn()
    user = {"font.size": 30, "text.usetex": True}
    with matplotlib.rc_context(user), rc_context({"stats.ci_prob": 0.5}):
        before = dict(matplotlib.rcParams.copy())
        np.testing.assert_equal(drawn(), usual)
        assert dict(matplotlib.rcParams.copy()) == before


def test_importing_the_package_loads_no_plotting():
    code = "import sys, uqzoo.diagnostics; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(callable(getattr(diagnostics, name)) for name in dir(diagnostics))


def test_a_name_is_not_typeset():
    X, y = line_table()
    fit = Linear().fit(X.set_axis(["$x^$"], axis=1), y.rename(r"\$ $\y$"), seed=0, method="exact")
    figure, picture = diagnostics.plot_fit(fit), io.StringIO()
    assert isinstance(figure, Figure)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(picture, format="svg")
    assert ">$x^$<" in picture.getvalue()
    assert r">\$ $\y$<" in picture.getvalue()


@pytest.mark.parametrize(
    ("name", "arguments", "remedy"),
    [
        ("plot_fit", ["xx"], "Did you mean 'x'"),
        ("plot_epistemic_split", [], "BNE or a blend"),
        ("plot_uncertainty_map", [], "two inputs"),
        ("plot_decision_regions", [], "for classes"),
        ("plot_reliability", [], "for classes"),
        ("plot_chains", [], "method='nuts'"),
        ("plot_bias", [], "BNE"),
        ("plot_weights", [], "BNE"),
        ("plot_likelihood_peak", [], "MLE"),
        ("plot_comparison", [], "uqzoo.compare"),
        ("plot_occam", [], "uqzoo.compare_degrees"),
    ],
)
def test_a_plot_that_does_not_apply_says_what_would(line, name, arguments, remedy):
    with pytest.raises(InputError, match=remedy):
        getattr(diagnostics, name)(line, *arguments)


def test_power_scaling_takes_an_exact_posterior_but_no_estimate(line):
    assert diagnostics.plot_prior_sensitivity(line).axes
    with pytest.raises(InputError, match="method='nuts'"):
        diagnostics.plot_prior_sensitivity(MLE().fit(*line_table(), seed=0))


def test_under_a_log_transform_the_inner_band_is_called_the_medians():
    X, y = line_table()
    fit = Linear(transform="log").fit(X, np.exp(y), method="exact", seed=0)
    x, lower, _ = band(diagnostics.plot_fit(fit), "90% of the median (epistemic)")
    np.testing.assert_allclose(lower, fit.predict(x, noise=False).ppf(0.05))
