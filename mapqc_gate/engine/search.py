"""Exact nearest neighbors, in an order that does not depend on the rows' order.

Cells are stored as balls around pivots, so that a search can pass over most of them.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from mapqc_gate.engine import kmeans
from mapqc_gate.engine.arrays import Floats, Ints, evenly, map_threads, position, slices, squared_norms

_RANKS_AT_ONCE = 1 << 17
_NEAR_TIE = 4  # in float32 steps
_CELLS_A_BLOCK = 6144
_MOST_BLOCKS = 48
_CACHED_VALUES = 1 << 18  # as many float32 values as stay in a core's cache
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
        thresholds = (gaps - reach**2) / 2 + offsets @ self.pivot.astype(np.float64) - slack
        firsts = np.searchsorted(self.radii, inner.astype(np.float32))
        needed = np.argsort(firsts, kind="stable")[: np.count_nonzero(firsts < len(self.rows))]
        if not len(needed):
            return
        start = int(firsts[needed[0]])
        width = max(256, _CACHED_VALUES // len(needed))
        offsets, thresholds, firsts = offsets[needed], thresholds[needed, None].astype(np.float32), firsts[needed]
        found = []
        for left in range(start, len(self.rows), width):
            active = np.searchsorted(firsts, left + width)
            closeness = offsets[:active] @ self.cells[left : left + width].T
            closeness -= self.radii[left : left + width] ** 2 / 2
            hits = np.flatnonzero(closeness >= thresholds[:active])
            point = hits // closeness.shape[1]  # divmod is much slower
            found.append((needed.take(point), hits - (point * closeness.shape[1] - left)))
        point, cell = map(np.concatenate, zip(*found, strict=True))
        for part in slices(len(cell), _CACHED_VALUES // dimensions + 1):
            differences = self.cells.take(cell[part], axis=0)
            differences -= points.take(point[part], axis=0)
            yield point[part], self.rows.take(cell[part]), squared_norms(differences)


def _split(embedding: Floats, threads: int | None) -> list[Block]:
    count = min(_MOST_BLOCKS, len(embedding) // _CELLS_A_BLOCK + 1)
    pivots = kmeans.fit(embedding[evenly(len(embedding), 64 * count)], count, steps=2).astype(embedding.dtype)
    homes, radii = np.empty(len(embedding), np.uint8), np.empty(len(embedding), np.float32)

    def place(part: slice) -> None:
        homes[part] = kmeans.assign(embedding[part], pivots)
        offsets = pivots.take(homes[part], axis=0)
        offsets -= embedding[part]
        radii[part] = np.sqrt(squared_norms(offsets))

    map_threads(place, slices(len(embedding), 2 * _CACHED_VALUES // embedding.shape[1] + 1), threads)
    by_home, sizes = np.argsort(homes, kind="stable").astype(np.int32), np.bincount(homes)
    cells, ends = np.empty_like(embedding), np.cumsum(sizes)

    def gather(home: int) -> Block:
        span = slice(ends[home] - sizes[home], ends[home])
        rows = by_home[span][np.argsort(radii.take(by_home[span]))]
        return Block(pivots[home], embedding.take(rows, axis=0, out=cells[span], mode="clip"), rows, radii.take(rows))

    return map_threads(gather, np.flatnonzero(sizes).tolist(), threads)


class Index:
    def __init__(self, embedding: Floats, threads: int | None = None, tiebreak: Ints | None = None) -> None:
        """Cells with the same coordinates are ranked by `tiebreak`, and then by row."""
        self.threads = threads
        self._parts = [np.ascontiguousarray(embedding, np.float32)]
        self._blocks = _split(self._parts[0], threads)
        self._pivots = np.array([block.pivot for block in self._blocks])
        self._tiebreak = np.zeros(len(embedding), np.int8) if tiebreak is None else tiebreak
        self._probes: dict[int, tuple[Floats, Floats]] = {}

    def __len__(self) -> int:
        return len(self._tiebreak)

    def after(self, other: "Index") -> "Index":
        """An index of `other`'s cells followed by these. It copies no coordinates."""
        joint = copy(self)
        joint._parts = other._parts + self._parts
        joint._blocks = other._blocks + [replace(block, rows=block.rows + len(other)) for block in self._blocks]
        joint._pivots = np.concatenate([other._pivots, self._pivots])
        joint._tiebreak = np.concatenate([other._tiebreak, self._tiebreak])
        joint._probes = {}
        return joint

    def coordinates(self, rows: Ints) -> Floats:
        cells, start = self._parts[0].take(rows, axis=0, mode="clip"), len(self._parts[0])
        for part in self._parts[1:]:
            inside = np.flatnonzero(rows >= start)
            cells[inside] = part.take(rows[inside] - start, axis=0, mode="clip")
            start += len(part)
        return cells

    def batches(self, points: Floats, k: int) -> list[Ints]:
        """The points in batches that lie close together, since those share their reading of blocks."""
        order = np.argsort(kmeans.assign(points, self._pivots[_tour(self._pivots)]), kind="stable")
        size = min(_RANKS_AT_ONCE // k, len(points) // 8 + 1)  # enough batches to keep the threads busy
        return [order[part] for part in slices(len(points), int(np.clip(size, 4, 512)))]

    def nearest(self, points: Floats, k: int) -> tuple[Ints, Floats]:
        """The rows of the `k` cells nearest to each point (all, if there are fewer), nearest first, and how far."""
        points, k = np.ascontiguousarray(points, np.float32), min(k, len(self))
        rows, distances = np.empty((len(points), k), np.int32), np.empty((len(points), k), np.float32)

        def fill(batch: Ints) -> None:
            rows[batch], distances[batch] = self.rank(points[batch], k)

        if len(points):
            map_threads(fill, self.batches(points, k), self.threads)
        return rows, distances

    def rank(self, points: Floats, k: int, wanted: int | None = None) -> tuple[Ints, Floats]:
        """`nearest` for one batch. It guesses a reach that holds `wanted` cells, and looks further where that fails."""
        reach = self._reach(points, wanted or k)
        found = [hits for block in self._near(points, reach) for hits in block.within(points, reach * (1 + 1e-4))]
        nothing = (np.empty(0, np.intp), np.empty(0, np.int32), np.empty(0, np.float32))
        point, rows, squares = map(np.concatenate, zip(nothing, *found, strict=True))
        order, ends = self._order(points, point, rows, squares)
        counts = np.diff(ends, prepend=0)
        short = counts < k
        first = order.take((ends - counts)[~short, None] + np.arange(k))
        nearest, distances = np.empty((len(points), k), np.int32), np.empty((len(points), k), np.float32)
        nearest[~short], distances[~short] = rows.take(first), np.sqrt(squares.take(first))
        # A hit beyond the reach may not be the nearest of the cells out there.
        short[~short] = distances[~short, -1] > reach[~short]
        if short.any():
            nearest[short], distances[short] = self.rank(points[short], k, 3 * (wanted or k))
        return nearest, distances

    def _near(self, points: Floats, reach: Floats) -> list[Block]:
        """The blocks that any of the points might reach."""
        nearest = (_distances(points, self._pivots) * 0.999 - reach[:, None]).min(axis=0)
        return [block for block, gap in zip(self._blocks, nearest, strict=True) if gap <= block.radii[-1]]

    def _reach(self, points: Floats, k: int) -> Floats:
        """A distance that is very likely to hold `k` cells, from a sample of the cells."""
        stride = 1 << max(k // 256, min(len(self) // 2048, 48), 1).bit_length()
        if stride not in self._probes:
            probes = np.concatenate([block.cells[::stride] for block in self._blocks], dtype=np.float64)
            self._probes[stride] = np.ascontiguousarray(-2 * probes.T), squared_norms(probes)
        weights, norms = self._probes[stride]
        rank = int(k / stride + 2.5 * np.sqrt(k / stride)) + 1
        if rank >= len(norms):
            return np.full(len(points), np.inf)
        exact = points.astype(np.float64)
        squares = exact @ weights
        squares += norms
        squares.partition(rank, axis=1)
        return np.asarray(np.sqrt(np.abs(squares[:, rank] + squared_norms(exact))) * (1 + 1e-5))

    def _order(self, points: Floats, point: Ints, rows: Ints, squares: Floats) -> tuple[Ints, Ints]:
        """The hits by point and distance, and where each point's hits end.

        What float32 cannot tell apart is settled in float64, and then by position.
        """
        # Sorting integer keys is several times as fast as argsort. From its highest bits down, a key holds the point,
        # the squared distance (a positive float's bits sort as it does) less `dropped` bits, and the hit's place.
        place_bits = len(point).bit_length()
        dropped = max(0, place_bits + len(points).bit_length() - 32)
        keys = point << 31
        keys |= squares.view(np.int32)
        keys >>= dropped
        keys <<= place_bits
        keys |= np.arange(len(keys))
        keys.sort()
        order = keys & ((1 << place_bits) - 1)
        keys >>= place_bits
        close = np.diff(keys) <= _NEAR_TIE
        tied = np.flatnonzero(np.append(close, False) | np.append(False, close))
        hits = order[tied]
        cells = self.coordinates(rows[hits]).astype(np.float64)
        exact = squared_norms(cells - points[point[hits]])
        order[tied] = hits[np.lexsort((rows[hits], self._tiebreak[rows[hits]], position(cells), exact, point[hits]))]
        return order, keys.searchsorted(np.arange(1, len(points) + 1) << (31 - dropped))


def _tour(pivots: Floats) -> list[int]:
    """An order in which each pivot is followed by the nearest that is left."""
    gaps = _distances(pivots, pivots)
    tour = [0]
    while len(tour) < len(pivots):
        gaps[:, tour[-1]] = np.inf
        tour.append(int(gaps[tour[-1]].argmin()))
    return tour


def _distances(points: Floats, others: Floats) -> Floats:
    left, right = points.astype(np.float64) - points[0], others.astype(np.float64) - points[0]
    return np.asarray(np.sqrt(np.abs(squared_norms(left)[:, None] - 2 * left @ right.T + squared_norms(right))))
