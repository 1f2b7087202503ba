"""Distant against close cells: one pass over the expression tests every gene, and a second follows up the best."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import false_discovery_control, ttest_ind_from_stats

from mapqc_gate.engine.arrays import Bools, Floats, Ints
from mapqc_gate.expression import Expression, Moments, MomentSums, Tile

MIN_CELLS = 10
"""A set of cells needs this many to be compared."""
ALPHA, MIN_FRACTION, MAX_CLOSE_FRACTION = 0.05, 0.25, 0.5  # the paper's filters
KEPT_GENES = 200
SOURCE_RATIO = 5
"""Ambient RNA is a small part of a droplet, so the cells that leak a gene hold several times more of it."""

# The cells of each tested type are summed in four sets.
_DISTANT_CASES, _DISTANT_CONTROLS, _CLOSE, _UNSCORED = range(4)
_SETS_A_TYPE = 4


@dataclass(frozen=True, eq=False)
class CellLabels:
    """What is known of each query cell. Codes start at 0."""

    cell_type: Ints
    donor: Ints
    control: Bools
    sample: Ints
    distant: Bools
    close: Bools

    def distant_and_close(self, cell_type: int) -> tuple[Bools, Bools]:
        of_type = self.cell_type == cell_type
        return self.distant & of_type, self.close & of_type


@dataclass(frozen=True, eq=False)
class GeneTest:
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
    """For each of a test's genes, where else it shows."""

    donors_tested: int
    donors: NDArray[np.intp]
    source: NDArray[np.intp]
    """The cell type that may have leaked it, or -1."""
    sample_wide: NDArray[np.bool_]


def welch(first: Moments, second: Moments) -> tuple[Floats, Floats]:
    """Welch's t and its two-sided p-value. They are 0 and 1 if a gene varies in neither set, or a set is one cell."""
    with np.errstate(divide="ignore", invalid="ignore"):
        t, p = ttest_ind_from_stats(
            mean1=first.mean,
            std1=np.sqrt(first.variance),
            nobs1=first.cells,
            mean2=second.mean,
            std2=np.sqrt(second.variance),
            nobs2=second.cells,
            equal_var=False,
        )
    testable = (first.cells > 1) & (second.cells > 1) & (first.variance + second.variance > 0)
    return np.where(testable, t, 0), np.where(testable, p, 1)


def run_gene_tests(
    expression: Expression, labels: CellLabels, types: Sequence[int], families: Bools
) -> tuple[dict[int, GeneTest], Floats]:
    """The test in each of `types`, and each cell's share of expression in each gene family (a column of `families`)."""
    set_in_type = np.select(
        [labels.distant & ~labels.control, labels.distant, labels.close],
        [_DISTANT_CASES, _DISTANT_CONTROLS, _CLOSE],
        _UNSCORED,
    )
    first_set = {code: _SETS_A_TYPE * number for number, code in enumerate(types)}
    untested_set = _SETS_A_TYPE * len(types)  # one last set holds all other types
    sets = np.full(len(set_in_type), untested_set)
    for code, first in first_set.items():
        of_type = labels.cell_type == code
        sets[of_type] = first + set_in_type[of_type]

    sums = MomentSums(sets, untested_set + 1, len(expression.genes))
    in_family, total = np.zeros((len(sets), families.shape[1])), np.zeros(len(sets))
    for tile in expression.tiles():
        sums.add(tile)
        values = _unlogged(tile).values
        in_family[tile.cells] += values @ families[tile.genes].astype(float)
        total[tile.cells] += values @ np.ones(len(tile.genes))
    shares = in_family / np.where(total > 0, total, 1)[:, None]
    return {code: _test_one_type(sums.moments, first) for code, first in first_set.items()}, shares


def _test_one_type(moments: Moments, first_set: int) -> GeneTest:
    own_sets = slice(first_set, first_set + _SETS_A_TYPE)
    own = moments[own_sets]
    distant, close = own[_DISTANT_CASES : _DISTANT_CONTROLS + 1].pooled(), own[_CLOSE]
    t, p = welch(distant, close)
    p_adjusted = false_discovery_control(p)
    filters = (t > 0) & (distant.fraction >= MIN_FRACTION) & (close.fraction <= MAX_CLOSE_FRACTION)
    passing = np.flatnonzero(filters & (p_adjusted < ALPHA))
    genes = passing[np.argsort(-t[passing], kind="stable")[:KEPT_GENES]]
    other_sets = np.ones(len(moments.cells), bool)
    other_sets[own_sets] = False
    return GeneTest(
        t=t,
        p_adjusted=p_adjusted,
        passing=len(passing),
        genes=genes,
        distant=distant.of(genes),
        cases=own[_DISTANT_CASES].of(genes),
        controls=own[_DISTANT_CONTROLS].of(genes),
        close=close.of(genes),
        others=moments.of(genes)[other_sets].pooled(),
    )


def shows(cells: Moments, close: Moments) -> Bools:
    """Whether a part of the distant cells has each gene raised too."""
    return _raised(cells, close) & (cells.fraction >= MIN_FRACTION)


def follow_up(expression: Expression, labels: CellLabels, tests: dict[int, GeneTest]) -> dict[int, Support]:
    """Follow up each cell type's genes in every donor and in the other cell types."""
    wanted = np.unique(np.concatenate([test.genes for test in tests.values()]))
    followed = {code: _FollowUp(labels, code, test) for code, test in tests.items()}
    if len(wanted):
        for tile in expression.tiles():
            narrow = tile.columns(wanted)
            for code, sums in followed.items():
                sums.add(narrow.columns(np.searchsorted(wanted, tests[code].genes)))
    return {code: sums.support() for code, sums in followed.items()}


class _FollowUp:
    """The sums that show where else one cell type's genes are raised."""

    def __init__(self, labels: CellLabels, code: int, test: GeneTest) -> None:
        self.code, self.test = code, test
        distant, close = labels.distant_and_close(code)
        genes, types, samples = len(test.genes), labels.cell_type.max() + 1, labels.sample.max() + 1
        # Carriers are the samples that hold a larger part of the type's distant cells than of its close cells.
        parts = [np.bincount(labels.sample[side], minlength=samples) / side.sum() for side in (distant, close)]
        carrier = (parts[0] > parts[1])[labels.sample]
        self.donors = MomentSums(np.where(distant, labels.donor, -1), labels.donor.max() + 1, genes)
        # Two sets a type: its cells in the other samples, and in the carriers.
        self.carriers = MomentSums(2 * labels.cell_type + carrier, 2 * types, genes)
        # A set a type, and a last one for this type's distant cells.
        self.unlogged = MomentSums(np.where(distant, types, labels.cell_type), types + 1, genes)

    def add(self, tile: Tile) -> None:
        self.donors.add(tile)
        self.carriers.add(tile)
        self.unlogged.add(_unlogged(tile))

    def support(self) -> Support:
        donors = self.donors.moments[_enough(self.donors.moments)]
        holding = shows(donors, self.test.close).sum(axis=0)
        return Support(len(donors.cells), holding, self._source(), self._sample_wide())

    def _source(self) -> NDArray[np.intp]:
        types, distant = self.unlogged.moments[:-1], self.unlogged.moments[-1]
        levels = np.where(_enough(types)[:, None], types.mean, 0)
        levels[self.code] = 0
        return np.where(levels.max(axis=0) >= SOURCE_RATIO * distant.mean, levels.argmax(axis=0), -1)

    def _sample_wide(self) -> Bools:
        """Ambient RNA reaches every droplet of a sample, so most other cell types gain at least half as much."""
        rest, carriers = self.carriers.moments[0::2], self.carriers.moments[1::2]
        gain = carriers.mean - rest.mean
        testable = _enough(rest) & _enough(carriers)
        testable[self.code] = False
        alike = _raised(carriers, rest) & (gain >= gain[self.code] / 2) & (gain[self.code] > 0)
        return np.asarray(alike[testable].sum(axis=0) > testable.sum() / 2)


def _raised(first: Moments, second: Moments) -> Bools:
    t, p = welch(first, second)
    return (t > 0) & (p < ALPHA)


def _enough(moments: Moments) -> Bools:
    return moments.cells[:, 0] >= MIN_CELLS


def _unlogged(tile: Tile) -> Tile:
    return tile.holding(np.expm1(tile.values.data))
