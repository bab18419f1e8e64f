"""One netCDF file per fit. docs/file-format.md gives the layout."""

import hashlib
import io
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xarray as xr

from uqzoo.base.errors import InputError, LockedError
from uqzoo.base.files import replacing
from uqzoo.findings import prediction, warn
from uqzoo.storage import records
from uqzoo.storage.hdf5 import image_of
from uqzoo.storage.manifest import Pool, decode, encode
from uqzoo.storage.migrations import MIGRATIONS

FORMAT = 6
_HDF5 = b"\x89HDF\r\n\x1a\n"
#: HDF5 ignores what follows its own content. There, this precedes the SHA-256 of that content.
_SEAL = b"uqzoo sha256"


class NotAFitError(InputError):
    """The file is none of uqzoo's, whole or damaged."""


def write(path: str | os.PathLike[str], record: Callable[[records.Groups], records.Record]) -> None:
    """Write the manifest that `record` gives. A failure leaves any earlier file at `path` whole."""
    with replacing(path) as temporary:
        groups: records.Groups = {}
        pool = Pool()
        manifest = json.dumps(encode(record(groups), _as_text, pool), allow_nan=False)
        contents = {"manifest": manifest.encode("ascii"), "arrays": bytes(pool.content)}
        groups["/uqzoo"] = xr.Dataset(
            {name: (f"{name}_byte", np.frombuffer(raw, "u1")) for name, raw in contents.items()}
        )
        groups["/"] = xr.Dataset(attrs={"uqzoo_format": FORMAT})
        image = image_of(groups)
        temporary.write_bytes(b"".join([image, _SEAL, hashlib.sha256(image).digest()]))


def read[T](
    path: str | os.PathLike[str], build: Callable[[records.Record, records.Groups], T]
) -> T:
    """What `build` makes of a file's manifest and groups, once they are in the current format."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            image = _sealed_image(path, file)
            sealed = image is not None
            # Given a name, HDF5 would ask for a lock, and report a refusal as it does damage.
            groups = _read(path, image or file, sealed)
    except (PermissionError, BlockingIOError) as error:
        if not path.is_dir():
            raise LockedError(path) from error
        raise InputError(f"Cannot read {path}: it is a folder. Check the name.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the name.") from None
    version = groups["/"].attrs.get("uqzoo_format")
    if not isinstance(version, int | np.integer):
        raise NotAFitError(
            f"{path} is a netCDF or HDF5 file, but not a uqzoo fit. Give a file from uqzoo run or "
            "fit.save(), or open this one with arviz.from_netcdf."
        )
    if version > FORMAT:
        raise InputError(
            f"{path} has the newer format {version}, and this uqzoo reads up to {FORMAT}. "
            "Upgrade uqzoo."
        )
    if not sealed:
        raise _damaged(path, "it is cut short, or another program has rewritten it")
    try:
        text, arrays = (groups["/uqzoo"][name].values.tobytes() for name in ("manifest", "arrays"))
        manifest = decode(json.loads(text), Pool(arrays))
        for step in range(int(version), FORMAT):
            MIGRATIONS[step](manifest, groups)
        return build(manifest, groups)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (LookupError, TypeError, ValueError) as error:
        raise _damaged(path, f"its manifest cannot be read, at {error!r}") from error


def read_trace(path: str | os.PathLike[str]) -> xr.DataTree | None:
    """The groups of a file that `read` found to be no fit, if they are those of a trace."""
    with Path(path).open("rb") as file:
        if file.read(len(_HDF5)) != _HDF5:
            return None
        file.seek(0)
        groups = _read(Path(path), file, load=True)
    if not groups.keys() & {"/posterior", "/log_likelihood"}:
        return None
    return xr.DataTree.from_dict({name: group for name, group in groups.items() if name != "/"})


def _sealed_image(path: Path, file: BinaryIO) -> BinaryIO | None:
    """The content, if the file ends in its checksum. HDF5 can hang on a corrupt file."""
    if not _HDF5.startswith(file.read(len(_HDF5))):
        raise NotAFitError(
            f"{path} is not a uqzoo fit. Give a .nc file from uqzoo run or fit.save()."
        )
    size = file.seek(max(file.seek(0, os.SEEK_END) - len(_SEAL) - 32, 0))
    sealed = file.read(len(_SEAL)) == _SEAL
    checksum = file.read()
    file.seek(0)
    if not sealed:
        return None
    image = file.read(size)
    if hashlib.sha256(image).digest() != checksum:
        raise _damaged(path, "its checksum does not match")
    return io.BytesIO(image)


def _read(path: Path, source: BinaryIO, load: bool) -> records.Groups:
    options: dict[str, Any] = {"engine": "h5netcdf", "phony_dims": "access", "decode_times": False}
    try:
        groups = xr.open_groups(source, decode_timedelta=False, **options)
        try:
            return {name: group.load() if load else group for name, group in groups.items()}
        finally:
            for group in groups.values():
                group.close()
    except (OSError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise _damaged(path, "it is cut short or corrupt") from error


def _damaged(path: Path, how: str) -> InputError:
    return InputError(f"{path} is damaged: {how}. Copy it again, or fit and save again.")


def _as_text(value: Any) -> str:
    warn(prediction.saved_as_text(type(value).__name__, repr(value), str(value)), stacklevel=2)
    return str(value)
