"""Cells that lie far from every reference cell.

The score compares whole samples, so it misses cells that are flung far in different directions: each is a lone
outlier, which adds as much to its sample's spread as to its distance.
"""

import numpy as np

from mapqc_gate.engine.arrays import Bools, Floats, evenly
from mapqc_gate.engine.search import Index

_PROBES = 1000
_NEIGHBOR = 10
_FACTOR = 2


def remote(reference: Floats, query: Floats, threads: int | None) -> Bools:
    """Whether a cell's nearest reference cell is over twice as far as the tenth of all but 1% of reference cells."""
    index = Index(reference, threads)
    _, distances = index.nearest(reference[evenly(len(reference), _PROBES)], _NEIGHBOR + 1)
    reach = _FACTOR * np.quantile(distances[:, -1], 0.99)
    # Nearly every cell has one of a few reference cells within reach, which is much quicker to show.
    few = Index(reference[evenly(len(reference), _PROBES)], threads)
    far = few.nearest(query, 1)[1][:, 0] > reach
    far[far] = index.nearest(query[far], 1)[1][:, 0] > reach
    return np.asarray(far)
