"""k-means, for the search's blocks and for grouping cells that have no labels.

scipy has one, but importing it takes longer than scoring the whole lung mapping.
"""

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints, run_sums, slices, squared_norms

_POINTS_AT_ONCE = 2048


def assign(points: Floats, means: Floats) -> Ints:
    """Each point's nearest mean, of at most 256."""
    origin = means.mean(axis=0)  # keeps float32 accurate far from zero
    local = means - origin
    biases = (local @ origin + squared_norms(local) / 2)[:, None]
    numbers = np.arange(len(means), dtype=np.uint8)[:, None]
    nearest = np.empty(len(points), np.uint8)
    for part in slices(len(points), _POINTS_AT_ONCE):
        closeness = local @ points[part].T
        closeness -= biases
        # Three times as fast as argmax, which works a short row at a time.
        nearest[part] = ((closeness == closeness.max(axis=0)) * numbers).max(axis=0)
    return nearest


def fit(points: Floats, count: int, steps: int) -> Floats:
    """At most `count` means. They start far apart, so that a small, distinct cluster gets one of its own."""
    # In float32, one point in millions goes to another mean on another processor, and the later steps magnify that.
    points = points.astype(np.float64)
    chosen, squared_gaps = [], np.full(len(points), np.inf)
    local = points - points.mean(axis=0)
    norms, row = squared_norms(local), len(points) // 2
    for draw in np.random.default_rng(0).random(count):
        chosen.append(row)
        squared_gaps = np.minimum(squared_gaps, norms - 2 * (local @ local[row]) + norms[row])
        cumulative = np.cumsum(squared_gaps**2)  # as in k-means++, with more weight on far points
        row = int(np.searchsorted(cumulative, draw * cumulative[-1]))
    means = points[chosen]
    for _ in range(steps):
        nearest = assign(points, means)
        sizes = np.bincount(nearest)
        by_mean = points.take(np.argsort(nearest, kind="stable"), axis=0)
        means = run_sums(by_mean, sizes)[sizes > 0] / sizes[sizes > 0, None]
    return means
