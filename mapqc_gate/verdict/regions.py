"""The regions of the query in which one case label is compared with the controls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mapqc_gate.data.mapping import Cells
from mapqc_gate.engine import kmeans
from mapqc_gate.engine.arrays import Bools, Floats, Ints, evenly, squared_norms
from mapqc_gate.scoring import order_of
from mapqc_gate.verdict import constants
from mapqc_gate.verdict.difference import CaseDifference, RegionSums, differences


@dataclass(frozen=True, eq=False)
class Region:
    members: Ints
    """Places among the compared cells."""
    difference: CaseDifference
    core: Ints | None = None
    """The cells nearest to its center, if it has one."""
    enclosing: Ints | None = None
    """For a region of each unit's own nearest cells, the smallest ball that holds most of them."""

    @property
    def is_ball(self) -> bool:
        return self.enclosing is None

    @property
    def extent(self) -> Ints:
        return self.members if self.enclosing is None else self.enclosing

    def at(self, confidence: float) -> Self:
        return replace(self, difference=replace(self.difference, confidence=confidence))


@dataclass(frozen=True, eq=False)
class ComparedCells:
    """An even sample of the cells of one case label and of the controls. A *unit* is a donor in one condition."""

    rows: Ints
    """In the query."""
    unit: Ints
    donor: Ints
    """By unit."""
    is_case: Bools
    """By unit."""
    min_cells: int

    @classmethod
    def of(cls, query: Cells, case_samples: Bools, min_cells: int) -> Self:
        """Of the donors with `min_cells`, those in both conditions are taken first, and then the largest."""
        order = order_of(query)
        sides = [order[samples[query.sample[order]]] for samples in (query.control, case_samples)]
        donors = [query.donor[query.sample[rows]] for rows in sides]
        counts = [np.bincount(donor, minlength=query.donor.max() + 1) for donor in donors]
        paired = np.minimum(*counts) >= min_cells
        units = []
        for is_case, rows, donor, cells in zip((False, True), sides, donors, counts, strict=True):
            preferred = np.lexsort((-cells, ~paired))[: constants.MOST_DONORS]
            units += [(each, is_case, rows[donor == each]) for each in preferred if cells[each] >= min_cells]
        most = _equal_cap(np.array([len(rows) for _, _, rows in units], np.intp), constants.MOST_CELLS)
        chosen = [rows[evenly(len(rows), most)] for _, _, rows in units]
        return cls(
            rows=np.concatenate([np.empty(0, np.intp), *chosen]),
            unit=np.repeat(np.arange(len(units)), [len(rows) for rows in chosen]),
            donor=np.array([donor for donor, _, _ in units], np.intp),
            is_case=np.array([is_case for _, is_case, _ in units], bool),
            min_cells=min_cells,
        )

    @property
    def testable(self) -> bool:
        """Donors' own differences can be measured only where a condition has two."""
        return bool(self.is_case.any() and not self.is_case.all() and len(self.donor) > 2)

    def coordinates(self, embedding: Floats) -> Floats:
        return reduced(embedding[self.rows])

    def regions(self, cells: Floats) -> list[Region]:
        """Around each k-means center of `cells`: balls of several sizes, each large enough to hold most donors.

        A state that lies apart in a few cells is diluted in any ball that reaches the controls, so each donor's own
        few nearest cells form one more region, if the two conditions are apart there.
        """
        centers = kmeans.fit(cells[evenly(len(cells), constants.LANDMARKS)], constants.PATCHES, steps=3)
        found = self._around(cells, centers, constants.REGION_SHARES)
        return [region for region in found if region.is_ball or region.difference.apart]

    def separation_in(self, cells: Floats, earlier: Region) -> float:
        """An earlier region's separation in any embedding: that of the same cells or, if less, that around their core.

        Where the cases lay apart, only the latter counts: the controls that were nearest to them then may be of
        another type than those that they belong with.
        """
        separations = []
        if earlier.core is None or not earlier.difference.apart:
            (same_cells,) = self._differences([self._sums(cells, earlier.members)])
            separations.append(same_cells.cautious_separation)
        if earlier.core is not None:
            shares = np.geomspace(constants.REGION_SHARES[0], constants.REGION_SHARES[-1], 13)  # one will fit the type
            around = self._around(cells, cells[earlier.core].mean(axis=0, keepdims=True), shares.tolist())
            separations.append(max(region.difference.cautious_separation for region in around))
        return min(separations)

    def by_code(self, cells: Floats, code: Ints) -> dict[int, Region]:
        """The cells of each code as one region, if most donors have enough of them."""
        units = len(self.donor)
        counts = np.bincount(code * units + self.unit, minlength=(code.max() + 1) * units).reshape(-1, units)
        present = [(counts[:, side] >= self.min_cells).mean(axis=1) for side in (self.is_case, ~self.is_case)]
        codes = np.flatnonzero(np.minimum(*present) >= constants.QUORUM).tolist()
        members = [np.flatnonzero(code == each) for each in codes]
        found = self._differences([self._sums(cells, own) for own in members])
        return {each: Region(own, difference) for each, own, difference in zip(codes, members, found, strict=True)}

    def _around(self, cells: Floats, centers: Floats, shares: Sequence[float]) -> list[Region]:
        """For each center, the balls that hold these shares of the cells, and the region of each unit's nearest."""
        outlines: list[tuple[Ints, Ints, Ints | None]] = []
        sums, norms = [], squared_norms(cells)
        unit, starts = self.unit.astype(np.uint8), np.searchsorted(self.unit, np.arange(len(self.donor)))
        for center in centers:
            nearest = np.argsort(norms - cells @ (2 * center))
            ranks = np.argsort(unit.take(nearest), kind="stable")[starts[:, None] + np.arange(self.min_cells)]
            reach = [_quorum(ranks[side, -1]) for side in (self.is_case, ~self.is_case)]
            # Not every case donor has the state, or the cell type.
            own = nearest[ranks[~self.is_case | (ranks[:, -1] < reach[0])].ravel()]
            sizes = sorted({max(*reach, round(share * len(cells))) for share in shares})
            # Only what regions hold is kept, and in few bytes, since a query may have a hundred case labels.
            nearest = nearest[: sizes[-1]].astype(np.min_scalar_type(len(cells)))
            core = nearest[: self.min_cells]
            # In a larger ball, the difference would mostly be one of abundance.
            if balls := [size for size in sizes if size <= len(cells) / 2]:
                outlines += [(nearest[:size], core, None) for size in balls]
                sums.append(RegionSums.of(cells, self.unit, len(self.donor), nearest, balls))
            outlines.append((own, core, nearest[: max(reach)]))
            sums.append(self._sums(cells, own))
        return [
            Region(members, difference, core, enclosing)
            for (members, core, enclosing), difference in zip(outlines, self._differences(sums), strict=True)
        ]

    def _sums(self, cells: Floats, members: Ints) -> RegionSums:
        return RegionSums.of(cells, self.unit, len(self.donor), members, [len(members)])

    def _differences(self, sums: Sequence[RegionSums]) -> list[CaseDifference]:
        return differences(sums, self.donor, self.is_case, self.min_cells)


def _quorum(last_ranks: Ints) -> int:
    """The size of the smallest ball in which most of some units have enough cells."""
    return int(sorted(last_ranks.tolist())[math.ceil(constants.QUORUM * len(last_ranks)) - 1] + 1)


def distinct(regions: list[Region], limit: float) -> list[Region]:
    """From the strongest down, leaving out each that mostly overlaps a stronger one and so repeats or dilutes it."""
    kept: list[Region] = []
    for region in sorted(regions, key=lambda region: -region.difference.strength(limit)):
        if not any(_mostly_overlap(region.extent, other.extent) for other in kept):
            kept.append(region)
    return kept


def _mostly_overlap(first: Ints, second: Ints) -> bool:
    return bool(2 * np.isin(first, second, kind="table").sum() > min(len(first), len(second)))


def reduced(cells: Floats) -> Floats:
    """Centered, and on their leading principal components if they have more dimensions than that."""
    centered = cells - cells.mean(axis=0, dtype=np.float64)
    if cells.shape[1] <= constants.MOST_DIMENSIONS:
        return np.asarray(centered)
    axes = np.linalg.eigh(centered.T @ centered).eigenvectors
    return np.asarray(centered @ axes[:, -constants.MOST_DIMENSIONS :])


def _equal_cap(sizes: Ints, total: int) -> int:
    """The largest number of cells a unit that keeps all units within `total`."""
    for taken, size in enumerate(np.sort(sizes).tolist()):
        if size * (len(sizes) - taken) > total:
            return total // (len(sizes) - taken)
        total -= size
    return int(sizes.max(initial=0))
