"""What a factorization of H, the curvature in the effects, must give, and which one a model takes."""

from typing import Protocol

from countfit.latent.random.block_diagonal import BlockPattern
from countfit.latent.random.sparse import SparsePattern
from countfit.latent.random.structure import Structure
from countfit.latent.random.tridiagonal import TridiagonalPattern
from countfit.latent.random.z_matrix import Cells, Pair
from countfit.numerics.types import Array


class PrecisionFactor(Protocol):
    """A factorization of the effects' conditional precision, H = I + `cells`."""

    @property
    def cells(self) -> Cells: ...

    @property
    def log_determinant(self) -> float: ...

    @property
    def inverse(self) -> Cells: ...

    def solve(self, right: Array) -> Array: ...

    def correlated(self, normals: Array) -> Array:
        """Independent standard normals, transformed to have the inverse of H as their covariance."""
        ...

    def inverse_change(self, change: Cells) -> Cells:
        """The derivative of `inverse` as H moves by `change`."""
        ...


class Pattern(Protocol):
    """The sparsity pattern of H, which is analysed once and then factorizes any matrix of that pattern."""

    def factor(self, cells: Cells) -> PrecisionFactor | None:
        """The factor of I + `cells`; None unless that is positive definite."""
        ...


def pattern_of(structure: Structure, pairs: list[Pair]) -> Pattern:
    if len(structure.groupings) > 1:
        return SparsePattern(structure, pairs)
    return TridiagonalPattern() if structure.series else BlockPattern()


def widest(factor: PrecisionFactor, structure: Structure) -> float:
    """The largest conditional variance of an effect, against the prior's. Only a mixture takes it over one."""
    return max(float(cells.diagonal().max()) for cells in factor.inverse[: len(structure.groupings)])
