"""Progress bars that say what is happening, and stay out of logs.

The screen has at most two moving lines: the status of the whole command, and its present stage.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich import progress as bars
from rich.console import Console

from uqzoo.base.deadline import check_deadline


class _Screen:
    """The moving lines, by kind. Whoever first asks for a kind holds it until they finish."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.display: bars.Progress | None = None
        self.lines: dict[str, bars.TaskID] = {}

    @contextmanager
    def line(self, kind: str, text: str, total: int | None) -> Iterator[Callable[[], None]]:
        """Show a line while the block runs, and yield a function that advances its bar."""
        with self.lock:
            display = None if kind in self.lines else self._opened()
            if display is not None:
                task = self.lines[kind] = display.add_task(text, total=total)
        if display is None:
            yield lambda: None
            return
        try:
            yield lambda: display.advance(task)
        finally:
            with self.lock:
                display.remove_task(self.lines.pop(kind))
                if not self.lines:
                    self.display = None
                    display.stop()

    def _opened(self) -> bars.Progress | None:
        console = Console(stderr=True, soft_wrap=True)
        if not (console.is_terminal or console.is_jupyter):
            return None
        if self.display is None:
            self.display = bars.Progress(
                bars.SpinnerColumn(),
                bars.TextColumn("{task.description}", markup=False),
                bars.BarColumn(bar_width=20),
                bars.TaskProgressColumn(),
                bars.TimeElapsedColumn(),
                console=console,
                transient=True,
                refresh_per_second=4,
                # What is printed meanwhile goes above the bars, unless it is meant for a file.
                redirect_stdout=console.is_jupyter or sys.stdout.isatty(),
            )
            self.display.start()
        return self.display


_screen = _Screen()


@dataclass(frozen=True)
class Progress:
    """Shows one stage of work at a time on standard error, if that is a terminal or a notebook."""

    subject: str = ""
    enabled: bool = True

    @contextmanager
    def stage(self, action: str, total: int | None = None) -> Iterator[Callable[[], None]]:
        """Show `action` while the block runs, and yield a function that counts one step."""
        check_deadline()
        if not self.enabled:
            yield check_deadline
            return
        text = f"{self.subject}: {action}" if self.subject else action
        with _screen.line("stage", text, total) as advance:

            def step() -> None:
                check_deadline()
                advance()

            yield step


@contextmanager
def status(text: str, enabled: bool) -> Iterator[None]:
    """Keep a line moving above the stages, so that the screen never stands still between them."""
    if not enabled:
        yield
        return
    with _screen.line("status", text, None):
        yield


def set_status(text: str) -> None:
    """Change the words of the status line, if there is one."""
    with _screen.lock:
        if _screen.display is not None and "status" in _screen.lines:
            _screen.display.update(_screen.lines["status"], description=text)


SILENT = Progress(enabled=False)
