"""Traces without their models, against ArviZ and against closed forms."""

import json

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import uqzoo
from uqzoo import InputError, Trace
from uqzoo.cli import main
from uqzoo.models import Linear

ROWS = 120
RNG = np.random.default_rng(0)
X = RNG.normal(size=ROWS)
Y = 10 + X + RNG.normal(size=ROWS)
COUNTS = RNG.poisson(3, ROWS)


def tree(parameters, distribution, y, rng):
    """The groups that PyMC writes, from independent draws."""
    is_discrete = hasattr(distribution, "logpmf")
    terms = distribution.logpmf(y) if is_discrete else distribution.logpdf(y)
    groups = {
        "posterior": parameters,
        "sample_stats": {
            "diverging": np.zeros(terms.shape[:2], bool),
            "energy": rng.normal(size=terms.shape[:2]),
        },
        "log_likelihood": {"y": terms},
        "posterior_predictive": {"y": distribution.rvs(terms.shape, random_state=rng)},
        "observed_data": {"y": y},
    }
    return az.from_dict(groups, dims={"y": ["obs"]})


def regression(y=Y, terms=2, sd=1.0, chains=4):
    """Under a flat prior and a known noise, the posterior is Gaussian."""
    rng = np.random.default_rng(1)
    design = np.vander(X, terms)
    covariance = sd**2 * np.linalg.inv(design.T @ design)
    w = rng.multivariate_normal(covariance @ design.T @ y / sd**2, covariance, (chains, 500))
    return tree({"w": w}, stats.norm(w @ design.T, sd), y, rng)


def poisson():
    rng = np.random.default_rng(1)
    rate = rng.gamma(COUNTS.sum(), 1 / ROWS, (4, 500))
    return tree({"rate": rate}, stats.poisson(rate[..., None]), COUNTS, rng)


def changed(idata, **groups):
    """A copy in which each named group is changed by a function, or dropped for None."""
    own = {name: node.to_dataset() for name, node in idata.children.items()}
    own |= {name: change and change(own[name].copy(deep=True)) for name, change in groups.items()}
    return xr.DataTree.from_dict({name: group for name, group in own.items() if group is not None})


def codes(findings):
    return {finding["code"] if isinstance(finding, dict) else finding.code for finding in findings}


@pytest.fixture(scope="module")
def line():
    return regression()


@pytest.fixture(scope="module")
def fit():
    return Linear(noise_sd=1.0).fit(pd.DataFrame({"x": X}), Y, method="exact", seed=0)


def test_loo_and_weights_are_arvizs(line):
    own, theirs = Trace(line).loo(), az.loo(line)
    np.testing.assert_allclose(own.elpd_i, theirs.elpd_i, atol=1e-8)
    np.testing.assert_allclose(own.pareto_k, theirs.pareto_k, atol=1e-6)
    traces = {"line": line, "level": regression(terms=1, sd=1.4)}
    table, theirs = uqzoo.compare(traces), az.compare(traces, round_to="none")
    theirs["se"] *= np.sqrt(1 - 1 / ROWS)  # its variance divides by n - 1, though not in dse
    columns = ["elpd", "se", "elpd_diff", "dse", "weight"]
    np.testing.assert_allclose(table[columns], theirs[columns], atol=1e-3)
    assert list(table["grade"]) == ["sound", "sound"]
    assert "from_pymc" in table["notes"]["line"]


def test_errors_and_calibration_are_those_of_exact_loo(line):
    design = np.vander(X, 2)
    hat = design @ np.linalg.pinv(design)
    errors = (Y - hat @ Y) / (1 - np.diag(hat))
    scores = errors * np.sqrt(1 - np.diag(hat))
    checked = Trace(line).calibration()
    noise = 4.5 / 1500**0.5  # in sds, the most over the rows, at 1,500 effective replicates
    np.testing.assert_allclose(checked.pit, stats.norm.cdf(scores), atol=noise / 2)
    np.testing.assert_allclose(checked.pointwise["error"], errors, atol=noise)
    crps = scores * (2 * stats.norm.cdf(scores) - 1) + 2 * stats.norm.pdf(scores) - np.pi**-0.5
    np.testing.assert_allclose(checked.pointwise["crps"], crps * errors / scores, atol=noise)
    assert "interval_coverage" in codes(Trace(regression(sd=0.5)).health.findings)


def test_a_trace_gets_the_answer_of_the_same_model_in_the_zoo(line, fit):
    own, theirs = uqzoo.answer(line), uqzoo.answer(fit)
    assert own.gained
    assert own.baseline_error == pytest.approx(theirs.baseline_error)
    for name in ("error", "score", "baseline_score"):
        assert getattr(own, name) == pytest.approx(getattr(theirs, name), rel=0.02)
    table = uqzoo.compare([line, fit], repair=True)
    assert table["tied"].all()
    assert table["log_evidence"].isna().to_dict() == {"Trace": True, "Linear": False}


def test_a_fit_is_scored_on_a_traces_counts():
    fit = Linear().fit(X, COUNTS, method="exact", seed=0)
    table = uqzoo.compare({"poisson": poisson(), "line": fit})
    others = stats.nbinom(COUNTS.sum() - COUNTS, (ROWS - 1) / ROWS)
    assert table["elpd"]["poisson"] == pytest.approx(others.logpmf(COUNTS).sum(), abs=0.15)
    assert table["grade"]["poisson"] == "sound"
    assert "rescored_on_intervals" in codes(table.attrs["caveats"])
    with pytest.raises(InputError, match="density cannot be compared"):
        uqzoo.compare([poisson(), regression(COUNTS * 1.0)])


def test_a_trace_of_two_classes_is_judged_by_its_probabilities():
    rng = np.random.default_rng(1)
    y = (COUNTS > 3).astype(int)
    p = rng.beta(y.sum(), ROWS - y.sum(), (4, 500))
    idata = tree({"p": p}, stats.bernoulli(p[..., None]), y, rng)
    others = (y.sum() - y) / (ROWS - 1)
    assert Trace(idata).calibration().scores["brier"] == pytest.approx(
        np.mean((y - others) ** 2), abs=1e-3
    )
    assert repr(uqzoo.answer(idata)).startswith("No model clearly beats always answering 0")


def test_stans_names_and_thinned_or_shuffled_replicates_change_nothing(line):
    expected = Trace(line).calibration().pit
    stan = changed(
        line,
        log_likelihood=lambda g: g.rename(y="log_lik", obs="log_lik_dim_0"),
        posterior_predictive=lambda g: g.rename(y="y_rep", obs="y_rep_dim_0"),
        observed_data=lambda g: g.assign(x=("x_dim_0", X), N=ROWS),
    )
    np.testing.assert_array_equal(Trace(stan).calibration().pit, expected)
    backwards = changed(line, posterior_predictive=lambda g: g.isel(obs=slice(None, None, -1)))
    np.testing.assert_array_equal(Trace(backwards).calibration().pit, expected)
    thinned = changed(line, posterior_predictive=lambda g: g.isel(draw=slice(None, None, 2)))
    np.testing.assert_allclose(Trace(thinned).calibration().pit, expected, atol=2.5 / 1000**0.5)


@pytest.mark.parametrize(
    ("y", "message"),
    [(Y[::-1], "different orders"), (Y * 2, "different targets"), (np.log(Y), "Jacobian")],
    ids=["reordered", "other units", "logarithm"],
)
def test_another_y_is_refused(line, fit, y, message):
    for rival in (line, fit):
        with pytest.raises(InputError, match=message):
            uqzoo.compare([regression(y), rival])


def test_a_zoo_fits_own_trace_is_of_y_and_not_of_its_logarithm():
    fit = Linear(noise_sd=0.1, transform="log").fit(X, Y, method="exact", seed=0)
    assert uqzoo.compare([fit.idata, fit])["tied"].all()
    with pytest.raises(InputError, match="Jacobian"):
        uqzoo.compare([fit.idata, regression(np.log(Y))])


def test_a_file_from_arviz_0_is_read():
    idata = az.load_arviz_data("centered_eight")
    assert Trace(idata).loo().elpd == pytest.approx(az.loo(idata).elpd, abs=1e-6)
    assert "divergences" in codes(Trace(idata).health.verdict.caution)


def test_single_precision_is_the_same_y(line, fit):
    single = changed(line, observed_data=lambda g: g.astype("float32"))
    assert uqzoo.compare([single, fit])["tied"].all()


def test_rows_that_cannot_be_checked_are_said_to_be(line, fit):
    blind = changed(line, observed_data=None)
    assert "rows_unchecked" in codes(uqzoo.compare([blind, fit]).attrs["caveats"])
    assert "No observed_data" in repr(uqzoo.answer([blind, fit]))
    with pytest.raises(InputError, match="observed_data and posterior_predictive"):
        Trace(blind).calibration()
    for rows, message in ((slice(None, None, -1), "different orders"), (slice(9), "120 and 9")):
        with pytest.raises(InputError, match=message):
            uqzoo.compare([blind, changed(blind, log_likelihood=lambda g, r=rows: g.isel(obs=r))])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (None, "compute_log_likelihood"),
        (lambda g: g.assign(z=g["y"]), "var_name='y'"),
        (lambda g: g.sum("obs"), "one joint term"),
        (lambda g: g.where(g["obs"] != 7), "row 7"),
        (lambda g: g.isel(draw=slice(5)), "20 draws"),
    ],
    ids=["none", "several", "joint", "missing", "short"],
)
def test_a_log_likelihood_that_cannot_be_scored_is_refused(line, change, message):
    with pytest.raises(InputError, match=message):
        uqzoo.compare(changed(line, log_likelihood=change))


def test_what_needs_the_model_names_the_remedy(line, fit):
    with pytest.raises(InputError, match="from_pymc"):
        uqzoo.compare([line, fit], folds=5)
    with pytest.raises(InputError, match="from_pymc"):
        uqzoo.blend([line, fit])


@pytest.mark.parametrize(
    ("groups", "grade", "code"),
    [
        ({"posterior": lambda g: g + g["chain"]}, "caution", "high_rhat"),
        ({"posterior": lambda g: g.where(g["chain"] > 0, 1.0)}, "unusable", "chain_stuck"),
        ({"posterior": lambda g: g.where(g["draw"] > 0)}, "unusable", "chain_stuck"),
        ({"posterior": lambda g: g.assign(one=g["w"] * 0 + 1)}, "sound", "trace_lacks_model"),
        ({"sample_stats": lambda g: g.assign(diverging=g["energy"] > 2)}, "caution", "divergences"),
        ({"sample_stats": None}, "sound", "trace_lacks_statistics"),
    ],
    ids=["apart", "stuck", "missing", "constant", "divergent", "no statistics"],
)
def test_the_sampling_is_graded(line, groups, grade, code):
    health = Trace(changed(line, **groups)).health
    assert health.grade == grade
    assert code in codes(health.findings)


def test_one_chain_calls_for_caution():
    assert "single_chain" in codes(Trace(regression(chains=1)).health.verdict.caution)


def test_a_parameter_for_each_row_makes_the_score_provisional(line):
    rng = np.random.default_rng(1)
    own = rng.normal(Y, 0.3, (4, 500, ROWS))
    idata = tree({"own": own}, stats.norm(own, 0.3), Y, rng)
    table = uqzoo.compare({"own": idata, "line": line}, repair=True)
    assert table.attrs["provisional"]
    assert not table["elpd_ok"]["own"]
    assert "from_pymc(model, idata).loo(repair=True)" in uqzoo.answer(idata).next_step


def test_the_commands_take_a_traces_file(line, fit, tmp_path, capsys):
    line.to_netcdf(tmp_path / "whole.nc")
    changed(line, observed_data=None, sample_stats=None).to_netcdf(tmp_path / "bare.nc")
    fit.save(tmp_path / "fit.nc")
    main(["compare", str(tmp_path), "--json"])
    said = json.loads(capsys.readouterr().out)
    scores = {row["model"]: row["elpd"] for row in said["comparison"]}
    assert scores["whole"] == pytest.approx(az.loo(line).elpd)
    assert set(scores) == {"whole", "bare", "fit"}
    assert "rows_unchecked" in codes(said["findings"])

    files = [str(tmp_path / name) for name in ("whole.nc", "bare.nc")]
    main(["report", *files, "--out", str(tmp_path / "report.html")])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "could not be made" not in page
    assert all(words in page for words in ("LOO-PIT", "Pareto k", "for want of observed_data"))
