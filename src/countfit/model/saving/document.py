"""The JSON of a model file: its version and checksum, and fields that are checked as they are read."""

import hashlib
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from countfit.data.files.source import open_source
from countfit.data.writing import replacing
from countfit.entries import Entry
from countfit.errors import DataError, OptionError
from countfit.version import __version__

FORMAT = "countfit model"
VERSION = 3
# Enough for the covariance of the most coefficients that a model may have.
MOST_BYTES = 400_000_000
# Each takes far more memory than its two bytes, and a model has a few for each coefficient.
MOST_CONTAINERS = 1_000_000


def plain(value: Any) -> Any:
    """The value as strict JSON can hold it. Non-finite numbers are the strings "inf", "-inf" and "nan"."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, np.ndarray | np.generic):
        finite = value.dtype.kind in "iub" or (value.dtype.kind == "f" and np.isfinite(value).all())
        return value.tolist() if finite else plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    return value if isinstance(value, str | int) else str(value)


def write_document(path: str | os.PathLike[str], sections: Mapping[str, Any]) -> None:
    """Write a model file with these sections, its version and its checksum."""
    content = plain({"format": FORMAT, "version": VERSION, "written_by": __version__, **sections})
    text = _laid_out(content | {"checksum": checksum(content)}) + "\n"
    if len(text) > MOST_BYTES:
        raise OptionError(f"The model file would be over {MOST_BYTES // 10**6} MB, the limit. Save a smaller model.")
    if text.count("[") + text.count("{") > MOST_CONTAINERS:
        raise OptionError(f"The model file would have over {MOST_CONTAINERS:,} lists, the limit. Save fewer models.")
    with replacing(path) as file:
        file.write(text.encode())


def checksum(content: Mapping[str, Any]) -> str:
    """The SHA-256 of the values, whatever their spacing and the order of their names."""
    return hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def read_document(path: Any) -> "Entry":
    """The sections of a file that is whole, and in a version that this release knows."""
    source = open_source(path)
    foreign = DataError(f"{source.name} is not a countfit model file. Make one with fit.save, or countfit fit --save.")
    with source.open() as stream:
        if not (text := stream.read(1024)).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            raise foreign
        text += stream.read(MOST_BYTES) if source.size <= MOST_BYTES else b""
    if max(source.size, len(text)) > MOST_BYTES or text.count(b"[") + text.count(b"{") > MOST_CONTAINERS:
        raise DataError(
            f"{source.name} is too large for a model file: the limits are {MOST_BYTES // 10**6} MB and "
            f"{MOST_CONTAINERS:,} lists and objects. Is it the right file?"
        )
    try:
        content = json.loads(text)
        is_whole = content.pop("checksum", None) == checksum(content)
    except (ValueError, RecursionError) as error:
        raise source.damaged("a model file", error) from None
    if content.pop("format", None) != FORMAT:
        raise foreign
    root = Entry(content, source.name)
    if (version := root["version"].whole(1)) > VERSION:
        raise DataError(
            f"{source.name} is in format {version}, from a newer countfit; this one ({__version__}) reads formats "
            f"up to {VERSION}. Upgrade countfit."
        )
    if not is_whole:
        raise root.damaged("its checksum doesn't match, so it has been changed since it was saved")
    return Entry({name: value for name, value in content.items() if name not in ("version", "written_by")}, root.file)


def _laid_out(value: Any, indent: str = "") -> str:
    """The value as JSON text with one field, or one row of a table, to a line."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines = [f"{inner}{json.dumps(name)}: {_laid_out(item, inner)}" for name, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], list | dict):
        return "[\n" + ",\n".join(inner + json.dumps(item) for item in value) + f"\n{indent}]"
    return json.dumps(value)
