"""Which directions the rows can tell apart, and a well-conditioned basis for those."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.linalg import solve_triangular

from countfit.design.rows import Rows
from countfit.engine.accumulate import RowTerms, gram
from countfit.engine.basis import Basis
from countfit.errors import ConvergenceError
from countfit.families.base import Margin
from countfit.numerics import jets, linear
from countfit.numerics.jets import Jet
from countfit.numerics.types import Array, PerRow

# A column is aliased when its residual on the earlier ones is below this share of its norm.
ALIASED = 1e-11
ROUNDING = 1e-14


def margin_weights(margins: Sequence[Margin], counted: Iterable[PerRow]) -> Jet:
    """The weights under which a Gram matrix sees each margin in the rows where it is `counted`."""
    total: Jet = {}
    for margin, mask in zip(margins, counted, strict=True):
        total = jets.added(total, jets.outer(margin.contrast, 1.0 * mask))
    return total


def is_sound(rows: Rows, basis: Basis, matrix: Array) -> bool:
    """Whether this Gram matrix leaves no doubt that every direction counts."""
    factor = linear.cholesky(matrix)
    return factor is not None and linear.amplification(factor, _sizes(rows, basis, matrix)) < linear.DELICATE


def identify(
    rows: Rows, basis: Basis, weights: RowTerms, matrix: Array | None = None, norms: Array | None = None
) -> tuple[Basis, Array, Array]:
    """Split the basis into a sound one, and the directions (n, P) that move no weighted row.

    Also returns the positions in `basis` that those directions replace: of collinear ones, the later.
    Delicate columns are replaced by their residuals, which the next pass computes from the data. That is
    Gram-Schmidt with reorthogonalization, block by block, and as exact as a QR factorization.
    `matrix` is the Gram matrix, if it is at hand. `norms` are the columns' own, where the rows hold only what
    absorbed effects leave of them.
    """
    design = basis.design
    matrix = gram(rows, basis, weights) if matrix is None else matrix
    null, dropped = [np.zeros((0, design.size))], [np.zeros(0, dtype=np.intp)]
    if norms is None and not len(basis.vectors) and is_sound(rows, basis, matrix):
        return basis, null[0], dropped[0]
    is_whole = (
        len(basis) == design.size and not len(basis.vectors) and np.array_equal(basis.columns, np.arange(len(basis)))
    )
    whole = matrix if is_whole else gram(rows, Basis.whole(design), weights)
    column_norms = _uncentred_norms(basis, whole) if norms is None else norms
    # Weights across predictors cancel only after squaring, which leaves half the digits.
    coupled = any(whole[span, span.stop :].any() for span in design.spans)
    rounding = np.sqrt(ROUNDING) if coupled else ROUNDING
    own_norms = np.where(basis.columns >= 0, column_norms[basis.columns], np.sqrt(np.abs(matrix.diagonal())))
    places = np.arange(len(basis))
    for _ in range(len(basis) + 8):
        floor = ALIASED * own_norms[places]
        explicit = basis.columns < 0
        floor[explicit] = np.maximum(floor[explicit], rounding * (np.abs(basis.vectors) @ column_norms))
        vanished = np.sqrt(np.abs(matrix.diagonal())) <= floor
        positions, residuals = linear.sweep(matrix, _sizes(rows, basis, matrix), vanished)
        gone = vanished[positions]
        null.append(_cleaned(basis.direction(residuals[gone]), column_norms))
        dropped.append(places[vanished])
        if not gone.all():
            basis = basis.replaced(positions[~gone], residuals[~gone])
        if vanished.any():
            basis, places = basis.select(~vanished), places[~vanished]
        if gone.all():
            return basis, np.vstack(null), np.concatenate(dropped)
        matrix = gram(rows, basis, weights)
    raise ConvergenceError("The columns are too nearly collinear to be told apart. Take out redundant terms.")


def rebased(basis: Basis, z: Array, matrix: Array) -> tuple[Basis, Array] | None:
    """The same point in a basis in which this Gram matrix is better conditioned; None if it is sound."""
    positions, residuals = linear.sweep(matrix, matrix.diagonal(), np.zeros(len(z), dtype=bool))
    changed = np.count_nonzero(residuals, axis=1) > 1
    if not changed.any():
        return None
    positions, residuals = positions[changed], residuals[changed]
    change = np.eye(len(z))
    change[positions] = residuals
    return basis.replaced(positions, residuals), solve_triangular(change.T, z, unit_diagonal=True)


def _sizes(rows: Rows, basis: Basis, matrix: Array) -> Array:
    """The diagonal, raised where centring has left a column so small that it may be only rounding."""
    if (centres := basis.design.centres) is None:
        return matrix.diagonal()
    return matrix.diagonal() + 1e-13 * rows.count * (centres[basis.columns] * (basis.columns >= 0)) ** 2


def _uncentred_norms(basis: Basis, whole: Array) -> Array:
    """Rounding in a column is relative to its size as the user gave it."""
    design, norms = basis.design, np.sqrt(np.abs(whole.diagonal()))
    if design.centres is not None:
        for span in design.spans:
            norms[span] = np.hypot(norms[span], design.centres[span] * norms[span][:1].sum())
    return norms


def _cleaned(directions: Array, norms: Array) -> Array:
    """Without the entries that are only rounding. An empty column's entry is exact."""
    sizes = np.abs(directions) * norms
    return np.where((sizes > 1e-13 * sizes.max(axis=1, initial=0.0, keepdims=True)) | (norms == 0), directions, 0.0)
