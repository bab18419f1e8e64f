"""Labels, indexes, durations and dates mean the same whatever their spelling, order or storage."""

import datetime as dt
import io
import json
import re
import zipfile
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import uqzoo
from uqzoo.cli import main
from uqzoo.models import MLE, Linear

EXACT = {"method": "exact", "seed": 0, "progress": False}
ROWS = 90


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(uqzoo), "report", lambda *_, **__: None)


def call(line, code=0):
    """What the command line prints, as JSON in plain text."""
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
        found = main([*line.split(), "--json"])
    said = json.dumps(json.loads(out.getvalue()), ensure_ascii=False)
    assert found == code, said
    return said


def run(table, flags="", target="y", model="linear", code=0):
    """Run on a file or a DataFrame, and leave the fit in the folder `out`."""
    if isinstance(table, pd.DataFrame):
        table.to_csv("data.csv", index=False)
        table = "data.csv"
    fixed = f"--models {model} --method exact --seed 0 --out out"
    return call(f"run {table} --target {target} {fixed} {flags}", code)


def saved(model="linear"):
    return uqzoo.load(f"out/{model}.nc")


def predicted(**columns):
    pd.DataFrame(columns).assign(x=0.0).to_parquet("new.parquet")
    call("predict out/linear.nc new.parquet --date-order dmy --out p.csv")
    return pd.read_csv("p.csv")["mean"].to_numpy()


def best_of(frame):
    return uqzoo.run(frame, target="y", models=["linear"], **EXACT).best


def table_of(means, noise=1.0):
    """y is x, plus the mean of the row's label in g, plus noise."""
    rng = np.random.default_rng(0)
    g = pd.Series(np.resize(np.array(list(means), dtype=object), ROWS))
    x = rng.normal(size=ROWS)
    return pd.DataFrame({"x": x, "g": g, "y": x + g.map(means) + rng.normal(0, noise, ROWS)})


def mean_at(fit, **columns):
    return fit.predict(pd.DataFrame(columns).assign(x=0.0)).mean()


# Labels


@pytest.mark.parametrize("labels", [("AA", "Aa", "aa"), ("mS", "MS", "other")])
def test_spellings_whose_targets_differ_are_levels_of_their_own(labels):
    said = run(table_of(dict(zip(labels, (55, 50, 45), strict=True))))
    assert predicted(g=labels) == pytest.approx([55, 50, 45], abs=4 / 30**0.5)
    assert "their rows differ" in said


def test_spellings_with_no_sign_of_differing_are_merged_aloud():
    table = table_of({"Steel": 5, "Alu": 0})
    pair = table[table["g"] == "Steel"][:20]
    # The rarer spelling's rows mirror others, so that they differ by nothing, not even by chance.
    mirrored = pair.assign(g="steel", y=2 * (pair["x"] + 5) - pair["y"])
    said = run(pd.concat([table, pair.assign(g="steel", y=pair["y"] + 1e-3), mirrored]))
    assert "read 'steel' as 'Steel'" in said


def test_classes_that_differ_only_in_case_are_told_apart_by_the_inputs():
    table = table_of({"AA": 2, "Aa": 1, "aa": 0})
    run(table, target="g", model="mle")
    assert saved("mle").classes == ("AA", "Aa", "aa")


def test_a_categoricals_levels_are_as_it_declares_them():
    table = table_of({"a": 0, "A": 0, "NA": 0}).astype({"g": "category"})
    assert set(best_of(table).X["g"]) == {"a", "A", "NA"}


@pytest.mark.parametrize(
    ("trained", "new"), [("01001", 1001), ("S3", "s3"), ("7", 7.0), ("New York", "new_york ")]
)
def test_a_level_is_known_in_any_spelling_or_type(trained, new):
    table = table_of({trained: 10, "b": 0, "c": 0})
    for fill_missing in (False, True):
        fit = Linear().fit(table[["x", "g"]], table["y"], fill_missing=fill_missing, **EXACT)
        assert mean_at(fit, g=[new]) == pytest.approx(mean_at(fit, g=[trained]))


def test_an_effects_level_is_known_in_any_spelling_or_type():
    table = table_of({"01001": 3, "S3": -3, "b": 0, "c": 1, "d": -1})
    fit = Linear(effects=["g"]).fit(table[["x", "g"]], table["y"], seed=0, progress=False)
    assert mean_at(fit, g=[1001, "s3"]) == pytest.approx(mean_at(fit, g=["01001", "S3"]))


@pytest.mark.parametrize(("levels", "new"), [(("Aa", "aa"), "AA"), (("1.1", "1.10"), 1.1)])
def test_a_label_that_could_be_two_levels_is_refused(levels, new):
    table = table_of(dict(zip(levels, (0, 5), strict=True)))
    fit = Linear().fit(table[["x", "g"]], table["y"], fill_missing=True, **EXACT)
    with pytest.raises(uqzoo.InputError, match="could be any of"):
        mean_at(fit, g=[new])


def test_sobol_forms_match_labels_and_refuse_unknown_ones():
    run(table_of({"Steel": 2, "Alu": 0}, noise=0.1))
    line = "sensitivity out/linear.nc --input x=normal(0,1) --input g="
    assert call(f"{line}steel|alu") == call(f"{line}Steel|Alu")
    call(f"{line}steel|brass", code=2)
    call(f"{line}steel|alu --input x=1", code=2)


@pytest.mark.parametrize(
    ("labels", "flags"),
    [(("1.1", "1.10", "2.1", "2.10"), ""), (("1.2", "1.20", "3", "4"), "--features x,g")],
)
def test_groups_are_labels_and_never_numbers(labels, flags):
    assert "grouped 4-fold" in run(table_of(dict.fromkeys(labels, 0)), f"--group g {flags}")


@pytest.mark.parametrize("order", [("placebo", "low", "high"), (10, 2, 1)])
def test_the_baseline_is_a_categoricals_first_level(order):
    table = table_of(dict(zip(order, (0, 1, 2), strict=True)))
    table["g"] = pd.Categorical(table["g"], order)
    for fit in (Linear().fit(table[["g"]], table["y"], **EXACT), best_of(table[["g", "y"]])):
        terms = fit.idata.posterior["term"].to_numpy().tolist()
        assert terms == ["intercept", f"g[{order[1]}]", f"g[{order[2]}]"]


# Indexes


@pytest.fixture(scope="module")
def sites():
    table = table_of({f"s{k}": 3 * k for k in range(6)})
    return table.assign(t=np.arange(ROWS), code=table["g"].str[1].astype(float))


@pytest.mark.parametrize(
    ("index", "keyword", "column"),
    [(None, "groups", "g"), (pd.date_range("2024-01-01", periods=ROWS), "time", "t")],
)
def test_groups_and_times_are_aligned_by_index(sites, index, keyword, column):
    table = sites if index is None else sites.set_axis(index)
    shuffled = table.sample(frac=1, random_state=0)
    X = shuffled[["x", "code"]].copy()
    X.iloc[:3, 0] = np.nan
    with pytest.warns(uqzoo.TrustWarning, match="Dropped 3"):
        fit = Linear().fit(X, shuffled["y"], drop_missing=True, **EXACT)
    expected = fit.kfold(3, **{keyword: shuffled[column].to_numpy()[3:]}).elpd
    fit.save("fit.nc")
    for each in (fit, uqzoo.load("fit.nc")):
        for values in (table[column], shuffled[column].to_numpy()):
            assert each.kfold(3, **{keyword: values}).elpd == pytest.approx(expected)


def test_shuffled_rows_hold_out_the_groups_that_their_index_names(sites):
    shuffled = sites.sample(frac=1, random_state=0)
    fit = Linear().fit(shuffled[["x", "code"]], shuffled["y"], **EXACT)
    expected = fit.kfold(3, groups=shuffled["g"].to_numpy()).elpd
    assert fit.kfold(3, groups=sites["g"]).elpd == pytest.approx(expected)
    assert fit.kfold(3, groups=fit.X["code"]).elpd == pytest.approx(expected)
    unlabelled = Linear().fit(shuffled[["x", "code"]].to_numpy(), shuffled["y"].to_numpy(), **EXACT)
    both = uqzoo.compare([unlabelled, fit], groups=sites["g"], folds=3)
    assert both["elpd"].tolist() == pytest.approx([expected, expected])


def test_targets_and_test_rows_are_aligned_by_index(sites):
    train, test = sites[1:60], sites[60:]
    fit = Linear().fit(train[["x", "code"]], train["y"][::-1], **EXACT)
    np.testing.assert_array_equal(fit.y, train["y"])
    scores = [
        uqzoo.compare([fit], test=(test, y), groups=groups)[["elpd", "se"]].to_numpy()
        for y, groups in [(test["y"], test["g"]), (test["y"][::-1], sites["g"].sort_values())]
    ]
    np.testing.assert_allclose(*scores)


def test_an_index_that_cannot_be_aligned_is_refused(sites):
    fit = Linear().fit(sites[["x"]][10:70], sites["y"][10:70], **EXACT)
    with pytest.raises(uqzoo.InputError, match=r"lacks some.*to_numpy"):
        fit.kfold(3, groups=sites["g"][20:80])
    resampled = sites.sample(frac=1, replace=True, random_state=0)
    with pytest.raises(uqzoo.InputError, match=r"repeats labels.*\.loc"):
        Linear().fit(resampled[["x"]], sites["y"], **EXACT)


# Durations and dates


def durations(days, unit):
    spans = pd.Series(pd.to_timedelta(days, unit="D"))
    if unit == "object":
        return pd.Series([span.to_pytimedelta() for span in spans], dtype=object)
    return spans.astype("duration[ms][pyarrow]" if unit == "arrow" else f"timedelta64[{unit}]")


UNITS = ["s", "ms", "us", "ns", "object", "arrow"]


def test_an_exposure_has_one_unit_whatever_its_storage():
    rng = np.random.default_rng(0)
    days = rng.integers(1, 30, ROWS)
    y = rng.poisson(2 * days)
    X = pd.DataFrame({"x": rng.normal(size=ROWS), "span": durations(days, "ms")})
    model = MLE(noise="poisson", exposure_column="span")
    fit = model.fit(X, y, seed=0)
    for unit in UNITS:
        assert mean_at(fit, span=durations([10], unit)) == pytest.approx(20, rel=4 / y.sum() ** 0.5)
    with pytest.raises(uqzoo.InputError, match="does not know the unit"):
        mean_at(model.fit(X.assign(span=days), y, seed=0), span=durations([10], "s"))


def test_a_duration_is_in_seconds_as_an_input_or_a_target():
    days = np.arange(1, 31)
    y = durations(2 * days + 0.01 * np.cos(days), "ns")
    fit = Linear().fit({"span": durations(days, "s")}, y, **EXACT)
    assert mean_at(fit, span=durations([10], "us")) == pytest.approx(20 * 86_400, rel=0.01)


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


def test_a_spreadsheets_durations_keep_their_sign_and_meet_a_dataframes():
    hours = np.arange(-9.5, 30)
    rows = [(dt.timedelta(hours=h), h + 0.01 * np.cos(h)) for h in hours.tolist()]
    workbook("data.xlsx", [("late", "y"), *rows])
    run("data.xlsx")
    found = predicted(late=pd.to_timedelta([-1.5, 20], unit="h"))
    assert found == pytest.approx([-1.5, 20], abs=0.05)


def dated(first, last, spell, name="born"):
    """Write a table whose y is the year of its date."""
    dates = pd.Series(pd.date_range(f"{first}-01-14", f"{last}-12-20", periods=ROWS)).dt.floor("D")
    y = dates.dt.year + dates.dt.day_of_year / 365 + 0.01 * np.cos(np.arange(ROWS))
    pd.DataFrame({name: spell(dates), "y": y}).to_csv("data.csv", index=False)


def short(dates):
    return dates.dt.strftime("%d/%m/%y")


def serial(dates):
    return (dates - pd.Timestamp("1899-12-30")).dt.days


@pytest.mark.parametrize(
    ("years", "spell"), [((1940, 1999), short), ((1940, 1999), serial), ((1955, 2010), pd.Series)]
)
def test_fit_and_prediction_agree_on_a_dates_century(years, spell):
    dated(*years, spell)
    run("data.csv", "--date-order dmy")
    new = pd.Series(pd.to_datetime(["1960-07-01"]))
    written = [new.dt.strftime("%Y-%m-%d"), short(new), serial(new).astype(str)]
    assert predicted(born=pd.concat(written)) == pytest.approx(1960.5, abs=0.1)


def test_two_digit_years_with_no_plain_gap_are_refused():
    dated(1925, 2024, short)
    assert "century" in run("data.csv", "--date-order dmy", code=2)


@pytest.fixture(scope="module")
def reference():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "g": rng.choice(["007", "12", "North Sea"], 40),
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, 40), "D"),
            "span": durations(rng.integers(1, 9, 40), "s"),
        },
        index=range(40),
    )
    y = pd.Series(rng.normal(size=40)) + 3 * (X["g"] == "007") + X["span"].dt.days
    return X, y, Linear().fit(X, y, fill_missing=True, **EXACT).predict(X).mean()


SPELLINGS = {"007": ["007", "7", 7, 7.0], "12": ["12", 12, "12.0"], "North Sea": ["NORTH_SEA "]}


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(
    spelling=st.fixed_dictionaries({k: st.sampled_from(v) for k, v in SPELLINGS.items()}),
    storage=st.sampled_from([object, "category", "str"]),
    units=st.tuples(*[st.sampled_from(UNITS)] * 2),
    resolution=st.sampled_from(UNITS[:4]),
    order=st.permutations(range(40)),
    labelled=st.sampled_from([lambda row: row + 1, str, lambda row: pd.Timestamp(row, unit="D")]),
)
def test_type_unit_and_order_change_no_prediction(
    reference, spelling, storage, units, resolution, order, labelled
):
    X, y, expected = reference
    days = X["span"].dt.days
    training = X.assign(span=durations(days, units[0])).rename(index=labelled)
    fit = Linear().fit(training, y.iloc[order].rename(index=labelled), fill_missing=True, **EXACT)
    new = {
        "g": X["g"].map(spelling).astype(storage),
        "when": X["when"].dt.as_unit(resolution).iloc[order],
        "span": durations(days, units[1]),
    }
    new = {name: column.rename(index=labelled) for name, column in new.items()}
    np.testing.assert_allclose(fit.predict(new).mean(), expected, rtol=1e-6)


# Constant columns, and targets that look like something else


@pytest.mark.parametrize("model", [Linear(), MLE()])
@pytest.mark.parametrize("value", [5.0, "same"])
def test_a_constant_column_is_left_out(model, value):
    table = table_of({"a": 10})
    plain, fit = (
        model.fit(X, table["y"], **EXACT) for X in (table[["x"]], table[["x"]].assign(c=value))
    )
    pd.testing.assert_frame_equal(fit.summary(), plain.summary())
    with pytest.warns(uqzoo.TrustWarning, match="'c' was .* in every training row"):
        mean_at(fit, c=[6.0])


@pytest.mark.parametrize("model", [Linear(), MLE()])
def test_a_model_with_no_inputs_fits_the_mean(model):
    y = table_of({"a": 10})["y"]
    fit = model.fit(pd.DataFrame(index=y.index), y, **EXACT)
    assert fit.idata.posterior["term"].to_numpy().tolist() == ["intercept"]
    expected = fit.predict(pd.DataFrame(index=[0]), noise=False)
    assert expected.mean() == pytest.approx(y.mean())
    assert expected.std() == pytest.approx(y.sem(), rel=0.05)


def test_a_run_with_no_inputs_fits_the_mean():
    table = table_of({"a": 10})[["g", "y"]]
    run(table, model="linear,mle")
    assert predicted(g=["a"]) == pytest.approx(table["y"].mean(), abs=1e-4)
    assert mean_at(saved("mle"), g=["a"]) == pytest.approx(table["y"].mean())


def test_an_array_keeps_the_place_of_its_constant_column():
    table = table_of({"a": 10})
    X = np.column_stack([np.ones(ROWS), table["x"]])
    fit = MLE().fit(X, table["y"], **EXACT)
    expected = np.polyval(np.polyfit(table["x"], table["y"], 1), table["x"])
    np.testing.assert_allclose(fit.predict(X).mean(), expected)


def test_a_run_notes_a_constant_column_and_new_rows_that_change_it():
    table = table_of({"a": 10})
    assert "constant_left_out" in run(table)
    for label, changed in [("A", False), ("b", True)]:
        table.assign(g=label).to_csv("new.csv", index=False)
        said = call("predict out/linear.nc new.csv --out p.csv")
        assert ("constant_changed" in said) == changed


@pytest.mark.parametrize("word", ["ND", "not detected"])
def test_a_target_that_is_mostly_undetected_is_no_set_of_classes(word):
    table = table_of({"a": 0}).assign(y=np.resize([word] * 8 + ["0.5", "1.2"], ROWS))
    assert "write the limit" in run(table, model="mle", code=2)
    with pytest.raises(uqzoo.InputError, match="censored_column"):
        MLE().fit(table[["x"]], table["y"])


@pytest.mark.parametrize("values", [range(1, 9), range(10)])
def test_class_codes_get_a_hint_of_the_task(values):
    table = table_of({"a": 0}).assign(y=np.resize(values, ROWS))
    assert "--task classification" in run(table)


# Ordinary files


def lines_of(rows=30):
    return table_of({"a": 0, "b": 1})[["g", "x", "y"]][:rows].round(3).to_csv(index=False).split()


@pytest.mark.parametrize(
    "legend",
    [
        [f"Note {k}: measured at the site" for k in range(10)],
        ["Legend,,", "g,the group of the row,", "", "1 = male", 'x,"mass, in grams",kg', "y,a,b,c"],
    ],
)
def test_a_legend_below_the_table_is_skipped_and_reported(tmp_path, legend):
    (tmp_path / "data.csv").write_text("\n".join([*lines_of(12), "", *legend]))
    assert "legend_left_out" in run("data.csv")
    assert len(saved().y) == 12


def test_rows_after_an_empty_one_are_no_legend(tmp_path):
    (tmp_path / "data.csv").write_text("\n".join([*lines_of(), "", "a,,1", "b,1,2", "", "a,1"]))
    assert "Row 36" in run("data.csv", code=2)


@pytest.mark.parametrize(("delimiter", "word"), [(" ", "Provisional"), (",", "to be checked")])
def test_a_word_after_the_last_column_is_skipped_and_reported(tmp_path, delimiter, word):
    lines = [line.replace(",", delimiter) for line in lines_of(40)]
    lines[-17:] = [line + delimiter + word for line in lines[-17:]]
    (tmp_path / "data.txt").write_text("\n".join(lines))
    assert "trailing_words_left_out" in run("data.txt")
    assert saved().y.tolist() == [float(row.split(",")[2]) for row in lines_of(40)[1:]]


def test_rows_with_a_number_too_many_are_refused_together(tmp_path):
    lines = lines_of(80)
    lines[-17:] = [f"{line},5" for line in lines[-17:]]
    (tmp_path / "data.csv").write_text("\n".join(lines))
    assert re.search("17 rows from 65 to 81.*--skip-rows 65-81", run("data.csv", code=2))


@pytest.mark.parametrize(
    ("encoding", "target"),
    [("cp1251", "цена"), ("cp1253", "τιμή"), ("gbk", "价格")],
)
def test_a_target_lost_in_decoding_names_the_encoding_and_the_option(tmp_path, encoding, target):
    lines = [f"g,x,{target}", *lines_of(12)[1:]]
    (tmp_path / "data.csv").write_bytes("\n".join(lines).encode(encoding))
    assert re.search("as cp1252.*--encoding", run("data.csv", target=target, code=2))
    run("data.csv", f"--encoding {encoding}", target)
    assert saved().y.name == target


def test_a_strict_workbook_gets_a_plain_message():
    workbook("plain.xlsx", [("x", "y"), (1, 2)])
    strict = {
        b"schemas.openxmlformats.org/spreadsheetml/2006": b"purl.oclc.org/ooxml/spreadsheetml",
        b"schemas.openxmlformats.org/officeDocument/2006": b"purl.oclc.org/ooxml/officeDocument",
    }
    with zipfile.ZipFile("plain.xlsx") as plain, zipfile.ZipFile("data.xlsx", "w") as archive:
        for name in plain.namelist():
            content = plain.read(name)
            for old, new in strict.items():
                content = content.replace(old, new)
            archive.writestr(name, content)
    assert "Strict Open XML" in run("data.xlsx", code=2)
