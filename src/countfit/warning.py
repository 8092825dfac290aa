"""Raising a `CountfitWarning`, and collecting those of one piece of work.

`warnings.catch_warnings` swaps the filters of the whole process, and loses them where threads overlap. A context
variable belongs to its own thread.
"""

import inspect
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from countfit.errors import CountfitWarning
from countfit.labels import printable

_PACKAGE = os.path.dirname(__file__) + os.sep
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


def warn(message: str) -> None:
    """Warn at the line of the user's program that led here, unless the warnings are being collected."""
    if (collected := _collected.get()) is not None:
        collected.append(message)
        return
    frame = inspect.currentframe()
    level = 1
    while frame is not None and (
        frame.f_code.co_filename.startswith(_PACKAGE) or _is_decorator_module(frame.f_globals)
    ):
        frame = frame.f_back
        level += 1
    warnings.warn(printable(message), CountfitWarning, stacklevel=level)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """A list that gets the message of each warning from the work inside. Those warnings are not shown."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)


def _is_decorator_module(module: dict[str, object]) -> bool:
    """Whether these are the globals of a library whose decorators put their own frames between ours."""
    return str(module.get("__name__")).partition(".")[0] in ("functools", "contextlib", "numpy")
