"""Writing files so that neither a failure, another run nor another program spoils them."""

import filecmp
import os
import stat
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, LockedError
from uqzoo.base.termination import scratch_file


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file, and rename it to `path` if the block succeeds.

    A symbolic link is followed, and an earlier file's permissions are kept.

    Raises
    ------
    LockedError
        If the earlier file cannot be replaced. The new one is then kept under another name.
    """
    target = Path(os.path.realpath(path) if os.path.islink(path) else path)
    if target.exists() and not target.is_file():
        kind = "a folder" if target.is_dir() else "a device or a pipe"
        raise InputError(f"{path} is {kind}. Give the name of a file to write.")
    if not target.parent.is_dir():
        raise InputError(f"The folder {target.parent} does not exist. Create it first.")
    earlier = target.stat() if target.exists() else None
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.part")
    with scratch_file(temporary):
        try:
            temporary.touch(0o600 if earlier else 0o666, exist_ok=False)
        except OSError as error:  # the temporary name would mean nothing to the reader
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if earlier:
            give_permissions(temporary, earlier)
        try:
            temporary.replace(target)
        except PermissionError as error:
            if not _has_same_content(temporary, target):
                raise LockedError(path, kept_as=temporary.replace(_free_name(target))) from error


def give_permissions(path: Path, earlier: os.stat_result) -> None:
    """Give a file the mode, group and owner of an earlier one, as far as the system allows."""
    with suppress(OSError):
        path.chmod(stat.S_IMODE(earlier.st_mode))
        if sys.platform != "win32":
            os.chown(path, -1, earlier.st_gid)
            os.chown(path, earlier.st_uid, -1)


def _has_same_content(one: Path, other: Path) -> bool:
    try:
        return filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False


def _free_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}-{number}") for number in count(1))
    return next(name for name in names if not os.path.lexists(name))


def refuse_if_read(out: Path, inputs: Iterable[object]) -> None:
    """Refuse to write to a file that is among the paths in `inputs`, under any name or link."""
    read = [path for path in inputs if isinstance(path, Path) and path.exists()]
    if out.exists() and any(map(out.samefile, read)):
        raise InputError(
            f"{out} is also read, and would be lost. Choose another {option('out', ...)}."
        )


@contextmanager
def sole_use(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder. The system lifts the lock if the process dies."""
    lock = FileLock(folder / ".uqzoo.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it, or choose another "
            f"{option('out', ...)}."
        ) from None
    try:
        with scratch_file(Path(lock.lock_file)):
            yield
    finally:
        lock.release()
