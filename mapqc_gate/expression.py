"""The query's expression, served in tiles so that no matrix is ever held whole; its sums, and its PCA."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

COMPONENTS = 50
VARIABLE_GENES = 2000
FITTED_CELLS = 10_000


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


@dataclass(frozen=True, eq=False)
class Moments:
    """Sums of expression over sets of cells. The last axis is the genes, and any before it are the sets."""

    cells: NDArray[np.float64]
    """Its last axis has length 1."""
    expressing: NDArray[np.float64]
    total: NDArray[np.float64]
    squares: NDArray[np.float64]

    def __getitem__(self, sets: int | slice | NDArray[np.bool_]) -> Moments:
        return Moments(self.cells[sets], self.expressing[sets], self.total[sets], self.squares[sets])

    def of(self, genes: NDArray[np.intp]) -> Moments:
        return Moments(self.cells, self.expressing[..., genes], self.total[..., genes], self.squares[..., genes])

    def pooled(self) -> Moments:
        """The sets along the first axis, taken as one."""
        return Moments(self.cells.sum(0), self.expressing.sum(0), self.total.sum(0), self.squares.sum(0))

    @property
    def mean(self) -> NDArray[np.float64]:
        return self.total / np.maximum(self.cells, 1)

    @property
    def fraction(self) -> NDArray[np.float64]:
        return self.expressing / np.maximum(self.cells, 1)

    @property
    def variance(self) -> NDArray[np.float64]:
        spread = self.squares - self.total * self.mean
        spread = np.where(spread > 1e-12 * self.squares, spread, 0)  # anything smaller is rounding error
        return spread / np.maximum(self.cells - 1, 1)


class MomentSums:
    """Adds up moments tile by tile. `sets` gives each cell's set, or -1 for none."""

    def __init__(self, sets: NDArray[np.integer], n_sets: int, n_genes: int) -> None:
        self._sets = sets
        cells = np.bincount(sets[sets >= 0], minlength=n_sets).astype(float)
        self.moments = Moments(cells[:, None], *np.zeros((3, n_sets, n_genes)))

    def add(self, tile: Tile) -> None:
        from scipy.sparse import csr_array

        sets = self._sets[tile.cells]
        rows = np.flatnonzero(sets >= 0)
        present, local = np.unique(sets[rows], return_inverse=True)
        # With 64-bit indices here, scipy would copy the tile's to match.
        places = (local.astype(np.int32), rows.astype(np.int32))
        members = csr_array((np.ones(len(rows)), places), shape=(len(present), len(sets)))
        data, sums = tile.values.data, self.moments
        for target, power in ((sums.expressing, np.ones_like(data)), (sums.total, data), (sums.squares, data * data)):
            target[np.ix_(present, tile.genes)] += (members @ tile.holding(power).values).toarray()


def principal_components(expression: Expression) -> NDArray[np.float32]:
    """Every cell on the components of the scaled variable genes. Of many cells, they are fitted to a sample."""
    from scipy.linalg import eigh
    from threadpoolctl import threadpool_limits

    n_cells, fitted = len(expression.detected), _cells_to_fit(expression)
    row_in_sample = np.full(n_cells, -1)
    row_in_sample[fitted] = np.arange(len(fitted))
    sums = MomentSums(np.where(row_in_sample >= 0, 0, -1), 1, len(expression.genes))
    for tile in expression.tiles():
        sums.add(tile)
    genes = _variable_genes(sums.moments[0])
    if not len(genes):
        return np.zeros((n_cells, 1), np.float32)
    moments = sums.moments[0].of(genes)
    deviation = np.sqrt(moments.variance)

    sample = np.zeros((len(fitted), len(genes)), np.float32)
    for tile in expression.tiles():
        part, rows = tile.columns(genes), np.flatnonzero(row_in_sample[tile.cells] >= 0)
        sample[np.ix_(row_in_sample[part.cells[rows]], part.genes)] = part.values[rows].toarray()
    sample -= moments.mean
    sample /= deviation
    # As many components as genes would be the whole expression in other axes, and `pack` shares the result.
    count = min(COMPONENTS, max(1, len(genes) // 2))
    with threadpool_limits(1, "blas"):  # rounding would otherwise depend on the number of cores
        _, axes = eigh((sample.T @ sample).astype(float), subset_by_index=(len(genes) - count, len(genes) - 1))
    loadings = axes[:, ::-1] / deviation[:, None]

    # Centering the genes would make the tiles dense, so the mean is projected apart.
    embedding = np.tile(-moments.mean @ loadings, (n_cells, 1))
    for tile in expression.tiles():
        part = tile.columns(genes)
        embedding[part.cells] += part.values @ loadings[part.genes]
    return np.asarray(embedding, np.float32)


def _cells_to_fit(expression: Expression) -> NDArray[np.intp]:
    """Evenly spaced along an arbitrary direction through the genes, so that neither rows nor names play a part."""
    direction = np.sin(np.arange(1.0, len(expression.genes) + 1))
    position = np.zeros(len(expression.detected))
    for tile in expression.tiles():
        position[tile.cells] += tile.values @ direction[tile.genes]
    count = min(len(position), FITTED_CELLS)
    return np.argsort(position, kind="stable")[np.arange(count) * len(position) // count]


def _variable_genes(moments: Moments) -> NDArray[np.intp]:
    """The genes that vary most for their level, which is judged in 20 bins of mean expression."""
    # Scaling would blow a gene that is seen in a few cells up into a component of its own.
    genes = np.flatnonzero((moments.variance > 0) & (moments.fraction >= 0.005))
    if len(genes) <= VARIABLE_GENES:
        return genes
    genes = genes[np.argsort(moments.mean[genes], kind="stable")]
    dispersion = np.log(moments.variance[genes] / moments.mean[genes])
    excess = np.concatenate([values - np.median(values) for values in np.array_split(dispersion, 20)])
    return np.sort(genes[np.argsort(-excess, kind="stable")[:VARIABLE_GENES]])
