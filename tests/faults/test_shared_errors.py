"""Rows that share an error, totals by group, and conformal intervals for each kind of row."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import uqzoo
from uqzoo.cli import main
from uqzoo.models import MLE, Linear

QUICK = {"target": "y", "models": "linear", "seed": 0, "refits": 0, "progress": False}
EXACT = {"method": "exact", "seed": 0}
#: A line is rightly cautioned where it cannot follow a column.
LINE_MISFITS = pytest.mark.filterwarnings("ignore:linear. :uqzoo.TrustWarning")


def stores(rng, effects, rows, noise=10.0):
    """`rows` rows for each of the `effects`, whose groups are numbered from 1."""
    store = np.repeat(np.arange(len(effects)), rows)
    x = rng.normal(size=len(store))
    y = 100 + 8 * x + effects[store] + rng.normal(0, noise, len(store))
    return pd.DataFrame({"store": store + 1, "x": x, "y": y}).sample(frac=1, random_state=rng)


def totals(fit, rows, by, folder, code=0):
    fit.save(folder / "fit.nc")
    rows.to_csv(folder / "new.csv", index=False)
    line = f"predict {folder}/fit.nc {folder}/new.csv --total-by {by} --out {folder}/t.csv -q"
    assert main(line.split()) == code
    return None if code else pd.read_csv(folder / "t.csv", index_col=by)


def assert_totals_cover(found, rows, by):
    truth = rows.groupby(by)["y"].sum()[found.index]
    covered = truth.between(found["total_lower"], found["total_upper"])
    assert covered.sum() >= stats.binom.ppf(0.001, len(covered), 0.9)


@pytest.fixture
def run(tmp_path, bare_runs):
    """Runs one model from the command line, without drawing the report, and gives its fit."""

    def run(table, model="linear", flags=""):
        table.to_csv(tmp_path / "train.csv", index=False)
        line = f"run {tmp_path}/train.csv --target y --models {model} --seed 0 --refits 0 {flags}"
        assert main([*line.split(), "--out", str(tmp_path / "out")]) == 0
        return uqzoo.load(tmp_path / "out" / f"{model}.nc")

    return run


@pytest.mark.parametrize(("column", "count"), [("store_id", 40), ("loc", 12)])
def test_groups_that_share_an_error_get_an_effect(column, count, run, tmp_path, capsys):
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 5, count)
    table, new = (
        stores(rng, effects, 1000 // count).rename(columns={"store": column}) for _ in range(2)
    )
    fit = run(table)
    said = "".join(capsys.readouterr())
    assert_totals_cover(totals(fit, new, column, tmp_path), new, column)
    assert list(fit.model.effects) == [column]
    assert f"same {column!r} share an error" in said
    assert "Left out" not in said


@pytest.mark.parametrize("options", [{"flags": "--method exact"}, {"model": "mle"}])
def test_a_model_without_effects_takes_such_groups_as_labels(options, run, tmp_path):
    rng = np.random.default_rng(1)
    effects = rng.normal(0, 8, 15)
    table, new = (stores(rng, effects, 20).rename(columns={"store": "ClinicID"}) for _ in range(2))
    fit = run(table, **options)
    assert_totals_cover(totals(fit, new, "ClinicID", tmp_path), new, "ClinicID")


@LINE_MISFITS
@pytest.mark.parametrize(
    "response", [np.sin, np.log, np.exp, lambda d: d > 3, lambda d: d == 0.5, lambda d: 0 * d]
)
def test_a_dose_stays_a_quantity_and_an_idle_identifier_stays_out(response):
    rng = np.random.default_rng(2)
    table = stores(rng, 30.0 * response(np.arange(1, 13) / 2), 25).rename(columns={"store": "dose"})
    table["batch_id"] = rng.integers(20, size=len(table))
    result = uqzoo.run(table, **QUICK, method="exact")
    assert list(result.fits["linear"].X.dtypes.items()) == [("dose", float), ("x", float)]


@LINE_MISFITS
def test_the_users_roles_stand():
    rng = np.random.default_rng(3)
    table = stores(rng, rng.normal(0, 10, 12), 20)
    off = uqzoo.run(table, **QUICK, method="exact", effects="none")
    with pytest.warns(uqzoo.TrustWarning, match="same 'store' share an error"):
        listed = uqzoo.run(table, **QUICK, method="exact", features=["x", "store"])
    assert off.fits["linear"].X["store"].dtype == listed.fits["linear"].X["store"].dtype == float


def labelled(rows, prefix):
    return rows.assign(store=prefix + rows["store"].astype(str))


@pytest.mark.parametrize("gaps", [False, True])
def test_the_rows_of_an_unknown_level_share_it(gaps, tmp_path):
    rng = np.random.default_rng(4)
    effects = rng.normal(0, 10, 15)
    table = labelled(stores(rng, effects, 20, noise=2.0), "s")
    table.loc[(table["store"] == "s1") & gaps, "store"] = None
    fit = Linear().fit(table[["store", "x"]], table["y"], fill_missing=True, **EXACT)
    # One group is drawn in several pieces, which must agree on its level.
    new = pd.DataFrame({"store": ["a"] * 50 + ["b"] * 1100, "x": 0.0})
    half = stats.t.ppf(0.95, 14) * effects.std(ddof=1) * np.sqrt(1 + 1 / 15)

    found = totals(fit, new, "store", tmp_path)
    # Of 2,000 draws, a width has an error of 2.5%. The levels' own estimates add 1.5%.
    np.testing.assert_allclose((found["mean_upper"] - found["mean_lower"]) / 2, half, rtol=0.1)
    some = new[48:52]
    for draws in (
        fit.function_draws(some, 2000, seed=0),
        fit.predict(some).rvs(2000, seed=0, joint=True),
    ):
        correlations = np.corrcoef(draws.T)
        assert min(correlations[0, 1], correlations[2, 3]) > 0.9
        assert correlations[1, 2] == pytest.approx(1 / 16, abs=0.1)


def test_the_rows_of_an_unknown_level_share_their_odds():
    rng = np.random.default_rng(5)
    table = labelled(stores(rng, rng.normal(0, 10, 12), 40), "s")
    fit = MLE().fit(table[["store", "x"]], table["y"] > 100, fill_missing=True, seed=0)
    draws = fit.predict(pd.DataFrame({"store": "new", "x": np.zeros(200)})).rvs(
        1000, seed=0, joint=True
    )
    rates = (table["y"] > 100).groupby(table["store"]).mean()
    assert draws.mean(axis=1).std() > 0.8 * rates.std()


def coverage(found, rows):
    return rows["y"].between(found.lower, found.upper).to_numpy()


@pytest.mark.parametrize("effects", [["store"], []])
def test_conformal_intervals_cover_new_groups(effects):
    rng = np.random.default_rng(6)
    # Evenly spread effects leave the training groups no luck of their own.
    spread = 10 * stats.norm.ppf((np.arange(40) + 0.5) / 40)
    table = labelled(stores(rng, spread, 5, noise=2.0), "s")
    options = {"seed": 0, "chains": 2, "draws": 400} if effects else EXACT
    fit = Linear(effects=effects).fit(
        table[["store", "x"]], table["y"], fill_missing=True, **options
    )
    new = pd.concat(
        [
            labelled(
                stores(rng, 10 * stats.norm.ppf((np.arange(200) + 0.5) / 200), 1, noise=2.0), "new"
            ),
            labelled(stores(rng, spread, 3, noise=2.0), "s"),
        ]
    )
    found = fit.conformal(new, 0.9, folds=3)
    covered, widths = coverage(found, new), found.upper - found.lower
    assert 0.85 < covered[:200].mean() < 0.96
    assert covered[200:].sum() >= stats.binom.ppf(0.001, 120, 0.9)
    assert widths[200:].mean() < widths[:200].mean() / 3
    assert found.least_coverage < 0.8


def test_too_few_groups_bound_no_new_one():
    rng = np.random.default_rng(7)
    table = labelled(stores(rng, rng.normal(0, 10, 5), 20), "s")
    fit = Linear().fit(table[["store", "x"]], table["y"], fill_missing=True, **EXACT)
    with pytest.warns(uqzoo.TrustWarning, match="needs 9 groups, and training had 5"):
        found = fit.conformal(pd.DataFrame({"store": ["s1", "new"], "x": 0.0}))
    assert np.isfinite(found.upper).tolist() == [True, False]


def test_conformal_intervals_follow_the_cells_that_a_row_lacks(tmp_path):
    rng = np.random.default_rng(8)
    rows = pd.DataFrame(rng.normal(size=(1006, 3)), columns=[*"abc"])
    rows["y"] = rows @ [4.0, 2.0, 0.0] + rng.normal(size=1006)
    table, new = rows[:1000], rows[1000:].copy()
    Linear().fit(table[[*"abc"]], table["y"], fill_missing=True, **EXACT).save(tmp_path / "f.nc")
    lacking = np.resize([*"abc"], len(new))
    for name in "abc":
        new.loc[lacking == name, name] = np.nan
    new.to_csv(tmp_path / "new.csv", index=False)
    line = f"predict {tmp_path}/f.nc {tmp_path}/new.csv --conformal --out {tmp_path}/p.csv -q"
    assert main(line.split()) == 0
    found = pd.read_csv(tmp_path / "p.csv")
    halves = (found["conformal_upper"] - found["conformal_lower"]).groupby(lacking).mean() / 2
    # This quantile of 900 residuals has an error of 3%.
    np.testing.assert_allclose(halves, stats.norm.ppf(0.95) * np.sqrt([17, 5, 1]), rtol=0.1)


def claims(rng, noise, rows=300):
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": 1000 * np.exp(0.2 * x) * noise(rows), "all": "all"})


def test_totals_that_a_log_would_bias_are_refused_and_the_remedy_works(tmp_path, capsys):
    rng = np.random.default_rng(9)
    table, new = (claims(rng, lambda n: rng.exponential(size=n)) for _ in range(2))
    logged = Linear(transform="log").fit(table[["x"]], table["y"], **EXACT)
    totals(logged, new, "all", tmp_path, code=2)
    assert "--noise gaussian" in capsys.readouterr().err
    with pytest.raises(uqzoo.InputError, match="too high"):
        logged.predict(new).rvs(10, joint=True)
    assert logged.predict(new).log_scale().rvs(10, joint=True).shape == (10, 300)

    found = totals(Linear().fit(table[["x"]], table["y"], **EXACT), new, "all", tmp_path)
    assert found["mean"].item() == pytest.approx(1000 * np.exp(0.02), rel=3.3 / np.sqrt(300))


def test_totals_are_refused_where_a_count_varies_more_than_its_model_allows():
    rng = np.random.default_rng(10)
    X = pd.DataFrame({"x": rng.normal(size=200)})
    fit = MLE(noise="poisson").fit(X, rng.negative_binomial(2, 0.2, 200), seed=0)
    with pytest.raises(uqzoo.InputError, match="negative_binomial"):
        fit.predict(X).rvs(10, joint=True)


def test_lognormal_rows_keep_their_totals():
    rng = np.random.default_rng(11)
    table = claims(rng, lambda n: rng.lognormal(size=n))
    fit = Linear(transform="log").fit(table[["x"]], table["y"], **EXACT)
    means = fit.predict(table).rvs(1000, seed=0, joint=True).mean(axis=1)
    # The log of an estimated mean has the variance (1 + 1 / 2) / 300.
    assert np.log(np.median(means) / 1000) == pytest.approx(0.52, abs=3.3 * np.sqrt(1.5 / 300))


def test_a_table_with_no_inputs_gets_its_mean():
    y = np.random.default_rng(12).normal(size=60)
    options = QUICK | {"models": ["linear", "mle"], "method": "exact"}
    result = uqzoo.run(pd.DataFrame({"id": np.arange(60), "y": y}), **options)
    assert result.failures == {}
    assert result.blend.predict(pd.DataFrame({"id": [0]})).mean() == pytest.approx(y.mean())
