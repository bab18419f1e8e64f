"""Standing in for a home folder that cannot be written, as in many containers."""

import atexit
import os
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path


def redirect_libraries() -> None:
    """Give PyTensor and matplotlib a temporary folder, if their usual ones are of no use.

    PyTensor would fail on import, and matplotlib would complain. A user's own choice stands.
    """
    if sys.platform == "win32":
        return
    home = Path(os.path.expanduser("~"))
    flags = os.environ.get("PYTENSOR_FLAGS", "")
    if not _writable(home / ".pytensor") and "base_compiledir" not in flags + _pytensorrc():
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={_scratch()}".lstrip(",")
    usual = [
        Path(os.environ.get(f"XDG_{name.upper()}_HOME") or home / f".{name}", "matplotlib")
        for name in ("config", "cache")
    ]
    if "MPLCONFIGDIR" not in os.environ and not all(map(_writable, usual)):
        os.environ["MPLCONFIGDIR"] = _scratch()


def _writable(folder: Path) -> bool:
    """Whether a folder can be written, or else made."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.exists(path))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _pytensorrc() -> str:
    names = os.environ.get("PYTENSORRC", "~/.pytensorrc").split(os.pathsep)
    paths = [Path(os.path.expanduser(name)) for name in names]
    return "".join(path.read_text(errors="replace") for path in paths if os.path.isfile(path))


@cache
def _scratch() -> str:
    folder = tempfile.mkdtemp(prefix="uqzoo-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
