"""Leverage: the diagonal of the projection onto some 0/1 columns, worked out for groups of equal rows.

A combination of the columns that touches only k rows gives one of them a leverage of at least 1/k.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from sitefit_agent.data.arrays import Floats, Indices

# scipy.sparse is slow to load, and most releases need no span.
if TYPE_CHECKING:
    from scipy import sparse

# The columns are whole numbers, so a direction with less than this sum of squares is rounding error.
NEGLIGIBLE = 1e-5
CELLS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Span:
    """The space spanned by `columns`, which has a row for each group of `sizes` equal rows.

    `columns @ basis` is an orthonormal basis of every combination of the columns.
    """

    columns: "sparse.csr_array"
    sizes: Indices
    basis: Floats
    leverage: Floats

    @classmethod
    def of(cls, columns: "sparse.csr_array", sizes: Indices) -> Self:
        basis = _inverse_root((columns.T @ (columns * sizes[:, None])).toarray())
        step = CELLS_AT_ONCE // max(basis.shape[1], 1)
        parts = (columns[start : start + step] @ basis for start in range(0, len(sizes), step))
        return cls(columns, sizes, basis, np.concatenate([(part**2).sum(axis=1) for part in parts]))

    def divided(self, origin: Indices, sizes: Indices) -> Self:
        """The same columns over smaller groups, each drawn from the group `origin`."""
        if not np.array_equal(np.bincount(origin, sizes), self.sizes):
            return self.of(self.columns[origin], sizes)
        return type(self)(self.columns[origin], sizes, self.basis, self.leverage[origin])

    def extended(self, new: Floats) -> Self:
        """With more columns. Only what the old ones cannot make of them adds leverage."""
        from scipy import sparse

        sizes = self.sizes[:, None]
        fit = self.basis @ (self.basis.T @ (self.columns.T @ (sizes * new)))
        rest = new - self.columns @ fit
        root = _inverse_root(rest.T @ (sizes * rest))
        return type(self)(
            sparse.hstack([self.columns, sparse.csr_array(new)], format="csr"),
            self.sizes,
            np.block([[self.basis, -fit @ root], [np.zeros((len(root), self.basis.shape[1])), root]]),
            self.leverage + ((rest @ root) ** 2).sum(axis=1),
        )

    def combination(self, group: int) -> Floats:
        """Each column's coefficient in the combination that comes nearest to picking out this group."""
        return self.basis @ (self.columns[[group]] @ self.basis)[0]


def _inverse_root(products: Floats) -> Floats:
    values, vectors = np.linalg.eigh(products)
    return vectors[:, values > NEGLIGIBLE] / np.sqrt(values[values > NEGLIGIBLE])
