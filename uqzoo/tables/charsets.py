"""Finding the encoding of a text file."""

import codecs
import re
from pathlib import Path

from charset_normalizer import from_bytes

from uqzoo.base.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # begins with UTF-16's mark, so it comes first
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CODE_PAGES = ["cp1251", "cp1252", "cp1253", "cp1255", "cp1256", "cp932", "gbk", "cp949", "cp950"]
_BUFFER = 1 << 20


def detect_encoding(path: Path) -> tuple[str, bool]:
    """The codec that reads a file, and whether it is only a guess.

    A wrong guess can misspell a label, but it changes no digit.
    """
    with path.open("rb") as file:
        head = file.read(4096)
    for mark, codec in _MARKS:
        if head.startswith(mark):
            return codec, False
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) < max(even, odd) / 4:
        return ("utf-16-be" if even > odd else "utf-16-le"), False
    if len(re.findall(rb"[\x01-\x08\x0e-\x19]", head)) > len(head) / 50:
        raise InputError(f"{path.name} is not a table. Give a CSV, TSV, Excel or Parquet file.")

    sample = _first_bytes_not_utf8(path)
    if sample is None:
        return "utf-8", False
    as_utf8 = sample.decode("utf-8", "replace")
    if len(re.findall(r"[^\x00-\x7f\ufffd]", as_utf8)) > 3 * as_utf8.count("\ufffd"):
        return "utf-8", False  # damaged in a few cells, which are refused if they are used
    # Western text has an accent here and there, too few for statistics. Other scripts have runs.
    runs = [len(run) for run in re.findall(rb"[\x80-\xff]+", sample)]
    if sum(length for length in runs if length > 2) < sum(runs) / 3:
        return "cp1252", True
    words = dict.fromkeys(re.findall(rb"[^\t\r\n,;]*[\x80-\xff][^\t\r\n,;]*", sample[:20_000]))
    best = from_bytes(b" ".join(words), cp_isolation=_CODE_PAGES).best()
    return (best.encoding if best else "cp1252"), True


def _first_bytes_not_utf8(path: Path) -> bytes | None:
    """The stretch of the file around its first byte that is not UTF-8, if it has one."""
    decoder = codecs.getincrementaldecoder("utf-8")()
    with path.open("rb") as file:
        try:
            while buffer := file.read(_BUFFER):
                decoder.decode(buffer)
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            return error.object[max(error.start - 2_000, 0) : error.start + 60_000]
    return None
