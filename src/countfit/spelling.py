"""Whether one name is a misspelling of another."""

import re
from collections.abc import Iterable

# One slip turns a short word into another word ("lag" and "log"), so the slips allowed grow with the length.
SHORTEST_WITH_ONE_SLIP = 4
SHORTEST_WITH_TWO_SLIPS = 9


def intended(name: str, valid: Iterable[str]) -> str | None:
    """The valid name with the fewest slips of typing from `name`, or None if every one is a different word.

    Letter case, spaces and punctuation are no slips. Names that differ only in their digits, such as "dose1" and
    "dose2", name different things.
    """
    typed = _letters(name)
    same_length_first = sorted(valid, key=lambda option: len(option) != len(name))
    spellings = [(option, _letters(option)) for option in same_length_first]
    alike = [(option, spelled) for option, spelled in spellings if not _differ_in_digits(typed, spelled)]
    for slips in (0, 1, 2):
        for option, spelled in alike:
            if slips <= _slips_allowed(typed, spelled) and _within(typed, spelled, slips):
                return option
    return None


def _letters(name: str) -> str:
    """The name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name[:200].casefold()) or name


def _differ_in_digits(a: str, b: str) -> bool:
    return a != b and re.sub(r"\d", "", a) == re.sub(r"\d", "", b)


def _slips_allowed(typed: str, spelled: str) -> int:
    """The most slips of typing by which two names may differ and still be one word."""
    length = max(len(typed), len(spelled))
    if length >= SHORTEST_WITH_TWO_SLIPS:
        return 2
    # With the same letters, the slip is a swap or a key pressed twice.
    return 1 if length >= SHORTEST_WITH_ONE_SLIP or set(typed) == set(spelled) else 0


def _within(a: str, b: str, slips: int) -> bool:
    """Whether so many slips turn `a` into `b`. A slip adds, drops or changes a letter, or swaps two neighbours."""
    if a == b:
        return True
    if slips == 0 or abs(len(a) - len(b)) > slips:
        return False
    first = next((k for k, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
    a = a[first:]
    b = b[first:]
    mended = [(a[1:], b), (a, b[1:]), (a[1:], b[1:]), (a[1::-1] + a[2:], b)]
    return any(_within(x, y, slips - 1) for x, y in mended)
