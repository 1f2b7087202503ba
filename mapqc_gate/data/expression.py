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
_TARGET = 10_000  # counts a cell
_ALL = slice(None)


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
    stored: Callable[[NDArray[np.intp] | slice], Iterator[Tile]]
    """Starts a pass over some of the query's cells, with the values as they are stored."""
    detected: NDArray[np.float64]
    """Genes detected in each cell."""
    counts: NDArray[np.float64] | None
    """Each cell's total; None where the values came log-normalised."""
    position: NDArray[np.float64]
    """Of each cell along an arbitrary direction through the genes, to order cells by neither rows nor names."""
    source: str
    """Where it was read from, in words."""

    def tiles(self, cells: NDArray[np.intp] | slice = _ALL, genes: NDArray[np.intp] | None = None) -> Iterator[Tile]:
        """A pass over the log-normalised values. Cells and genes are numbered afresh in the order given."""
        scale = None if self.counts is None else _TARGET / np.where(self.counts > 0, self.counts, 1)[cells]
        for whole in self.stored(cells):
            tile = whole if genes is None else whole.columns(genes)
            if scale is not None:
                scale_by_value = np.repeat(scale[tile.cells], np.diff(tile.values.indptr))
                tile = tile.holding(np.log1p(tile.values.data * scale_by_value))
            yield tile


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

    n_cells = len(expression.detected)
    n_fitted = min(n_cells, FITTED_CELLS)
    fitted = np.argsort(expression.position, kind="stable")[np.arange(n_fitted) * n_cells // n_fitted]
    sums = MomentSums(np.zeros(n_fitted, int), 1, len(expression.genes))
    for tile in expression.tiles(fitted):
        sums.add(tile)
    genes = _variable_genes(sums.moments[0])
    if not len(genes):
        return np.zeros((n_cells, 1), np.float32)
    moments = sums.moments[0].of(genes)
    deviation = np.sqrt(moments.variance)

    sample = np.zeros((n_fitted, len(genes)), np.float32)
    for tile in expression.tiles(fitted, genes):
        sample[np.ix_(tile.cells, tile.genes)] = tile.values.toarray()
    sample -= moments.mean
    sample /= deviation
    # As many components as genes would be the whole expression in other axes, and `pack` shares the result.
    count = min(COMPONENTS, max(1, len(genes) // 2))
    with threadpool_limits(1, "blas"):  # rounding would otherwise depend on the number of cores
        _, axes = eigh((sample.T @ sample).astype(float), subset_by_index=(len(genes) - count, len(genes) - 1))
    loadings = axes[:, ::-1] / deviation[:, None]

    # Centering the genes would make the tiles dense, so the mean is projected apart.
    embedding = np.tile(-moments.mean @ loadings, (n_cells, 1))
    for tile in expression.tiles(genes=genes):
        embedding[tile.cells] += tile.values @ loadings[tile.genes]
    return np.asarray(embedding, np.float32)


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
