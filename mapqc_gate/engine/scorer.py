"""Neighborhoods around given centers: search, size, members and z-scores."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from mapqc_gate.engine.arrays import Ints, evenly, slices
from mapqc_gate.engine.neighborhoods import (
    Neighborhood,
    NeighborhoodStatus,
    SampleCodes,
    SampleDistances,
    Sizing,
    choose_sizes,
    largest_size,
)
from mapqc_gate.engine.parallel import map_threads
from mapqc_gate.engine.search import Index
from mapqc_gate.engine.zscores import Members, z_scores

_VALUES_AT_ONCE = 1 << 22
_THINNED_REFERENCE_SAMPLES = 64
_THINNED_SAMPLE = 4  # times min_cells


@dataclass(frozen=True)
class Scorer:
    index: Index
    """Of the reference's cells followed by the query's."""
    codes: SampleCodes
    energy: bool
    fence: float
    keep_distances: bool = False
    _tries: Counter[tuple[Sizing, str]] = field(default_factory=Counter)
    """How often a shallow search was enough. Skipping one that seldom is saves time, and changes no result."""

    def score(self, centers: Ints, sizing: Sizing, tick: Callable[[], None] = lambda: None) -> list[Neighborhood]:
        """The neighborhood of each of these query cells. `tick` is called as each is done."""
        points = self.index.coordinates(centers + self.codes.reference_cells)
        everything = min(len(self.index), largest_size(sizing))
        # Most neighborhoods stay small, so only the rest pay for a search out to k_max.
        first_depth = min(sizing.k_min + max(sizing.k_min // 5, 500), everything)

        def deeper(depth: int) -> int:
            return min(depth * 5, everything)

        def settle(waiting: Ints) -> list[Neighborhood]:
            found: list[Neighborhood] = []
            seldom_enough = self._tries[sizing, "all"] >= 3 * self._tries[sizing, "settled"] + 16
            depth = deeper(first_depth) if seldom_enough else first_depth
            while len(waiting):
                for part in slices(len(waiting), _VALUES_AT_ONCE // (depth * max(points.shape[1], 32)) + 1):
                    found += self._score_batch(waiting[part], sizing, depth, final=depth == everything)
                if depth == first_depth:
                    self._tries.update({(sizing, "settled"): len(found), (sizing, "all"): len(waiting)})
                waiting = np.setdiff1d(waiting, np.array([each.center for each in found], waiting.dtype))
                depth = deeper(depth)
            for _ in found:
                tick()
            return found

        batches = [centers[batch] for batch in self.index.batches(points, first_depth)]
        done = {each.center: each for found in map_threads(settle, batches, self.index.threads) for each in found}
        return [done[center] for center in centers.tolist()]

    def _score_batch(self, centers: Ints, sizing: Sizing, depth: int, *, final: bool) -> list[Neighborhood]:
        """Those of the neighborhoods that their first `depth` ranks settle."""
        codes, own_rows = self.codes, centers + self.codes.reference_cells
        points = self.index.coordinates(own_rows)
        ranked, _ = self.index.rank(points, depth)
        for row in np.flatnonzero(ranked[:, 0] != own_rows).tolist():  # the center has a twin
            ranked[row, 1:], ranked[row, 0] = ranked[row][ranked[row] != own_rows[row]][: depth - 1], own_rows[row]
        samples = codes.sample.take(ranked)
        by_sample = np.argsort(samples, axis=1, kind="stable")
        counts = self._count(samples, np.full(len(centers), depth))
        statuses, ks = choose_sizes(by_sample, counts, codes, sizing)
        kept = (statuses == NeighborhoodStatus.PASS) & (ks <= depth)

        inside = self._count(samples, ks * kept)
        inside[inside < sizing.min_cells] = 0
        picked = self._thin(inside, ks, sizing)
        z = np.full(picked.shape, np.nan)
        distances: dict[int, SampleDistances] = {}
        if kept.any():
            places = by_sample.ravel()[_places(counts, inside, picked)]
            rows = ranked.ravel()[places + np.repeat(np.arange(len(centers)) * depth, picked.sum(axis=1))]
            members = Members(self.index.coordinates(rows), picked[kept], points[kept])
            z[kept], measured = z_scores(members, codes, energy=self.energy, fence=self.fence)
            if self.keep_distances:
                distances = dict(zip(np.flatnonzero(kept).tolist(), measured, strict=True))
        statuses[kept & np.isnan(z).all(axis=1)] = NeighborhoodStatus.NO_BASELINE

        found = []
        for row in np.flatnonzero(kept | final).tolist():
            cells, taking_part = ranked[row, : ks[row] or sizing.k_min], picked[row].nonzero()[0]
            cells = cells[cells >= codes.reference_cells] - codes.reference_cells
            center, status, k = int(centers[row]), NeighborhoodStatus(statuses[row]), int(ks[row])
            found.append(Neighborhood(center, status, k, cells, taking_part, z[row, taking_part], distances.get(row)))
        return found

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
        for row in np.flatnonzero(ks > sizing.thin_above):
            reference = picked[row, : self.codes.reference_samples]
            by_size = np.argsort(reference, kind="stable")[np.count_nonzero(reference == 0) :]
            reference[np.delete(by_size, evenly(len(by_size), _THINNED_REFERENCE_SAMPLES))] = 0
            picked[row] = np.minimum(picked[row], _THINNED_SAMPLE * sizing.min_cells)
        return picked


def _places(counts: Ints, inside: Ints, picked: Ints) -> Ints:
    """Where the picked cells are among all ranks sorted by neighborhood and sample: evenly over those inside."""
    used = np.flatnonzero(picked)
    starts, inside, picked = (counts.cumsum() - counts.ravel())[used], inside.ravel()[used], picked.ravel()[used]
    nth = np.arange(picked.sum()) - np.repeat(picked.cumsum() - picked, picked)
    return np.asarray(starts.repeat(picked) + ((nth + 0.5) * (inside / picked).repeat(picked)).astype(np.intp))
