"""Neighborhoods drawn round by round, each with the chance that it had."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mapqc_gate.engine import centers
from mapqc_gate.engine.arrays import Bools, Floats, Ints
from mapqc_gate.engine.cell_scores import CellScores, z_table
from mapqc_gate.engine.neighborhoods import Neighborhood, NeighborhoodStatus, Sizing
from mapqc_gate.engine.scorer import Scorer
from mapqc_gate.verdict.fitting import LARGEST_K
from mapqc_gate.verdict.surroundings import Surroundings

_WIDER = 20


@dataclass
class Survey:
    scorer: Scorer
    sizings: Sequence[Sizing]
    """For each query sample, the sizes of neighborhoods centered on its cells."""
    group: Ints
    surroundings: Surroundings
    order: Ints
    """The query cells, in the order that centers are spread along."""
    unthinned: int
    """For the published score, the first round is measured on all cells of neighborhoods up to this size."""
    rng: np.random.Generator

    def __post_init__(self) -> None:
        design = self.scorer.codes
        self.sample: Ints = (design.sample[design.reference_cells :] - design.reference_samples).astype(np.intp)
        self.k_min: Ints = np.array([sizing.k_min for sizing in self.sizings])
        self.neighborhoods: list[Neighborhood] = []
        """Each holds only the cells that it speaks for."""
        self.dropped: dict[int, Neighborhood] = {}
        """By center, those that lack reference samples. z is infinite if they lie off the reference, and else 0."""
        self.second_looks: dict[int, Neighborhood] = {}
        """By center, for neighborhoods that strand cells: those cells, with the z-scores of a much wider one.

        Cells that the query merely crowds away from the reference are close there. If it fails too, z is infinite.
        """
        self.published = CellScores(design)
        self.chance: Floats = np.zeros(len(self.sample))
        """Each cell's chance, over all rounds, of having become a center."""
        self.drawn: Bools = np.zeros(len(self.sample), bool)
        self._local = CellScores(design)

    def add(self, count: int, weights: Floats, tick: Callable[[], None]) -> None:
        """Draw `count` more centers by these weights, favoring cells that few neighborhoods hold so far."""
        weights = weights * (1 + 3 / (1 + self._local.neighborhoods))
        new, rate = centers.draw(np.where(self.drawn, 0, weights), count, self.order, self.rng)
        # A cell drawn earlier is given the chance of one like it that was still free.
        self.chance = 1 - (1 - self.chance) * (1 - np.minimum(1, rate * weights))
        self.drawn[new] = True

        found = self._score(new, lambda sizing: sizing, tick)
        self._publish(found)
        found = [self._spoken_for(each) for each in found]
        self.neighborhoods += found
        self._local.add(found)
        dropped = [each for each in found if each.status.lacks_reference]
        outside = self.surroundings.outside(np.array([each.center for each in dropped], np.intp))
        for each, is_outside in zip(dropped, outside, strict=True):
            self.dropped[each.center] = self._alike(each, np.inf if is_outside else 0)
        unjudged = (self._local.neighborhoods == 0) & ~self.surroundings.remote
        self._look_again([each for each in dropped if unjudged[each.center]])

    def z(self, neighborhoods: Sequence[Neighborhood]) -> Floats:
        """Neighborhood x query sample."""
        return z_table(neighborhoods, self.scorer.codes)[:, self.scorer.codes.reference_samples :]

    def _publish(self, found: list[Neighborhood]) -> None:
        if self.neighborhoods:  # later rounds only fill the gaps that the first left
            self.published.add(found, only_unscored=True)
            return
        again = np.array([each.center for each in found if 0 < each.k <= self.unthinned], np.intp)
        whole = partial(replace, thin_reference_above=self.unthinned, thin_query_above=self.unthinned)
        self.published.add([*self._score(again, whole), *(each for each in found if not 0 < each.k <= self.unthinned)])

    def _spoken_for(self, neighborhood: Neighborhood) -> Neighborhood:
        """Its edge would blur other groups' scores, and the size that a small sample needs, a much larger sample's."""
        cells, center = neighborhood.cells, neighborhood.center
        cells = cells[self.group.take(cells) == self.group[center]]
        return replace(neighborhood, cells=cells[2 * self.k_min[self.sample[cells]] >= self.k_min[self.sample[center]]])

    def _look_again(self, dropped: list[Neighborhood]) -> None:
        def widen(sizing: Sizing) -> Sizing:
            return replace(sizing, k_max=max(sizing.k_max + 1, min(sizing.k_max * _WIDER, LARGEST_K)))

        wide = self._score(np.array([each.center for each in dropped], np.intp), widen)
        for narrow, found in zip(dropped, wide, strict=True):
            kept = found.status is NeighborhoodStatus.PASS
            self.second_looks[narrow.center] = (
                replace(found, cells=narrow.cells) if kept else self._alike(narrow, np.inf)
            )

    def _alike(self, dropped: Neighborhood, z: float) -> Neighborhood:
        everyone = self.scorer.codes.reference_samples + np.arange(len(self.sizings))
        return replace(dropped, samples=everyone, z=np.full(len(everyone), z))

    def _score(
        self, cells: Ints, adjust: Callable[[Sizing], Sizing], tick: Callable[[], None] = lambda: None
    ) -> list[Neighborhood]:
        found = {
            each.center: each
            for sizing in dict.fromkeys(self.sizings)
            for each in self.scorer.score(cells[self.k_min[self.sample[cells]] == sizing.k_min], adjust(sizing), tick)
        }
        return [found[cell] for cell in cells.tolist()]
