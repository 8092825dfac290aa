"""A progress bar for work that takes over two seconds, on a terminal or in a notebook."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import TypeVar

Item = TypeVar("Item")

PATIENCE = 2.0
_showing = threading.Lock()


def tracked(items: Iterable[Item], total: int | None, description: str) -> Iterator[Item]:
    """The items, with a bar on standard error once they have taken long. Only the outermost loop shows one."""
    if not _showing.acquire(blocking=False):
        yield from items
        return
    with ExitStack() as stack:
        stack.callback(_showing.release)
        due, bar = time.monotonic() + PATIENCE, None
        for done, item in enumerate(items):
            if bar is None and time.monotonic() > due and _is_watched():
                from rich.console import Console
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, redirect_stdout=False))
                task = bar.add_task(description, total=total)
            if bar is not None:
                bar.update(task, completed=done)
            yield item


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
