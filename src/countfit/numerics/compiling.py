"""Numba's compiler, with its cache on disk wherever one can be written."""

from collections.abc import Callable
from typing import Any

import numba


def compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that compiles with these options of `numba.njit`, and releases the interpreter lock."""

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(function, nogil=True, cache=True, **options)
        except RuntimeError:
            # Neither the package's folder nor the user's cache is writable, so each process compiles anew.
            return numba.njit(function, nogil=True, **options)

    return compiled
