"""Whether rows fit in this machine's memory."""

from countfit.errors import OptionError

# Work in memory needs room for its own arrays beside the columns.
HEADROOM = 3


def require_memory(rows: int, columns: int, purpose: str) -> None:
    """Raise unless this many rows and columns fit in free memory. `purpose` starts the message."""
    import psutil

    needed = HEADROOM * 8 * rows * columns
    free = psutil.virtual_memory().available
    if needed > free:
        raise OptionError(
            f"{purpose} needs the rows in memory: about {needed / 1e9:,.1f} GB for {rows:,} rows, and "
            f"{free / 1e9:,.1f} GB are free. Use a sample of the rows, or a machine with more memory. "
            "For predictions, countfit predict goes from file to file."
        )
