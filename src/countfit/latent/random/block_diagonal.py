"""The factorization of H with one grouping, where it has a small block for each level."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from countfit.latent.random.z_matrix import Cells
from countfit.numerics.types import Array


class BlockPattern:
    """The pattern with one grouping, where H has a small block for each level."""

    def factor(self, cells: Cells) -> "BlockFactor | None":
        (blocks,) = cells
        size = len(blocks)
        # Cholesky's recurrence and then the triangle's inverse, for all the levels at once.
        lower = np.zeros_like(blocks)
        root = np.zeros_like(blocks)
        for j in range(size):
            column = blocks[j:, j] - (lower[j:, :j] * lower[j, :j]).sum(axis=1)
            column[0] += 1
            if not column[0].min() > 0:
                return None
            lower[j:, j] = column / np.sqrt(column[0])
            root[j, j] = 1 / lower[j, j]
            if j:
                root[:j, j] = -(root[:j, :j] * lower[j, :j]).sum(axis=1) * root[j, j]
        return BlockFactor(cells, root)


@dataclass(eq=False)
class BlockFactor:
    """The factor of a block-diagonal H. `root` (q, q, levels) is upper triangular, and `root root'` is the inverse."""

    cells: Cells
    root: Array

    @property
    def log_determinant(self) -> float:
        return -2 * float(np.log(self.root.diagonal()).sum())

    @cached_property
    def inverse(self) -> Cells:
        return [np.einsum("abg,cbg->acg", self.root, self.root)]

    def solve(self, right: Array) -> Array:
        return np.einsum("abg,bg->ag", self.inverse[0], right.reshape(len(self.root), -1)).ravel()

    def correlated(self, normals: Array) -> Array:
        return np.einsum("abg,bg->ag", self.root, normals.reshape(len(self.root), -1)).ravel()

    def inverse_change(self, change: Cells) -> Cells:
        (inverse,) = self.inverse
        return [-np.einsum("abg,bcg->acg", np.einsum("abg,bcg->acg", inverse, change[0]), inverse)]
