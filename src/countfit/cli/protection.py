"""The check that no command writes over what it reads."""

import glob
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from typing import IO, Any

from countfit.errors import OptionError


def protect_inputs(inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Refuse any output that is an input, is named twice or can't be written.

    Files are compared by identity, so links and other spellings of a path count too.
    """
    read = {identity for name in inputs for file in _files(name) if (identity := _identity(file))}
    if _identity(sys.stdout) in read:
        raise OptionError("Standard output goes to a file that is also an input. Send it to another file.")
    targets = set()
    for output in outputs:
        path = os.path.expanduser(output)
        if output == "-":
            raise OptionError("Only the main output can go to standard output. Give a file's name in place of -.")
        if _identity(path) in read:
            raise OptionError(f"{output} is an input, which countfit never overwrites. Name another file.")
        if (target := os.path.realpath(path)) in targets:
            raise OptionError(f"Two results would be written to {output}. Give each a file of its own.")
        if os.path.isdir(target) or not os.path.isdir(os.path.dirname(target)):
            problem = "it is a folder" if os.path.isdir(target) else "its folder doesn't exist"
            raise OptionError(f"{output} can't be written: {problem}. Name a file in a folder that exists.")
        targets.add(target)


def _files(name: str) -> Iterator[str | IO[Any]]:
    """The files that an input's name may stand for: standard input, one file, a pattern's or a folder's."""
    path = os.path.expanduser(name)
    yield sys.stdin if name == "-" else path
    pattern = os.path.join(glob.escape(path), "**") if os.path.isdir(path) else path
    yield from glob.iglob(pattern, recursive=True)


def _identity(file: str | IO[Any]) -> tuple[int, int] | str | None:
    """What tells this file from all others; None unless it is an ordinary file that exists."""
    try:
        status = os.stat(file if isinstance(file, str) else file.fileno())
    except (OSError, ValueError, AttributeError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    if status.st_ino:
        return status.st_dev, status.st_ino
    # Some drives number no file, which leaves only the path to go by.
    return os.path.normcase(os.path.realpath(file)) if isinstance(file, str) else None
