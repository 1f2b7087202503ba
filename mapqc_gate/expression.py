"""The query's expression in pieces: what `io` hands to the engine, so that no matrix is ever held whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Tile:
    """Some cells by some genes. Files are cut along whichever axis they store first, so sums over tiles fit all."""

    cells: NDArray[np.intp]
    genes: NDArray[np.intp]
    values: csr_array
    """Float64, with no stored zeros."""

    def columns(self, genes: NDArray[np.intp]) -> Tile:
        """The part that holds these genes, which are numbered afresh in the order given."""
        _, here, there = np.intersect1d(self.genes, genes, assume_unique=True, return_indices=True)
        return Tile(self.cells, there, self.values[:, here])

    def holding(self, data: NDArray[Any]) -> Tile:
        """The same tile with other numbers in the place of its stored ones."""
        values = self.values
        return Tile(self.cells, self.genes, type(values)((data, values.indices, values.indptr), shape=values.shape))


@dataclass(frozen=True, eq=False)
class Expression:
    genes: NDArray[np.str_]
    """Symbols where the file has them. They may repeat."""
    tiles: Callable[[], Iterator[Tile]]
    """Starts a pass over the log-normalised values. Cells are numbered as in the query."""
    detected: NDArray[np.float64]
    """Genes detected in each cell."""
    counts: NDArray[np.float64] | None
    """Each cell's total; None where the values came log-normalised."""
    source: str
    """Where it was read from, in words."""
