"""A setting of the whole process, kept for as long as any thread needs it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import wraps
from typing import Any


def shared(setting: Callable[[], AbstractContextManager[Any]]) -> Callable[[], AbstractContextManager[None]]:
    """Return a context manager that threads share: its first holder enters `setting()`, and its last leaves it."""
    lock = threading.Lock()
    entered = ExitStack()
    holders = 0

    @wraps(setting)
    @contextmanager
    def held() -> Iterator[None]:
        nonlocal holders
        with lock:
            if not holders:
                entered.enter_context(setting())
            holders += 1
        try:
            yield
        finally:
            with lock:
                holders -= 1
                if not holders:
                    entered.close()

    return held
