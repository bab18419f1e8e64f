"""A run with a formula, and the slopes by group that a run finds for itself."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import uqzoo
from uqzoo import InputError
from uqzoo.cli import main
from uqzoo.diagnostics import plot_term, plot_term_variances
from uqzoo.models import Additive
from uqzoo.validation.varying_slopes import slope_test
from uqzoo.workflow.job import Job, Modelling, Roles
from uqzoo.workflow.log import Log
from uqzoo.workflow.preparation import prepare

rng = np.random.default_rng(0)
subject = np.repeat(np.arange(20), 10)
table = pd.DataFrame({"day no": np.tile(np.arange(10.0), 20), "subject": subject + 100})
slopes = rng.normal(10, 6, 20)
table["y"] = rng.normal(250, 25, 20)[subject] + slopes[subject] * table["day no"]
table["y"] += rng.normal(0, 20, 200)
OPTIONS = {"target": "y", "effects": "subject", "models": "linear,additive", "noise": "gaussian"}
OPTIONS |= {"seed": 0, "cores": 1}
GROUP = "(day no | subject)"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("slopes")


@pytest.fixture(scope="module")
def result(folder):
    return uqzoo.run(table, out=folder, **OPTIONS)


def test_a_run_finds_slopes_by_group(result):
    assert result.answer.model == "additive"
    assert result.best.model.formula == "`day no` + s(.) + (`day no` | subject)"
    assert "slopes_modelled" in [finding.code for finding in result.findings]
    assert result.comparison["grade"].to_dict() == {"additive": "sound", "linear": "caution"}
    assert "slopes_differ" in [finding.code for finding in result.fits["linear"].health.findings]
    # In a balanced design, the subjects' own least-squares slopes are all that there is to know.
    own = np.polyfit(np.arange(10), table["y"].to_numpy().reshape(20, 10).T, 1)[0]
    slope = result.best.coefficients().loc["day no"]
    assert slope["mean"] == pytest.approx(own.mean(), abs=0.2)
    assert slope["sd"] == pytest.approx(own.std(ddof=1) / np.sqrt(20), rel=0.2)


def test_a_second_run_reuses_the_fit_with_slopes(result, folder, monkeypatch):
    monkeypatch.setattr(Additive, "fit", None)
    monkeypatch.setitem(vars(uqzoo), "report", lambda *_, **__: None)
    again = uqzoo.run(table, out=folder, **OPTIONS)
    assert again.best.model == result.best.model
    assert "slopes_modelled" in [finding.code for finding in again.findings]


def test_the_terms_add_up_and_a_new_group_has_its_slopes(result, folder):
    fit = result.best
    rows = pd.DataFrame({"day no": [0.0, 9.0, 9.0], "subject": [7, 7, 100]})
    parts = fit.decompose_terms(rows)
    assert np.allclose(parts["variance"].sum("term") + parts["shared"], parts["total"])
    assert np.allclose(parts["total"], fit.decompose(rows)["epistemic"], rtol=0.15)
    error = 4 * np.sqrt(parts["total"] * (1 / 2000 + 1 / 400))
    assert (abs(parts["mean"].sum("term") - fit.predict(rows).mean()) < error).all()
    first, last, known = parts["variance"].sel(term=GROUP).values
    assert last > 2 * first > known
    assert parts["shared"][2] < 0
    alone = fit.decompose_terms(rows[2:])
    assert np.allclose(alone["variance"], parts["variance"][2:], rtol=0.2)

    rows.to_csv(folder / "new.csv", index=False)
    line = f"predict {folder}/additive.nc {folder}/new.csv --by-term --out {folder}/terms.csv"
    assert main(line.split()) == 0
    written = pd.read_csv(folder / "terms.csv")
    assert np.allclose(written[f"term_var[{GROUP}]"], [first, last, known], rtol=1e-4)
    with pytest.raises(InputError, match="not a sum of terms"):
        result.fits["linear"].decompose_terms(rows)


def test_the_plots_show_the_terms(result, folder):
    axes = Figure().add_subplot()
    plot_term(result.best, GROUP, ax=axes)
    drawn = [np.polyfit(*line.get_data(), 1)[0] for line in axes.lines if line.get_lw() == 0.7]
    assert np.corrcoef(drawn, slopes)[0, 1] > 0.8
    assert np.mean(drawn) == pytest.approx(slopes.mean(), abs=1.5)
    labels = plot_term_variances(result.best).axes[0].get_yticklabels()
    assert {GROUP, "(shared)"} <= {label.get_text() for label in labels}
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert "Each subject" in page
    assert "could not be made" not in page


def prepared(frame, formula, **roles):
    job = Job(
        table=frame,
        out=None,
        roles=Roles("y", **roles),
        modelling=Modelling(["linear"], formula=formula),
    )
    log = Log()
    return prepare(job, log), [finding.code for finding in log.findings]


def test_a_formulas_columns_keep_their_roles():
    frame = table.assign(row_id=np.arange(200), code=subject % 3, visit=np.arange(200) % 2)
    formula = "row_id + C(code) + (1 | subject/visit)"
    ready, codes = prepared(frame, formula)
    additive, linear = (ready.entries[name].model for name in ("additive", "linear"))
    assert (additive.formula, additive.effects) == (formula, ())
    assert linear.effects == ("subject", ("subject", "visit"))
    assert ready.training.columns["row_id"]["role"] == "input"
    assert "identifier_left_out" not in codes


def test_a_formula_is_not_given_the_groups_that_a_run_finds():
    ready, codes = prepared(table, "s(.)")
    assert ready.entries["linear"].model.effects == ("subject",)
    assert ready.entries["additive"].model.formula == "s(.) - subject"
    assert "formula_lacks_effects" in codes


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({}, "target="),
        ({"formula": "y ~ subjet"}, "Did you mean 'subject'"),
        ({"formula": "y ~ subject", "target": "day no"}, "Keep one"),
        ({"formula": "y ~ __import__('os')"}, "run no code"),
        ({"target": "y", "noise_formula": "s(day)"}, "no column 'day'"),
    ],
)
def test_a_bad_formula_stops_the_run_at_once(options, says):
    with pytest.raises(InputError, match=says):
        uqzoo.run(table, **options)


def test_changing_noise_does_not_pass_for_slopes():
    rng = np.random.default_rng(1)
    chances = []
    for _ in range(60):
        x = rng.normal(size=200)
        noise = rng.standard_t(4, 200) * np.exp(0.5 * x + 0.5 * rng.normal(size=20)[subject])
        chances.append(slope_test(x, 3 * x + rng.normal(size=20)[subject] + noise, subject, [])[0])
    assert np.mean(np.array(chances) < 0.1) < 0.1 + 3 * np.sqrt(0.09 / 60)
