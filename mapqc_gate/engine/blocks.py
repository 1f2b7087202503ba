"""Cells stored as balls around pivots, so that a search can pass over most of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mapqc_gate.engine import kmeans
from mapqc_gate.engine.arrays import Floats, Ints, evenly, slices, squared_norms
from mapqc_gate.engine.parallel import map_threads

_CELLS_A_BLOCK = 6144
_MOST_BLOCKS = 48
_TILE = 1 << 18  # float32 values that stay in a core's cache
_EPSILON = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Block:
    pivot: Floats
    cells: Floats
    """Coordinates, from the pivot outwards."""
    rows: Ints
    radii: Floats

    def within(self, points: Floats, reach: Floats) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Point, row and squared distance of every cell within `reach` of a point, and of a few just beyond."""
        offsets = points - self.pivot
        gaps = squared_norms(offsets)
        outermost, dimensions = float(self.radii[-1]), len(self.pivot)
        # The triangle inequality: a cell nearer to the pivot than this is out of reach.
        inner = np.sqrt(gaps) * (1 - 1e-4) - reach
        # The product only shortlists. This bounds its rounding, so that it misses no cell.
        spread = np.sqrt(gaps) + outermost
        slack = (dimensions + 8) * _EPSILON * spread * (spread + float(np.linalg.norm(self.pivot)))
        bars = (gaps - reach**2) / 2 + offsets @ self.pivot.astype(np.float64) - slack
        firsts = np.searchsorted(self.radii, inner.astype(np.float32))
        needed = np.argsort(firsts, kind="stable")[: np.count_nonzero(firsts < len(self.rows))]
        if not len(needed):
            return
        start = int(firsts[needed[0]])
        width = max(256, _TILE // len(needed))
        offsets, bars, firsts = offsets[needed], bars[needed, None].astype(np.float32), firsts[needed]
        found = []
        for left in range(start, len(self.rows), width):
            active = np.searchsorted(firsts, left + width)
            closeness = offsets[:active] @ self.cells[left : left + width].T
            closeness -= self.radii[left : left + width] ** 2 / 2
            hits = np.flatnonzero(closeness >= bars[:active])
            point = hits // closeness.shape[1]  # divmod is much slower
            found.append((needed.take(point), hits - (point * closeness.shape[1] - left)))
        point, cell = map(np.concatenate, zip(*found, strict=True))
        for part in slices(len(cell), _TILE // dimensions + 1):
            differences = self.cells.take(cell[part], axis=0)
            differences -= points.take(point[part], axis=0)
            yield point[part], self.rows.take(cell[part]), squared_norms(differences)


def split(embedding: Floats, threads: int | None) -> list[Block]:
    count = min(_MOST_BLOCKS, len(embedding) // _CELLS_A_BLOCK + 1)
    pivots = kmeans.fit(embedding[evenly(len(embedding), 64 * count)], count, steps=2)
    homes, radii = np.empty(len(embedding), np.uint8), np.empty(len(embedding), np.float32)

    def place(part: slice) -> None:
        homes[part] = kmeans.assign(embedding[part], pivots)
        offsets = pivots.take(homes[part], axis=0)
        offsets -= embedding[part]
        radii[part] = np.sqrt(squared_norms(offsets))

    map_threads(place, slices(len(embedding), 2 * _TILE // embedding.shape[1] + 1), threads)
    by_home, sizes = np.argsort(homes, kind="stable").astype(np.int32), np.bincount(homes)
    cells, ends = np.empty_like(embedding), np.cumsum(sizes)

    def gather(home: int) -> Block:
        span = slice(ends[home] - sizes[home], ends[home])
        rows = by_home[span][np.argsort(radii.take(by_home[span]))]
        return Block(pivots[home], embedding.take(rows, axis=0, out=cells[span], mode="clip"), rows, radii.take(rows))

    return map_threads(gather, np.flatnonzero(sizes).tolist(), threads)
