"""The report says what is true of data with a known answer, and works in a browser."""

import html
import re
import shutil
from dataclasses import replace
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo import InputError, TrustWarning, diagnostics
from uqzoo.diagnostics.plots import predictions
from uqzoo.diagnostics.report import answer as verdict
from uqzoo.diagnostics.report.page import to_precision
from uqzoo.models import BNE, MLE, Linear, Polynomial
from uqzoo.validation.prior_sensitivity import scaled_priors
from uqzoo.validation.schemes import choose_scheme

SCRIPT = "<script>alert(1)</script>"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


def exact(model, X, y):
    return model.fit(X, y, seed=7, method="exact")


def words(path, anchor):
    """The text of the card or section with this id."""
    end = (
        "</section>" if anchor not in ("best", "noise", "trust") else "\n *</div>\n *<(/?div|ul|dl)"
    )
    part = re.search(f'id="{anchor}">(.*?){end}', path.read_text("utf-8"), re.DOTALL)[1]
    return " ".join(
        html.unescape(re.sub(r'<img [^"]*"[^"]*" src="[^"]*">|<.*?>', " ", part)).split()
    )


def pictures(path):
    """The texts in each plot, by its title."""
    found = re.findall(
        r'<img alt="([^"]*)" src="data:image/svg\+xml,([^"]*)"', path.read_text("utf-8")
    )
    return [
        (html.unescape(title), [*ElementTree.fromstring(unquote(svg)).itertext()])
        for title, svg in found
    ]


def answer(fits, **scoring):
    scheme = choose_scheme(**scoring)
    table = uqzoo.compare(fits, **scoring)
    return verdict.answer(table, [verdict.Entry(n, fits[n], scheme) for n in table.index], {})


def parabola(rows=150, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, rows)
    return pd.DataFrame({"x": x}), pd.Series(x**2 + noise * rng.normal(size=rows), name="y")


@pytest.fixture(scope="module")
def regression(tmp_path_factory):
    X, y = parabola()
    degrees = uqzoo.compare_degrees(X, y).reset_index().to_dict("list")
    curve = replace(exact(Polynomial(degree=2), X, y), annotations={"degrees": degrees})
    fits = {"line": exact(MLE(), X, y), "curve": curve}
    fits["mix"] = uqzoo.blend(fits, [1, 1])
    path = tmp_path_factory.mktemp("report") / "regression.html"
    return uqzoo.report(fits, path, failures={"gp": "Out of memory."}, notes=["Dropped 2 rows."])


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Text, boolean and date inputs, with names that would like to be code."""
    rng = np.random.default_rng(0)
    days, kind, flag = rng.uniform(0, 900, 90), rng.integers(3, size=90), rng.random(90) < 0.5
    X = pd.DataFrame(
        {
            SCRIPT: np.array(["$a^$", '"><img src=x>', "_c"])[kind],
            "$x^$": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, unit="D"),
            "=1+1": flag,
            "温度 a/b" + "_" * 80: rng.normal(size=90),
        }
    )
    y = np.exp(days / 500 + kind + flag + X.iloc[:, 3] / 2 + rng.normal(0, 0.1, 90))
    fit = exact(Linear(transform="log"), X, y.rename("{{ 7 * 7 }}"))
    path = tmp_path_factory.mktemp("report") / "awkward.html"
    return uqzoo.report({SCRIPT: fit}, path, title=SCRIPT, failures={"<b>": SCRIPT}, notes=[SCRIPT])


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    rng = np.random.default_rng(0)
    side = rng.choice([-1, 1], 200)
    X = pd.DataFrame({"a": side + rng.normal(size=200), "b": rng.normal(size=200)})
    fit = MLE().fit(X, pd.Series(np.where(side > 0, "_yes", "$no^$"), name="kind"), seed=0)
    return uqzoo.report(fit, tmp_path_factory.mktemp("report") / "classes.html")


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    """Members that miss a wave, with Gaussian noise. The run is too short to pass its checks."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, 80)
    X = pd.DataFrame({"x": x, "pred_a": x, "pred_b": x + np.cos(x)})
    y = pd.Series(x + np.sin(2 * x) + rng.normal(0, 0.2, 80), name="y")
    with pytest.warns(TrustWarning):
        fit = BNE(members="pred_*").fit(X, y, seed=0, draws=100, tune=100, chains=2)
    return fit, uqzoo.report({"bne": fit}, tmp_path_factory.mktemp("report") / "ensemble.html")


@pytest.fixture(params=["regression", "awkward", "classes", "ensemble"])
def any_report(request):
    made = request.getfixturevalue(request.param)
    return made[1] if request.param == "ensemble" else made


def test_the_answer_names_the_best_model_and_the_true_noise(regression):
    best, noise = words(regression, "best"), words(regression, "noise")
    assert "curve predicts best" in best
    assert "is clear" in best
    assert "closed form" in best
    share, sd = map(float, re.search(r"puts (\d+)% .*? noise \(sd ([\d.]+)\)", noise).groups())
    assert sd == pytest.approx(0.3, abs=4 * 0.3 / np.sqrt(2 * 150))
    assert share == pytest.approx(100 * (1 - 3 / 150), abs=1)  # the mean leverage is p / n
    assert re.search(r"'line' \(sd 1\.\d+\) book misfit as noise: the better 'curve'", noise)


def test_failures_notes_and_the_record_are_shown(regression):
    assert "gp failed, and is left out. Out of memory." in words(regression, "trust")
    assert "Dropped 2 rows." in words(regression, "answer")
    for fact in ("contains data", "Rows 150", "x (number)", "seed 7", "pymc 6", "degree=2"):
        assert fact in words(regression, "record")


def test_each_model_gets_the_plots_that_it_offers(regression, classes, ensemble):
    titles = [title for title, _ in pictures(regression)]
    for title in ("The fit along x", "Uncertainty along x", "LOO-PIT", "Coverage along x"):
        assert titles.count(title) == 3
    for title in ("Choosing the degree", "The peak", "Prior predictive", "Weights"):
        assert titles.count(title) == 1
    assert "Energy" not in titles
    assert {"Decision regions", "Noise", "The model's doubt", "Reliability"} <= {
        title for title, _ in pictures(classes)
    }
    assert {
        *("Bias along x", "The learnt G", "Predictive densities", "Weights"),
        *("The epistemic part along x", "Traces and ranks", "Energy", "Pareto k", "Sensitivity"),
    } <= {title for title, _ in pictures(ensemble[1])}


def test_nothing_failed_and_ten_such_reports_fit_in_5_mb(any_report):
    assert "could not be" not in any_report.read_text("utf-8")
    assert any_report.stat().st_size < 500_000


def test_a_tie_is_called_a_tie_and_a_sound_model_is_not_accused():
    fit = exact(Polynomial(degree=2), *parabola())
    said = answer({"a": fit, "b": fit})
    assert (said.headline, said.grades) == ("A tie: a and b", {"a": "sound", "b": "sound"})
    assert "misfit" not in " ".join(said.noise)
    assert not said.doubts


def test_outliers_are_not_called_misfit():
    x = np.linspace(0, 10, 60)
    y = np.random.default_rng(0).normal(x, 0.2) + np.where(np.arange(60) % 15 == 7, 10, 0)
    fits = {"t": Linear(noise="student").fit(x, y, seed=0), "normal": exact(Linear(), x, y)}
    said = answer(fits)
    assert said.headline == "t predicts best"
    assert "misfit" not in " ".join(said.noise)


def test_intervals_that_fail_only_in_one_place_are_reported():
    X, _ = parabola(400)
    y = X["x"] + np.where(X["x"] > 1.2, 1.0, 0.3) * np.random.default_rng(1).normal(size=400)
    [(_, lines)] = answer({"line": exact(Linear(), X, y)}).doubts
    assert re.match(r"Its 90% intervals are too narrow where x is 1\.\d+ to 1\.9", lines[0])


def test_test_rows_are_what_is_scored():
    fit = exact(Polynomial(degree=2), *parabola())
    said = answer({"curve": fit}, test=parabola(seed=1, noise=1.0))
    assert "test rows" in said.best[1]
    assert "too narrow" in said.doubts[0][1][0]


def test_the_most_ambiguous_rows_lie_on_the_boundary(classes):
    text = words(classes, "model-1").split("Most aleatoric entropy")[1].split("Rows where")[0]
    rows = re.findall(r"\d+ (0\.\d+) \S+ \S+ \S+ 0\.\d+ (\S+) \S+", text)
    assert len(rows) == 5
    for entropy, a in rows:
        assert float(entropy) == pytest.approx(np.log(2), abs=0.02)
        assert abs(float(a.replace("−", "-"))) < 0.5


def test_the_ensembles_fault_is_named_and_its_members_are_scored(ensemble):
    fit, path = ensemble
    text = words(path, "model-1")
    assert "δ earns its place" in text
    gains = re.findall(r"earns? its place: adding it (gains|loses) ([\d.]+)", text)
    elpd = [part.loo().elpd for part in fit.nested.values()]
    shown = [float(size) * (1 if way == "gains" else -1) for way, size in gains]
    assert shown == pytest.approx(np.diff(elpd), abs=0.051)
    assert "they can be negative" in text
    errors = fit.X[["pred_a", "pred_b"]].mean(axis=1) - fit.y
    assert f"mean of the members {np.sqrt(np.mean(errors**2)):#.3g}" in text
    x, bias = diagnostics.plot_bias(fit).axes[0].lines[0].get_data()
    assert np.corrcoef(bias, np.sin(2 * x))[0, 1] > 0.9


def test_signed_terms_stack_to_the_epistemic_part(ensemble):
    axes = diagnostics.plot_epistemic_split(ensemble[0]).axes[0]
    heights = []
    for fill in axes.collections:
        ends = pd.DataFrame(fill.get_paths()[0].vertices).groupby(0)[1]
        heights.append(ends.max() - ends.min())
    assert max(map(max, heights[1::2])) > 0
    np.testing.assert_allclose(sum(heights[::2]) - sum(heights[1::2]), axes.lines[0].get_ydata())


def test_coefficients_beneath_a_hierarchy_are_not_power_scaled(ensemble):
    scaled = scaled_priors(ensemble[0].posterior)
    assert {"weights", "delta_amplitude"} <= set(scaled)
    assert "delta_raw" not in scaled


def test_a_fit_that_fails_its_checks_says_so_in_the_answer_and_on_its_plots(ensemble):
    assert "too few effective draws" in words(ensemble[1], "trust")
    assert "in doubt" in words(ensemble[1], "noise")
    assert "failed a check" in " ".join(dict(pictures(ensemble[1]))["The fit along x"])


def test_users_text_stays_text(awkward):
    assert awkward.read_text("utf-8").count("<script>") == 1
    assert "variance of ln {{ 7 * 7 }}" in words(awkward, "noise")
    shown = dict(pictures(awkward))
    assert {SCRIPT, "$a^$", '"><img src=x>'} <= set(shown[f"The fit along {SCRIPT}"])
    assert {"$x^$", "2021"} <= set(shown["The fit along $x^$"])
    assert {"=1+1", "False", "True"} <= set(shown["Uncertainty along =1+1"])


def test_a_plot_that_fails_is_reported_in_its_place(tmp_path, monkeypatch):
    def broken(*_):
        raise RuntimeError("No ink.")

    monkeypatch.setattr(predictions, "plot_fit", broken)
    path = uqzoo.report(exact(MLE(), *parabola(30)), tmp_path / "report.html")
    assert "The fit along x could not be made. RuntimeError: No ink." in words(path, "model-1")
    assert "Uncertainty along x" in dict(pictures(path))


def test_a_refused_report_leaves_the_earlier_one(tmp_path):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    fit = exact(Linear(), *parabola())
    with pytest.raises(InputError, match="different targets"):
        uqzoo.report([fit, exact(Linear(), *parabola(seed=1))], path)
    with pytest.raises(InputError, match="test must be a pair"):
        uqzoo.report(fit, path, test=fit.X)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_an_estimate_keeps_the_digits_that_its_error_resolves():
    shown = to_precision(pd.DataFrame({"mean": [1.000312, 52.31]}), pd.Series([2e-5, 20.0]))
    assert list(shown["mean"]) == ["1.000312", "52.3"]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip("no chromium on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def test_in_chromium_it_fetches_nothing_logs_nothing_and_fits_the_page(browser, any_report):
    page, events = browser.new_page(), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(what))
    page.on("request", lambda request: request.url[:5] == "data:" or events.append(request.url))
    page.goto(any_report.as_uri())
    assert page.locator("details:not([open])").count() > 3
    assert page.evaluate("[...document.links].every(a => document.querySelector(a.hash))")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details:not([open])").count() == 0
    for media, width in [("screen", 1280), ("screen", 340), ("print", 680)]:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(i => i.naturalWidth && i.width > 280)")
    assert page.evaluate("[...document.images].every(i => i.nextElementSibling.innerText)")
    assert events == [any_report.as_uri()]
    page.close()


def test_a_brief_report_plots_only_the_model_to_use_and_says_so(tmp_path):
    X, y = parabola()
    fits = {"line": exact(Linear(), X, y), "curve": exact(Polynomial(2), X, y)}
    path = uqzoo.report(fits, tmp_path / "brief.html", brief=True)
    assert "Held-out errors" in words(path, "model-1")
    assert "Held-out errors" not in words(path, "model-2")
    assert "Its plots are left out" in words(path, "model-2")
