"""A setting that lets a Dask worker reuse freed memory during a pass.

Dask starts its workers with MALLOC_TRIM_THRESHOLD_, under which glibc maps every array of over 128 kB afresh.
A pass makes thousands of those, and would spend most of its time on page faults.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from countfit.numerics.holding import shared

# Of mallopt(3): the two parameters, the default of the second, and the most that glibc would choose by itself.
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_USUAL_MMAP = 128 * 2**10
_MOST_MMAP = 32 * 2**20


@shared
@contextmanager
def reusing_memory() -> Iterator[None]:
    """Have glibc keep freed memory within the block. Afterwards the worker has its own settings again."""
    _set(2 * _MOST_MMAP, _MOST_MMAP)
    try:
        yield
    finally:
        _set(_setting("TRIM"), _setting("MMAP") or _USUAL_MMAP)


def _set(trim: int, mmap: int) -> None:
    """Set glibc's two thresholds, but only in a process that was started with the first of them."""
    if _setting("TRIM") and (library := _glibc()):
        library.mallopt(_TRIM_THRESHOLD, trim)
        library.mallopt(_MMAP_THRESHOLD, mmap)


def _setting(name: str) -> int:
    text = os.environ.get(f"MALLOC_{name}_THRESHOLD_", "")
    return int(text) if text.isdecimal() else 0


@cache
def _glibc() -> Any:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
