"""A run's folder, in which every result at the top level belongs with the others.

What a new run makes stale moves to `earlier/1`, `earlier/2` and so on, before anything is written.
"""

import csv
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from uqzoo.api.predictor import Predictor
from uqzoo.base.audience import option
from uqzoo.base.errors import InputError, LockedError
from uqzoo.base.files import give_permissions, refuse_if_read, replacing, sole_use
from uqzoo.findings import run
from uqzoo.loading import load
from uqzoo.storage.netcdf import NotAFitError
from uqzoo.workflow.log import Log
from uqzoo.workflow.model_choice import CLASSES

#: The results that are drawn from all of a run's fits.
SUMMARIES = ("blend", "comparison", "report", "plan")
#: The file of each result.
_FILES = {name: f"{name}.nc" for name in (*CLASSES, "blend")}
_FILES |= {"comparison": "comparison.csv", "report": "report.html", "plan": "plan.json"}
#: What every release has put near the start of these files.
_MARKS = {"comparison": b"elpd_diff", "report": b">uqzoo report<", "plan": b"uqzoo_plan"}


class ResultsFolder:
    """The folder of a run. Results go by name: a model's, or one of `SUMMARIES`.

    Attributes
    ----------
    fits
        The models' fits from earlier runs, the newest first. One that cannot be loaded is None.
    summaries
        The names of the earlier runs' other results.
    written
        Where each result of this run is.
    """

    def __init__(self, root: Path, log: Log) -> None:
        self.root = root
        self.fits: dict[str, Predictor | None] = {}
        self.summaries: list[str] = []
        self.written: dict[str, Path] = {}
        self._log = log
        self._foreign: list[str] = []
        self._permissions: dict[Path, os.stat_result] = {}
        self._links: dict[Path, Path] = {}
        present = [name for name in _FILES if self.path(name).exists()]
        for name in sorted(present, key=lambda name: -self.path(name).stat().st_mtime_ns):
            self._recognise(name)

    def path(self, name: str) -> Path:
        """Where a result belongs."""
        return self.root / _FILES[name]

    def check_free(self, names: Collection[str], inputs: Collection[object]) -> None:
        """Refuse a run whose results would displace its `inputs`, or a file of the user's own."""
        for name in [*names, *self.fits, *self.summaries]:
            refuse_if_read(self.path(name), inputs)
        for name in self._foreign:
            if name in names:
                raise in_the_way(self.path(name))

    def compared(self) -> set[str]:
        """The models in the earlier comparison."""
        if "comparison" not in self.summaries:
            return set()
        lines = _beginning(self.path("comparison")).decode(errors="replace").splitlines()
        return {row[0] for row in csv.reader(lines[1:]) if row} - {"blend"}

    def set_aside(self, paths: Collection[Path]) -> None:
        """Move files to a new folder under `earlier`: all of them, or none if one is locked."""
        if not paths:
            return
        earlier = self.root / "earlier"
        numbers = [int(path.name) for path in earlier.glob("*") if path.name.isdecimal()]
        place = earlier / str(max(numbers, default=0) + 1)
        with ExitStack() as undo:
            for folder in (earlier, place):
                if not folder.is_dir():
                    folder.mkdir()
                    undo.callback(folder.rmdir)
            for path in paths:
                self._move(path, place / path.name, undo)
            undo.pop_all()
        self._log.tell(run.results_set_aside(str(place), sorted(path.name for path in paths)))

    def save(self, name: str, write: Callable[[Path], object]) -> Path:
        """Write a result and return its path, which is not the usual one if that is locked."""
        path = self.written.get(name, self.path(name))
        try:
            self.renew(path, write)
        except LockedError as error:
            if error.kept_as is None:
                raise
            self._log.tell(run.output_locked(str(path), str(error.kept_as)))
            path = error.kept_as
        self.written[name] = path
        return path

    def renew(self, path: Path, write: Callable[[Path], object]) -> None:
        """Write a file. If one of its name was set aside, it gets that one's link or mode."""
        write(path)
        if path in self._links:  # restored last, so that it never leads to stale content
            link = self._links.pop(path)
            with replacing(path.parent / link) as temporary:
                shutil.copyfile(path, temporary)
            path.unlink()
            path.symlink_to(link)
        if path in self._permissions:
            give_permissions(path, self._permissions.pop(path))

    def warn_of_others(self) -> None:
        """Name the fits that are no part of this run, but that `compare` would find here."""
        others = sorted(p.name for p in self.root.glob("*.nc") if p not in self.written.values())
        if others:
            self._log.tell(run.leftover_files(str(self.root), others))

    def _recognise(self, name: str) -> None:
        path = self.path(name)
        fit = None
        is_ours = path.is_file()
        if is_ours and name in _MARKS:
            beginning = _beginning(path)
            is_ours = not beginning or _MARKS[name] in beginning
        elif is_ours:
            try:
                fit = load(path)
            except InputError as error:
                is_ours = not isinstance(error, NotAFitError)
        if not is_ours:
            self._foreign.append(name)
        elif name in SUMMARIES:
            self.summaries.append(name)
        else:
            self.fits[name] = fit

    def _move(self, path: Path, to: Path, undo: ExitStack) -> None:
        """What a link leads to may be in use elsewhere, so it is copied and not moved."""
        self._permissions[path] = path.stat()
        try:
            if path.is_symlink():
                self._links[path] = path.readlink()
                undo.callback(to.unlink, missing_ok=True)
                shutil.copy2(path, to)
                path.unlink()
                undo.callback(path.symlink_to, self._links[path])
            else:
                path.replace(to)
                undo.callback(to.replace, path)
        except PermissionError as error:
            raise LockedError(path) from error


@contextmanager
def opened(root: Path, log: Log) -> Iterator[ResultsFolder]:
    """The folder, which is made if need be, and which no other run may use meanwhile."""
    root.mkdir(parents=True, exist_ok=True)
    with sole_use(root):
        yield ResultsFolder(root, log)


def results_of(models: Iterable[str], has_plan: bool) -> list[str]:
    """The names of all that a run of these models writes."""
    names = list(models)
    written = {"blend": len(names) > 1, "plan": has_plan}
    return [*names, *(name for name in SUMMARIES if written.get(name, True))]


def in_the_way(path: Path) -> InputError:
    """The refusal to displace a file of the user's own."""
    return InputError(
        f"{path} was not written by uqzoo, which needs that name. Move it, or choose another "
        f"{option('out', ...)}."
    )


def _beginning(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(1 << 16)
    except PermissionError as error:
        raise LockedError(path) from error
