"""Neighborhoods around given centers: search, size, distances and z-scores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mapqc_gate.engine import sizes
from mapqc_gate.engine.arrays import Ints, evenly
from mapqc_gate.engine.baseline import z_scores
from mapqc_gate.engine.fitting import HEADROOM
from mapqc_gate.engine.method import Design, Neighborhood, Sizing, Status
from mapqc_gate.engine.parallel import map_threads
from mapqc_gate.engine.search import Index

_THINNED_REFERENCE_SAMPLES = 64


@dataclass(frozen=True)
class Scorer:
    index: Index
    """Of the reference's cells followed by the query's."""
    design: Design
    energy: bool
    fence: float

    def score(self, centers: Ints, sizing: Sizing, tick: Callable[[], None] = lambda: None) -> list[Neighborhood]:
        """The neighborhood of each of these query cells. `tick` is called as each is done."""
        everything = min(
            len(self.index), max(sizing.k_max, int(sizes.grow(np.array(sizes.horizon(sizing)), sizing.margin)))
        )
        done: dict[int, Neighborhood] = {}
        # Most neighborhoods stay small, so only the rest pay for a search out to k_max.
        depth, waiting = min(sizing.k_min * 5 // 2, everything), centers
        while len(waiting):

            def work(batch: Ints, depth: int = depth) -> list[Neighborhood]:
                found = self._score_batch(batch, sizing, depth, final=depth == everything)
                for _ in found:
                    tick()
                return found

            points = self.index.coordinates(waiting + self.design.reference_cells)
            batches = [waiting[batch] for batch in self.index.batches(points, depth)]
            for found in map_threads(work, batches, self.index.threads):
                done.update((neighborhood.center, neighborhood) for neighborhood in found)
            depth, waiting = min(depth * 5, everything), waiting[~np.isin(waiting, list(done))]
        return [done[center] for center in centers.tolist()]

    def _score_batch(self, centers: Ints, sizing: Sizing, depth: int, *, final: bool) -> list[Neighborhood]:
        """Those of the neighborhoods that their first `depth` ranks settle."""
        design = self.design
        own_rows = centers + design.reference_cells
        points = self.index.coordinates(own_rows)
        ranked, _ = self.index.rank(points, depth)
        for row in np.flatnonzero(ranked[:, 0] != own_rows):  # the center has a twin
            ranked[row, 1:], ranked[row, 0] = ranked[row][ranked[row] != own_rows[row]][: depth - 1], own_rows[row]
        samples = design.sample[ranked]
        by_sample = np.argsort(samples, axis=1, kind="stable")
        counts = np.array([np.bincount(row, minlength=len(design.dataset)) for row in samples])
        statuses, ks = sizes.choose(by_sample, counts, design, sizing)

        found = []
        for row in np.flatnonzero(final | (statuses == Status.PASS) & (ks <= depth)):
            status, k = Status(statuses[row]), int(ks[row])
            members = ranked[row, : k or sizing.k_min]
            taking_part, z = np.empty(0, np.intp), None
            if status is Status.PASS:
                inside = np.bincount(samples[row, :k], minlength=len(design.dataset))
                taking_part = np.flatnonzero(inside >= sizing.min_cells)
                starts = (np.cumsum(counts[row]) - counts[row])[taking_part]
                picks, taking_part, cells_each = self._pick(starts, taking_part, inside[taking_part], k, sizing)
                z = z_scores(
                    self.index.coordinates(members[by_sample[row, picks]]),
                    points[row],
                    cells_each,
                    design.dataset[taking_part],
                    int(np.searchsorted(taking_part, design.reference_samples)),
                    energy=self.energy,
                    fence=self.fence,
                )
                status = Status.NO_BASELINE if z is None else status
            cells = members[members >= design.reference_cells] - design.reference_cells
            z = np.full(len(taking_part), np.nan) if z is None else z
            found.append(Neighborhood(int(centers[row]), status, k, cells, taking_part, z))
        return found

    def _pick(self, starts: Ints, samples: Ints, cells: Ints, k: int, sizing: Sizing) -> tuple[Ints, Ints, Ints]:
        """The cells to measure, as places among the ranks sorted by sample; their samples; and how many of each."""
        picked = cells
        if sizing.thin_above is not None and k > sizing.thin_above:
            references = int(np.searchsorted(samples, self.design.reference_samples))
            by_size = np.argsort(cells[:references], kind="stable")
            kept = np.sort(by_size[evenly(references, _THINNED_REFERENCE_SAMPLES)])
            kept = np.append(kept, np.arange(references, len(samples)))
            starts, samples, cells = starts[kept], samples[kept], cells[kept]
            in_reference = samples < self.design.reference_samples
            picked = np.minimum(cells, np.where(in_reference, HEADROOM, 20) * sizing.min_cells).astype(np.intp)
        nth = np.arange(picked.sum()) - np.repeat(np.cumsum(picked) - picked, picked)
        if picked is not cells:
            nth = ((nth + 0.5) * np.repeat(cells / picked, picked)).astype(np.intp)
        return np.repeat(starts, picked) + nth, samples, picked
