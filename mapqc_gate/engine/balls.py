"""Cells stored as balls around pivots, so that a search for those near a point can pass over most of them."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mapqc_gate.engine import kmeans
from mapqc_gate.engine.arrays import (
    CACHED_VALUES,
    Floats,
    Ints,
    evenly,
    map_threads,
    slices,
    squared_distances,
    squared_norms,
)

_VALUES_A_BALL = 1 << 23  # a larger ball is cut into several, which bounds the memory for sorting each
_CELLS_A_TASK = 1 << 15
_CELLS_A_SHELL = 16
_EPSILON = float(np.finfo(np.float32).eps)


class Hits(NamedTuple):
    """Pairs of a point and a cell."""

    point: Ints
    row: Ints
    squared_distance: Floats


class _Visits(NamedTuple):
    """Pairs of a point and a ball that it might reach into, sorted by `first`, and so by ball."""

    point: Ints
    ball: Ints
    gap: Floats
    """From the point to the pivot."""
    first: Ints
    """The place in `cells` from which the ball's cells might be within reach."""


@dataclass(frozen=True)
class Balls:
    embedding: Floats
    cells: Floats
    """Ball by ball, and from the pivot outwards. After its coordinates, each has 1 and its squared radius."""
    rows: Ints
    """Of those cells in the embedding."""
    bounds: Ints
    """Where each ball starts in `cells`, and where the last ends."""
    pivots: Floats
    between_pivots: Floats
    outermost: Floats
    """Each ball's radius."""
    shells: Floats
    """For every 16th cell, the number of its ball plus a fraction that grows with its radius. So they ascend."""
    budget: int | None
    """A point reads its nearest balls alone, until they hold this many cells. None reads all that it might reach."""

    @classmethod
    def of(cls, embedding: Floats, count: int, budget: int | None, threads: int | None) -> "Balls":
        """About `count` balls, with each cell in one around its nearest pivot."""
        means = kmeans.fit(embedding[evenly(len(embedding), 32 * count)], count, steps=2).astype(np.float32)
        parts = slices(len(embedding), _CELLS_A_TASK)
        homes = np.concatenate(map_threads(lambda part: kmeans.assign(embedding[part], means), parts, threads))
        rows, ends = np.argsort(homes, kind="stable").astype(np.int32), np.cumsum(np.bincount(homes))
        most = _VALUES_A_BALL // embedding.shape[1] + 1
        starts = [start for first, end in pairwise([0, *ends]) for start in range(first, end, most)]
        bounds, pivots = np.array([*starts, len(rows)]), means[homes[rows[starts]]]
        cells = np.empty((len(rows), embedding.shape[1] + 2), np.float32)

        def fill(ball: int) -> None:
            span = slice(bounds[ball], bounds[ball + 1])
            own = embedding.take(rows[span], axis=0)
            squared_radii = squared_norms(own - pivots[ball])
            outwards = np.argsort(squared_radii)
            cells[span, :-2], cells[span, -2], cells[span, -1] = own.take(outwards, axis=0), 1, squared_radii[outwards]
            rows[span] = rows[span][outwards]

        map_threads(fill, range(len(pivots)), threads)
        outermost = np.sqrt(cells[bounds[1:] - 1, -1], dtype=np.float64)
        places = np.arange(0, len(rows), _CELLS_A_SHELL)
        shells = _shell(bounds.searchsorted(places, "right") - 1, np.sqrt(cells[places, -1]), outermost)
        between_pivots = np.sqrt(squared_distances(pivots, pivots))
        return cls(embedding, cells, rows, bounds, pivots, between_pivots, outermost, shells, budget)

    def within(self, points: Floats, reach: Floats) -> Hits:
        """Every cell within `reach` of each point, and a few just beyond."""
        visits = self._visits(points, reach)
        visit, place = self._shortlist(points, reach, visits)
        point, squares = visits.point.take(visit), np.empty(len(place), np.float32)
        padded = _padded(points)
        for part in slices(len(place), CACHED_VALUES // (2 * padded.shape[1]) + 1):
            differences = self.cells.take(place[part], axis=0)
            differences -= padded.take(point[part], axis=0)
            squares[part] = squared_norms(differences[:, :-2])
        return Hits(point, self.rows.take(place), squares)

    def cells_read(self, points: Floats, reach: Floats) -> int:
        visits = self._visits(points, reach)
        return int((self.bounds[visits.ball + 1] - visits.first).sum())

    @property
    def _extent(self) -> float:
        return 2 * float(np.sqrt(squared_norms(self.pivots).max()))

    def _visits(self, points: Floats, reach: Floats) -> _Visits:
        gaps, extent = np.sqrt(squared_distances(points, self.pivots)), self._extent
        # A cell lies in its ball, and beyond the plane halfway between its pivot and the point's nearest.
        home = gaps.argmin(axis=1)
        rounding = 4 * (points.shape[1] + 8) * _EPSILON * extent * (extent + self.outermost)  # of `kmeans.assign`
        lead = gaps**2 - gaps[np.arange(len(points)), home, None] ** 2 - rounding
        to_plane = lead / (2 * self.between_pivots + 1e-6 * extent + 1e-30)[home]
        # The triangle inequality: a cell that is nearer than this to its pivot is out of reach.
        least_radius = 0.9999 * gaps - (reach[:, None] + _EPSILON * extent)
        reachable = (least_radius <= self.outermost) & (0.999 * to_plane <= reach[:, None])
        if self.budget is not None:
            outwards = np.argsort(gaps, axis=1)
            by_distance = np.arange(len(points))[:, None], outwards
            read = reachable[by_distance] * np.diff(self.bounds)[outwards]
            reachable[by_distance] &= read.cumsum(axis=1) - read < self.budget

        point, ball = np.nonzero(reachable)
        shell = _shell(ball, least_radius[reachable].clip(0), self.outermost)
        order = np.argsort(shell)
        point, ball = point[order], ball[order]
        first = np.maximum((self.shells.searchsorted(shell[order]) - 1) * _CELLS_A_SHELL, self.bounds[ball])
        return _Visits(point, ball, gaps[point, ball], first)

    def _constants(self, points: Floats, reach: Floats, visits: _Visits) -> Floats:
        """By visit, the term of the squared distance less the squared reach that is the same for all cells."""
        point, ball = visits.point, visits.ball
        of_points, of_pivots = (squared_norms(each.astype(np.float64)) for each in (points, self.pivots))
        spread = visits.gap + self.outermost[ball] + _EPSILON * self._extent
        # The product only shortlists. This bounds its rounding, so that it misses no cell.
        slack = 2 * (points.shape[1] + 8) * _EPSILON * spread * (2 * spread + np.sqrt(of_pivots)[ball])
        return np.asarray(of_points[point] - of_pivots[ball] - np.minimum(reach[point], 1.01 * spread) ** 2 - slack)

    def _shortlist(self, points: Floats, reach: Floats, visits: _Visits) -> tuple[Ints, Ints]:
        """The visit and the place in `cells` wherever a matrix product puts the cell within reach."""
        constants = self._constants(points, reach, visits)
        of_points, of_pivots = _padded(-2 * points), _padded(-2 * self.pivots)
        of_points[:, -1] = 1
        found, tiles = [np.empty(0, np.intp)], [(0, 0, 0, 1)]
        runs = visits.first.searchsorted(self.bounds).tolist()
        for ball in np.flatnonzero(np.diff(runs)).tolist():
            start, stop, end = runs[ball], runs[ball + 1], int(self.bounds[ball + 1])
            # Times a row of `cells`, a row of this gives the squared distance less the squared reach.
            factors = of_points.take(visits.point[start:stop], axis=0)
            factors -= of_pivots[ball]
            factors[:, -2] = constants[start:stop]
            height = max(256, CACHED_VALUES // (stop - start))
            for top in range(int(visits.first[start]), end, height):
                bottom = min(top + height, end)
                own = factors[: visits.first.searchsorted(bottom) - start]
                found.append((self.cells[top:bottom] @ own.T <= 0).ravel().nonzero()[0])
                tiles.append((len(found[-1]), top, start, len(own)))
        # All tiles at once, since small steps would keep the other threads waiting for the interpreter lock.
        counts, *corners = np.array(tiles, np.int32).T
        tops, starts, widths = (each.repeat(counts) for each in corners)
        down, across = np.divmod(np.concatenate(found, dtype=np.int32), widths)
        return np.add(starts, across, dtype=np.intp), np.add(tops, down, dtype=np.intp)


def _padded(vectors: Floats) -> Floats:
    """With zeros, to the width of `Balls.cells`."""
    padded = np.zeros((len(vectors), vectors.shape[1] + 2), np.float32)
    padded[:, :-2] = vectors
    return padded


def _shell(ball: Ints, radius: Floats, outermost: Floats) -> Floats:
    return np.asarray(ball + radius / (2 * outermost + 1e-30)[ball])
