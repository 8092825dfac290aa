"""Users' labels as they are shown, in a terminal, a plot or a page."""

import unicodedata


def printable(text: object) -> str:
    """The text with its control characters as escapes, so that a label can't act on a terminal or break a page."""
    if (text := str(text)).isprintable():
        return text
    return "".join(
        c.encode("unicode_escape").decode()
        if unicodedata.category(c) in ("Cc", "Cs", "Zl", "Zp") or "\u202a" <= c <= "\u202e" or c in "\ufffe\uffff"
        else c
        for c in text
    )


def width_of(text: str) -> int:
    """The width of the text, in columns of a terminal."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
