"""Factorizations of information matrices. None of them depends on the scale of a column."""

import numpy as np
from scipy.linalg import lapack, qr

from countfit.numerics.types import Array

# A column is ill-conditioned if taking out the earlier ones magnifies rounding errors by more than this.
ILL_CONDITIONED = 1e7
# At a unit diagonal, a smaller eigenvalue than this is mostly rounding.
LEAST_EIGENVALUE = 1e-12
LARGEST_CONDITION = 1e12
# A smaller diagonal entry counts as zero, since scaling by it could overflow.
LEAST_DIAGONAL = 1e-280
# Among rows of size one, a smaller singular value than this counts as zero.
RANK_TOLERANCE = 1e-10
# Added to a norm, so that a row of zeros can be divided by it.
LEAST_NORM = 1e-300
# `sweep` takes this many columns at a time, so that most of its work is in matrix products.
PANEL = 128
# LAPACK's `lower`. As a keyword, it would take a quarter of the time of a small factorization.
LOWER = True


def cholesky(matrix: Array) -> Array | None:
    """Return the lower Cholesky factor; None unless the matrix is positive definite."""
    factor, failed = lapack.dpotrf(matrix, LOWER)
    return None if failed else factor


def solve(factor: Array, right: Array) -> Array:
    return lapack.dpotrs(factor, right, LOWER)[0] if len(right) else right


def inverse_factor(factor: Array) -> Array:
    return lapack.dtrtri(factor, LOWER)[0] if len(factor) else factor


def inverse(factor: Array) -> Array:
    root = inverse_factor(factor)
    return root.T.dot(root)


def generalized_inverse(matrix: Array) -> Array:
    """Return the inverse of a semi-definite matrix within the directions that have any curvature."""
    if (factor := cholesky(matrix)) is not None and condition_estimate(factor, matrix.diagonal()) < LARGEST_CONDITION:
        return inverse(factor)
    root = generalized_inverse_root(matrix)
    return root @ root.T


def condition_estimate(factor: Array, diagonal: Array) -> float:
    """Return roughly the condition number of the factored matrix, once it is scaled to this diagonal."""
    root = inverse_factor(factor)
    return largest((root * root).dot(diagonal), 1.0)


def largest(vector: Array, least: float) -> float:
    """Return `vector.max(initial=least)`, in a fraction of the time that a reduction takes to start."""
    return max(float(vector[vector.argmax()]), least) if len(vector) else least


def scaled_spectrum(matrix: Array, diagonal: Array) -> tuple[Array, Array]:
    """Return the eigenvalues at this diagonal's scale, and as rows the vectors v for which v' matrix v gives them."""
    unit = 1 / np.sqrt(np.where(diagonal > LEAST_DIAGONAL, diagonal, 1.0))
    values, vectors = np.linalg.eigh(matrix * unit * unit[:, None])
    return values, vectors.T * unit


def generalized_inverse_root(matrix: Array) -> Array:
    """Return the columns R with R' matrix R = I, one for each direction in which the matrix has any curvature."""
    values, vectors = scaled_spectrum(matrix, matrix.diagonal())
    kept = values > LEAST_EIGENVALUE
    return np.asarray(vectors[kept].T / np.sqrt(values[kept]))


def semidefinite_root(matrix: Array) -> Array:
    """Return R with R R' = matrix, taking a negative eigenvalue for zero. The matrix may be a stack."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0.0))[..., None, :])


def ridge_solve(matrix: Array, right: Array) -> Array:
    """Solve with just the ridge along each eigenvector that makes its curvature positive.

    Mirroring a negative curvature keeps the step's length sensible, and leaves the other directions exact.
    """
    values, vectors = scaled_spectrum(matrix, np.abs(matrix.diagonal()))
    return ((vectors @ right) / np.maximum(np.abs(values), LEAST_EIGENVALUE)) @ vectors


def bfgs_update(information: Array, step: Array, fall: Array, least: float, most: float = np.inf) -> Array | None:
    """Return the BFGS update of the information, after a step over which the gradient fell by `fall`.

    None unless the curvature along the step was from `least` to `most` times what the information predicted.
    """
    predicted = np.dot(information, step)
    curvature = np.dot(step, fall)
    predicted_curvature = np.dot(step, predicted)
    if not (predicted_curvature > 0 and least * predicted_curvature < curvature < most * predicted_curvature):
        return None
    return np.asarray(
        information + np.outer(fall, fall) / curvature - np.outer(predicted, predicted) / predicted_curvature
    )


def sweep(gram: Array, norms: Array, skipped: Array) -> tuple[Array, Array]:
    """Take the columns in order, and set aside each that is `skipped`, or ill-conditioned at these squared `norms`.

    Returns their positions, and for each the combination that is its residual on the earlier columns that were kept.
    """
    size = len(gram)
    orthonormal = np.zeros((0, size))
    positions = []
    residuals = []
    for start in range(0, size, PANEL):
        stop = min(start + PANEL, size)
        panel = np.eye(stop - start, size, start) - (gram[start:stop] @ orthonormal.T) @ orthonormal
        inner = panel[:, :stop] @ gram[:stop, :stop] @ panel[:, :stop].T
        kept = []
        for j, row in enumerate(panel):
            pivot = inner[j, j]
            if skipped[start + j] or not pivot * ILL_CONDITIONED > (row * row) @ norms:
                positions.append(start + j)
                residuals.append(row.copy())
                continue
            shares = inner[j + 1 :, j] / pivot
            panel[j + 1 :] -= np.outer(shares, row)
            inner[j + 1 :, j + 1 :] -= np.outer(shares, inner[j, j + 1 :])
            kept.append(row / np.sqrt(pivot))
        orthonormal = np.vstack([orthonormal, *kept])
    return np.array(positions, dtype=np.intp), np.array(residuals).reshape(-1, size)


def row_and_null_space(matrix: Array, tolerance: float = RANK_TOLERANCE) -> tuple[Array, Array]:
    """Return orthonormal bases (rows) of the row space and null space of a matrix whose rows have sizes near one."""
    if not matrix.size:
        return np.zeros((0, matrix.shape[1])), np.eye(matrix.shape[1])
    _, values, vectors = np.linalg.svd(matrix, full_matrices=len(matrix) < matrix.shape[1])
    rank = np.count_nonzero(values > tolerance)
    return vectors[:rank], vectors[rank:]


def nearest_feasible(point: Array, rates: Array, least: Array, tolerance: float) -> Array:
    """Return the x nearest to `point` with `rates @ x >= least`, by Lawson and Hanson's reduction to NNLS."""
    from scipy.optimize import nnls

    norms = np.linalg.norm(rates, axis=1) + LEAST_NORM
    normals = rates / norms[:, None]
    last = np.eye(len(point) + 1)[-1]
    # Further rounds remove the rounding of the first, which is relative to a far longer point.
    for _ in range(4):
        if not ((shortfall := least - rates @ point) > tolerance).any():
            break
        distances = shortfall / norms
        binding = nnls(np.vstack([normals.T, distances / distances.max()]), last, maxiter=30 * len(rates))[0] > 0
        point = point + np.linalg.lstsq(normals[binding], distances[binding])[0]
    return point


def pivot_columns(matrix: Array) -> Array:
    """Return one column for each of these independent rows, on which they are best told apart."""
    return qr(matrix, mode="r", pivoting=True)[1][: len(matrix)]
