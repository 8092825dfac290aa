"""An ordered map over a shared thread pool, with BLAS held to one thread meanwhile."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

import numpy as np

from countfit.errors import OptionError

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()
_limiting = threading.Lock()
# glibc hands freed memory back to the system, and a pass then spends half its time faulting it in again. Once it
# has freed a mapping, it keeps up to twice that much (see M_MMAP_THRESHOLD in mallopt(3)). No page is touched here.
np.empty(2**24, dtype=np.uint8)


def thread_count() -> int:
    """Return the number of threads to use: COUNTFIT_THREADS, or else the cores, up to eight."""
    if setting := os.environ.get("COUNTFIT_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise OptionError(f"COUNTFIT_THREADS is {setting!r}; set it to a whole number from 1, or unset it.")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # The interpreter lock is held between NumPy calls, which leaves little for more threads to gain.
    return min(cores, 8)


@np.errstate(all="ignore")
def quietly(function: Callable[[Item], Result], item: Item) -> Result:
    """Call the function without NumPy's warnings. Overflow is the caller's to detect."""
    return function(item)


def ordered_map(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Yield the results in the order of `items`, few of which are held at a time."""
    if len(items) < 2 or hasattr(_worker, "busy"):
        for item in items:
            yield quietly(function, item)
        return
    threads = thread_count()
    with single_threaded_blas():
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(_pool(threads).submit(copy_context().run, quietly, function, item))
                if len(pending) > 3 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            for future in pending:
                future.cancel()


@contextmanager
def in_this_thread() -> Iterator[None]:
    """Keep `ordered_map` in this thread, for work that another scheduler already spreads over the cores."""
    with single_threaded_blas(), np.errstate(all="ignore"):
        nested = hasattr(_worker, "busy")
        _worker.busy = True
        try:
            yield
        finally:
            if not nested:
                del _worker.busy


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Hold BLAS to one thread, since its idle threads spin and would take the cores from ours.

    One caller at a time sets the limit, and the same one lifts it: threadpoolctl ignores any other thread's attempt.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()


@cache
def _controller() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "countfit", initializer=lambda: setattr(_worker, "busy", True))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
