"""How single query cells lie beside the reference, where comparing whole samples cannot tell."""

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints, evenly
from mapqc_gate.engine.search import Index
from mapqc_gate.mapping import MappedQuery
from mapqc_gate.scoring import index_of, order_of
from mapqc_gate.verdict import constants


class Landmarks:
    """A sample of the reference's cells. A cell's *spacing* is its distance to its tenth nearest landmark."""

    def __init__(self, mapping: MappedQuery, threads: int | None) -> None:
        reference, query = mapping.reference, mapping.query
        order = order_of(reference)
        chosen = np.zeros(len(reference), bool)
        chosen[order[evenly(len(order), constants.LANDMARKS)]] = True
        # A query may consist of a type so rare that an even sample misses it.
        probes = query.embedding[order_of(query)[evenly(len(query), constants.FIRST_ROUND)]]
        chosen[index_of(reference, threads).nearest(probes, 1)[0]] = True
        self.rows: Ints = order[chosen[order]]
        self.cells: Floats = reference.embedding[self.rows]

        index = Index(self.cells, threads)
        own_spacing = index.nearest(self.cells, constants.NEIGHBORS + 1)[1][:, -1]
        nearest, distances = index.nearest(query.embedding, constants.NEIGHBORS)
        around = np.maximum(own_spacing[nearest].mean(axis=1), np.finfo(np.float32).tiny, dtype=np.float64)
        self.query_spacing_ratio: Floats = distances[:, -1] / around
        """Each query cell's spacing over that of its nearest landmarks: about 1 for a cell that lies among them."""
        self.query_gap: Floats = distances[:, 0]
        """Each query cell's distance to its nearest landmark."""
