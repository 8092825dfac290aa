"""Regression on counts and rates: fit the model, test it, check it, explain it."""

from countfit import datasets
from countfit.api.fit import Fit, fit, fit_arrays
from countfit.data.files import read
from countfit.errors import (
    ConvergenceError,
    CountfitError,
    CountfitWarning,
    DataError,
    FormulaError,
    OptionError,
)
from countfit.families import CountFamily, Family
from countfit.notes import Note
from countfit.version import __version__

__all__ = [
    "ConvergenceError",
    "CountFamily",
    "CountfitError",
    "CountfitWarning",
    "DataError",
    "Family",
    "Fit",
    "FormulaError",
    "Note",
    "OptionError",
    "__version__",
    "datasets",
    "fit",
    "fit_arrays",
    "read",
]
