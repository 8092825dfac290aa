"""Writing a file so that it holds either all of the old content or all of the new."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from countfit.errors import DataError, OptionError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` when the block ends without an error."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fspath(path):
        raise OptionError(f"The path to write to must be a file's name, not {path!r}.")
    target = Path(os.path.expanduser(path))
    try:
        # A pipe or a device can't be replaced, and has no content to lose.
        with target.open("wb") if target.exists() and not target.is_file() else _draft_of(target.resolve()) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        remedy = "Create its folder first." if isinstance(error, FileNotFoundError) else "Choose another path."
        raise DataError(f"{os.fspath(path)!r} can't be written: {error.strerror or error}. {remedy}") from None


@contextmanager
def _draft_of(target: Path) -> Iterator[IO[bytes]]:
    """A new file beside `target`, which is renamed to it once it is complete and on the disk."""
    draft = target.with_name(f".countfit-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                # A rename would get round a file's write protection.
                target.open("ab").close()
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
