"""Compressed files, and the table in a zip archive."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any

from uqzoo.base.errors import InputError, listed
from uqzoo.tables import sizes

_TABLES = {".csv", ".tsv", ".tab", ".dat", ".data", ".xlsx", ".xls", ".parquet"}
_FAULTS = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)


def _table_in_zip(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        files = [PurePosixPath(item.filename) for item in archive.infolist() if not item.is_dir()]
        files = [file for file in files if not file.name.lower().startswith((".", "readme"))]
        size = {PurePosixPath(item.filename): item.file_size for item in archive.infolist()}
        tables = [file for file in files if file.suffix.lower() in _TABLES] or files
        # Notes are smaller than their table. A larger data.txt is more likely the table itself.
        tables += [f for f in files if f.suffix.lower() == ".txt" and size[f] > size[tables[0]]]
        if len(tables) != 1:
            held = listed(tables) or "no table"
            raise InputError(f"{path.name} holds {held}. Unpack it, and give the one table.")
        return archive.open(next(n for n in archive.namelist() if PurePosixPath(n) == tables[0]))


OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _table_in_zip,
}


def unpack(path: Path, target: Path) -> None:
    """Write out what a file with one of the `OPENERS`' extensions holds."""
    with target.open("wb") as plain:
        try:
            with OPENERS[path.suffix.lower()](path) as packed:
                while part := packed.read(1 << 20):
                    size = plain.tell() + len(part)
                    remedy = "Unpack it yourself."
                    sizes.check_size(
                        f"Unpacked, {path.name}", size, sizes.MAX_UNPACKED_BYTES, "bytes", remedy
                    )
                    plain.write(part)
        except InputError:
            raise
        except _FAULTS as error:
            raise InputError(
                f"{path.name} cannot be unpacked ({error}). It may be damaged, cut short, "
                "protected by a password or misnamed. Unpack it yourself, or fetch it again."
            ) from error
