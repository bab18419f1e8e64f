"""Seeded random tables, saved in random ways."""

import contextlib
import csv
import datetime as dt
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.io.common import get_handle

from uqzoo.base.errors import InputError
from uqzoo.tables import ReadOptions, choose_features, open_table, rules_from_record, write_table

quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)

ROWS = st.lists(
    st.tuples(
        st.integers(-(10**8), 10**8),
        st.sampled_from(["Bern", "São João", 'say "a;b"', "x, y", "two words"]),
        st.dates(dt.date(1900, 1, 1), dt.date(2100, 1, 1)),
    ),
    min_size=1,
    max_size=8,
)
DATES = {"%Y-%m-%d": None, "%d/%m/%Y": "dmy", "%m/%d/%Y": "mdy", "%d.%m.%Y": "dmy"}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "data.csv"


@quick
@given(
    rows=ROWS,
    places=st.integers(0, 4),
    marks=st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), ("\xa0", ",")]),
    delimiter=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    date=st.sampled_from(list(DATES)),
    title=st.booleans(),
    size=st.integers(2, 8),
)
def test_a_table_is_read_rightly_or_the_flag_is_named(
    path, rows, places, marks, delimiter, ending, encoding, date, title, size
):
    expected = [[digits / 10**places, site, pd.Timestamp(day)] for digits, site, day in rows]
    local = str.maketrans({",": marks[0], ".": marks[1]})
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending)
    writer.writerows([["Survey"], []] * title + [["x", "site", "day"]])
    for x, site, day in expected:
        writer.writerow([f"{x:,.{places}f}".translate(local), site, day.strftime(date)])
    path.write_bytes(text.getvalue().encode(encoding))

    options, refusal = ReadOptions(), None
    try:
        whole = open_table(path).read(["x", "site", "day"])
    except InputError as error:
        options, refusal = ReadOptions(decimal=marks[1], date_order=DATES[date]), str(error)
        whole = open_table(path, options).read(["x", "site", "day"])
    assert refusal is None or "--decimal" in refusal or "--date-order" in refusal
    # Whole numbers like 1.234 in a comma-separated file cannot be told from decimals.
    if not (delimiter == "," and marks[0] == "." and places == 0):
        assert whole.frame.to_numpy().tolist() == expected
    chunks = [chunk.frame for chunk in open_table(path, options).chunks(whole.rules, size=size)]
    pd.testing.assert_frame_equal(pd.concat(chunks, ignore_index=True), whole.frame)


@settings(quick, max_examples=60)
@given(
    rows=st.lists(
        st.tuples(st.integers(-9999, 9999), st.integers(0, 99) | st.none(), st.integers(0, 1439)),
        min_size=3,
        max_size=9,
    ).filter(lambda rows: rows[-1][1] is not None),
    delimiter=st.sampled_from([",", ";", "\t", " ", "    "]),
    above=st.sampled_from(["", "# one, two\n" * 3, '% a; 5" pipe\n\n', "Made here, in May\n" * 2]),
    mark=st.sampled_from(["", "# ", "#"]),
    units=st.booleans(),
    row_names=st.booleans(),
    gap=st.sampled_from(["NA", "***", "NaN"]),
    end=st.sampled_from(["", ".gz", ".zip"]),
)
def test_a_table_in_any_layout_comes_back_equal(
    path, rows, delimiter, above, mark, units, row_names, gap, end
):
    row_names, units = row_names and not mark, units and not row_names
    lines = [[mark + "x", "count", "at"], *[["m/s", "mol", "h"]] * units]
    for i, (x, count, minute) in enumerate(rows):
        cells = [x / 4, gap if count is None else count, f"{minute // 60:02}:{minute % 60:02}:00"]
        lines.append([f'"{i + 1}"'] * row_names + cells)
    text = above + "".join(delimiter.join(map(str, cells)) + "\n" for cells in lines)
    with get_handle(file := f"{path}{end}", "w", compression="infer") as opened:
        opened.handle.write(text)
    expected = [[x / 4, np.nan if count is None else count, at / 60] for x, count, at in rows]
    found = open_table(file, expected=["count"]).read(["x", "count", "at"]).frame
    np.testing.assert_allclose(found, expected, rtol=1e-15)


@quick
@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=20))
def test_written_numbers_come_back_exactly(path, values):
    write_table(path, pd.DataFrame({"x": values, "y": 1}))
    (chunk,) = open_table(path).chunks(rules_from_record({"x": "number"}))
    assert chunk.frame["x"].tolist() == values


PIECES = [*',,;\t\n\n\r" .-/(#%*:é\0', "x", "NA", "1", "23", "1,234", "01/02/03", "Total", "True"]


@settings(quick, max_examples=120)
@given(st.binary(max_size=40) | st.lists(st.sampled_from(PIECES)).map("".join).map(str.encode))
def test_any_bytes_give_a_table_or_an_input_error(path, content):
    path.write_bytes(content)
    with contextlib.suppress(InputError):
        table = open_table(path)
        choose_features(table)
        table.read(table.names)
