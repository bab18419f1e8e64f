"""New files are read by the training file's rules, in chunks of any size."""

import json
import tracemalloc

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from uqzoo.base.errors import InputError
from uqzoo.tables import ReadOptions, open_table, rules_from_record, rules_to_record
from uqzoo.tables.rules import ColumnRule

TRAINING = "Depth,site,zone,day\n1.5,North Cape,007,13/01/2024\n2.5,Bay,A1,02/01/2024\n3,Bay,B,\n"


@pytest.fixture
def table(tmp_path):
    def make(content, **options):
        (tmp_path / "data.csv").write_text(content, encoding="utf-8")
        return open_table(tmp_path / "data.csv", ReadOptions(**options))

    return make


@pytest.fixture
def rules(table):
    training = table(TRAINING)
    record = rules_to_record(training.read(training.names).rules)
    return rules_from_record(json.loads(json.dumps(record)))


def joined(chunks):
    return pd.concat([chunk.frame for chunk in chunks], ignore_index=True).to_dict("list")


def test_a_new_file_follows_the_stored_rules(table, rules):
    new = table("day;ZONE;extra; Site;depth\n01/02/2024;007;?;north  cape;0,5\n3/4/2024;7;;Reef;2")
    assert joined(new.chunks(rules)) == {
        "Depth": [0.5, 2],
        "site": ["North Cape", "Reef"],
        "zone": ["007", "007"],
        "day": [pd.Timestamp(2024, 2, 1), pd.Timestamp(2024, 4, 3)],
    }


@pytest.mark.parametrize("dates", ["01/02/2024\n01/13/2024", "15/02/24\n30/02/24"])
def test_one_cell_does_not_overturn_the_training_date_order(table, rules, dates):
    with pytest.raises(InputError, match=r"not a date with the day first \(see --date-order"):
        joined(table(f"day\n{dates}\n").chunks({"day": rules["day"]}))


def test_labels_that_training_kept_apart_stay_apart(table):
    rules = table("g\nAA\nBB\nBb\n", text=("g",)).read(["g"]).rules
    rules = rules_from_record(rules_to_record(rules))
    assert joined(table("g\nBb\nBB\n").chunks(rules)) == {"g": ["Bb", "BB"]}
    with pytest.raises(InputError, match="'Aa' in 'g' could be 'AA' or a new level"):
        joined(table("g\nAa\n").chunks(rules))


def test_a_missing_code_is_a_number_in_any_spelling_or_precision(table, tmp_path):
    read = table("x;y\n-99,90;1\n1,5;2\n", missing=("-99,9",)).read(["x"])
    assert read.frame["x"].isna().tolist() == [True, False]
    columns = {"x": pa.array([-99.9, 1.5], pa.float32()), "g": pa.array("ab", pa.string_view())}
    pq.write_table(pa.table(columns), tmp_path / "new.parquet")
    [chunk] = open_table(tmp_path / "new.parquet").chunks(read.rules | {"g": ColumnRule("text")})
    assert chunk.frame.isna().to_dict("list") == {"x": [True, False], "g": [False, False]}


def test_a_new_file_may_be_given_another_date_order(table, rules):
    new = table("day\n01/02/2024\n01/13/2024\n", date_order="mdy")
    chunks = new.chunks({"day": rules["day"]}, size=1)
    assert joined(chunks) == {"day": [pd.Timestamp(2024, 1, 2), pd.Timestamp(2024, 1, 13)]}


def test_rules_from_kinds_and_levels_alone(table):
    record = {"x": "number", "ok": "boolean", "grade": {"kind": "text", "levels": [1, 2]}}
    chunks = table("x,ok,grade\n1,yes,2.0\n2,0,1\n").chunks(rules_from_record(record))
    assert joined(chunks) == {"x": [1, 2], "ok": [True, False], "grade": [2, 1]}


def test_a_known_level_is_never_missing_or_merged(table):
    rules = rules_from_record({"g": {"kind": "text", "levels": ["NA", "Aa", "aa"]}})
    assert joined(table("g\nNA\naa\nAa\nBB\n").chunks(rules)) == {"g": ["NA", "aa", "Aa", "BB"]}


def test_a_missing_column_is_named_before_any_row_is_read(table, rules):
    with pytest.raises(InputError, match="no column 'Depth'"):
        table("site,zone,day\n").chunks(rules)
    with pytest.raises(InputError, match="both 'N' and 'n'"):
        table("n\n1\n").chunks(rules_from_record({"N": "number", "n": "number"}))


def test_no_rows_give_one_empty_chunk(table, rules):
    (chunk,) = table("Depth,site,zone,day\n").chunks(rules, keep=["zone"])
    assert (chunk.frame.shape, chunk.kept.shape) == ((0, 4), (0, 1))


def test_kept_columns_are_verbatim(table):
    new = table("id,x\n007,1\nNA,2\n1.10,3\n")
    (chunk,) = new.chunks(rules_from_record({"x": "number"}), keep="ID")
    assert chunk.kept.to_dict("list") == {"id": ["007", "NA", "1.10"]}


def test_evidence_late_in_the_file_settles_the_first_chunk(table):
    new = table("x;day\n" + "1,250;01/02/2024\n" * 1500 + "0,5;01/13/2024\n")
    first = next(new.chunks(rules_from_record({"x": "number", "day": "date"}), size=2))
    assert first.frame.iloc[0].tolist() == [1.25, pd.Timestamp(2024, 1, 2)]


def test_memory_does_not_grow_with_the_file(table):
    def peak(rows):
        new = table("x,y\n" + "1.5,2.5\n" * rows)
        tracemalloc.start()
        try:
            chunks = new.chunks(rules_from_record({"x": "number"}), size=2000)
            assert sum(chunk.frame["x"].sum() for chunk in chunks) == 1.5 * rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(24_000) < 2 * peak(4_000)
