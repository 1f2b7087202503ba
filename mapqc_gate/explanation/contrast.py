"""Distant against close cells: one pass to test every gene, and one to follow up those that stand out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import false_discovery_control

from mapqc_gate.explanation.moments import Floats, Moments, Tally, welch
from mapqc_gate.expression import Expression, Tile

MIN_CELLS = 10
"""A set of cells needs this many to be compared."""
ALPHA, MIN_FRACTION, MAX_CLOSE_FRACTION = 0.05, 0.25, 0.5  # the paper's filters
KEPT_GENES = 200
SOURCE_RATIO = 5
"""Soup is a small part of a droplet, so the cells that leak a gene hold several times more of it."""


@dataclass(frozen=True, eq=False)
class Design:
    """What is known of each query cell. Codes start at 0."""

    cell_type: NDArray[Any]
    donor: NDArray[Any]
    control: NDArray[np.bool_]
    sample: NDArray[Any]
    distant: NDArray[np.bool_]
    close: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Contrast:
    """The test in one cell type."""

    t: Floats
    p_adjusted: Floats
    passing: int
    genes: NDArray[np.intp]
    """The strongest genes that pass the filters. The moments below hold these alone."""
    distant: Moments
    cases: Moments
    controls: Moments
    close: Moments
    others: Moments


@dataclass(frozen=True, eq=False)
class Support:
    """For each of a contrast's genes, where else it shows."""

    donors_tested: int
    donors: NDArray[np.intp]
    source: NDArray[np.intp]
    """The cell type that may have leaked it, or -1."""
    sample_wide: NDArray[np.bool_]


def contrasts(
    expression: Expression, design: Design, types: Sequence[int], families: NDArray[np.bool_]
) -> tuple[list[Contrast], Floats]:
    """The test in each of `types`, and each cell's share of expression in each family (a column of `families`)."""
    # Four sets for each type (distant cases, distant controls, close, unscored), and a last one for all other types.
    part = np.select([design.distant & ~design.control, design.distant, design.close], [0, 1, 2], 3)
    place = np.full(design.cell_type.max() + 1, len(types))
    place[list(types)] = np.arange(len(types))
    sets = np.minimum(4 * place[design.cell_type] + part, 4 * len(types))
    tally = Tally(sets, 4 * len(types) + 1, len(expression.genes))
    weights = np.column_stack([families, np.ones(len(families))])
    sums = np.zeros((len(sets), weights.shape[1]))
    for tile in expression.tiles():
        tally.add(tile)
        sums[tile.cells] += _linear(tile).values @ weights[tile.genes]
    shares = sums[:, :-1] / np.where(sums[:, -1:] > 0, sums[:, -1:], np.inf)
    return [_contrast(tally.moments, 4 * number) for number in range(len(types))], shares


def _contrast(moments: Moments, first: int) -> Contrast:
    distant, close = moments[first : first + 2].pooled(), moments[first + 2]
    t, p = welch(distant, close)
    adjusted = false_discovery_control(p)
    filters = (t > 0) & (distant.fraction >= MIN_FRACTION) & (close.fraction <= MAX_CLOSE_FRACTION)
    passing = np.flatnonzero(filters & (adjusted < ALPHA))
    genes = passing[np.argsort(-t[passing], kind="stable")[:KEPT_GENES]]
    kept = moments.of(genes)
    others = kept[np.arange(len(kept.cells)) // 4 != first // 4].pooled()
    return Contrast(
        t, adjusted, len(passing), genes, distant.of(genes), kept[first], kept[first + 1], kept[first + 2], others
    )


def shows(cells: Moments, close: Moments) -> NDArray[np.bool_]:
    """Whether a part of the distant cells has each gene raised too."""
    return _raised(cells, close) & (cells.fraction >= MIN_FRACTION)


def support(expression: Expression, design: Design, found: dict[int, Contrast]) -> dict[int, Support]:
    """Follow up each cell type's genes in every donor and in the other cell types."""
    wanted = np.unique(np.concatenate([contrast.genes for contrast in found.values()]))
    followed = {code: _FollowUp(design, code, contrast) for code, contrast in found.items()}
    for tile in expression.tiles() if len(wanted) else ():
        narrow = tile.columns(wanted)
        for code, follow_up in followed.items():
            follow_up.add(narrow.columns(np.searchsorted(wanted, found[code].genes)))
    return {code: follow_up.result() for code, follow_up in followed.items()}


class _FollowUp:
    def __init__(self, design: Design, code: int, contrast: Contrast) -> None:
        self.code, self.contrast = code, contrast
        distant, close = design.distant & (design.cell_type == code), design.close & (design.cell_type == code)
        genes, types, samples = len(contrast.genes), design.cell_type.max() + 1, design.sample.max() + 1
        # Carriers are the samples that hold a larger part of the type's distant cells than of its close cells.
        parts = [np.bincount(design.sample[side], minlength=samples) / side.sum() for side in (distant, close)]
        carrier = (parts[0] > parts[1])[design.sample]
        self.donors = Tally(np.where(distant, design.donor, -1), design.donor.max() + 1, genes)
        self.carriers = Tally(2 * design.cell_type + carrier, 2 * types, genes)
        self.linear = Tally(np.where(distant, types, design.cell_type), types + 1, genes)

    def add(self, tile: Tile) -> None:
        self.donors.add(tile)
        self.carriers.add(tile)
        self.linear.add(_linear(tile))

    def result(self) -> Support:
        donors = self.donors.moments[_enough(self.donors.moments)]
        holding = shows(donors, self.contrast.close).sum(axis=0)
        return Support(len(donors.cells), holding, self._source(), self._sample_wide())

    def _source(self) -> NDArray[np.intp]:
        types, distant = self.linear.moments[:-1], self.linear.moments[-1]
        levels = np.where(_enough(types)[:, None], types.mean, 0)
        levels[self.code] = 0
        return np.where(levels.max(axis=0) >= SOURCE_RATIO * distant.mean, levels.argmax(axis=0), -1)

    def _sample_wide(self) -> NDArray[np.bool_]:
        """Soup reaches every droplet of a sample, so most other cell types gain at least half as much."""
        rest, carriers = self.carriers.moments[0::2], self.carriers.moments[1::2]
        gain = carriers.mean - rest.mean
        testable = _enough(rest) & _enough(carriers)
        testable[self.code] = False
        alike = _raised(carriers, rest) & (gain >= gain[self.code] / 2) & (gain[self.code] > 0)
        return np.asarray(alike[testable].sum(axis=0) > testable.sum() / 2)


def _raised(first: Moments, second: Moments) -> NDArray[np.bool_]:
    t, p = welch(first, second)
    return (t > 0) & (p < ALPHA)


def _enough(moments: Moments) -> NDArray[np.bool_]:
    return moments.cells[:, 0] >= MIN_CELLS


def _linear(tile: Tile) -> Tile:
    return tile.holding(np.expm1(tile.values.data))
