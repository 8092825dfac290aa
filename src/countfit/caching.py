"""A cached property whose value may be supplied instead of computed."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar

Value = TypeVar("Value")


def known_or_computed(compute: Callable[[Any], Value]) -> "cached_property[Value]":
    """A `cached_property` that first looks for its name in the object's `known` mapping.

    A loaded model has no rows, so its file supplies what a fit would compute from them.
    """
    name = compute.__name__

    @wraps(compute)
    def look_up(self: Any) -> Value:
        value: Value = self.known[name] if name in self.known else compute(self)
        return value

    return cached_property(look_up)
