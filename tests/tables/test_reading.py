"""Text files as people save them give the clean file's values, or a message with the remedy."""

import gzip

import numpy as np
import pandas as pd
import pytest

from uqzoo.base.errors import InputError
from uqzoo.tables import (
    ReadOptions,
    choose_features,
    drop_missing,
    missing_cells,
    open_table,
    refuse_missing,
)

CLEAN = "site,depth_m,mass\nZürich,1.5,3750\nBern,-2.25,980\nZürich,0.125,12000\n"
VALUES = {
    "site": ["Zürich", "Bern", "Zürich"],
    "depth_m": [1.5, -2.25, 0.125],
    "mass": [3750, 980, 12000],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def table(tmp_path):
    def make(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_table(path, ReadOptions(**options))

    return make


@pytest.fixture
def column(table):
    def read(cells, **options):
        lines = [f'"{cell}",{i}.5' for i, cell in enumerate(cells)]
        return table("\n".join(["v,other", *lines]), **options).read(["v"])

    return read


FORMS = {
    "clean": CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padding": CLEAN.replace(",", " , "),
    "space after a quote": CLEAN.replace("Bern", ' "Bern" '),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("3750", "3.750").replace("12000", "12.000"),
    "thousands spaces": GERMAN.replace("3750", "3\xa0750").replace("12000", "12\u202f000"),
    "thousands commas": CLEAN.replace("3750", '"3,750"').replace("12000", '"12,000"'),
    "thousands apostrophes": CLEAN.replace("3750", "3'750"),
    "typeset minus": CLEAN.replace("-", "−"),
    "accounting minus": CLEAN.replace("-2.25", "(2.25)"),
    "trailing minus": CLEAN.replace("-2.25", "2.25-"),
    "separator line": "sep=;\n" + GERMAN,
    "title": "Survey, spring,\n,,\n" + CLEAN,
    "remarks": "# Exported: 2024-01-02\n# By: a, b, c\n" + CLEAN + "# End\n",
    "group names": "Place,Values,\n" + CLEAN,
    "units": CLEAN.replace("mass\n", "mass\n,m,(g)\n"),
    "no units": CLEAN.replace("mass\n", "mass\n-,-,-\n"),
    "totals": CLEAN + "\nTotal,,16730\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "empty rows": CLEAN.replace("\n", "\n,,\n  \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "names as words": CLEAN.replace("site,depth_m", " SITE ,Depth M"),
    "label case": CLEAN.replace("Zürich,0", "ZU\u0308RICH ,0"),
    "no-mark utf-16": CLEAN.encode("utf-16-be"),
    **{codec: CLEAN.encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
}


@pytest.mark.parametrize("form", FORMS)
def test_resaved_files_give_the_clean_values(table, form):
    opened = table(FORMS[form])
    frame = opened.read(VALUES).frame
    assert [values.tolist() for _, values in frame.items()] == list(VALUES.values())
    assert choose_features(opened, exclude=["mass"]).names == list(frame.columns[:2])


@pytest.mark.parametrize(
    ("codec", "labels"),
    [
        ("cp1251", ["Москва", "Нижний Новгород", "Екатеринбург"]),
        ("cp932", ["東京タワー", "さいたま市", "大阪のまち"]),
        ("cp1252", ["São João", "Málaga", "Besançon"]),
    ],
)
def test_a_guessed_encoding_is_reported_and_can_be_corrected(table, codec, labels):
    content = ("city,y\n" + "".join(f"{label},1\n" for label in labels)).encode(codec)
    assert "If names look wrong, pass --encoding" in table(content).notes[0].message
    opened = table(content, encoding=None if codec == "cp1252" else codec)
    assert opened.read(["city"]).frame["city"].tolist() == labels


def test_rows_are_numbered_as_in_the_file(table):
    opened = table('Title\n\nx,y,note\n1,2,"two\nlines"\n\n3,4,\nTotal,6,\n')
    assert opened.read(["x"]).rows.tolist() == [4, 7]
    assert [note.message for note in opened.notes] == [
        "Took the column names from row 3.",
        "Left out row 8: totals or averages below the data.",
    ]


def test_a_label_that_sounds_like_a_summary_is_data(table):
    assert len(table("grade,y\nGood,1\nPoor,2\nAverage,3\n").read(["y"]).frame) == 3
    assert len(table("knee,y\nPartial,1\nTotal,2\n").read(["y"]).frame) == 2


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("x;y\n1,234;1\n", r"Row 2 .*'1,234'.*--decimal", {"decimal": "comma"}, [1.234]),
        ("x\ty\n1.234\t1\n", r"Row 2 .*'1.234'.*--decimal", {"decimal": ","}, [1234]),
        ('x,y\n"1,234",1\n', r"Row 2 .*'1,234'.*--decimal", {"decimal": "."}, [1234]),
        ('x,y\n1.234,"2,5"\n', r"Row 2 .*'1.234'.*--decimal", {"decimal": "."}, [1.234]),
        ("x;y\n1,5;1\n2,5;1\n3.5;1\n", r"Row 4 .*--decimal", {"skip_rows": [4]}, [1.5, 2.5]),
        ("x,2019\n1,2\n3,4,5\n", r"Row 3 .*3 cells.*--skip-rows 3", {"skip_rows": 3}, [1]),
        ("x,y,z\n1,2,3\n4,6\n", r"Row 3 .*2 cells.*--skip-rows 3", {"skip_rows": 3}, [1]),
        ("1,2\nx,y\n3,4\n", r"Row 1 holds data.*--header-row", {"header_row": 2}, [3]),
        ("a,b\nx,y\n3,4\n", r"no column 'x'.*--header-row", {"header_row": 2}, [3]),
        ("x:y\n1:2\n", r"--delimiter", {"delimiter": ":"}, [1]),
        ("x,y\n1,1\n2,1\n3+,1\n", r"Row 4 .*--text 'x'", {"text": "X"}, ["1", "2", "3+"]),
        (
            "x,y\n01/02/2024,1\n",
            r"Row 2 .*'01/02/2024'.*dmy to read 01 February.*mdy to read 02 January",
            {"date_order": "mdy"},
            [pd.Timestamp(2024, 1, 2)],
        ),
    ],
)
def test_doubt_names_the_flag_that_settles_it(table, content, message, options, expected):
    with pytest.raises(InputError, match=message):
        table(content).read(["x"])
    assert table(content, **options).read(["x"]).frame["x"].tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        ("x,y\n", "no rows"),
        ("1,2\n3,4\n", "no row above it names"),
        ('x,y\n1,"a\n2,b\n3,c\n', "Row 2 opens a quote"),
        ('x,y,z\n1,",3\n2,",4\n', "Row 2 opens a quote"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "--delimiter"),
        ("x,x,y\n1,2,3\n", "2 columns named 'x'"),
        ("x,y\n1.5 mm,1\n2.5 mm,2\n", "Row 2 .*unit"),
        ("x,y\n1,1\n2,1\n10²,1\n", "Row 4 .*not a number"),
        ("x,y\n2024-02-28,1\n2024-02-30,1\n", "Row 3 .*not a date"),
        ("x,y\n13/01/2024,1\n14/01/2024,1\n01/15/2024,1\n", "Row 4 .*day first"),
        ("x,y\n" + "True,1\n" * 20 + "maybe,1\n", "Row 22 .*not true or false"),
        (b"x,y\nZ\x81rich,1\n", "Row 2 .*--encoding"),
        (gzip.compress(b"x\n1\n", mtime=0), "compressed"),
        (bytes(range(256)), "not a table"),
        ("<html><table>", "Save it as CSV"),
    ],
)
def test_broken_files_are_refused(table, content, message):
    with pytest.raises(InputError, match=message):
        table(content).read(["x"])


@pytest.mark.parametrize(
    "options",
    [{"delimiter": ";;"}, {"decimal": ";"}, {"encoding": "hex"}, {"header_row": 0}],
)
def test_impossible_options_are_refused(options):
    with pytest.raises(InputError, match="--"):
        ReadOptions(**options)


def test_a_path_that_is_no_file_is_refused(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InputError, match=r"folder|does not exist"):
            open_table(path)


@pytest.mark.parametrize("at", [0, 1, 5])
def test_one_stray_word_is_reported_with_its_row(column, at):
    cells = ["1", "2", "1", "2", "1", "2"]
    cells[at] = "oops"
    with pytest.raises(InputError, match=f"Row {at + 2} of column 'v' holds 'oops'"):
        column(cells)


def test_faults_in_unused_columns_do_not_matter(table):
    content = b"\xef\xbb\xbfx,a,a,when,y\n1.234,1,\xff,01/02/2024,2\n5.678,oops,,soon,4\n"
    assert table(content).read(["x", "y"]).frame.to_numpy().tolist() == [[1.234, 2], [5.678, 4]]


@pytest.mark.parametrize(
    ("content", "expected"),
    [("x\n1,5\n2\n", [1.5, 2]), ("x\n1,5\n2,5\n", [1.5, 2.5]), ("x\n1.234\n", [1.234])],
)
def test_one_column(table, content, expected):
    assert table(content).read(["x"]).frame["x"].tolist() == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2024-02-01", "2024/2/3"], ["2024-02-01", "2024-02-03"]),
        (["01.02.2024", "13.02.2024 7:05"], ["2024-02-01", "2024-02-13 07:05"]),
        (["2/1/24 12:30 AM", "2/13/24 1:00:05 PM"], ["2024-02-01 00:30", "2024-02-13 13:00:05"]),
        (["01-Feb-99", "Sept 3rd, 2024", "May 2020"], ["1999-02-01", "2024-09-03", "2020-05-01"]),
        (["2024-02-01T01:00+02:00", "2024-02-01T01:00Z"], ["2024-01-31 23Z", "2024-02-01 01Z"]),
        (["2024-01", "2024-02"], ["2024-01-01", "2024-02-01"]),
    ],
)
def test_dates(column, cells, expected):
    assert column(cells).frame["v"].tolist() == [pd.Timestamp(date) for date in expected]


def test_eight_digits_are_a_date_only_under_a_name_that_says_so(table):
    frame = table("date,price\n20240131,20240131\n").read(["date", "price"]).frame
    assert frame.iloc[0].tolist() == [pd.Timestamp(2024, 1, 31), 20240131]


def test_missing_cells_are_named_and_dropped_only_on_request(table):
    content = (
        "x,site,ok\n1,A,TRUE\nn/a,B,false\n\n#DIV/0!,None,true\ninf,A,true\n5,NA,\n6,B,False\n"
    )
    columns = table(content).read(["x", "site", "ok"])
    assert missing_cells(columns) == {"x": [3, 5, 6], "site": [7], "ok": [7]}
    with pytest.raises(InputError, match=r"'x' has 3 .*\(rows 3, 5, 6\).*--drop-missing"):
        refuse_missing(columns)
    complete, note = drop_missing(columns)
    assert complete.frame.to_dict("list") == {"x": [1, 6], "site": ["A", "B"], "ok": [True, False]}
    assert complete.frame["ok"].dtype == bool
    assert complete.rows.tolist() == [2, 8]
    assert note.message.startswith("Left out 4 of 6 rows")
    refuse_missing(complete)


def test_a_code_for_missing_is_pointed_out_and_can_be_declared(column):
    assert "--missing" in column(["1", "-999"]).descriptions["v"]
    values = column(["1", "-999", "-999.0"], missing="-999").frame["v"]
    np.testing.assert_array_equal(values, [1, np.nan, np.nan])


def test_merged_labels_are_reported_and_can_be_kept_apart(column):
    cells = ["AA", "AA", "Aa", "NA"]
    assert column(cells).descriptions["v"] == (
        "text, 1 level: 'AA'; read 'Aa' as 'AA' (--text keeps them apart); 1 missing ('NA')"
    )
    assert column(cells, text="v").frame["v"].tolist() == cells


def test_names_and_patterns(table):
    opened = table('Pred_A,pred b,"mass, g",size [m],N,n\n1,2,3,4,5,6\n')
    assert opened.select("PRED_*, n") == ["Pred_A", "pred b", "n"]
    assert opened.select(["mass, g", "*[m]"]) == ["mass, g", "size [m]"]
    with pytest.raises(InputError, match="Did you mean 'Pred_A'"):
        opened.column("perd_a")
    with pytest.raises(InputError, match="no column 'q\\*'"):
        opened.select("q*")


def numbered(header, row):
    return "\n".join([header, *(row.format(i=i, j=i * 7 % 10) for i in range(1, 10))])


@pytest.mark.parametrize(
    ("name", "cell"),
    [("", "{i}"), ("k", "{j}"), ("SampleID", "{j}5"), ("who", "P-{i}"), ("case", "{j}5")],
)
def test_identifiers_are_left_out_aloud(table, name, cell):
    opened = table(numbered(f"{name},x,y", cell + ",{j}.5,1"))
    names, notes = choose_features(opened, exclude=["y"])
    assert names == ["x"]
    assert "--features" in notes[0].message
    assert choose_features(opened, features="*", exclude=["y"]) == (opened.names[:2], [])


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("year,x,y", "200{i},{j}.5,1", ["year", "x"]),
        ("t,x,y", "{i},{j}.5,1", ["t", "x"]),
        ("dose,y", "{i},1", ["dose"]),
    ],
)
def test_a_counter_that_may_be_a_real_input_is_used_aloud(table, header, row, expected):
    names, notes = choose_features(table(numbered(header, row)), exclude=["y"])
    assert names == expected
    assert notes[0].message.startswith(f"Used {expected[0]!r}")


def test_the_target_cannot_be_an_input(table):
    with pytest.raises(InputError, match="another role"):
        choose_features(table(CLEAN), features="site,MASS", exclude=["mass"])
