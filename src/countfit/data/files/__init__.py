"""Tables from files: delimited and space-aligned text, Excel, Parquet, Arrow, Stata, SPSS and SAS."""

from countfit.data.files.reading import read, read_table

__all__ = ["read", "read_table"]
