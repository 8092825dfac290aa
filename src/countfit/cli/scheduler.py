"""`--scheduler`: the files of a command, on a Dask cluster."""

import click

from countfit.data.inputs import as_files
from countfit.data.large.source import LargeData
from countfit.errors import OptionError
from countfit.extras import require

TIMEOUT_SECONDS = 10


def on_cluster(path: str, wanted: list[str], encoding: str | None, address: str) -> LargeData:
    """The files as data on the workers of the scheduler at `address`. The connection lasts as long as the command."""
    distributed = require("distributed", "dask", "--scheduler")
    from countfit.data.large.cluster import FilesOnCluster

    files = as_files(path, wanted, encoding)
    try:
        if not address:
            raise ValueError("the address is empty")
        client = distributed.Client(address, timeout=TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(
            f"No Dask scheduler answers at {address!r} ({error}). Give the address that `dask scheduler` prints."
        ) from None
    click.get_current_context().call_on_close(client.close)
    return FilesOnCluster(files, client)
