"""Data that are never in memory whole: large files, and Dask frames."""
