"""Progress bars that say what is happening, and stay out of logs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rich import progress as bars
from rich.console import Console

_showing = threading.Lock()


@dataclass(frozen=True)
class Progress:
    """Shows one stage of work at a time on standard error, if that is a terminal or a notebook."""

    subject: str = ""
    enabled: bool = True

    @contextmanager
    def stage(self, action: str, total: int | None = None) -> Iterator[Callable[[], None]]:
        """Show `action` while the block runs, and yield a function that counts one step."""
        console = Console(stderr=True)
        watched = console.is_terminal or console.is_jupyter
        if not (self.enabled and watched and _showing.acquire(blocking=False)):
            yield lambda: None
            return
        columns = (
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeElapsedColumn(),
        )
        try:
            with bars.Progress(
                *columns, console=console, transient=True, refresh_per_second=4
            ) as display:
                text = f"{self.subject}: {action}" if self.subject else action
                task = display.add_task(text, total=total)
                yield lambda: display.advance(task)
        finally:
            _showing.release()


SILENT = Progress(enabled=False)
