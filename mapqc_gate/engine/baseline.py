"""From distances between samples to z-scores against the reference's own spread."""

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints, squared_norms
from mapqc_gate.engine.distances import mean_distances

_FLOAT32_IS_ENOUGH = 2e-4  # a baseline narrower than this, relative to the distances, would magnify its rounding
_ZERO = 1e-7


def z_scores(
    cells: Floats, center: Floats, sizes: Ints, dataset: Ints, references: int, *, energy: bool, fence: float
) -> Floats | None:
    """Each sample's z-score, or None where the reference gives no baseline. Samples are as for `mean_distances`."""
    partners = dataset[:, None] != dataset[:references]
    for dtype in (np.float32, np.float64):
        local = np.subtract(cells, center, dtype=dtype)
        means = mean_distances(local, sizes, references)
        within = means.diagonal()
        between = means[:, :references]
        if energy:
            between = 2 * between - within[:, None] - within[:references]
        deviations, spread = _standardize(between, partners, fence)
        if dtype is np.float32:
            if spread * within.min() > _FLOAT32_IS_ENOUGH * squared_norms(local).max():
                break
        elif not spread > _ZERO * means[:references, :references].max():
            return None
    return deviations / spread


def _standardize(between: Floats, partners: np.ndarray, fence: float) -> tuple[Floats, float]:
    """Each sample's distance to the reference less the baseline's mean, and the baseline's standard deviation."""
    references = partners.shape[1]
    distance = _mean_over(between, partners)
    own = np.sort(distance[:references])
    own = own[~np.isnan(own)]
    if len(own) < 2:
        return distance, 0.0
    low, high = np.interp([(len(own) - 1) / 4, (len(own) - 1) * 3 / 4], np.arange(len(own)), own)
    low, high = low - fence * (high - low), high + fence * (high - low)
    if own[0] < low or own[-1] > high:
        inliers = (distance[:references] >= low) & (distance[:references] <= high)
        distance = _mean_over(between, partners & inliers)
        own = distance[:references][inliers & ~np.isnan(distance[:references])]
        if len(own) < 2:
            return distance, 0.0
    mean = own.sum() / len(own)
    return distance - mean, float((own - mean) @ (own - mean) / (len(own) - 1)) ** 0.5


def _mean_over(between: Floats, partners: np.ndarray) -> Floats:
    counts = partners.sum(axis=1)
    return np.asarray((between * partners).sum(axis=1) / np.where(counts, counts, np.nan))
