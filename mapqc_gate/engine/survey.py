"""Neighborhoods drawn round by round, each with the chance that it had."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from mapqc_gate.engine import centers
from mapqc_gate.engine.arrays import Bools, Floats, Ints
from mapqc_gate.engine.cell_scores import CellScores, z_table
from mapqc_gate.engine.fitting import LARGEST_K
from mapqc_gate.engine.method import Neighborhood, Sizing, Status
from mapqc_gate.engine.scorer import Scorer

_WIDER = 20
_SPEAKS_FOR = 2


@dataclass
class Survey:
    scorer: Scorer
    sizings: Sequence[Sizing]
    """For each query sample, the sizes of neighborhoods centered on its cells."""
    order: Ints
    """The query cells, in the order that centers are spread along."""
    rng: np.random.Generator
    neighborhoods: list[Neighborhood] = field(default_factory=list)
    second_looks: dict[int, Neighborhood] = field(default_factory=dict)
    """By center, for neighborhoods that stranded cells: those cells, with the z-scores of a much wider neighborhood.

    Cells that the query merely crowds away from the reference are close there. Where that one fails too, z is infinite.
    """

    def __post_init__(self) -> None:
        design = self.scorer.design
        self.sample: Ints = (design.sample[design.reference_cells :] - design.reference_samples).astype(np.intp)
        self.scores = CellScores(design)
        self.chance: Floats = np.zeros(len(self.sample))
        """Each cell's chance, over all rounds, of having become a center."""
        self.drawn: Bools = np.zeros(len(self.sample), bool)

    def add(self, count: int, weights: Floats, tick: Callable[[], None]) -> None:
        """Draw `count` more centers by these weights, favoring cells that few neighborhoods hold so far."""
        weights = weights * (1 + 3 / (1 + self.scores.neighborhoods))
        new, rate = centers.draw(np.where(self.drawn, 0, weights), count, self.order, self.rng)
        # A cell drawn earlier is given the chance of one like it that was still free.
        self.chance = 1 - (1 - self.chance) * (1 - np.minimum(1, rate * weights))
        self.drawn[new] = True

        found = self._score(new, lambda sizing: sizing, tick)
        self.neighborhoods += found
        self.scores.add(found)
        scored = self.scores.neighborhoods
        self._look_again([each for each in found if each.status.lacks_reference and not scored[each.cells].all()])

    def in_full(self, largest: int) -> CellScores:
        """The scores of the neighborhoods so far, measured again on all their cells unless they exceed `largest`."""
        again = np.array([each.center for each in self.neighborhoods if 0 < each.k <= largest], np.intp)
        unthinned = partial(replace, thin_reference_above=largest, thin_query_above=largest)
        scores = CellScores(self.scorer.design)
        scores.add(self._score(again, unthinned, lambda: None))
        scores.add([each for each in self.neighborhoods if not 0 < each.k <= largest])
        return scores

    def z(self, neighborhoods: Sequence[Neighborhood]) -> Floats:
        """Neighborhood x query sample."""
        return z_table(neighborhoods, self.scorer.design)[:, self.scorer.design.reference_samples :]

    def _look_again(self, dropped: list[Neighborhood]) -> None:
        def widen(sizing: Sizing) -> Sizing:
            return replace(sizing, k_max=max(sizing.k_max + 1, min(sizing.k_max * _WIDER, LARGEST_K)))

        wide = self._score(np.array([each.center for each in dropped], np.intp), widen, lambda: None)
        everyone = self.scorer.design.reference_samples + np.arange(len(self.sizings))
        for narrow, found in zip(dropped, wide, strict=True):
            if found.status is not Status.PASS:
                found = replace(found, k=LARGEST_K, samples=everyone, z=np.full(len(everyone), np.inf))
            self.second_looks[narrow.center] = replace(found, cells=narrow.cells)

    def _score(self, cells: Ints, adjust: Callable[[Sizing], Sizing], tick: Callable[[], None]) -> list[Neighborhood]:
        k_min = np.array([sizing.k_min for sizing in self.sizings])
        found = {}
        for sizing in dict.fromkeys(self.sizings):
            # The large neighborhoods that a small sample needs would blur a much larger sample's scores.
            spoken_for = k_min * _SPEAKS_FOR >= sizing.k_min
            for each in self.scorer.score(cells[k_min[self.sample[cells]] == sizing.k_min], adjust(sizing), tick):
                found[each.center] = replace(each, cells=each.cells[spoken_for[self.sample[each.cells]]])
        return [found[cell] for cell in cells.tolist()]
