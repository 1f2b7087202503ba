"""Sums of expression over sets of cells, and the t-test that needs nothing more."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import stdtr

from mapqc_gate.expression import Tile

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Moments:
    """The last axis is the genes, and any before it are sets of cells."""

    cells: Floats
    """Its last axis has length 1."""
    expressing: Floats
    total: Floats
    squares: Floats

    def __getitem__(self, sets: Any) -> Moments:
        return Moments(self.cells[sets], self.expressing[sets], self.total[sets], self.squares[sets])

    def of(self, genes: NDArray[np.intp]) -> Moments:
        return Moments(self.cells, self.expressing[..., genes], self.total[..., genes], self.squares[..., genes])

    def pooled(self) -> Moments:
        """The sets along the first axis, taken as one."""
        return Moments(self.cells.sum(0), self.expressing.sum(0), self.total.sum(0), self.squares.sum(0))

    @property
    def mean(self) -> Floats:
        return self.total / np.maximum(self.cells, 1)

    @property
    def fraction(self) -> Floats:
        return self.expressing / np.maximum(self.cells, 1)

    @property
    def variance(self) -> Floats:
        spread = self.squares - self.total * self.mean
        return np.where(spread > 1e-12 * self.squares, spread, 0) / np.maximum(self.cells - 1, 1)  # less is rounding


class Tally:
    """Gathers moments tile by tile. `sets` gives each cell's set, or -1 for none."""

    def __init__(self, sets: NDArray[Any], count: int, genes: int) -> None:
        self._sets = sets
        cells = np.bincount(sets[sets >= 0], minlength=count).astype(float)
        self.moments = Moments(cells[:, None], *np.zeros((3, count, genes)))

    def add(self, tile: Tile) -> None:
        sets = self._sets[tile.cells]
        rows = np.flatnonzero(sets >= 0)
        present, local = np.unique(sets[rows], return_inverse=True)
        # scipy would copy the tile's indices to match wider ones.
        places = (local.astype(np.int32), rows.astype(np.int32))
        members = csr_array((np.ones(len(rows)), places), shape=(len(present), len(sets)))
        data, sums = tile.values.data, self.moments
        for target, power in ((sums.expressing, np.ones_like(data)), (sums.total, data), (sums.squares, data * data)):
            target[np.ix_(present, tile.genes)] += (members @ tile.holding(power).values).toarray()


def welch(first: Moments, second: Moments) -> tuple[Floats, Floats]:
    """Welch's t and its two-sided p-value. A gene that varies in neither set gets 0 and 1."""
    a, b = (side.variance / np.maximum(side.cells, 1) for side in (first, second))
    with np.errstate(divide="ignore", invalid="ignore"):
        t = (first.mean - second.mean) / np.sqrt(a + b)
        freedom = (a + b) ** 2 / (a**2 / (first.cells - 1) + b**2 / (second.cells - 1))
        p = 2 * stdtr(freedom, -np.abs(t))
    return np.where(np.isnan(p), 0, t), np.where(np.isnan(p), 1, p)
