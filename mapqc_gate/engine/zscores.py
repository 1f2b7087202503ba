"""The z-scores of the samples in a batch of neighborhoods, and the distances between samples that they rest on."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mapqc_gate.engine.arrays import CACHED_VALUES, Bools, Floats, Ints, distance_factors, ratio, slices
from mapqc_gate.engine.neighborhoods import SampleCodes, SampleDistances

_FLOAT32_IS_ENOUGH = 2e-4  # a baseline narrower than this, relative to the distances, would magnify its rounding
_ZERO = 1e-7
_FEWEST_ROWS = 48
_MOST_ROWS = 256
_STACKED_SIZES = np.array([16, 24, 32, 48, 64, 96, 128, 160, 200])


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
        for row, measured in zip(np.flatnonzero(imprecise), precise, strict=True):
            distances[row] = measured
    return z, distances


def _measure(
    members: Members, codes: SampleCodes, dtype: type, energy: bool, fence: float
) -> tuple[Floats, list[SampleDistances], Bools]:
    """The z-scores, the distances, and which neighborhoods need more precision than `dtype` has."""
    counts, present = members.counts, members.counts > 0
    cells, taking_part = counts.sum(axis=1), present.sum(axis=1)
    references = present[:, : codes.reference_samples].sum(axis=1)
    left, right = distance_factors(np.subtract(members.coordinates, members.centers.repeat(cells, axis=0), dtype=dtype))

    # From here on a neighborhood's samples are numbered from 0, and it has the last axis.
    sample = np.argsort(~present, axis=1, kind="stable")[:, : taking_part.max()].T
    sizes = counts[np.arange(len(counts)), sample]
    is_reference, dataset = (sample < codes.reference_samples) & (sizes > 0), codes.dataset[sample]
    between, within = np.zeros((references.max(), *sizes.shape)), np.zeros(sizes.shape)
    starts = cells.cumsum() - cells
    layout: list[list[int]] = np.transpose([starts, starts + cells, taking_part, references]).tolist()
    for each, (start, end, used, own) in enumerate(layout):
        between[:own, :used, each] = _sums_between(left[start:end], right[start:end], sizes[:used, each], own)
    within[: len(between)] = between.diagonal().T
    is_query = (sizes > 0) & ~is_reference
    within[is_query] = _sums_within(left, right, (starts + sizes.cumsum(axis=0) - sizes)[is_query], sizes[is_query])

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
    `distances` and `partners` may be those of one neighborhood, with several choices of `is_reference`.
    """
    own, weights = slice(len(distances)), partners.astype(np.float64)
    weighted = np.where(partners, distances, 0)

    def mean_distance(to: Bools, samples: slice) -> Floats:
        if distances.shape[2] < to.shape[1]:  # one neighborhood, and several choices
            return ratio(*(each[:, samples, 0].T @ to.astype(np.float64) for each in (weighted, weights)))
        # Unlike a matrix product, this rounds alike however much padding follows, whatever the rest of the batch.
        sums = (np.einsum("rsn,rn->sn", each[:, samples], to.astype(np.float64)) for each in (weighted, weights))
        return ratio(*sums)

    to_reference = np.where(is_reference[own], mean_distance(is_reference[own], own), np.nan)
    low, high = (_quantile(np.sort(to_reference, axis=0), quantile) for quantile in (0.25, 0.75))
    inliers = (to_reference >= low - fence * (high - low)) & (to_reference <= high + fence * (high - low))
    to_reference = mean_distance(inliers, slice(None))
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


# Sums of distances. They take few, large numpy steps, since each step gives up and retakes the interpreter lock.


def _sums_between(left: Floats, right: Floats, sizes: Ints, references: int) -> Floats:
    """For one neighborhood: each reference sample with every sample, itself included, over ordered pairs of cells.

    The cells are sorted by sample, the `references` reference samples first.
    """
    by_cell = _upper_half(left, right, sizes[:references].cumsum().tolist())
    between = np.add.reduceat(by_cell, sizes.cumsum() - sizes, axis=1, dtype=np.float64)
    between[:, :references] += between[:, :references].T
    return np.asarray(between)


def _sums_within(left: Floats, right: Floats, starts: Ints, sizes: Ints) -> Floats:
    """For each run of cells, the sum over its ordered pairs. Short runs are padded to a few sizes and stacked."""
    sums, kinds = np.empty(len(sizes)), _STACKED_SIZES.searchsorted(sizes)
    for kind, size in enumerate(_STACKED_SIZES.tolist()):
        runs = np.flatnonzero(kinds == kind)
        for part in slices(len(runs), CACHED_VALUES // (size * max(size, left.shape[1])) + 1):
            rows = np.where(np.arange(size) < sizes[runs[part], None], starts[runs[part], None] + np.arange(size), -1)
            tiles = (left.take(rows, axis=0) @ right.take(rows, axis=0).mT).reshape(len(rows), -1)
            tiles[:, :: size + 1] = 0  # each cell's distance to itself
            sums[runs[part]] = _root(tiles).sum(axis=1)
    for run in np.flatnonzero(kinds == len(_STACKED_SIZES)):
        own = slice(starts[run], starts[run] + sizes[run])
        sums[run] = 2 * _upper_half(left[own], right[own], [int(sizes[run])]).sum(dtype=np.float64)
    return sums


def _upper_half(left: Floats, right: Floats, ends: list[int]) -> Floats:
    """Run x cell: the sum of distances. The runs cover the first cells, and each pair of those counts once in all."""
    sums, ones = np.zeros((len(ends), len(right)), left.dtype), np.ones(_MOST_ROWS, left.dtype)
    top = 0
    while top < ends[-1]:
        columns = len(right) - top
        bottom = min(top + min(max(CACHED_VALUES // columns, _FEWEST_ROWS), _MOST_ROWS), ends[-1])
        tile = left[top:bottom] @ right[top:].T
        tile.ravel()[:: columns + 1] = 0  # each cell's distance to itself
        _root(tile)
        first, last = bisect_right(ends, top), bisect_left(ends, bottom)
        cuts = [0, *(end - top for end in ends[first:last]), bottom - top]
        summed = np.empty((len(cuts) - 1, columns), left.dtype)
        for run, (start, stop) in zip(summed, pairwise(cuts), strict=True):
            np.dot(ones[: stop - start], tile[start:stop], out=run)  # faster than `sum`, or one product for all runs
        summed[:, : bottom - top] /= 2  # the tile's own square holds each pair twice
        sums[first : last + 1, top:] += summed
        top = bottom
    return sums


def _root(squares: Floats) -> Floats:
    """Square roots, in place. Rounding can give two identical cells a negative square."""
    if squares.dtype == np.float32:  # the NaN that this leaves has their neighborhood measured again in float64
        return np.asarray(np.sqrt(squares, out=squares))
    return np.asarray(np.sqrt(np.abs(squares, out=squares), out=squares))
