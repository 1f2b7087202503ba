"""Scores neighborhoods around given centers, and from those, each query cell."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints, Output, evenly, map_threads, ratio, slices
from mapqc_gate.engine.neighborhoods import (
    Neighborhood,
    NeighborhoodStatus,
    SampleCodes,
    SampleDistances,
    Sizing,
    choose_sizes,
    largest_size,
)
from mapqc_gate.engine.search import RANKS_AT_ONCE, Index
from mapqc_gate.engine.zscores import Members, z_scores

_MEASURED_AT_ONCE = 1 << 19  # coordinates
_DEEPER = 5  # each search ranks this many times the cells of the one before
_THINNED_REFERENCE_SAMPLES = 48
_THINNED_SAMPLE = 3  # times min_cells

REASONS = ("stranded", "no baseline", "sample too thin", "not sampled")
"""Why a cell has no score. Where its neighborhoods give several reasons, the first of these counts."""
STRANDED, NO_BASELINE, TOO_THIN, NOT_SAMPLED = range(len(REASONS))
SCORED = -1


@dataclass(frozen=True)
class Scorer:
    index: Index
    """Of the reference's cells followed by the query's."""
    codes: SampleCodes
    energy: bool
    fence: float
    keep_distances: bool = False
    _shallow_tried: Counter[Sizing] = field(default_factory=Counter)
    _shallow_enough: Counter[Sizing] = field(default_factory=Counter)
    """How often the shallowest search was enough. Skipping it where it seldom is saves time, and changes no result."""

    def score(self, groups: Sequence[tuple[Ints, Sizing]], read: Callable[[Neighborhood], Output]) -> list[Output]:
        """What `read`, on any thread, makes of the neighborhood of each query cell in the groups.

        The groups come from the smallest neighborhoods up, and are worked on in reverse so that threads end together.
        """
        batches = []
        for centers, sizing in reversed(groups):
            points = self.index.coordinates(centers + self.codes.reference_cells)
            batches += [(centers[batch], sizing) for batch in self.index.batches(points, self._shallowest(sizing))]

        def work(batch: tuple[Ints, Sizing]) -> list[tuple[int, Output]]:
            return [(each.center, read(each)) for each in self._score_batch(*batch)]

        by_center = dict(chain.from_iterable(map_threads(work, batches, self.index.threads)))
        return [by_center[center] for centers, _ in groups for center in centers.tolist()]

    def _score_batch(self, waiting: Ints, sizing: Sizing) -> list[Neighborhood]:
        """In any order. Most neighborhoods stay small, so only the rest pay for a search out to `k_max`."""
        shallowest, deepest = self._shallowest(sizing), min(len(self.index), largest_size(sizing))
        done: list[Neighborhood] = []
        depth = shallowest
        if self._shallow_tried[sizing] >= 3 * self._shallow_enough[sizing] + 16:
            depth = min(_DEEPER * depth, deepest)
        while len(waiting):
            for part in slices(len(waiting), RANKS_AT_ONCE // depth + 1):
                done += self._score_to_depth(waiting[part], sizing, depth, final=depth == deepest)
            if depth == shallowest:
                self._shallow_tried[sizing] += len(waiting)
                self._shallow_enough[sizing] += len(done)
            waiting = np.setdiff1d(waiting, np.array([each.center for each in done], waiting.dtype))
            depth = min(_DEEPER * depth, deepest)
        return done

    def _shallowest(self, sizing: Sizing) -> int:
        return min(sizing.k_min + max(sizing.k_min // 5, 500), largest_size(sizing), len(self.index))

    def _score_to_depth(self, centers: Ints, sizing: Sizing, depth: int, *, final: bool) -> list[Neighborhood]:
        """The neighborhoods that fit into `depth` ranks. The `final` search also returns those that are dropped."""
        codes, own_rows = self.codes, centers + self.codes.reference_cells
        points = self.index.coordinates(own_rows)
        ranked, reach = self.index.rank(points, depth)
        # The center must rank first, also where another cell has the same coordinates.
        for row in np.flatnonzero(ranked[:, 0] != own_rows).tolist():
            others = ranked[row][ranked[row] != own_rows[row]]
            ranked[row] = np.append(own_rows[row], others[: depth - 1])
        samples = codes.sample.take(ranked)
        by_sample = np.argsort(samples, axis=1, kind="stable")
        counts = self._count(samples, np.full(len(centers), depth))
        statuses, ks = choose_sizes(by_sample, counts, codes, sizing)
        kept = (statuses == NeighborhoodStatus.PASS) & (ks <= depth)

        inside = self._count(samples, np.where(kept, ks, 0))
        inside[inside < sizing.min_cells] = 0
        picked = self._thin(inside, ks, sizing)
        z = np.full(picked.shape, np.nan)
        distances: dict[int, SampleDistances] = {}
        sizes, measurable = picked.sum(axis=1), np.flatnonzero(kept)
        places = by_sample.ravel()[_places(counts, inside, picked)]
        cells_of = np.split(ranked.ravel()[places + np.repeat(np.arange(len(centers)) * depth, sizes)], sizes.cumsum())
        for part in slices(len(measurable), _MEASURED_AT_ONCE // (max(sizes.max(), 1) * points.shape[1]) + 1):
            some = measurable[part]
            coordinates = self.index.coordinates(np.concatenate([cells_of[row] for row in some]))
            members = Members(coordinates, picked[some], points[some])
            z[some], measured = z_scores(members, codes, energy=self.energy, fence=self.fence)
            if self.keep_distances:
                distances.update(zip(some.tolist(), measured, strict=True))
        statuses[kept & np.isnan(z).all(axis=1)] = NeighborhoodStatus.NO_BASELINE

        neighborhoods = []
        for row in np.flatnonzero(kept | final).tolist():
            cells, taking_part = ranked[row, : ks[row] or sizing.k_min], picked[row].nonzero()[0]
            radius = float(reach[row, len(cells) - 1])
            cells = cells[cells >= codes.reference_cells] - codes.reference_cells
            center, status, k = int(centers[row]), NeighborhoodStatus(statuses[row]), int(ks[row])
            neighborhoods.append(
                Neighborhood(center, status, k, radius, cells, taking_part, z[row, taking_part], distances.get(row))
            )
        return neighborhoods

    def _count(self, samples: Ints, ks: Ints) -> Ints:
        """Neighborhood x sample: the cells among each one's first ranks."""
        total = len(self.codes.dataset)
        slots = samples[:, : ks.max()] + np.arange(len(samples))[:, None] * total
        if ks.min() < ks.max():
            slots = slots[np.arange(ks.max()) < ks[:, None]]
        return np.bincount(slots.ravel(), minlength=len(samples) * total).reshape(-1, total)

    def _thin(self, inside: Ints, ks: Ints, sizing: Sizing) -> Ints:
        """How many of each sample's cells to measure."""
        picked = inside.copy()
        large = ks > sizing.thin_above
        for row in np.flatnonzero(large | sizing.thin_samples):
            reference = picked[row, : self.codes.reference_samples]
            by_size = np.argsort(reference, kind="stable")[np.count_nonzero(reference == 0) :]
            reference[np.delete(by_size, evenly(len(by_size), _THINNED_REFERENCE_SAMPLES))] = 0
        picked[large] = np.minimum(picked[large], _THINNED_SAMPLE * sizing.min_cells)
        return picked


def _places(counts: Ints, inside: Ints, picked: Ints) -> Ints:
    """Where the picked cells are among all ranks sorted by neighborhood and sample: evenly over those inside."""
    used = np.flatnonzero(picked)
    starts, inside, picked = (counts.cumsum() - counts.ravel())[used], inside.ravel()[used], picked.ravel()[used]
    nth = np.arange(picked.sum()) - np.repeat(picked.cumsum() - picked, picked)
    return np.asarray(starts.repeat(picked) + ((nth + 0.5) * (inside / picked).repeat(picked)).astype(np.intp))


class CellScores:
    """The published score of each query cell, or the reason that it has none."""

    def __init__(self, codes: SampleCodes) -> None:
        self._codes, self._sample = codes, codes.sample[codes.reference_cells :]
        self._total = np.zeros(len(self._sample))
        self.neighborhoods: Ints = np.zeros(len(self._sample), np.int32)
        self.reason: Ints = np.full(len(self._sample), NOT_SAMPLED, np.int8)
        """An index into `REASONS`, or `SCORED`."""

    @property
    def score(self) -> Floats:
        return ratio(self._total, self.neighborhoods)

    def add(self, neighborhoods: Sequence[Neighborhood]) -> None:
        for part in slices(len(neighborhoods), 128):
            z = z_table(neighborhoods[part], self._codes)
            reasons = np.full(z.shape, TOO_THIN, np.int8)
            for row, each in zip(reasons, neighborhoods[part], strict=True):
                row[each.samples] = NO_BASELINE
                if each.status not in (NeighborhoodStatus.PASS, NeighborhoodStatus.NO_QUERY):
                    row[:] = STRANDED if each.status.lacks_reference else NO_BASELINE
            reasons[~np.isnan(z)] = SCORED
            cell, entry = _memberships(neighborhoods[part], self._sample, z.shape[1])
            reason = reasons.take(entry)
            np.minimum.at(self.reason, cell, reason)
            self._total += np.bincount(cell, np.nan_to_num(z).take(entry), len(self._sample))
            self.neighborhoods += np.bincount(cell[reason == SCORED], minlength=len(self._sample))


def z_table(neighborhoods: Sequence[Neighborhood], codes: SampleCodes) -> Floats:
    """Neighborhood x sample."""
    z = np.full((len(neighborhoods), len(codes.dataset)), np.nan)
    for row, each in zip(z, neighborhoods, strict=True):
        row[each.samples] = each.z
    return z


def _memberships(neighborhoods: Sequence[Neighborhood], sample: Ints, samples: int) -> tuple[Ints, Ints]:
    """Every query cell of every neighborhood, and its place in a flattened neighborhood x sample table."""
    cell = np.concatenate([each.cells for each in neighborhoods], dtype=np.intp)
    rows = np.repeat(np.arange(len(neighborhoods)) * samples, [len(each.cells) for each in neighborhoods])
    return cell, rows + sample.take(cell)
