"""A progress bar for work that takes over two seconds, on a terminal or in a notebook."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")

# In seconds: how long work runs before it gets a bar, and how often that is drawn again.
PATIENCE = 2.0
REDRAWN_EVERY = 0.2
# In characters.
WIDTH = 30
_showing = threading.Lock()


def tracked(items: Iterable[Item], total: int | None, description: str) -> Iterator[Item]:
    """The items, with a bar on standard error once they have taken long. Only the outermost loop shows one."""
    if not _showing.acquire(blocking=False):
        yield from items
        return
    shown = ""
    try:
        due = time.monotonic() + PATIENCE
        for done, item in enumerate(items):
            if time.monotonic() > due and _is_watched():
                due = time.monotonic() + REDRAWN_EVERY
                shown = _bar(description, done, total)
                # A carriage return is the one control that terminals and notebooks all follow.
                print(f"\r{shown}", end="", file=sys.stderr, flush=True)
            yield item
    finally:
        _showing.release()
        if shown:
            print(f"\r{' ' * len(shown)}\r", end="", file=sys.stderr, flush=True)


def _bar(description: str, done: int, total: int | None) -> str:
    if not total:
        return f"{description}: {done:,} done"
    share = min(done / total, 1.0)
    return f"{description} [{'#' * round(WIDTH * share):<{WIDTH}}] {share:4.0%}"


def _is_watched() -> bool:
    """Whether standard error goes to a notebook or a terminal."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
