"""Which files are simply loaded, and which are read in pieces."""

import glob
import os
from collections.abc import Callable, Sequence

from countfit.data.files.source import Source, open_source, refuse_address
from countfit.data.large import files
from countfit.data.large.files import Files, Stamp
from countfit.data.table import Table
from countfit.errors import DataError


def matching_files(path: str | os.PathLike[str]) -> list[str] | None:
    """The files that a pattern matches, in order. None if it is a plain path, or a file has this very name."""
    refuse_address(os.fsdecode(path))
    pattern = os.path.expanduser(os.fsdecode(path))
    if os.path.isdir(pattern):
        example = os.path.join(os.fsdecode(path), "*.parquet")
        raise DataError(f"{os.fsdecode(path)} is a folder. Name a file, or its files by a pattern such as {example}.")
    if glob.escape(pattern) == pattern or os.path.lexists(pattern):
        return None
    if paths := sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True))):
        return paths
    raise DataError(f"No file matches {os.fsdecode(path)}. Check the pattern and the working folder.")


def is_large(path: str | os.PathLike[str]) -> bool:
    """Whether the path is a text or Parquet file too large to be loaded with all of its columns."""
    if not os.path.isfile(os.path.expanduser(path)):
        return False
    source = open_source(path)
    if source.format == "parquet":
        from countfit.data.large.parquet import unpacked_size

        return unpacked_size(Stamp.of(source)) > files.LOADED_BYTES
    return source.format == "text" and _text_size(source) > files.LOADED_BYTES


def open_files(
    paths: Sequence[str | os.PathLike[str]], wanted: Sequence[str], load: Callable[[str], Table], encoding: str | None
) -> Files:
    """Files of one format as large data. `load` reads one whole, for formats that can't be read in pieces."""
    stamps = [Stamp.of(open_source(path, encoding)) for path in paths]
    first = stamps[0].source
    wanted = list(dict.fromkeys(wanted))
    for source in (stamp.source for stamp in stamps):
        if source.format != first.format:
            raise DataError(
                f"{source.name} is not in the format of {first.name} ({first.format}), or is damaged. "
                "Narrow the pattern, or copy the file again."
            )
    if first.format == "parquet":
        from countfit.data.large.parquet import ParquetFiles

        return ParquetFiles(stamps, wanted)
    if first.format == "text":
        from countfit.data.large.text import TextFiles

        return TextFiles(stamps, wanted)
    from countfit.data.large.whole import WholeFiles

    return WholeFiles(stamps, [load(stamp.source.name) for stamp in stamps])


def _text_size(source: Source) -> int:
    """The size of a file's text. A gzipped one is unpacked only as far as is needed to see that it is large."""
    if not source.gzipped or source.size > files.LOADED_BYTES:
        return source.size
    size = 0
    with source.open() as stream:
        while size <= files.LOADED_BYTES and (block := stream.read(2**22)):
            size += len(block)
    return size
