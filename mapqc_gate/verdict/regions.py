"""How far one case label lies from the controls in regions of the query, with donors as the replicates."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import fdtri, ndtr, ndtri

from mapqc_gate.data.mapping import Cells
from mapqc_gate.engine import kmeans
from mapqc_gate.engine.arrays import Bools, Floats, Ints, evenly, squared_norms
from mapqc_gate.scoring import order_of
from mapqc_gate.verdict import constants


def separation_of(shift: float) -> float:
    """How much more often a case cell lies beyond a control cell than the reverse, for a shift in standard deviations.

    It saturates, so a mapping that squeezes large distances, as scVI does, loses none of it.
    """
    return float(2 * ndtr(shift / math.sqrt(2)) - 1)


def shift_of(separation: float) -> float:
    return float(math.sqrt(2) * ndtri((1 + separation) / 2))


@dataclass(frozen=True)
class Difference:
    """Between the case donors' and the control donors' means in one region, in standard deviations of the cells."""

    squared: float
    """The squared distance between the two conditions' means."""
    variance: float
    """What the donors' own differences are expected to add to that."""
    freedom: int
    shifts: dict[int, float]
    """By case donor: its own shift from the controls, along the line between the means."""
    control_donors: int
    paired: bool
    confidence: float = constants.CASE_CONFIDENCE

    @cached_property
    def allowance(self) -> float:
        """The most that the donors' own differences would add, by the F distribution."""
        directions = constants.DONOR_DIRECTIONS
        return self.variance * float(fdtri(directions, directions * self.freedom, self.confidence))

    @property
    def separation(self) -> float:
        return separation_of(math.sqrt(max(self.squared - self.variance, 0)))

    @property
    def cautious_separation(self) -> float:
        """With the donors' part taken off twice, so that it seldom passes for what is left of a disease."""
        return separation_of(math.sqrt(max(self.squared - 2 * self.variance, 0)))

    @property
    def interval(self) -> tuple[float, float]:
        low, high = max(self.squared - self.allowance, 0), self.squared + self.allowance
        return separation_of(math.sqrt(low)), separation_of(math.sqrt(high))

    @property
    def apart(self) -> bool:
        return self.squared - self.variance > constants.APART**2

    def strength(self, limit: float) -> float:
        """Above 1 where the whole interval of the separation is above `limit`."""
        return (self.squared - shift_of(limit) ** 2) / max(self.allowance, 1e-12)

    def would_show(self, separation: float, limit: float) -> bool:
        """Whether a true separation of this size would be expected to clear `limit` here."""
        return shift_of(separation) ** 2 + self.variance - self.allowance > shift_of(limit) ** 2


@dataclass(frozen=True, eq=False)
class Region:
    members: Ints
    """Places among the comparison's cells."""
    difference: Difference
    core: Ints | None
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
class Comparison:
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
        found, norms = [], squared_norms(cells)
        for center in kmeans.fit(cells[evenly(len(cells), constants.LANDMARKS)], constants.PATCHES, steps=3):
            balls, own = self._around(cells, norms, center, constants.REGION_SHARES)
            found += [*balls, own] if own.difference.apart else balls
        return found

    def separation_in(self, cells: Floats, earlier: Region) -> float:
        """An earlier region's separation in any embedding: that of the same cells or, if less, that around their core.

        Where the cases lay apart, only the latter counts: the controls that were nearest to them then may be of
        another type than those that they belong with.
        """
        separations = []
        if earlier.core is None or not earlier.difference.apart:
            separations.append(self._region(cells, earlier.members).difference.cautious_separation)
        if earlier.core is not None:
            shares = np.geomspace(constants.REGION_SHARES[0], constants.REGION_SHARES[-1], 13)  # one will fit the type
            balls, own = self._around(cells, squared_norms(cells), cells[earlier.core].mean(axis=0), shares)
            separations.append(max(region.difference.cautious_separation for region in (*balls, own)))
        return min(separations)

    def _around(
        self, cells: Floats, norms: Floats, center: Floats, shares: Iterable[float]
    ) -> tuple[list[Region], Region]:
        """The balls that hold these shares of the cells, and the region of each unit's own nearest cells."""
        nearest = np.argsort(norms - cells @ (2 * center)).astype(np.int32)
        by_unit = np.argsort(self.unit[nearest].astype(np.uint8), kind="stable")
        ranks = by_unit[np.searchsorted(self.unit, np.arange(len(self.donor)))[:, None] + np.arange(self.min_cells)]
        sides = (np.sort(ranks[side, -1]) + 1 for side in (self.is_case, ~self.is_case))
        reach = [int(sizes[math.ceil(constants.QUORUM * len(sizes)) - 1]) for sizes in sides]

        core = nearest[: self.min_cells].copy()  # a view would keep all of `nearest` in memory
        sizes = sorted({max(*reach, round(share * len(cells))) for share in shares})
        # In a larger ball, the difference would mostly be one of abundance.
        balls = [self._region(cells, nearest[:size], core) for size in sizes if size <= len(cells) / 2]
        # Not every case donor has the state, or the cell type.
        near_enough = ~self.is_case | (ranks[:, -1] < reach[0])
        own = self._region(cells, nearest[ranks[near_enough].ravel()], core)
        return balls, replace(own, enclosing=nearest[: max(reach)].copy())

    def whole(self, cells: Floats, members: Ints) -> Region | None:
        """These cells as one region, if most donors have enough of them."""
        present = np.bincount(self.unit[members], minlength=len(self.donor)) >= self.min_cells
        if min(present[self.is_case].mean(), present[~self.is_case].mean()) < constants.QUORUM:
            return None
        return self._region(cells, members)

    def _region(self, cells: Floats, members: Ints, core: Ints | None = None) -> Region:
        members = np.sort(members)
        return Region(members, self._difference(cells, members), core)

    def _difference(self, cells: Floats, members: Ints) -> Difference:
        means, present = _whitened_means(
            cells.take(members, axis=0), self.unit.take(members), len(self.donor), self.min_cells
        )
        in_cases, in_controls = present & self.is_case, present & ~self.is_case
        cases, controls, donors = means[in_cases], means[in_controls], self.donor[in_cases]
        first, second = np.nonzero(donors[:, None] == self.donor[in_controls])
        paired = len(first) >= max(constants.SURE_DONORS, len(cases) / 2)
        if paired:
            donors, changes, freedom = donors[first], cases[first] - controls[second], len(first) - 1
            mean, squares = _mean_and_squares(changes)
            variance = squares / freedom / len(changes)
        else:
            control_mean, control_squares = _mean_and_squares(controls)
            changes, freedom = cases - control_mean, len(cases) + len(controls) - 2
            mean, squares = _mean_and_squares(changes)
            variance = (squares + control_squares) / freedom * (1 / len(cases) + 1 / len(controls))
        shifts = dict(
            zip(donors.tolist(), (changes @ mean / max(float(np.linalg.norm(mean)), 1e-30)).tolist(), strict=True)
        )
        return Difference(
            float(mean @ mean), float(variance), freedom, shifts, len(first if paired else controls), paired
        )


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


def _mean_and_squares(rows: Floats) -> tuple[Floats, float]:
    """The mean row, and the sum of squared deviations from it."""
    mean = rows.sum(axis=0) / len(rows)
    return mean, float(np.square(rows - mean).sum())


def _whitened_means(cells: Floats, unit: Ints, units: int, min_cells: int) -> tuple[Floats, Bools]:
    """Each unit's mean on axes along which cells spread by 1 within a unit, and which units have enough cells.

    The cells come sorted by unit.
    """
    counts = np.bincount(unit, minlength=units)
    means = np.zeros((units, cells.shape[1]))
    means[counts > 0] = np.add.reduceat(cells, (counts.cumsum() - counts)[counts > 0]) / counts[counts > 0, None]
    freedom, dimensions = len(cells) - np.count_nonzero(counts), cells.shape[1]
    covariance = (cells.T @ cells - (means.T * counts) @ means) / freedom
    # Shrinkage, since a few cells in many dimensions would look tight along some axis by chance.
    shrinkage = max(dimensions / (freedom + dimensions), constants.LEAST_SHRINKAGE)
    rounding = 1e-12 * float(np.square(means).max())  # all that is left where the cells of each unit coincide
    isotropic = np.eye(dimensions) * max(np.trace(covariance) / dimensions, rounding, 1e-30)
    root = np.linalg.cholesky((1 - shrinkage) * covariance + shrinkage * isotropic)
    return np.linalg.solve(root, means.T).T, counts >= min_cells
