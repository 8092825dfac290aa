"""Inputs that can't be read, told apart so that the message can name the cause."""

import re

from countfit.data.files.source import Source
from countfit.errors import DataError

_UNPACK = "Unpack it first; only gzip is read as it is"
_WITH_PANDAS = "Read it with pandas.{}, and pass the table; or save it as CSV"
# What a file is, and the remedy, by its first bytes.
_SIGNATURES = {
    rb"BZh[1-9]1AY&SY": ("compressed with bzip2", _UNPACK),
    rb"\xfd7zXZ\x00": ("compressed with xz", _UNPACK),
    rb"\x28\xb5\x2f\xfd": ("compressed with Zstandard", _UNPACK),
    rb"\x04\x22\x4d\x18": ("compressed with LZ4", _UNPACK),
    rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|(?s:.{257})ustar[\x00 ]": ("an archive of files", "Unpack it first"),
    rb"RD[ABX][23]\n|[BX]\n\x00\x00\x00[\x02\x03]": ("an R data file", "In R, save the table with write.csv"),
    rb"SQLite format 3\x00": ("an SQLite database", _WITH_PANDAS.format("read_sql")),
    rb"\x89HDF\r\n": ("an HDF5 file", _WITH_PANDAS.format("read_hdf")),
    rb"ORC[\x00-\x08\n\x11]": ("an ORC file", _WITH_PANDAS.format("read_orc")),
    rb"FEA1\x00": ("in version 1 of Feather", _WITH_PANDAS.format("read_feather")),
    rb"\xff\xff\xff\xff(?s:..)\x00\x00": ("an Arrow stream", "Save it as an Arrow file, or as Parquet"),
    rb"\x80[\x02-\x05][\x95c(}\]]": ("a Python pickle", "Load it yourself if you trust it, and pass the table"),
    rb"%PDF-": ("a PDF", "Save its table as CSV"),
    rb"(?i)\s*<(?:!doctype html|html|table)[\s>]": ("a web page", _WITH_PANDAS.format("read_html")),
    rb"\s*<\?xml\s": ("XML", _WITH_PANDAS.format("read_xml")),
    rb'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:': ("JSON", _WITH_PANDAS.format("read_json")),
}


def refuse_other_format(source: Source) -> None:
    """Refuse a file in a known format that countfit doesn't read, before it is taken for text."""
    start = source.read(512).removeprefix(b"\xef\xbb\xbf")
    for signature, (what, remedy) in _SIGNATURES.items():
        if re.match(signature, start):
            raise DataError(f"{source.name} is {what}, which countfit doesn't read. {remedy}.")
