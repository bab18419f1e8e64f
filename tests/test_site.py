"""The tutorials show what their prose says, their pages are current, and the site builds."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tutorial
from tutorial import DOCS, SCRIPTS

import uqzoo

BY_NAME = {script.stem: script for script in SCRIPTS}
TUTORIALS = [name for name in BY_NAME if name != "gallery"]


def first_answer(names):
    result, new = names["result"], len(names["later"])
    assert result.answer.grade == "sound"
    assert result.comparison["tied"].all()
    assert result.answer.reducible < 0.1
    assert names["inside"] == pytest.approx(0.9, abs=3 * np.sqrt(0.09 / new))
    assert names["error"] == pytest.approx(result.answer.error, rel=3 * np.sqrt(2 * 0.57 / new))


def noise_and_doubt(names):
    few, many, line = (column for _, column in names["split"].items())
    assert many["aleatoric"] == pytest.approx(0.04, rel=4 * np.sqrt(2 / 100))
    assert many["epistemic"] < min(few["epistemic"], many["aleatoric"]) / 3
    assert line["aleatoric"] > 8 * 0.04 > 10 * line["epistemic"]
    near, far = names["parts"]["epistemic"].values
    assert far > 10 * near
    seen = np.sort(names["few"].X["x"])
    gap = np.diff(seen).argmax()
    assert seen[gap] < names["picks"]["x"].iloc[0] < seen[gap + 1]
    overlap, empty = (row for _, row in names["bits"].iterrows())
    assert names["bits"]["p_right"].between(0.35, 0.65).all()
    assert overlap["aleatoric"] > empty["aleatoric"]
    assert empty["epistemic"] > 3 * overlap["epistemic"]


def occams_razor(names):
    degrees = names["degrees"]
    assert degrees["log_likelihood"].is_monotonic_increasing
    assert degrees["log_evidence"].idxmax() == degrees["elpd"].idxmax() == 3
    cubic, quartic = (names["with_prior"](degree, 100) for degree in (3, 4))
    narrower = cubic.evidence().log_evidence - quartic.evidence().log_evidence
    assert names["by_evidence"] - narrower == pytest.approx(np.log(100), abs=0.01)


def ensemble(names):
    scores = names["scores"]
    assert list(scores.index) == ["full", "delta", "weights"]
    assert (scores["elpd_diff"] <= -3 * scores["dse"]).all()
    bias = names["fit"].bias(names["forecasts"](np.array([0.5, 3.0, 9.5])))
    assert bias["mean_lower"][1] > 0  # the surge
    assert bias["sd_ratio_upper"][0] < 1 < bias["sd_ratio_lower"][2]
    assert (bias["skewness_lower"] * bias["skewness_upper"] < 0).all()
    structural = names["parts"]["structural"]
    assert structural[13] > 5 * structural[9]


def own_model(names):
    for summary in (names["own"].summary(), names["refitted"].summary()):
        for name, truth in {"top": 12, "half": 1.5, "noise_sd": 0.5}.items():
            assert summary["mean"][name] == pytest.approx(truth, abs=4 * summary["sd"][name])
    assert list(names["table"].index) == ["kinetics", "gp", "line"]
    far = {name: fit.predict(names["far"]).cdf(11.65)[0] for name, fit in names["fits"].items()}
    assert far["line"] < 0.001 < 0.05 < far["kinetics"] < 0.95
    saved, fitted = (names[name].predict(names["X"]).mean() for name in ("again", "own"))
    np.testing.assert_array_equal(saved, fitted)


def groups_and_time(names):
    one, own = (fit.coefficients().loc["day"] for fit in names["fits"].values())
    assert own["sd"] == pytest.approx(np.sqrt((names["slope"].var() + 400 / 82.5) / 15), rel=0.3)
    assert one["sd"] < 0.6 * own["sd"]
    assert names["scores"]["grade"].to_dict() == {"own slopes": "sound", "one slope": "caution"}
    first_day, last_day = names["parts"]["new_groups"][2:]
    assert last_day > 2 * first_day > 2 * names["parts"]["aleatoric"][0]
    assert names["result"].answer.model == "timeseries"
    [(lower, upper)] = names["ahead"].total()[["lower", "upper"]].to_numpy()
    assert lower < names["future"]["sales"].sum() < upper
    last = names["doubt"].iloc[-1]
    assert last["future_change"] > 2 * last["aleatoric"]


def gallery(names):
    doubts = {
        name: fit.decompose({"x": [2, 4.75]})["epistemic"] for name, fit in names["fits"].items()
    }
    rise = {name: float(gap / among) for name, (among, gap) in doubts.items()}
    assert rise["GP"] > 10 > max(rise["Linear"], rise["Polynomial"], rise["Dropout"])


#: Each is named for its script, and is given that script's variables.
LESSONS = [noise_and_doubt, occams_razor]
SLOW_LESSONS = [first_answer, ensemble, own_model, groups_and_time, gallery]


@pytest.mark.parametrize(
    "lesson",
    [*LESSONS, *(pytest.param(lesson, marks=pytest.mark.slow) for lesson in SLOW_LESSONS)],
    ids=lambda lesson: lesson.__name__,
)
def test_a_script_shows_what_its_prose_says(lesson, tmp_path, monkeypatch):
    name = lesson.__name__.replace("_", "-")
    monkeypatch.chdir(tmp_path)
    _, names = tutorial.run(BY_NAME[name])
    lesson(names)
    drawn = {f"{name}-{path.name}" for path in tmp_path.glob("*.png")}
    assert drawn == {path.name for path in DOCS.glob(f"figures/{name}-*")}


def test_every_script_has_a_lesson():
    assert {each.__name__.replace("_", "-") for each in LESSONS + SLOW_LESSONS} == set(BY_NAME)


@pytest.mark.parametrize("name", TUTORIALS)
def test_a_page_has_the_prose_and_code_of_its_script(name):
    page = BY_NAME[name].with_suffix(".md").read_text(encoding="utf-8")
    remedy = f"Edit the script, and run: python docs/site/build.py {name}"
    assert tutorial.OUTPUT.sub("", page) == tutorial.page(BY_NAME[name]), remedy


def test_every_model_is_in_the_gallery():
    headings = re.findall(r"^## (\w+)", (DOCS / "gallery.md").read_text(encoding="utf-8"), re.M)
    assert sorted(headings) == sorted(uqzoo.models.__all__)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("mkdocs", reason="needs the dependency group docs")
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", folder]
    built = subprocess.run(command, cwd=DOCS.parent, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return folder


def test_the_site_builds_and_names_no_other_host_to_load_from(site):
    for page in site.rglob("*.html"):
        text = page.read_text(encoding="utf-8")
        assert not re.search(r'<(script|link|img)[^>]*(src|href)="(https?:)?//', text), page


def test_the_reference_shows_every_member_that_its_pages_list(site):
    for page in DOCS.glob("reference/*.md"):
        built = (site / f"reference/{page.stem}.html").read_text(encoding="utf-8")
        text = page.read_text(encoding="utf-8")
        for owner, members in re.findall(r"^::: (\S+)\n(?: .*\n)*? +members: \[(.*)\]", text, re.M):
            assert [m for m in members.split(", ") if f'id="{owner}.{m}"' not in built] == []


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_on_a_phone_the_site_fits_and_searches_offline(site):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800}, offline=True)
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        for name in ("gallery", "tutorials/first-answer", "reference/models"):
            page.goto((site / f"{name}.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= 390, name
        page.click("label.md-header__button[for=__search]")
        page.keyboard.type("rootogram")
        page.wait_for_selector(".md-search-result__link[href*=plot_rootogram]")
    assert [url for url in requested if url.startswith("http")] == []
