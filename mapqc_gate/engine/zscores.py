"""The z-scores of the samples in a batch of neighborhoods."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mapqc_gate.engine.arrays import Bools, Floats, Ints, ratio
from mapqc_gate.engine.distances import factors, sums_between, sums_within
from mapqc_gate.engine.neighborhoods import SampleCodes, SampleDistances

_FLOAT32_IS_ENOUGH = 2e-4  # a baseline narrower than this, relative to the distances, would magnify its rounding
_ZERO = 1e-7


@dataclass(frozen=True)
class Members:
    """The cells that are measured in each of several neighborhoods."""

    coordinates: Floats
    """Sorted by neighborhood, and then by sample."""
    counts: Ints
    """Neighborhood x sample."""
    centers: Floats


def z_scores(
    members: Members, codes: SampleCodes, *, energy: bool, fence: float
) -> tuple[Floats, list[SampleDistances]]:
    """Neighborhood x sample, and the distances behind each neighborhood's.

    z is NaN for a sample without partners, and for all where there is no baseline.
    """
    with np.errstate(invalid="ignore"):
        z, distances, imprecise = _measure(members, codes, np.float32, energy, fence)
    if imprecise.any():
        cells = np.repeat(imprecise, members.counts.sum(axis=1))
        again = Members(members.coordinates[cells], members.counts[imprecise], members.centers[imprecise])
        z[imprecise], precise, _ = _measure(again, codes, np.float64, energy, fence)
        for row, found in zip(np.flatnonzero(imprecise), precise, strict=True):
            distances[row] = found
    return z, distances


def _measure(
    members: Members, codes: SampleCodes, dtype: type, energy: bool, fence: float
) -> tuple[Floats, list[SampleDistances], Bools]:
    """The z-scores, the distances, and which neighborhoods need more precision than `dtype` has."""
    counts, present = members.counts, members.counts > 0
    cells, taking_part = counts.sum(axis=1), present.sum(axis=1)
    references = present[:, : codes.reference_samples].sum(axis=1)
    left, right = factors(np.subtract(members.coordinates, members.centers.repeat(cells, axis=0), dtype=dtype))

    # From here on a neighborhood's samples are numbered from 0, and it has the last axis.
    sample = np.argsort(~present, axis=1, kind="stable")[:, : taking_part.max()].T
    sizes = counts[np.arange(len(counts)), sample]
    is_reference, dataset = (sample < codes.reference_samples) & (sizes > 0), codes.dataset[sample]
    between, within = np.zeros((references.max(), *sizes.shape)), np.zeros(sizes.shape)
    starts = cells.cumsum() - cells
    layout: Sequence[list[int]] = np.transpose([starts, starts + cells, taking_part, references]).tolist()
    for each, (start, end, used, own) in enumerate(layout):
        between[:own, :used, each] = sums_between(left[start:end], right[start:end], sizes[:used, each], own)
    within[: len(between)] = between.diagonal().T
    is_query = (sizes > 0) & ~is_reference
    within[is_query] = sums_within(left, right, (starts + sizes.cumsum(axis=0) - sizes)[is_query], sizes[is_query])

    first = slice(len(between))
    means, own_means = ratio(between, sizes[first, None] * sizes), ratio(within, sizes * (sizes - 1))
    partners = is_reference[first, None] & (sizes > 0) & (dataset[first, None] != dataset)
    distances = 2 * means - own_means[first, None] - own_means if energy else means
    deviations, spread, _ = standardize(distances, partners, is_reference, fence)

    scale = np.where(partners & is_reference, means, 0).max(axis=(0, 1))
    z = np.full(counts.shape, np.nan)
    z[np.arange(len(counts)), sample] = deviations / np.where(spread > _ZERO * scale, spread, np.nan)
    extent = np.maximum.reduceat(right[:, -1], starts)
    tightest = np.where(sizes > 0, own_means, np.inf).min(axis=0)
    imprecise = ~(spread * tightest > _FLOAT32_IS_ENOUGH * extent) | np.isnan(between).any(axis=(0, 1))
    measured = [
        SampleDistances(distances[:own, :used, each], own_means[:used, each], sizes[:used, each])
        for each, (_, _, used, own) in enumerate(layout)
    ]
    return z, measured, imprecise


def standardize(distances: Floats, partners: Bools, is_reference: Bools, fence: float) -> tuple[Floats, Floats, Bools]:
    """Each sample's distance to the reference less the baseline's mean, the baseline's SD, and who is in the baseline.

    Axes are reference partner, sample and neighborhood, with the reference samples first among the samples.
    """
    own = slice(len(distances))
    to_reference = np.where(is_reference, _mean(distances, partners), np.nan)[own]
    low, high = (_quantile(np.sort(to_reference, axis=0), quantile) for quantile in (0.25, 0.75))
    inliers = (to_reference >= low - fence * (high - low)) & (to_reference <= high + fence * (high - low))
    to_reference = _mean(distances, partners & inliers[:, None])
    baseline = inliers & ~np.isnan(to_reference[own])
    deviations = to_reference - _mean(to_reference[own], baseline)
    count = baseline.sum(axis=0)
    return deviations, np.sqrt(_mean(deviations[own] ** 2, baseline) * ratio(count, count - 1)), baseline


def _mean(values: Floats, chosen: Bools) -> Floats:
    # A running sum rounds alike however much padding follows, so no result depends on the rest of its batch.
    return ratio(np.where(chosen, values, 0).cumsum(axis=0)[-1], chosen.sum(axis=0))


def _quantile(ordered: Floats, quantile: float) -> Floats:
    """Of each column, whose NaNs come last. `np.nanquantile` would work through them one by one."""
    place = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0) * quantile
    below, above = (ordered[end.astype(int), np.arange(len(place))] for end in (np.floor(place), np.ceil(place)))
    return np.asarray(below + (above - below) * (place % 1))
