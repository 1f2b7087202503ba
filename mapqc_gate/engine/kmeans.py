"""k-means, for the search's blocks and for grouping cells that have no labels.

It is a matrix product and an argmin; scipy's takes longer to import than a whole lung mapping takes to score.
"""

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints, evenly, squared_norms


def assign(points: Floats, means: Floats) -> Ints:
    """Each point's nearest mean."""
    origin = means.mean(axis=0)  # keeps float32 accurate far from zero
    local = means - origin
    closeness = points @ local.T
    closeness -= local @ origin + squared_norms(local) / 2
    return np.asarray(closeness.argmax(axis=1))


def fit(points: Floats, count: int, steps: int) -> Floats:
    """At most `count` means, started from evenly spaced rows."""
    means = points[evenly(len(points), count)]
    for _ in range(steps):
        members = (assign(points, means) == np.arange(len(means))[:, None]).astype(points.dtype)
        sizes = members.sum(axis=1)
        means = (members @ points)[sizes > 0] / sizes[sizes > 0, None]
    return means
