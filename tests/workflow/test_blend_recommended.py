"""A run whose answer is the blend."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

import uqzoo
from uqzoo.cli import main
from uqzoo.diagnostics.plots.chains import plot_pareto_k
from uqzoo.findings.sampling import saved_sampling_problem
from uqzoo.inference.convergence import Convergence
from uqzoo.models import Linear
from uqzoo.validation.bagged_stacking import bagged_stacking
from uqzoo.validation.holdout import held_out
from uqzoo.workflow.blending import blend_of
from uqzoo.workflow.planning import Planner
from uqzoo.workflow.scoring import Scoring

EXACT = {"method": "exact", "seed": 0}
RUN = {"target": "y", "models": ["linear", "polynomial"], "progress": False, **EXACT}


def two_kinds(rows, seed):
    """Most rows keep to a curve. The rest scatter about a line, and no input says which."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, rows)
    rest = np.where(rng.random(rows) < 0.8, rng.normal(x**2, 0.2), rng.normal(1 / 3, 0.5, rows))
    return pd.DataFrame({"x": x, "y": x + rest})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("blended")


@pytest.fixture(scope="module")
def result(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Planner, "has_plots", False)
        return uqzoo.run(two_kinds(300, 0), out=folder, **RUN)


def test_it_is_recommended_and_predicts_fresh_rows_better(result):
    assert result.answer.model == result.comparison.index[0] == "blend"
    assert result.best is result.blend is result.fits["blend"]
    assert list(result.fits) == list(pickle.loads(pickle.dumps(result.fits))) == RUN["models"]
    fresh = two_kinds(3000, 1)
    each = np.array([fit.predict(fresh).logpdf(fresh["y"]) for fit in result.fits.values()])
    found = result.predict(fresh).logpdf(fresh["y"])
    np.testing.assert_allclose(found, special.logsumexp(each.T, 1, result.blend.shares))
    assert found.mean() > each.mean(axis=1).max()


def test_its_score_and_its_checks_use_weights_from_other_rows(result):
    each = [held_out(fit) for fit in result.fits.values()]
    elpd = np.column_stack([held.elpd for held in each])
    weights = bagged_stacking(elpd).out_of_bag
    honest = special.logsumexp(elpd, 1, weights).sum()
    assert result.comparison["elpd"]["blend"] == pytest.approx(honest)
    assert result.best.loo().elpd_i.sum() == pytest.approx(honest)
    assert honest < special.logsumexp(elpd, 1, result.blend.shares).sum()
    y = each[0].y.to_numpy()
    pit = (np.column_stack([held.predictive.cdf(y) for held in each]) * weights).sum(axis=1)
    np.testing.assert_allclose(held_out(result.best).predictive.cdf(y), pit)


def test_the_folder_and_the_commands_agree(result, folder, tmp_path, capsys):
    assert pd.read_csv(folder / "comparison.csv")["model"][0] == "blend"
    page = (folder / "report.html").read_text("utf-8")
    assert result.answer.sentences[1].startswith("The blend mixes")
    assert result.answer.sentences[1] in page
    assert "could not be" not in page
    main(["compare", str(folder), "--json"])
    again = json.loads(capsys.readouterr().out)
    assert again["best"] == "blend"
    assert again["answer"]["sentences"] == result.answer.sentences
    assert again["comparison"][0]["elpd"] == pytest.approx(result.comparison["elpd"]["blend"])
    assert uqzoo.load(folder / "blend.nc").loo().elpd == pytest.approx(result.best.loo().elpd)
    new = two_kinds(5, 2)
    new.to_csv(tmp_path / "new.csv", index=False)
    main(f"predict {folder}/blend.nc {tmp_path}/new.csv --out {tmp_path}/p.csv --json".split())
    assert json.loads(capsys.readouterr().out)["grade"] == result.answer.grade
    written = pd.read_csv(tmp_path / "p.csv")["mean"]
    np.testing.assert_allclose(written, result.predict(new).mean(), rtol=1e-5)


def test_it_serves_as_a_fit_or_names_the_member_that_does(result):
    best = result.best
    assert len(best.suggest(two_kinds(20, 3)[["x"]], 2)) == 2
    assert best.sensitivity()["important"]["x"]
    with pytest.raises(AttributeError, match=r"\.fits\['polynomial'\]\.idata"):
        _ = uqzoo.blend(result.fits, [1, 3]).idata


def test_what_only_one_model_has_is_the_best_single_models(result, folder):
    single = result.fits[uqzoo.compare(result.fits).attrs["best"]]
    for best in (result.best, uqzoo.load(folder / "blend.nc")):
        for table in ("summary", "coefficients"):
            with pytest.warns(uqzoo.TrustWarning, match=f"no {table} of its own"):
                found = getattr(best, table)()
            pd.testing.assert_frame_equal(found, getattr(single, table)())
    with pytest.warns(uqzoo.TrustWarning, match="no idata of its own"):
        assert result.best.idata is single.idata
    with pytest.warns(uqzoo.TrustWarning, match="no Pareto k of its own"):
        plot_pareto_k(result.best)
    with pytest.warns(uqzoo.TrustWarning, match="no posterior of its own"):
        again = uqzoo.blend({"best": result.best, "line": result.fits["linear"]}, [1, 1])
    assert again.fits["best"] is single


def test_folds_that_would_choose_other_weights_score_its_own():
    """One member knows each group's level, which is no help in a new group."""
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(12), 8)
    X = pd.DataFrame(np.eye(12)[group][:, 1:]).add_prefix("is").assign(x=rng.normal(size=96))
    y = 0.6 * X["x"] + rng.normal(size=12)[group] + rng.normal(0, 0.3, 96)
    tables = {"levels": X.drop(columns="x"), "slope": X[["x"]]}
    fits = {name: Linear().fit(table, y, **EXACT) for name, table in tables.items()}
    mixture = uqzoo.blend(fits, "bagged")
    assert 0 < mixture.weights["slope"] < 0.5
    elpd = np.column_stack([held_out(fit, groups=group, folds=3).elpd for fit in fits.values()])
    assert bagged_stacking(elpd, group).weights[1] > 0.5
    own = special.logsumexp(elpd, 1, mixture.shares)
    held = held_out(mixture, groups=group, folds=3)
    np.testing.assert_allclose(held.elpd, own)
    assert "blend_optimism" in [finding.code for finding in held.findings]


def test_a_grade_from_test_rows_is_saved_with_it(result, tmp_path):
    moved = two_kinds(200, 4)
    moved["y"] += 1.5
    with pytest.warns(uqzoo.TrustWarning):
        found = uqzoo.run(two_kinds(300, 0), test=moved, **RUN)
    np.testing.assert_array_equal(found.blend.shares, result.blend.shares)
    found.blend.save(tmp_path / "blend.nc")
    table = uqzoo.compare(found.blend, test=(moved, moved["y"]))
    reasons = uqzoo.load(tmp_path / "blend.nc").health.reasons
    assert list(reasons) == table.attrs["reasons"]["Blend"] != list(result.blend.health.reasons)


def test_a_member_whose_sampling_failed_gets_no_weight_beside_a_sound_one():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(150, 2)), columns=["a", "b"])
    y = X["a"] + X["b"] + rng.normal(size=150)
    fits = {name: Linear().fit(X[[name]], y, **EXACT) for name in X}
    both = {**fits, "blend": uqzoo.blend(fits, "bagged")}
    assert uqzoo.compare(both).attrs["best"] == "blend"

    failed = Convergence(sampling_findings=(saved_sampling_problem("The chains differ."),))
    shaky = replace(fits["b"].posterior, convergence=failed)
    fits["b"] = replace(fits["b"], posterior=shaky)
    with pytest.warns(uqzoo.TrustWarning, match="unreliable score for 'b'"):
        both = {**fits, "blend": uqzoo.blend(fits, "bagged")}
    assert uqzoo.compare(both).attrs["best"] == "a"
    mixture = blend_of(fits, uqzoo.compare(fits), [], Scoring())
    assert mixture.weights["b"] == 0
    assert [finding.code for finding in mixture.findings] == ["doubtful_members"]


def test_classes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    y = np.where(X["a"] + X["b"] + rng.logistic(0, 1, 200) > 0, "yes", "no")
    fits = {name: Linear().fit(X[[name]], y, method="laplace", seed=0) for name in X}
    mixture = uqzoo.blend(fits, "bagged")
    answer = uqzoo.answer({**fits, "blend": mixture})
    assert answer.model == "blend"
    assert sorted(answer.important) == [["a"], ["b"]]
    held = held_out(mixture)
    np.testing.assert_allclose(held.predictive.logpdf(y), held.elpd, atol=0.02)
