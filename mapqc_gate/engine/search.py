"""Exact nearest neighbors, in an order that does not depend on the rows' order.

Cells are stored as balls around pivots, so that a search can pass over most of them.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from mapqc_gate.engine import kmeans
from mapqc_gate.engine.arrays import (
    Bools,
    Floats,
    Ints,
    distance_factors,
    evenly,
    map_threads,
    position,
    slices,
    squared_norms,
    thread_count,
)

_RANKS_AT_ONCE = 1 << 17
_NEAR_TIE = 4  # in float32 steps
_MANY_CELLS = 250_000  # more than stay in the processor's last cache
_CELLS_A_BLOCK = 6144
_CELLS_A_SMALL_BLOCK = 600
_MOST_BLOCKS = 48
_BUDGETED_BLOCKS = 256  # the finer the blocks, the more neighbors a budget finds
_VALUES_A_BLOCK = 1 << 23
_CELLS_A_TASK = 1 << 15
_CACHED_VALUES = 1 << 18  # as many float32 values as stay in a core's cache
_EPSILON = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Block:
    pivot: Floats
    cells: Floats
    """From the pivot outwards. After its coordinates, each has 1 and its squared radius, for `within`."""
    rows: Ints
    radii: Floats

    @classmethod
    def of(cls, embedding: Floats, rows: Ints, pivot: Floats, out: Floats) -> "Block":
        cells = embedding.take(rows, axis=0)
        squared_radii = squared_norms(cells - pivot)
        outwards = np.argsort(squared_radii)
        out[:, :-2], out[:, -2], out[:, -1] = cells.take(outwards, axis=0), 1, squared_radii.take(outwards)
        return cls(pivot, out, rows.take(outwards), np.sqrt(out[:, -1]))

    def within(self, points: Floats, reach: Floats) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Point, row and squared distance of every cell within `reach` of a point, and of a few just beyond."""
        offsets = points - self.pivot
        gaps, outermost = np.sqrt(squared_norms(offsets), dtype=np.float64), float(self.radii[-1])
        # The triangle inequality: a cell nearer to the pivot than this is out of reach.
        firsts = np.searchsorted(self.radii, (gaps * (1 - 1e-4) - reach).astype(np.float32))
        needed = np.argsort(firsts, kind="stable")[: np.count_nonzero(firsts < len(self.rows))]
        if not len(needed):
            return
        offsets, gaps, firsts, spread = offsets[needed], gaps[needed], firsts[needed], gaps[needed] + outermost
        # The product only shortlists. This bounds its rounding, so that it misses no cell.
        slack = 2 * (len(self.pivot) + 8) * _EPSILON * spread * (2 * spread + float(np.linalg.norm(self.pivot)))
        # Times a row of `cells`, a row of this gives the squared distance less the squared reach.
        factors = np.empty((len(needed), len(self.pivot) + 2), np.float32)
        factors[:, :-2], factors[:, -1] = -2 * offsets, 1
        reach = np.minimum(reach[needed], 1.01 * spread)
        factors[:, -2] = gaps**2 + 2 * (offsets @ self.pivot.astype(np.float64)) - reach**2 - slack

        found, width = [], max(256, _CACHED_VALUES // len(needed))
        for left in range(int(firsts[0]), len(self.rows), width):
            in_reach = factors[: np.searchsorted(firsts, left + width)] @ self.cells[left : left + width].T <= 0
            hits = np.flatnonzero(in_reach)
            point = hits // in_reach.shape[1]  # divmod is much slower
            found.append((point, hits - (point * in_reach.shape[1] - left)))
        point, cell = map(np.concatenate, zip(*found, strict=True))
        factors[:, :-2] = points[needed]
        for part in slices(len(cell), _CACHED_VALUES // (2 * factors.shape[1]) + 1):
            differences = self.cells.take(cell[part], axis=0)
            differences -= factors.take(point[part], axis=0)
            yield needed.take(point[part]), self.rows.take(cell[part]), squared_norms(differences[:, :-2])


@dataclass(frozen=True)
class Partition:
    """Some cells, each in a block of its nearest pivot."""

    embedding: Floats
    blocks: list[Block]
    pivots: Floats
    """By block."""
    budget: int | None
    """A point reads its nearest blocks alone, until they hold this many cells. None reads all that it might reach."""

    @classmethod
    def of(cls, embedding: Floats, cells_a_block: int, budget: int | None, threads: int | None) -> "Partition":
        count = min(_MOST_BLOCKS, len(embedding) // cells_a_block + 1) if budget is None else _BUDGETED_BLOCKS
        pivots = kmeans.fit(embedding[evenly(len(embedding), 32 * count)], count, steps=2).astype(np.float32)
        parts = slices(len(embedding), _CELLS_A_TASK)
        homes = np.concatenate(map_threads(lambda part: kmeans.assign(embedding[part], pivots), parts, threads))
        by_home, ends = np.argsort(homes, kind="stable").astype(np.int32), np.cumsum(np.bincount(homes))
        cells = np.empty((len(embedding), embedding.shape[1] + 2), np.float32)

        def gather(span: slice) -> Block:
            return Block.of(embedding, by_home[span], pivots[homes[by_home[span.start]]], cells[span])

        # A large ball is cut into several blocks, which bounds the memory for sorting each.
        most = _VALUES_A_BLOCK // embedding.shape[1] + 1
        balls = zip([0, *ends[:-1]], ends, strict=True)
        spans = [slice(start, min(start + most, end)) for first, end in balls for start in range(first, end, most)]
        blocks = map_threads(gather, spans, threads)
        return cls(embedding, blocks, np.array([block.pivot for block in blocks]), budget)

    def within(self, points: Floats, reach: Floats) -> Iterator[tuple[Ints, Ints, Floats]]:
        """As `Block.within`, from the blocks that each point might reach."""
        reachable = self.reachable(points, reach)
        for number in np.flatnonzero(reachable.any(axis=0)):
            near = np.flatnonzero(reachable[:, number])
            for point, rows, squares in self.blocks[number].within(points[near], reach[near]):
                yield near.take(point), rows, squares

    @property
    def sizes(self) -> Ints:
        return np.array([len(block.rows) for block in self.blocks])

    def reachable(self, points: Floats, reach: Floats) -> Bools:
        """By point and block."""
        to_pivots, outermost = _distances(points, self.pivots), np.array([block.radii[-1] for block in self.blocks])
        home = to_pivots.argmin(axis=1)
        # A block lies in its ball, and beyond the plane halfway between its pivot and the point's nearest.
        extent = 2 * np.sqrt(squared_norms(self.pivots).max(), dtype=np.float64)
        rounding = 4 * (points.shape[1] + 8) * _EPSILON * extent * (extent + outermost)  # of `kmeans.assign`
        lead = to_pivots**2 - to_pivots.min(axis=1, keepdims=True) ** 2 - rounding
        to_plane = lead / (2 * _distances(self.pivots, self.pivots) + 1e-6 * extent + 1e-30)[home]
        reachable = np.maximum(0.999 * to_pivots - outermost, 0.999 * to_plane) <= reach[:, None]
        if self.budget is not None:
            outwards = np.argsort(to_pivots, axis=1)
            by_distance = np.arange(len(points))[:, None], outwards
            read = reachable[by_distance] * self.sizes[outwards]
            reachable[by_distance] &= read.cumsum(axis=1) - read < self.budget
        return np.asarray(reachable)


class Index:
    def __init__(
        self,
        embedding: Floats,
        threads: int | None = None,
        tiebreak: Ints | None = None,
        cells_a_block: int = _CELLS_A_BLOCK,
        budget: int | None = None,
    ) -> None:
        """Cells with the same coordinates are ranked by `tiebreak`, and then by row.

        With a `budget` of cells for each point to read, which must exceed any `k`, the search is approximate.
        """
        self.threads = threads
        self._parts = [Partition.of(np.ascontiguousarray(embedding, np.float32), cells_a_block, budget, threads)]
        self._pivots = self._parts[0].pivots
        self._tiebreak = np.zeros(len(embedding), np.int8) if tiebreak is None else tiebreak
        self._probes: dict[int, Floats] = {}

    @classmethod
    def for_few_neighbors(cls, embedding: Floats, threads: int | None) -> "Index":
        """Of smaller blocks, which pay where many points each want a few neighbors."""
        return cls(embedding, threads, cells_a_block=_CELLS_A_SMALL_BLOCK)

    def __len__(self) -> int:
        return len(self._tiebreak)

    def after(self, other: "Index") -> "Index":
        """An index of `other`'s cells followed by these. It copies no coordinates."""
        joint = copy(self)
        joint._parts = other._parts + [
            replace(part, blocks=[replace(block, rows=block.rows + len(other)) for block in part.blocks])
            for part in self._parts
        ]
        joint._pivots = np.concatenate([other._pivots, self._pivots])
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

    def _tour(self) -> Floats:
        """Some pivots, each followed by the nearest that is left."""
        pivots = self._pivots[evenly(len(self._pivots), 2 * _MOST_BLOCKS)]
        gaps, tour = _distances(pivots, pivots), [0]
        while len(tour) < len(pivots):
            gaps[:, tour[-1]] = np.inf
            tour.append(int(gaps[tour[-1]].argmin()))
        return np.asarray(pivots[tour])

    def batches(self, points: Floats, k: int) -> list[Ints]:
        """The points in batches that lie close together, since those share their reading of blocks."""
        order = np.argsort(kmeans.assign(points, self._tour()), kind="stable")
        # Small batches let the threads end together, but each reads the blocks anew.
        count = thread_count(self.threads) * (2 if len(self) > _MANY_CELLS else 4)
        size = min(_RANKS_AT_ONCE // k, len(points) // count + 1)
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
        reach = self._reach(points, wanted or k)
        found = [hits for part in self._parts for hits in part.within(points, reach * (1 + 1e-4))]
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

    def cells_read(self, points: Floats, k: int) -> float:
        """About how many cells the search for a point's neighbors reads."""
        reach = self._reach(points, k)
        return float(sum((part.reachable(points, reach) @ part.sizes).mean() for part in self._parts))

    def _reach(self, points: Floats, k: int) -> Floats:
        """A distance that is very likely to hold `k` cells, from a sample of the cells."""
        stride = 1 << max(k // 256, min(len(self) // 2048, 48), 1).bit_length()
        if stride not in self._probes:
            probes = np.concatenate([block.cells[::stride, :-2] for part in self._parts for block in part.blocks])
            self._probes[stride] = distance_factors(probes - self._pivots[0])[1][:-1]
        probes, rank = self._probes[stride], int(k / stride + 2.5 * np.sqrt(k / stride)) + 1
        if rank >= len(probes):
            return np.full(len(points), np.inf)
        # The nearest of each group stands for it, since a minimum is many times as fast as a partition.
        groups = min(8 * rank + 24, len(probes))
        probes, own = probes[: len(probes) // groups * groups], distance_factors(points - self._pivots[0])[0][:-1]
        parts = slices(len(points), max(16, _CACHED_VALUES // len(probes)))
        least = [(probes @ own[part].T).reshape(len(probes) // groups, groups, -1).min(axis=0).T for part in parts]
        squares = np.ascontiguousarray(np.concatenate(least))
        squares.partition(rank, axis=1)
        return np.asarray(np.sqrt(np.abs(squares[:, rank]), dtype=np.float64) * (1 + 1e-5))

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


def _distances(points: Floats, others: Floats) -> Floats:
    left, right = points.astype(np.float64) - points[0], others.astype(np.float64) - points[0]
    return np.asarray(np.sqrt(np.abs(squared_norms(left)[:, None] - 2 * left @ right.T + squared_norms(right))))
