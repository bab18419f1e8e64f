"""The answer, its tables and its plots agree with each other, and with a known truth."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

import uqzoo
from uqzoo.cli import main
from uqzoo.models import MLE, Linear, Polynomial

EXACT = {"method": "exact", "seed": 0}
#: The mean and the sd of |N(0, 1)|.
MISS = (2 / np.pi) ** 0.5
MISS_SD = (1 - 2 / np.pi) ** 0.5


def normal_inputs(rng, rows, names="ab"):
    return pd.DataFrame(rng.normal(size=(rows, len(names))), columns=[*names])


def text_of(markup):
    return " ".join(html.unescape(re.sub(r'src="[^"]*"|<.*?>', " ", markup, flags=re.S)).split())


def part(page, anchor, end="</section>"):
    return re.search(f'id="{anchor}"[^>]*>(.*?){end}', page, re.S)[1]


def table_in(page, title):
    """A table's cells, and its caption."""
    figure = re.search(f"<h4>{title}</h4>(.*?)</figure>", page, re.S)[1]
    header, *rows = (
        [text_of(cell) for cell in re.findall("<t[hd][^>]*>(.*?)</t[hd]>", row)]
        for row in re.findall("<tr.*?</tr>", figure, re.S)
    )
    cells = pd.DataFrame(rows, columns=header).set_index(header[0])
    return cells.rename(lambda name: name.removesuffix(" †")), text_of(figure.split("</table>")[1])


# Effect plots


def effect_band(fit, column):
    axes = uqzoo.diagnostics.plot_input_effect(fit, column).axes[0]
    points = np.vstack([path.vertices for path in axes.collections[0].get_paths()])
    return pd.DataFrame(points).groupby(0)[1].agg(["min", "max"])


@pytest.mark.parametrize(("rows", "correlation"), [(1000, 0.0), (300, 0.7)])
def test_effect_bands_hold_the_true_accumulated_effect(rows, correlation):
    held = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = normal_inputs(rng, rows).assign(g=rng.choice(["p", "q"], rows))
        X["b"] = correlation * X["a"] + (1 - correlation**2) ** 0.5 * X["b"]
        y = 0.3 * X["a"] + 2 * X["b"] * (X["a"] + (X["g"] == "q")) + rng.normal(size=rows)
        band = effect_band(Polynomial(2).fit(X, y, **EXACT), "a")
        a = band.index.to_numpy()
        truth = 0.3 * a + correlation * a**2
        truth -= truth.mean()
        held.append(np.mean((band["min"] <= truth) & (truth <= band["max"])))
    assert np.mean(held) > 0.9 - 3 * 0.3 / 10**0.5


def test_a_levels_effect_is_averaged_over_many_rows():
    rng = np.random.default_rng(0)
    X = normal_inputs(rng, 800).assign(g=np.resize(["p", "p", "q"], 800))
    y = (0.5 + 2 * X["b"]) * (X["g"] == "q") + rng.normal(0, 0.1, 800)
    low, high = 2 * effect_band(Polynomial(2).fit(X, y, **EXACT), "g").iloc[1]
    error = 2 / 800**0.5  # that of the mean of 2b
    assert (low + high) / 2 == pytest.approx(0.5, abs=4 * error)
    assert high - low == pytest.approx(2 * 1.645 * error, rel=0.2)


# The gain and the error


@pytest.mark.parametrize(
    ("share", "side", "scatter"), [(0.7, "right", 0), (0.5, "right", 0), (0.6, "left", 25)]
)
def test_censored_rows_hide_neither_an_input_nor_the_error(share, side, scatter):
    rng = np.random.default_rng(0)
    X = normal_inputs(rng, 400, ["x", "idle"])
    y = 200 + 20 * X["x"] + rng.normal(0, 20, 400)
    limit = y.quantile(1 - share if side == "right" else share) + rng.normal(0, scatter, 400)
    X["beyond"] = y > limit if side == "right" else y < limit
    model = MLE(censored_column="beyond", censoring=side)
    fit = model.fit(X, y.where(~X["beyond"], limit), seed=0, draws=100)
    found = uqzoo.answer(fit)
    assert (found.gained, found.important) == (True, [["x"]])
    error = MISS_SD / MISS / (400 * (1 - share)) ** 0.5
    assert found.error == pytest.approx(20 * MISS, rel=3 * error)
    assert found.baseline_error == pytest.approx(20 * 2**0.5 * MISS, rel=3 * error)
    assert uqzoo.calibration(fit).scores["rmse"] == pytest.approx(20, rel=3 * error)


def test_a_gain_is_seen_in_counts_that_are_mostly_zero():
    rng = np.random.default_rng(0)
    X = normal_inputs(rng, 1500)
    y = rng.poisson(np.exp(X["a"] - 2))
    fit = MLE(noise="poisson").fit(X[:300], y[:300], seed=0, draws=100)
    found = uqzoo.answer(fit, test=(X[300:], y[300:]))
    assert (found.gained, found.important) == (True, [["a"]])


@pytest.mark.parametrize("kind", ["exposure", "bounds", "limits"])
def test_what_describes_the_target_is_no_gain(kind):
    rng = np.random.default_rng(0)
    X = normal_inputs(rng, 300)
    size = np.exp(rng.normal(0, 1.5, 300))
    y = rng.normal(size=300)
    model, X, y = {
        "exposure": (
            MLE(noise="poisson", exposure_column="s"),
            X.assign(s=size),
            rng.poisson(size),
        ),
        "bounds": (MLE(bounds=(0, None)), X, y.clip(0)),
        "limits": (
            MLE(censored_column="s", censoring="right"),
            X.assign(s=y > np.log(size)),
            np.minimum(y, np.log(size)),
        ),
    }[kind]
    found = uqzoo.answer(model.fit(X, y, seed=0, draws=100))
    assert (found.gained, found.important) == (False, [])
    assert found.baseline_score == pytest.approx(found.score, rel=0.02)


def test_the_baseline_knows_only_the_past():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"t": np.arange(120.0)})
    y = X["t"].to_numpy() // 30 * 0.2 + rng.normal(size=120)
    found = uqzoo.answer(Linear().fit(X, y, **EXACT), time="t", folds=3)
    assert found.baseline == "predicting the average"
    scores = [
        np.abs(y[:start] - value).mean() - np.abs(y[:start] - y[:start, None]).mean() / 2
        for start in (30, 60, 90)
        for value in y[start : start + 30]
    ]
    assert found.baseline_score == pytest.approx(np.mean(scores), rel=0.01)


# The important inputs


def test_the_inputs_are_named_in_the_order_of_their_worth():
    """`rare` is not zero in five rows, so its worth is large, and its interval wide."""
    rng = np.random.default_rng(0)
    X = normal_inputs(rng, 300, ["weak", "idle"]).assign(rare=np.arange(300) % 60 == 0)
    y = 100 * X["rare"] * rng.normal(1, 0.001, 300) + X["weak"] + rng.normal(0, 0.3, 300)
    fit = MLE().fit(X, y, seed=0)
    table = fit.sensitivity()
    assert list(table.index) == ["rare", "weak", "idle"]
    assert list(table["important"]) == [True, True, False]
    assert "It relies most on rare, then on weak." in uqzoo.answer(fit).sentences


@pytest.mark.parametrize("how", [{}, {"time": "x", "folds": 2}], ids=["rows", "time"])
def test_a_lone_input_that_carries_the_gain_matters(how):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"x": rng.uniform(size=60 if how else 10)})
        fit = MLE().fit(X, X["x"] + rng.normal(0, 0.1, len(X)), seed=0)
        found = uqzoo.answer(fit, **how)
        assert bool(found.important) == fit.sensitivity(**how)["important"]["x"]
        assert found.important or not found.gained


# Rare classes


@pytest.mark.parametrize("shares", [(0.96, 0.04), (0.5, 0.44, 0.06)])
def test_a_rare_class_has_its_recall_and_precision(shares):
    rng = np.random.default_rng(0)
    codes = rng.choice(len(shares), 600, p=shares)
    X = normal_inputs(rng, 600).add(2.5 * (codes == len(shares) - 1), axis=0)
    y = np.where(codes == len(shares) - 1, "fraud", np.where(codes, "other", "usual"))
    fit = MLE().fit(X[:400], y[:400], seed=0)
    found = uqzoo.answer(fit, test=(X[400:], y[400:]))
    called = fit.predict(X[400:]).mode() == "fraud"
    assert f"recall {recall_score(y[400:] == 'fraud', called):.0%}" in str(found)
    assert f"precision {precision_score(y[400:] == 'fraud', called):.0%}" in str(found)
    assert list(found.rare_classes) == ["fraud"]


# Sorted tables


def is_called_correlated(X, y):
    return "errors are correlated" in " ".join(Linear().fit(X, y, **EXACT).health.reasons)


@pytest.mark.parametrize(
    ("by", "ascending"), [(["y"], True), (["y"], False), (["kind", "y"], True)]
)
def test_sorting_by_the_target_is_no_sign_of_dependence(by, ascending):
    rng = np.random.default_rng(0)
    X = normal_inputs(rng, 300).assign(dose=rng.integers(6, size=300))
    X["kind"] = rng.choice([*"pqrs"], 300)
    table = X.assign(y=0.3 * X["a"] + rng.normal(size=300))
    table = table.sort_values(by, ascending=ascending, ignore_index=True)
    assert not is_called_correlated(table.drop(columns="y"), table["y"])


def test_true_dependence_is_found_though_the_target_is_in_order():
    rng = np.random.default_rng(0)
    times = pd.DataFrame({"t": np.sort(rng.uniform(size=300))})
    assert is_called_correlated(times, rng.exponential(size=300).cumsum())
    X = normal_inputs(rng, 300)
    by_site = rng.normal(0, 1, (15, 1)) + np.sort(rng.normal(size=(15, 20)))
    assert is_called_correlated(X, by_site.ravel())
    assert is_called_correlated(X, X["a"] + np.convolve(rng.normal(size=304), np.ones(5), "valid"))


# The page


def test_each_badge_is_one_models_and_the_first_screen_names_the_flagged(tmp_path, no_plots):
    rng = np.random.default_rng(0)
    X = normal_inputs(rng, 40, "abcdefghijklmn")
    y = 3 * X["a"] + 0.25 * X.iloc[:, 1:].sum(axis=1) + rng.normal(size=40)
    fits = {"few": MLE().fit(X[["a"]], y, seed=0), "many": MLE().fit(X, y, seed=0)}
    table = uqzoo.compare(fits)
    assert table["tied"].all()
    assert table["grade"].to_dict() == {"few": "sound", "many": "caution"}
    page = uqzoo.report(fits, tmp_path / "r.html", failures={"gp": "No memory."}).read_text("utf-8")
    badges = re.findall('class="badge[^>]*>(.*?)<', part(page, "best", 'id="noise"'))
    assert sorted(badges) == ["few: sound", "many: caution"]
    assert "many (caution)" in text_of(part(page, "first"))
    assert "failed for gp" in text_of(part(page, "first"))


def test_a_prior_conflict_is_on_the_first_screen(tmp_path, no_plots):
    rng = np.random.default_rng(0)
    X = normal_inputs(rng, 60, "a")
    y = 2 * X["a"] + rng.normal(size=60)
    fit = Linear(prior_mean=[0, 0], prior_cov=0.03 * np.eye(2)).fit(X, y, seed=0)
    page = uqzoo.report(fit, tmp_path / "r.html").read_text("utf-8")
    assert "may conflict over" in text_of(part(page, "model-1"))
    assert "may conflict over" in text_of(part(page, "first"))
    assert "It passed its checks" not in page
    assert "No check found a fault" not in page


@pytest.mark.parametrize(
    ("model", "other", "statistic"),
    [(Linear(), "Parameters", "mean"), (MLE(), "The estimate", "estimate")],
)
def test_a_coefficient_is_the_same_in_both_tables(model, other, statistic, tmp_path, no_plots):
    rng = np.random.default_rng(0)
    doses = pd.Categorical(np.resize(["high", "low"], 80), ["low", "high"])
    X = normal_inputs(rng, 80).assign(dose=doses)
    fit = model.fit(X, X["a"] + (X["dose"] == "low") + rng.normal(size=80), **EXACT)
    page = uqzoo.report({"line": fit}, tmp_path / "r.html").read_text("utf-8")
    slopes, caption = table_in(page, "The coefficients of line")
    assert "baseline level is 'low' for dose" in caption
    parameters = table_in(page, other)[0].rename(lambda name: re.sub(r"^w\[(.*)\]$", r"\1", name))
    assert list(slopes[statistic]) == list(parameters[statistic][slopes.index])


def test_the_table_of_coefficients_says_how_far_they_are_shrunk(tmp_path, no_plots):
    rng = np.random.default_rng(0)
    X = normal_inputs(rng, 20, [f"x{k}" for k in range(40)])
    fit = Linear().fit(X, X["x0"] + rng.normal(size=20), **EXACT)
    page = uqzoo.report({"line": fit}, tmp_path / "r.html").read_text("utf-8")
    shares = table_in(page, "The coefficients of line")[0]["shrunk by"].str.rstrip("%").astype(int)
    assert shares.mean() > 50  # 20 rows can tell at most half of 40 coefficients


def test_a_fit_with_no_inputs_has_an_answer_and_a_report(tmp_path):
    y = np.random.default_rng(0).normal(size=40)
    fit = Linear().fit(pd.DataFrame({"same": np.ones(40)}), y, **EXACT)
    assert not uqzoo.answer(fit).gained
    assert "could not be" not in uqzoo.report(fit, tmp_path / "r.html").read_text("utf-8")


def test_every_command_gives_the_saved_blends_weights(tmp_path, capsys, no_plots):
    """The training rows favour the curve, and the test rows the line."""
    rng = np.random.default_rng(0)
    for name, bend in (("train", 1.0), ("test", 0.0)):
        x = rng.uniform(-1, 1, 80)
        rows = pd.DataFrame({"x": x, "y": x + bend * (x**2 - 1 / 3) + rng.normal(0, 0.2, 80)})
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    out = tmp_path / "out"
    run = f"run {tmp_path}/train.csv --target y --test {tmp_path}/test.csv --out {out}"
    commands = [
        f"{run} --models linear,polynomial --method exact --seed 0",
        f"compare {out} --out {tmp_path}/again.csv",
        f"report {out} --out {tmp_path}/again.html",
    ]
    shown = []
    for command in commands:
        main([*command.split(), "--json"])
        rows = json.loads(capsys.readouterr().out)["comparison"]
        shown.append({row["model"]: row["weight"] for row in rows})
    for path in (out / "comparison.csv", tmp_path / "again.csv"):
        shown.append(pd.read_csv(path, index_col="model")["weight"].to_dict())
    for path in (out / "report.html", tmp_path / "again.html"):
        cells = table_in(path.read_text("utf-8"), "Predicting held-out rows")[0]
        shown.append(cells["weight"].astype(float).to_dict())
    main(["compare", str(out)])
    lines = re.findall(r"(linear|polynomial) .* (\d\.\d\d) +test rows", capsys.readouterr().out)
    shown.append({name: float(weight) for name, weight in lines})
    saved = uqzoo.load(out / "blend.nc").weights.to_dict()
    assert saved["polynomial"] > 0.9
    assert shown == [pytest.approx(saved, abs=0.005)] * len(shown)
