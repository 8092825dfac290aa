"""Libraries that only some features need."""

import importlib
from types import ModuleType

from countfit.errors import CountfitError


class MissingLibraryError(CountfitError, ImportError):
    """The error raised when an optional library isn't installed."""


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say how to install it. `purpose` starts the message: "Reading Excel files"."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingLibraryError(
            f"{purpose} needs {module.partition('.')[0]}, which could not be imported ({error}). "
            f'In countfit\'s folder, run: pip install ".[{extra}]"'
        ) from error
