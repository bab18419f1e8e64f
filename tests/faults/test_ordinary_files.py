"""The legends, remarks and encodings of ordinary files."""

import re
import zipfile

import pytest
from small_runs import run, saved, table_of, workbook

pytestmark = pytest.mark.usefixtures("bare_runs")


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
