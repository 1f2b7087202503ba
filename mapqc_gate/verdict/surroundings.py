"""How near the reference is to single query cells, where comparing whole samples cannot tell."""

import numpy as np

from mapqc_gate.engine.arrays import Bools, Floats, Ints, evenly
from mapqc_gate.engine.search import Index

_PROBES = 1000
_NEIGHBOR = 10
_REMOTE = 2
_SPARSER = 1.3


class Surroundings:
    """A cell's *spacing* is its distance to its tenth nearest reference cell."""

    def __init__(self, reference: Floats, query: Floats, threads: int | None) -> None:
        self._reference, self._query, self._index = reference, query, Index(reference, threads)
        probes = evenly(len(reference), _PROBES)
        self._usual, widest = np.quantile(self._spacing(probes), [0.95, 0.99])
        # Nearly every cell has one of a few reference cells within reach, which is much quicker to show.
        far = Index(reference[probes], threads).nearest(query, 1)[1][:, 0] > _REMOTE * widest
        far[far] = self._index.nearest(query[far], 1)[1][:, 0] > _REMOTE * widest
        self.remote: Bools = far
        """The cells that are far from every reference cell.

        The score misses them when they are flung in different directions: each is a lone outlier, which adds as much
        to its sample's spread as to its distance.
        """

    def outside(self, cells: Ints) -> Bools:
        """Whether these query cells lie off the reference's edge: their spacing is wide, overall and locally."""
        rows, distances = self._index.nearest(self._query[cells], _NEIGHBOR)
        local = self._spacing(rows.ravel()).reshape(rows.shape).mean(axis=1)
        return np.asarray(distances[:, -1] > np.maximum(self._usual, _SPARSER * local))

    def _spacing(self, rows: Ints) -> Floats:
        return self._index.nearest(self._reference[rows], _NEIGHBOR + 1)[1][:, -1]
