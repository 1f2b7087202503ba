"""From distances between samples to z-scores against the reference's own spread, for many neighborhoods at once."""

import numpy as np

from mapqc_gate.engine.arrays import Bools, Floats, ratio


def standardize(distances: Floats, partners: Bools, is_reference: Bools, fence: float) -> tuple[Floats, Floats]:
    """Each sample's distance to the reference less the baseline's mean, and the baseline's standard deviation.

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
    return deviations, np.sqrt(_mean(deviations[own] ** 2, baseline) * ratio(count, count - 1))


def _mean(values: Floats, chosen: Bools) -> Floats:
    # A running sum rounds alike however much padding follows, so no result depends on the rest of its batch.
    return ratio(np.where(chosen, values, 0).cumsum(axis=0)[-1], chosen.sum(axis=0))


def _quantile(ordered: Floats, quantile: float) -> Floats:
    """Of each column, whose NaNs come last. `np.nanquantile` would work through them one by one."""
    place = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0) * quantile
    below, above = (ordered[end.astype(int), np.arange(len(place))] for end in (np.floor(place), np.ceil(place)))
    return np.asarray(below + (above - below) * (place % 1))
