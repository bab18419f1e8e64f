"""Effects, gaps and totals from the command line."""

import numpy as np
import pandas as pd
import pytest

import uqzoo
from uqzoo.cli import main
from uqzoo.workflow import totals

RUN = "--target y --models linear --seed 0 --refits 0"


def table(sites, rows, seed=0):
    rng = np.random.default_rng(seed)
    site, x = rng.integers(sites, size=rows), rng.normal(size=rows)
    y = x + np.random.default_rng(9).normal(size=1000)[site] + rng.normal(0, 0.5, rows)
    return pd.DataFrame({"station": [f"s{k}" for k in site], "x": x, "y": y})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run with 110 stations, gaps in x, and a row with no target."""
    folder, rows = tmp_path_factory.mktemp("groups"), table(110, 900)
    rows.loc[:19, "x"], rows.loc[20, "y"] = np.nan, np.nan
    rows.to_csv(folder / "train.csv", index=False)
    new = table(120, 60, seed=1)
    new.loc[0, "x"], new["day"] = np.nan, np.resize(["mon", "tue", "wed"], 60)
    new.to_csv(folder / "new.csv", index=False)
    assert (
        main(f"run {folder}/train.csv {RUN} --test {folder}/new.csv --out {folder} -q".split()) == 0
    )
    return folder


def test_a_run_fills_gaps_and_pools_a_column_of_many_labels(folder, call):
    result = call(f"run {folder}/train.csv {RUN} --test {folder}/new.csv --out {folder}")
    notes = " ".join(result["notes"])
    assert result["rows"] == 899
    assert result["reused"] == ["linear"]
    assert result["columns"]["station"]["role"] == "effect"
    assert "20 in 'x'" in notes
    assert "The score is for" in notes
    assert "Left out 1 row with no 'y': row 22." in result["warnings"]
    page = (folder / "report.html").read_text()
    assert "The most unusual levels of station" in page
    assert "could not be made" not in page


def test_predictions_flag_filled_cells_and_new_groups(folder, call):
    call(f"predict {folder}/linear.nc {folder}/new.csv --out {folder}/p.csv")
    new, found = pd.read_csv(folder / "new.csv"), pd.read_csv(folder / "p.csv")
    assert found["filled"].tolist() == new["x"].isna().tolist()
    assert found["new_group"].tolist() == (new["station"].str[1:].astype(int) >= 110).tolist()
    assert ((found["var_new_groups"] > 0.5) == found["new_group"]).all()


@pytest.mark.parametrize("batch", [500, 7])
def test_totals_are_those_of_joint_draws_however_the_rows_are_cut(folder, call, monkeypatch, batch):
    monkeypatch.setattr(totals, "_BATCH", batch)
    monkeypatch.setattr(totals, "_WAITING", 5 * batch)
    new = pd.read_csv(folder / "new.csv")
    new.loc[new["day"] == "wed", "station"] = "elsewhere"
    new.to_csv(folder / "days.csv", index=False)
    call(f"predict {folder}/linear.nc {folder}/days.csv --total-by day --out {folder}/t.csv")
    found = pd.read_csv(folder / "t.csv", index_col="day")
    draws = uqzoo.load(folder / "linear.nc").predict(new).rvs(8000, seed=1, joint=True)
    assert found["rows"].to_dict() == {"mon": 20, "tue": 20, "wed": 20}
    for day, row in found.iterrows():
        sums = draws[:, new["day"] == day].sum(axis=1)
        expected = [sums.mean(), *np.quantile(sums, [0.05, 0.95])]
        # A 5% quantile of 2,000 draws has a standard error of 0.047 sd.
        np.testing.assert_allclose(
            row[["total", "total_lower", "total_upper"]].astype(float),
            expected,
            atol=0.22 * sums.std(),
        )
        assert row["mean_upper"] == pytest.approx(row["total_upper"] / 20)
    widths = found["total_upper"] - found["total_lower"]
    assert widths["wed"] > 3 * widths["mon"]


def test_a_run_finds_an_effect_and_takes_one_with_places(tmp_path, call):
    rows = table(8, 80).assign(lon=np.resize([179.0, -179.0, 178.0], 80), lat=np.arange(80) % 7)
    rows.assign(station=rows["station"].str[1:]).to_csv(tmp_path / "t.csv", index=False)
    line = f"run {tmp_path}/t.csv {RUN} --out {tmp_path}"
    assert call(line)["columns"]["station"]["role"] == "effect"
    call(f"{line} --effects station --group station --folds 2 --places lon,lat")
    fit = uqzoo.load(tmp_path / "linear.nc")
    assert fit.model.places == ("lon", "lat")
    assert list(fit.effects().loc["station"].index) == [*"01234567"]
    assert "--places needs" in call(f"{line} --places lon", code=2)["error"]
