"""Exact nearest neighbors, in an order that does not depend on the rows' order."""

import math
from copy import copy
from dataclasses import replace

import numpy as np

from mapqc_gate.engine import kmeans
from mapqc_gate.engine.arrays import (
    CACHED_VALUES,
    Floats,
    Ints,
    distance_factors,
    evenly,
    map_threads,
    position,
    slices,
    squared_distances,
    squared_norms,
    thread_count,
)
from mapqc_gate.engine.balls import Balls, Hits

RANKS_AT_ONCE = 1 << 17
_NEAR_TIE = 4  # in float32 steps
_MANY_CELLS = 250_000  # more than stay in the processor's last cache
_CELLS_A_BALL = 6144
_CELLS_A_SMALL_BALL = 300
_MOST_BALLS = 48
_BUDGETED_BALLS = 256  # the finer the balls, the more neighbors a budget finds


class Index:
    def __init__(
        self,
        embedding: Floats,
        threads: int | None = None,
        tiebreak: Ints | None = None,
        cells_a_ball: int = _CELLS_A_BALL,
        budget: int | None = None,
    ) -> None:
        """Cells with the same coordinates are ranked by `tiebreak`, and then by row.

        With a `budget` of cells for each point to read, which must exceed any `k`, the search is approximate.
        """
        self.threads = threads
        count = min(_MOST_BALLS, len(embedding) // cells_a_ball + 1) if budget is None else _BUDGETED_BALLS
        balls = Balls.of(np.ascontiguousarray(embedding, np.float32), count, budget, threads)
        self._parts = [balls]
        self._tour = _tour(balls.pivots[evenly(len(balls.pivots), 2 * _MOST_BALLS)])
        self._tiebreak = np.zeros(len(embedding), np.int8) if tiebreak is None else tiebreak
        self._probes: dict[int, Floats] = {}

    @classmethod
    def for_few_neighbors(cls, embedding: Floats, threads: int | None) -> "Index":
        """Of smaller balls, which pay where many points each want a few neighbors."""
        return cls(embedding, threads, cells_a_ball=_CELLS_A_SMALL_BALL)

    def __len__(self) -> int:
        return len(self._tiebreak)

    def after(self, other: "Index") -> "Index":
        """An index of `other`'s cells followed by these. It copies no coordinates."""
        joint = copy(self)
        joint._parts = other._parts + [replace(part, rows=part.rows + len(other)) for part in self._parts]
        joint._tour = _tour(np.concatenate([other._tour, self._tour]))
        joint._tiebreak = np.concatenate([other._tiebreak, self._tiebreak])
        joint._probes = {}
        return joint

    def coordinates(self, rows: Ints) -> Floats:
        first, *later = (part.embedding for part in self._parts)
        cells, start = first.take(rows, axis=0, mode="clip"), len(first)
        for part in later:
            inside = np.flatnonzero(rows >= start)
            cells[inside] = part.take(rows[inside] - start, axis=0, mode="clip")
            start += len(part)
        return cells

    def batches(self, points: Floats, k: int) -> list[Ints]:
        """The points in batches that lie close together, since those share their reading of balls."""
        order = np.argsort(kmeans.assign(points, self._tour), kind="stable")
        # Small batches let the threads end together, but each reads the balls anew.
        count = thread_count(self.threads) * (2 if len(self) > _MANY_CELLS else 4)
        size = min(RANKS_AT_ONCE // k, len(points) // count + 1)
        return [order[part] for part in slices(len(points), int(np.clip(size, 4, 2048)))]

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
        reach = self._reach(points, k, wanted or k)
        found = [part.within(points, reach * (1 + 1e-4)) for part in self._parts]
        hits = Hits(*map(np.concatenate, zip(*found, strict=True)))
        order, ends = self._order(points, hits)
        counts = np.diff(ends, prepend=0)
        short = counts < k
        first = order.take((ends - counts)[~short, None] + np.arange(k))
        nearest, distances = np.empty((len(points), k), np.int32), np.empty((len(points), k), np.float32)
        nearest[~short], distances[~short] = hits.row.take(first), np.sqrt(hits.squared_distance.take(first))
        # A hit beyond the reach may not be the nearest of the cells out there.
        short[~short] = distances[~short, -1] > reach[~short]
        if short.any():
            nearest[short], distances[short] = self.rank(points[short], k, 3 * (wanted or k))
        return nearest, distances

    def cells_read(self, points: Floats, k: int) -> float:
        """About how many cells the search for a point's neighbors reads."""
        reach = self._reach(points, k, k)
        return sum(part.cells_read(points, reach) for part in self._parts) / len(points)

    def _reach(self, points: Floats, k: int, wanted: int) -> Floats:
        """A distance that is very likely to hold `wanted` cells, from a sample of the cells that suits `k`."""
        # Fewer probes are read sooner, but need a wider margin. This stride about balances the two costs.
        stride = 1 << max(round(2 / 3 * math.log2(len(self) / (100 * math.sqrt(k)))), 1)
        if stride not in self._probes:
            probes = np.concatenate([part.cells[::stride, :-2] for part in self._parts])
            self._probes[stride] = distance_factors(probes - self._tour[0])[1][:-1]
        probes, rank = self._probes[stride], int(wanted / stride + 2.5 * math.sqrt(wanted / stride)) + 1
        if rank >= len(probes):
            return np.full(len(points), np.inf)
        # The nearest of each group stands for it, since a minimum is many times as fast as a partition.
        groups = min(8 * rank + 24, len(probes))
        probes, own = probes[: len(probes) // groups * groups], distance_factors(points - self._tour[0])[0][:-1]
        parts = slices(len(points), max(16, CACHED_VALUES // len(probes)))
        least = [(probes @ own[part].T).reshape(len(probes) // groups, groups, -1).min(axis=0).T for part in parts]
        squares = np.ascontiguousarray(np.concatenate(least))
        squares.partition(rank, axis=1)
        return np.asarray(np.sqrt(np.abs(squares[:, rank]), dtype=np.float64) * (1 + 1e-5))

    def _order(self, points: Floats, hits: Hits) -> tuple[Ints, Ints]:
        """The hits by point and distance, and where each point's hits end.

        What float32 cannot tell apart is settled in float64, and then by position.
        """
        # Sorting integer keys is several times as fast as argsort. From its highest bits down, a key holds the point,
        # the squared distance (a positive float's bits sort as it does) less `dropped` bits, and the hit's place.
        point, rows, squares = hits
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
        unsettled = order[tied]
        order[tied] = unsettled[self._exact_order(points, point[unsettled], rows[unsettled])]
        return order, keys.searchsorted(np.arange(1, len(points) + 1) << (31 - dropped))

    def _exact_order(self, points: Floats, point: Ints, rows: Ints) -> Ints:
        cells = self.coordinates(rows).astype(np.float64)
        squares = squared_norms(cells - points.take(point, axis=0))
        order = np.lexsort((squares, point))  # nearly in order already, and so much faster than with the other keys
        if np.diff(squares[order]).all():
            return order
        return np.lexsort((rows, self._tiebreak[rows], position(cells), squares, point))


def _tour(pivots: Floats) -> Floats:
    """The pivots, each followed by the nearest that is left."""
    gaps, tour = squared_distances(pivots, pivots), [0]
    while len(tour) < len(pivots):
        gaps[:, tour[-1]] = np.inf
        tour.append(int(gaps[tour[-1]].argmin()))
    return np.asarray(pivots[tour])
