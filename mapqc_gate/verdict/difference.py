"""How far cases lie from controls among some cells, with donors as the replicates.

A *unit* is a donor in one condition.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import fdtri, ndtr, ndtri

from mapqc_gate.engine.arrays import Bools, Floats, Ints, run_sums
from mapqc_gate.verdict import constants


def separation_of(shift: float) -> float:
    """How much more often a case cell lies beyond a control cell than the reverse, for a shift in standard deviations.

    It saturates, so a mapping that squeezes large distances, as scVI does, loses none of it.
    """
    return float(2 * ndtr(shift / math.sqrt(2)) - 1)


@cache
def shift_of(separation: float) -> float:
    return float(math.sqrt(2) * ndtri((1 + separation) / 2))


@dataclass(frozen=True)
class CaseDifference:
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


class RegionSums(NamedTuple):
    """All that a difference needs of a region's cells. Regions have the first axis."""

    counts: Ints
    """By unit."""
    sums: Floats
    """By unit and dimension."""
    products: Floats
    """By two dimensions."""

    @classmethod
    def of(cls, cells: Floats, unit: Ints, units: int, members: Ints, sizes: Sequence[int]) -> "RegionSums":
        """Of nested regions: for each of the ascending `sizes`, that many of the first `members`."""
        rings = list(pairwise([0, *sizes]))
        # Small integers sort by radix, many times faster.
        group = np.repeat(np.arange(len(rings), dtype=np.int16) * units, [end - start for start, end in rings])
        group += unit.take(members[: len(group)])
        own = cells.take(members.take(np.argsort(group, kind="stable")), axis=0)
        counts = np.bincount(group, minlength=len(rings) * units)
        products = np.array([own[start:end].T @ own[start:end] for start, end in rings])
        by_ring = counts.reshape(-1, units), run_sums(own, counts).reshape(len(rings), units, -1), products
        return cls(*(each.cumsum(axis=0) for each in by_ring))

    def whitened_means(self) -> Floats:
        """Each unit's mean, on axes along which the region's cells spread by 1 within a unit."""
        means, dimensions = self.sums / np.maximum(self.counts, 1)[..., None], self.sums.shape[2]
        freedom = (self.counts.sum(axis=1) - np.count_nonzero(self.counts, axis=1))[:, None, None]
        covariance = (self.products - means.mT @ self.sums) / freedom
        # Shrinkage, since a few cells in many dimensions would look tight along some axis by chance.
        shrinkage = np.maximum(dimensions / (freedom + dimensions), constants.LEAST_SHRINKAGE)
        rounding = 1e-12 * np.square(means).max(axis=(1, 2))  # all that is left where the cells of each unit coincide
        variance = np.maximum(np.linalg.trace(covariance) / dimensions, rounding).clip(1e-30)
        isotropic = np.eye(dimensions) * variance[:, None, None]
        root = np.linalg.cholesky((1 - shrinkage) * covariance + shrinkage * isotropic)
        return np.asarray(np.linalg.solve(root, means.mT).mT)


def differences(measured: Sequence[RegionSums], donor: Ints, is_case: Bools, min_cells: int) -> list[CaseDifference]:
    """One for each region. `donor` and `is_case` are by unit, and a unit counts where it has `min_cells`."""
    if not measured:
        return []
    sums = RegionSums(*map(np.concatenate, zip(*measured, strict=True)))
    means, present = sums.whitened_means(), sums.counts >= min_cells
    cases, controls = means[:, is_case], means[:, ~is_case]
    in_cases, in_controls = present[:, is_case], present[:, ~is_case]
    same_donor = donor[is_case, None] == donor[~is_case]
    in_both = in_cases & (in_controls @ same_donor.T)
    paired = in_both.sum(axis=1) >= np.maximum(constants.SURE_DONORS, in_cases.sum(axis=1) / 2)

    # A case is compared with its own donor's control if the test is paired, and else with the mean control.
    control_mean, control_squares = _mean_and_squares(controls, in_controls)
    changes = cases - np.where(paired[:, None, None], controls[:, same_donor.argmax(axis=1)], control_mean[:, None])
    used = np.where(paired[:, None], in_both, in_cases)
    mean, squares = _mean_and_squares(changes, used)
    case_donors = used.sum(axis=1)
    control_donors = np.where(paired, case_donors, in_controls.sum(axis=1))
    freedom = np.where(paired, case_donors - 1, case_donors + control_donors - 2)
    pooled = (squares + control_squares) * (1 / case_donors + 1 / control_donors)
    variance = np.where(paired, squares / case_donors, pooled) / freedom
    squared = np.vecdot(mean, mean)
    shifts = np.vecdot(changes, mean[:, None]) / np.sqrt(squared).clip(1e-30)[:, None]

    donors = donor[is_case]
    by_donor = [
        dict(zip(donors[own].tolist(), each[own].tolist(), strict=True)) for each, own in zip(shifts, used, strict=True)
    ]
    fields = squared.tolist(), variance.tolist(), freedom.tolist(), by_donor, control_donors.tolist(), paired.tolist()
    return [CaseDifference(*each) for each in zip(*fields, strict=True)]


def _mean_and_squares(vectors: Floats, chosen: Bools) -> tuple[Floats, Floats]:
    """By region: the mean of the chosen units' vectors, and the sum of their squared deviations from it."""
    mean = (vectors * chosen[..., None]).sum(axis=1) / chosen.sum(axis=1, keepdims=True)
    return mean, (np.square(vectors - mean[:, None]).sum(axis=2) * chosen).sum(axis=1)
