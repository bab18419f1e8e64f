"""Files from loggers, agencies and R give the clean file's values, and say what was left out."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from uqzoo.base.errors import InputError
from uqzoo.tables import ReadOptions, choose_features, open_table, sizes

X, Y = [1.5, -2.25, 10.125, 4.0], [3, 40, 5, 7]


def rows(form):
    return "".join(
        form.format(x=x, y=y, i=i + 1) + "\n" for i, (x, y) in enumerate(zip(X, Y, strict=True))
    )


@pytest.fixture
def table(tmp_path):
    def make(content, expected=(), name="data.txt", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_table(tmp_path / name, ReadOptions(**options), expected)

    return make


CSV, SPACED = rows("{x},{y}"), rows("{x:8} {y:4}")
LOGGER = '"TOA5","mast","CR1000","1234","Std.32","CPU:a.CR1","55","T1"\n"TIMESTAMP","x","y"\n'
LAYOUTS = {
    "remarks with commas": (
        "# a remark, with a comma\n" * 60 + "x;y\n" + rows("{x};{y}"),
        "row 61",
    ),
    "many remarks": ('% 5" pipe, "new\n' * 900 + "x\ty\n" + rows("{x}\t{y}"), "row 901"),
    "remarks among rows": ("x,y\n# one, two, three\n" + CSV + "% end\n", "rows 2, 7: remarks"),
    "row made a remark": ("x y\n# 1.5 2\n" + SPACED + "# end\n", "rows 2, 7: remarks"),
    "aligned": ("       x    y\n" + SPACED, ""),
    "aligned, with a title and a rule": ("Run of 3 May\n\n  x   y\n---- ---\n" + SPACED, "row 4"),
    "aligned with tabs and spaces": ("x \t y\n" + rows("{x}\t\t{y}"), ""),
    "aligned, with spaces in cells": ("site name  x  y\n" + rows("Cape no. {i}   {x}  {y}"), ""),
    "aligned, with decimal commas": ("x y\n" + SPACED.replace(".", ","), ""),
    "fortran": ("x y\n" + rows("{x:.4E} {y}").replace("E", "D"), ""),
    "write.table": ('"x" "y"\n' + rows('"{i}" {x} {y}'), "one name short"),
    "write.table with labels": ('"x" "s" "y"\n' + rows('"car {i}" {x} "a, b" {y}'), "short"),
    "write.table with tabs": ("x\ty\n" + rows("{i}\t{x}\t{y}"), "one name short"),
    "write.table with commas": ('"x","y"\n' + rows('"{i}",{x},{y}'), "one name short"),
    "header as a remark": ("# Made today\n# x y\n" + SPACED, "row 2"),
    "header as the only remark": ("#x,y\n" + CSV, ""),
    "header and units as remarks": ("% Run 3, May\n% x,y\n% (m),(s)\n" + CSV, "row 3: units"),
    "header as a remark, over units": ("# x,y\nm/s,kg\n" + CSV, "row 2: units"),
    "header as a remark, under a title": ("Run of 3 May\n# x y\n" + SPACED, "row 2"),
    "two remarks that could be the header": ("#x y\n#degT m/s\n" + SPACED, "row 2: units"),
    "row made a remark, with commas": ("x,y\n# 1.5,2\n" + CSV, "row 2: remarks"),
    "units of a substance": ("x,y\nµmol CO2 m-2 s-1,\n" + CSV, "row 2: units"),
    "title cut by spaces": ("Yield vs dose\nx y z\n" + rows("{x} {y} {i}"), "row 2"),
    "remark among labels": ("s,x,y\n# moved, 2, 3\n" + rows("A,{x},{y}"), "row 2: remarks"),
    "prose": ("Made at the station, in May\nCite the authors, if you can\nx,y\n" + CSV, "row 3"),
    "units": ("x,y\numol m-2 s-1,W/m^2\n" + CSV, "row 2: units"),
    "units of a pure number": ("x,y,z\nm s-1,1,K\n" + rows("{x},{y},{x}"), "row 2: units"),
    "widths and types": ("x\ty\n14n\t5s\n" + rows("{x}\t{y}"), "row 2: units"),
    "logger": (
        LOGGER + '"TS","Deg C","Volts"\n"","Avg","Avg"\n' + rows('"2024-02-0{i} 18:00:00",{x},{y}'),
        "rows 3, 4: units",
    ),
}


@pytest.mark.parametrize("expected", [(), ["y"]])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_clean_values(table, layout, expected):
    content, note = LAYOUTS[layout]
    opened = table(content, expected)
    assert opened.read(["x", "y"]).frame.to_dict("list") == {"x": X, "y": Y}
    assert note in " ".join(each.message for each in opened.notes)
    assert bool(note) == bool(opened.notes)


def test_the_header_is_the_row_with_the_expected_name(table):
    opened = table("Smith, Jones\nOslo, Norway\nx,y\n" + CSV, ["Y"])
    assert opened.read(["x", "y"]).frame.to_dict("list") == {"x": X, "y": Y}
    assert table("Smith, Jones\nkind,site\na,b\nc,d\n", ["site"]).names == ["kind", "site"]
    assert table("2019,2020\n" + CSV, ["2020"]).names == ["2019", "2020"]
    assert table("start time\n2024-02-01 18:00\n", ["start time"]).names == ["start time"]


@pytest.mark.parametrize(
    ("codec", "names"),
    [
        ("cp1252", ["Größe", "y"]),
        ("cp1252", ["T °C", "µg"]),
        ("cp1252", ["x", "Débit m³/s"]),
        ("cp1251", ["площадь", "цена"]),
        ("cp1253", ["ύψος", "βάρος"]),
        ("cp932", ["面積", "ねだん"]),
        ("gbk", ["面积", "价格"]),
        ("cp949", ["면적", "가격"]),
    ],
)
def test_western_text_is_read_and_other_code_pages_need_their_name(table, codec, names):
    content = (",".join(names) + "\n" + CSV).encode(codec)
    assert table(content, names[1:], encoding=None if codec == "cp1252" else codec).names == names
    if codec != "cp1252":
        with pytest.raises(InputError, match=r"no column.*Read the text as cp1252.*--encoding"):
            table(content, names[1:]).column(names[1])


def test_row_names_are_no_input(table):
    assert choose_features(table(LAYOUTS["write.table"][0]), exclude=["y"]).names == ["x"]


@pytest.mark.parametrize(
    ("content", "name", "expected"),
    [
        ("% fat,y\n1,2\n3,4\n", "% fat", [1, 3]),
        ("# of legs,y\n1,2\n3,4\n", "# of legs", [1, 3]),
        ("#,y\n#1,2\n#2,4\n", "#", ["#1", "#2"]),
        ("colour,y\n#ff0000,2\n#aa0000,\n", "colour", ["#ff0000", "#aa0000"]),
        ("# x,y\n#N/A,2\n3,4\n", "x", [np.nan, 3]),
        ("x,y\nNA,NA\n3,4\n", "x", [np.nan, 3]),
        ("x,y\n1,2\n#WERT!,3\n#####,4\n5,6\n", "y", [2, 3, 4, 6]),
        ("site name\nNorth Cape\nSouth Bay\n", "site name", ["North Cape", "South Bay"]),
        ("air temp\n1.5\n2.5\n", "air temp", [1.5, 2.5]),
        ("x, y\n1, 2,\n3, 4,\n", "x", [1, 3]),
        ("x\ty\tz\n1\t\t2\t\n3\t4\t5\t\n6\t7\t8\t\n", "y", [np.nan, 4, 7]),
    ],
)
def test_what_only_resembles_such_a_layout_is_data(table, content, name, expected):
    assert table(content).read([name]).frame[name].tolist() == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x  y  z\n1  2  3\n4     6\n7     9\n1  2  3\n2  3  4\n", "Row 3 .*2 cells"),
        ("x,y\n1,5,2\n2,5,3\n3,5,4\n", "--delimiter"),
        ("x,y,site\nND,ND,A\n1,2,A\n3,4,A\n", "Row 2 .*--missing 'ND'"),
        ("x,site\noops,A\n1,B\n2,C\n", "Row 2 .*'oops'"),
        ("id\tx\n1\t5\t7\n2\t6\t8\n3\t4\t9\n", "name every column"),
        ("s,x\nA,1,7\nB,2,8\nC,4,9\n", "name every column"),
        ("x,y\n1.5 foo,1\n2.5 foo,2\n", "Row 2 .*'1.5 foo'"),
        ("1.5 2\n2.5 3\n", "no row above it names"),
        ("x,y\n" + "18:00,1\n" * 20 + "45:10,2\n", "Row 22 .*not a time"),
    ],
)
def test_doubtful_rows_are_refused_and_not_dropped(table, content, message):
    with pytest.raises(InputError, match=message):
        table(content).read(["x"])


def test_a_first_row_of_limits_is_data(table):
    read = table("y,z\n<0.5,<1\n2,3\n4,5\n").read(["y"], limits="y")
    assert read.frame.to_dict("list") == {"y censored": [-1, 0, 0], "y": [0.5, 2, 4]}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["***", "1.5", "*****", "2"], [np.nan, 1.5, np.nan, 2]),
        (["*", "**", "***"], None),
        (["1Story", "2Story", "1.5Fin", "SLvl"], None),
        (["1.5Fin", "2.5Fin"], None),
        ([f"{floor}{door}" for floor in range(1, 6) for door in "ABC"], None),
        (["18:00:00", "0:30", "6:45 PM", "12:15 am", "30:00:36"], [18, 0.5, 18.75, 0.25, 30.01]),
        (["18.00.00", "06.30.00"], [18, 6.5]),
        (["10:06:00", "11:42:00"], [10.1, 11.7]),
        (["1:10", "1:20"], None),
        (["10:26:26", "12:32:16", "20:20:20"], None),
        (["18:00", "1:00:10"], None),
        (["**", "***", "****"], None),
    ],
)
def test_stars_labels_and_times_of_day(table, cells, expected):
    read = table("v,y\n" + "".join(f"{cell},1\n" for cell in cells)).read(["v"])
    assert read.frame["v"].tolist() == pytest.approx(expected or cells, nan_ok=True)
    [new] = table(f"v,y\n{cells[-1]},1\n").chunks(read.rules)
    assert new.frame["v"][0] == read.frame["v"].iloc[-1]


def test_levels_are_matched_whatever_their_number_type(table, tmp_path):
    rules = table("g,n\n0,1\n-1,2\n2,3\n", text="g").read(["g", "n"]).rules
    frame = pl.DataFrame({"g": [2.0, -1.0], "n": [5, -6]})
    frame.write_csv(tmp_path / "new.csv", float_precision=2)
    frame.cast(pl.Int128).write_parquet(tmp_path / "wide.parquet")
    frame.cast(pl.String).cast(pl.Categorical).write_parquet(tmp_path / "coded.parquet")
    for name in ("new.csv", "wide.parquet", "coded.parquet"):
        [new] = open_table(tmp_path / name).chunks(rules)
        assert new.frame.to_dict("list") == {"g": ["2", "-1"], "n": [5, -6]}, name


def zipped(path, **members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(("end", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_a_compressed_file_is_read_unless_it_is_cut_short(table, end, module):
    packed = module.compress(f"x,y\n{CSV}".encode("utf-16"))
    assert table(packed, name=f"a.csv.{end}").read(["x"]).frame["x"].tolist() == X
    with pytest.raises(InputError, match="cut short"):
        table(packed[:-9], name=f"a.csv.{end}")


def test_a_zip_is_read_if_it_holds_one_table(tmp_path):
    members = {"d/a.csv": "x,y\n" + CSV, "__MACOSX/d/._a.csv": "?", "d/notes.txt": "Hello"}
    assert open_table(zipped(tmp_path / "a.zip", **members)).read(["x"]).frame["x"].tolist() == X
    with pytest.raises(InputError, match=r"'d/a.csv', 'b.csv'. Unpack"):
        open_table(zipped(tmp_path / "a.zip", **members, **{"b.csv": "x\n1\n"}))


@pytest.mark.parametrize(
    ("limit", "name", "unit"),
    [
        ("MAX_COLUMNS", "a.csv", "columns"),
        ("MAX_COLUMNS", "a.parquet", "columns"),
        ("MAX_ROWS", "a.csv", "rows"),
        ("MAX_ROWS", "a.parquet", "rows"),
        ("MAX_CELLS", "a.csv", "cells"),
        ("MAX_UNPACKED_BYTES", "a.csv.gz", "bytes"),
        ("MAX_UNPACKED_BYTES", "a.csv.zip", "bytes"),
        ("MAX_WORKBOOK_BYTES", "a.xlsx", "bytes"),
        ("MAX_SHEET_CELLS", "a.xlsx", "cells"),
    ],
)
def test_each_limit_is_named(tmp_path, monkeypatch, limit, name, unit):
    frame = pd.DataFrame({"x": X, "y": Y, "z": Y})
    writers = {"parquet": frame.to_parquet, "xlsx": frame.to_excel}
    writers.get(name[2:], frame.to_csv)(tmp_path / name)
    assert len(open_table(tmp_path / name).read(["x"]).frame) == 4
    monkeypatch.setattr(sizes, limit, 2)
    with pytest.raises(InputError, match=f"limit of 2 {unit}"):
        open_table(tmp_path / name).read(["x"])


def test_a_spreadsheets_times_and_durations_are_hours(tmp_path):
    book = openpyxl.Workbook()
    for row in (["at", "took"], [pd.Timestamp("18:30").time(), pd.Timedelta(hours=26.5)]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert open_table(tmp_path / "a.xlsx").read(["at", "took"]).frame.iloc[0].tolist() == [
        18.5,
        26.5,
    ]
