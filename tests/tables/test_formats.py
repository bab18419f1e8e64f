"""Excel and Parquet files, and writing."""

import base64
import csv
import datetime as dt
import zlib
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from uqzoo.base.errors import InputError
from uqzoo.tables import ColumnRule, ReadOptions, choose_features, open_table, write_table

ROWS = [
    ["Trial 3"],
    [],
    ["day", "y", "ok", "site"],
    [dt.date(2024, 2, 1), 1.234, True, "Zürich"],
    [dt.date(2024, 2, 3), "#DIV/0!", False, "Bern"],
]
# The same rows as an xls workbook, written by xlwt and compressed.
XLS = """
eNrtWE1IVFEU/u77ccZB568x0MAGISuTJISwhb4Sy5ViEWQi1KgDiTHGNAS2KMtcBkGroo1gizZWEP1QREELF4FRiyAItJat
ooIWOq9zzrxXagUOlGTc73HPvffcc849991zf957MRObnbhdNYdlaIGJvFuKkkU8RanUr0RB7a7LRT8PUnI11hRKgzSRJTYe
lj8P8BzyfM/BwC3rKVHgHaVenEDncCadXEW0ig8pxT40E1W4RpwwKsWruNB+oeuE3hTJR0J3C+ei0GaSnVU9mHE665q8KO42
aqQtDLZ7T3TeCGcHKjDNUXz2kirI2tiTHUwdX2MN1VYZJkET2p7OpLNcj+A6QkBbW0NHR8NhwiwSNNmT+OImgc/+qn6S1PzV
5SsQ/+tSfuA3/CBN4nL+ZcMCRuEelUUyjjJstLjFwkAql5pHE4eBnw5ycCQbTVDjCIXMCAX98BDJnxzMpWnp98xnB/uPUb01
nc2EeLuX7SG6ZHsol2VTRnQAESnHZPFEyb/5Gx9fdvR1OUeEMypHQuHg2MR+wsU51iDlsLTYKPgK1InGNqHnxeoGKVcJTZAk
5bVdFV5h35jIXJDWWuqnUfDK2byovIXK4x/2368ef+9spfJU+9zpxNRrZwI1dJANkD4/Y6hX9erqFcYDx8+Vt8m8FVr504YT
NKLe2FzvdIxggZcYISaUJQwZ3VIJQyT4nRRq/vsr1Ayqmd9rJtUsz5a5zNYZIyS8OLY/I0l6o6bY6t51Z/rU40+ObQSJY0hf
bM0Ua7ZnzfqFNUus7SRrrGuJtYAqlA0ZFduxxA5HQosRx112nbbcHwhBQ0NDQ0NDQ0PjnwVfQ/kGZ3rXcNu75Ae8/zoLlPL6
N8l/iwMYpidHH5V7kaE8i5Gi4mc9bOXbUivU8f8XMg5R71kMoU/8GCo6fukjTS0ez4oVo39uCRXbf74YP/9y/98AVI7gqg==
"""


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("legacy", [False, True])
def test_excel_cells_keep_their_own_types(tmp_path, legacy):
    path = tmp_path / "misnamed.csv"
    if legacy:
        path.write_bytes(zlib.decompress(base64.b64decode(XLS)))
    else:
        workbook(path, data=ROWS)
    columns = open_table(path, ReadOptions(decimal=",")).read(ROWS[2])
    assert columns.rows.tolist() == [4, 5]
    assert columns.frame["day"].tolist() == [pd.Timestamp(2024, 2, 1), pd.Timestamp(2024, 2, 3)]
    np.testing.assert_array_equal(columns.frame["y"], [1.234, np.nan])
    assert columns.frame["ok"].tolist() == [True, False]
    assert columns.frame["site"].tolist() == ["Zürich", "Bern"]


def test_numbers_typed_as_text_among_real_ones(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["x"], [1.234], ["2,5"], ["1.234"]])
    assert open_table(path).read(["x"]).frame["x"].tolist() == [1.234, 2.5, 1234]


def test_two_sheets_need_a_choice(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Old=[["x"], [1]], New=[["x"], [2]])
    with pytest.raises(InputError, match=r"'Old', 'New'.*--sheet"):
        open_table(path)
    with pytest.raises(InputError, match="Did you mean 'New'"):
        open_table(path, ReadOptions(sheet="Neww"))
    for sheet in ("new", "3"):
        assert open_table(path, ReadOptions(sheet=sheet)).read(["x"]).frame["x"].tolist() == [2]


def test_parquet_types(tmp_path):
    moment = dt.datetime(2024, 2, 1, 12, tzinfo=dt.UTC)
    stored = {
        "x": pa.array([0.1, None], pa.float32()),
        "price": [Decimal("1.234"), Decimal("2.000")],
        "when": pa.array([moment, None], pa.timestamp("ns", "Asia/Tokyo")),
        "wait": [dt.timedelta(minutes=1), dt.timedelta(seconds=0.5)],
        "code": pa.array(["01", "02"]).dictionary_encode(),
        "ok": [True, False],
        "nested": [[1], [2]],
    }
    pq.write_table(pa.table(stored), tmp_path / "a.parquet")
    table = open_table(tmp_path / "a.parquet")
    frame = table.read(list(stored)[:-1]).frame
    first = [float(np.float32(0.1)), 1.234, pd.Timestamp(moment), 60, "01", True]
    assert frame.iloc[0].tolist() == first
    assert frame.iloc[1].isna().tolist() == [True, False, True, False, False, False]
    with pytest.raises(InputError, match="'nested'"):
        table.read(["nested"])


def test_a_saved_pandas_index_is_no_input(tmp_path):
    pd.DataFrame({"x": [1.5, 2, 4]}, index=[9, 3, 4]).to_parquet(tmp_path / "a.parquet")
    assert choose_features(open_table(tmp_path / "a.parquet")).names == ["x"]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_a_file_cut_short_is_refused(tmp_path, name):
    frame, path = pd.DataFrame({"x": range(50)}), tmp_path / name
    (frame.to_excel if name.endswith("xlsx") else frame.to_parquet)(path)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged"):
        open_table(path)


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.TSV", "\t")])
def test_text_stays_text_and_numbers_stay_numbers(tmp_path, name, delimiter):
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
    safe = ["-5", "-1.5e3", "-", "007", 'a,"b"\nc', "é"]
    frame = pd.DataFrame({"=1+1": risky + safe, "a,b": -1 / 3})
    frame["kind"] = frame["=1+1"].astype("category")
    assert write_table(tmp_path / name, [frame[:5], frame[5:]]) == 12
    with (tmp_path / name).open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, delimiter=delimiter)
    assert header == ["'=1+1", "a,b", "kind"]
    assert [row[0] for row in rows] == ["'" + text for text in risky] + safe
    assert all(float(row[1]) == -1 / 3 and row[2] == row[0] for row in rows)


def test_kept_parquet_columns_pass_through_unchanged(tmp_path):
    stored = pa.table({"id": [2**60 + 1, None, 3], "note": [None, None, "=1"], "x": [1, 2, 3]})
    pq.write_table(stored, tmp_path / "in.parquet")
    table = open_table(tmp_path / "in.parquet")
    chunks = table.chunks({"x": ColumnRule("number")}, keep=["id", "note"], size=2)
    write_table(tmp_path / "out.parquet", (chunk.kept for chunk in chunks))
    assert pq.read_table(tmp_path / "out.parquet").equals(stored.select(["id", "note"]))


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_earlier_file_whole(tmp_path, name):
    def failing():
        yield pd.DataFrame({"x": [1.0]})
        raise OSError("No space left on device")

    (tmp_path / name).write_text("earlier")
    with pytest.raises(OSError, match="No space"):
        write_table(tmp_path / name, failing())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_what_cannot_be_written_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"\.parquet"):
        write_table(tmp_path / "out.xlsx", pd.DataFrame({"x": [1]}))
    with pytest.raises(InputError, match="two columns named 'sd'"):
        write_table(tmp_path / "out.csv", pd.DataFrame([[1, 2]], columns=["sd", "sd"]))
