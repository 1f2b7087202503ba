"""The neighbor searches behind the second opinions. Metrics are taken batch by batch, so memory stays linear."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mapqc_gate.engine.arrays import Bools, Floats, Ints, canonical_order, evenly, map_threads
from mapqc_gate.engine.search import Index
from mapqc_gate.explanation import metrics

# The paper's numbers of neighbors. All but the last count the cell itself, as scib-metrics and Seurat do.
BATCH_K, KBET_K, DONOR_K, CLUSTER_K, CORRELATION_K = 90, 50, 30, 20, 500
RESOLUTION, CLUSTERED_CELLS = 0.6, 5000


class Spaces:
    """The query among the reference, on its own, and before the mapping. Each is searched when first asked for."""

    def __init__(self, reference: Floats, query: Floats, donor: Ints, threads: int | None = None) -> None:
        self.reference, self.query, self.donor, self.threads = reference, query, donor, threads
        self._index = Index(query, threads, tiebreak=donor)

    @cached_property
    def batch_mixing(self) -> tuple[Floats, Floats]:
        """Batch LISI from 0 to 1, and kBET's p-value. The batches are the reference and the query."""
        sizes = np.array([len(self.reference), len(self.query)])
        lisi, kbet = np.empty((2, len(self.query)))

        def reduce(cells: Ints, rows: Ints, distances: Floats) -> None:
            batch = rows >= sizes[0]
            lisi[cells] = _scaled_lisi(distances, batch, 2)
            kbet[cells] = metrics.kbet(batch[:, :KBET_K], sizes / sizes.sum())

        _search(self._index.after(Index(self.reference, self.threads)), self.query, BATCH_K, reduce)
        return lisi, kbet

    @cached_property
    def _within(self) -> tuple[Floats, Ints]:
        lisi, nearest = np.empty(len(self.query)), np.empty((len(self.query), CLUSTER_K), np.int32)
        donors = int(self.donor.max()) + 1

        def reduce(cells: Ints, rows: Ints, distances: Floats) -> None:
            lisi[cells] = _scaled_lisi(distances, self.donor[rows], donors) if donors > 1 else np.nan
            nearest[cells] = rows[:, :CLUSTER_K]

        _search(self._index, self.query, DONOR_K, reduce)
        return lisi, nearest

    @property
    def donor_lisi(self) -> Floats:
        """From 0 to 1."""
        return self._within[0]

    def neighbors_before(self, before: Floats, correlate: bool) -> tuple[Floats, Ints]:
        """Each cell's kNN correlation (NaN unless `correlate`), and its nearest cells before the mapping."""
        correlation, nearest = np.full(len(before), np.nan), np.empty((len(before), CLUSTER_K), np.int32)

        def reduce(cells: Ints, rows: Ints, distances: Floats) -> None:
            nearest[cells] = rows[:, :CLUSTER_K]
            if correlate:
                offsets = self.query.take(rows[:, 1:], axis=0) - self.query[cells, None]
                correlation[cells] = metrics.rank_correlation(distances[:, 1:], np.vecdot(offsets, offsets))

        k = CORRELATION_K + 1 if correlate else CLUSTER_K
        _search(Index(before, self.threads, tiebreak=self.donor), before, k, reduce)
        return correlation, nearest

    def clusters(self, before: Floats) -> Ints:
        """Louvain clusters of a sample of the cells, as in Azimuth. Any other cell joins its nearest one's cluster."""
        import networkx

        chosen = before[canonical_order(before, self.donor)[evenly(len(before), CLUSTERED_CELLS)]]
        index = Index(chosen, self.threads)
        neighbors = index.nearest(chosen, CLUSTER_K)[0][:, 1:]
        graph = networkx.Graph(dict(enumerate(neighbors.tolist())))
        labels = np.empty(len(chosen), np.int32)
        for label, members in enumerate(networkx.community.louvain_communities(graph, resolution=RESOLUTION, seed=0)):
            labels[list(members)] = label
        return labels[index.nearest(before, 1)[0][:, 0]]

    def cluster_preservation(self, clusters: Ints, nearest_before: Ints) -> Floats:
        """From 0 to 5."""
        return metrics.preservation(
            metrics.entropy(clusters[nearest_before]), metrics.entropy(clusters[self._within[1]])
        )


def _scaled_lisi(distances: Floats, labels: Ints | Bools, kinds: int) -> Floats:
    lisi = metrics.lisi(distances[:, 1:], labels[:, 1:], perplexity=distances.shape[1] // 3)
    return np.clip((lisi - 1) / (kinds - 1), 0, 1)


def _search(index: Index, points: Floats, k: int, reduce: Callable[[Ints, Ints, Floats], None]) -> None:
    """Hand each batch's neighbors to `reduce`, the cell itself first. The points are the index's last cells."""
    k, offset = min(k, len(index)), len(index) - len(points)

    def handle(cells: Ints) -> None:
        rows, distances = index.rank(points[cells], k)
        # Only copies of a cell can come before it, so the swap leaves the distances right.
        own = cells + offset
        rows[np.arange(len(cells)), (rows == own[:, None]).argmax(axis=1)] = rows[:, 0].copy()
        rows[:, 0] = own
        reduce(cells, rows, distances)

    map_threads(handle, index.batches(points, k), index.threads)
