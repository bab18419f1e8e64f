"""The reader under strain: damaged files, and files past each limit. It runs on POSIX systems.

`fuzz` reads randomly edited files, each of which must be read or refused with an `InputError`.
`limits` gives `uqzoo run` a file past each limit, under a cap of 2 GB on its memory.
"""

import argparse
import contextlib
import gzip
import io
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd

from uqzoo import InputError
from uqzoo.tables import ReadOptions, choose_features, open_table

TEXTS = [
    "x,y,site,day\n1.5,2,A,2024-02-01\n-3,<4,B b,2024-02-03\n5,NA,A,\nTotal,6,,\n",
    "# Made in May, by us\n# x y at\n  1.5  2  18:00\n  2.5  ***  6:30:00\n  3.5  4  0:00\n",
    '"x" "y"\n"1" 1.5 2\n"2" 2.5 3\n"3" 1e3 4\n',
    'Title\n\nx;y;z\nm s-1;kg;1\n;Avg;Avg\n1,5;1.234,5;"a\nb"\n2,5;(3);01/02/24\n',
    "x\ty\nTrue\t1Story\nfalse\t1.5Fin\n",
]
PIECES = [*',;\t|\n\r "#%*:-.0\0é<', "  ", "NA", "1e999", "sep=;\n", "99999999999999999999", "٣"]
FLAGS = [{}] * 6 + [{"header_row": 2}, {"delimiter": " "}, {"encoding": "utf-16"}, {"text": "y"}]
CAP = 2 << 30


def samples() -> Iterator[tuple[str, bytes]]:
    """Sound files of every format, with their extensions."""
    for text in TEXTS:
        yield from [(".csv", text.encode())] * 5 + [(".csv", text.encode("utf-16"))]
    frame = pd.read_csv(io.StringIO(TEXTS[0]))
    yield ".parquet", frame.to_parquet()
    frame.to_excel(book := io.BytesIO())
    yield ".xlsx", book.getvalue()
    for method, end in {"gzip": ".gz", "bz2": ".bz2", "xz": ".xz", "zip": ".zip"}.items():
        frame.to_csv(packed := io.BytesIO(), compression=method)
        yield end, packed.getvalue()


def edited(content: bytes, rng: random.Random) -> bytes:
    """A file with a few stretches removed, replaced or repeated."""
    for _ in range(rng.randint(1, 5)):
        start = rng.randint(0, len(content))
        end = start + rng.choice([0, 0, 1, 1, 4, 30])
        piece = rng.choice(PIECES).encode()
        new = rng.choice([b"", piece, piece, piece * 3, rng.randbytes(1), content[start:end] * 2])
        content = content[:start] + new + content[end:]
    return content


def fuzz(folder: Path, seconds: float, seed: int) -> bool:
    """Whether no file crashed the reader, or held it for ten seconds."""

    def hung(*_: object) -> None:
        raise AssertionError("The reader hangs.")

    signal.signal(signal.SIGALRM, hung)
    rng = random.Random(seed)
    files = list(samples())
    counts = Counter[str]()
    while time.process_time() < seconds:
        end, content = rng.choice(files)
        (path := folder / f"table{end}").write_bytes(content := edited(content, rng))
        flags = rng.choice(FLAGS)
        expected = rng.choice([[], ["y"]])
        signal.alarm(10)
        try:
            table = open_table(path, ReadOptions(**flags), expected)
            with contextlib.suppress(InputError):
                choose_features(table)
            list(table.chunks(table.read(table.names, limits="y").rules, size=2))
            counts["read"] += 1
        except InputError:
            counts["refused"] += 1
        except Exception:
            counts["crashed"] += 1
            print(end, content[:300], flags, expected, traceback.format_exc(limit=-3))
    signal.alarm(0)
    print(dict(counts))
    return not counts["crashed"]


def oversized(folder: Path) -> Iterator[Path]:
    """Files past each limit, one at a time."""

    def written(name: str, head: str, line: str, times: int) -> Path:
        with (folder / name).open("w") as file:
            file.write(head)
            file.writelines(line * 1000 for _ in range(times // 1000))
        return folder / name

    def names(count: int) -> str:
        return "y," + ",".join(f"x{i}" for i in range(1, count)) + "\n"

    yield written("rows.csv", names(2), "1,2\n", 11_000_000)
    yield written("columns.csv", names(30_000), "1," * 29_999 + "1\n", 1000)
    yield written("cells.csv", names(100), "1," * 99 + "1\n", 1_100_000)
    yield written("line.csv", names(2), "1" * 1000, 100_000)
    (path := folder / "unpacked.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**22) * 200)
    yield path
    for name, member in {"unpacked.zip": "a.csv", "book.xlsx": "xl/worksheets/sheet1.xml"}.items():
        with (
            zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            archive.open(member, "w", force_zip64=True) as file,
        ):
            file.writelines(b"1,2\n" * 2**22 for _ in range(62))
        yield folder / name
    book = openpyxl.Workbook()
    for row in range(1, 20_000):
        book.worksheets[0].cell(row, 16_000, 1)
    book.save(path := folder / "sheet.xlsx")
    yield path
    zeros = np.zeros(20_000_000, np.int8)
    pd.DataFrame({"x": zeros, "y": zeros}).to_parquet(path := folder / "rows.parquet")
    yield path
    rng = np.random.default_rng(0)
    for name, columns, levels in [("inputs.csv", 20, 100), ("levels.csv", 1, 20_000)]:
        labels = pd.DataFrame(rng.integers(levels, size=(100_000, columns))).map("v{}".format)
        labels.add_prefix("x").assign(y=rng.normal(size=100_000)).to_csv(folder / name, index=False)
        yield folder / name


def limits(folder: Path) -> bool:
    """Whether each file was refused for its limit."""
    passed = True
    for path in oversized(folder):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        done = subprocess.run(
            [sys.executable, "-m", "uqzoo", "run", path, "--target", "y", "--out", folder / "out"],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
            capture_output=True,
            text=True,
        )
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])
        passed &= done.returncode == 2 and "limit" in done.stderr
        print(
            f"{path.name:16} exit {done.returncode} {seconds:4.1f} s  {done.stderr.strip()[-170:]}"
        )
        path.unlink()
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["fuzz", "limits"])
    parser.add_argument("--seconds", type=float, default=180, help="of CPU time, for fuzz")
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        fuzzing = asked.check == "fuzz"
        sys.exit(
            not (fuzz(Path(name), asked.seconds, asked.seed) if fuzzing else limits(Path(name)))
        )
