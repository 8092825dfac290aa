"""First-order linear recurrences, which BLAS solves as bidiagonal systems."""

import numpy as np
from scipy.linalg import blas

from countfit.numerics.types import Array


def recurrence(factors: Array, terms: Array, backwards: bool = False) -> Array:
    """The x in which x[i + 1] = terms[i + 1] + factors[i] x[i]; `backwards`, x[i] = terms[i] + factors[i] x[i + 1]."""
    band = np.zeros((2, len(terms)), order="F")
    np.negative(factors, out=band[1, :-1])
    return np.asarray(blas.dtbsv(1, band, terms, lower=1, trans=int(backwards), diag=1))
