"""The metrics behind the second opinions.

Each metric is a function of neighbor tables, which have a row a cell and a column a neighbor. They are computed batch
by batch, so memory stays linear.
"""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, entr

from mapqc_gate.engine.arrays import Bools, Floats, Ints, canonical_order, evenly, slices
from mapqc_gate.engine.search import Index
from mapqc_gate.explanation.graph import Collect, search

# The paper's numbers of neighbors. All but the last count the cell itself, as scib-metrics and Seurat do.
BATCH_K, KBET_K, DONOR_K, CLUSTER_K, CORRELATION_K = 90, 50, 30, 20, 500
RESOLUTION, CLUSTERED_CELLS = 0.6, 5000
BEST_PRESERVATION = 5.0
Space = Literal["joint", "query", "before"]


class Spaces:
    """The query among the reference, on its own, and before the mapping. Each is searched when first asked for."""

    def __init__(self, reference: Floats, query: Floats, donor: Ints, threads: int | None = None) -> None:
        self.reference, self.query, self.donor, self.threads = reference, query, donor, threads
        self.approximate: set[Space] = set()
        """The spaces whose search was not exact."""

    @cached_property
    def batch_mixing(self) -> tuple[Floats, Floats]:
        """Batch LISI from 0 to 1, and kBET's p-value. The batches are the reference and the query."""
        sizes = np.array([len(self.reference), len(self.query)])
        mixing, p_values = np.empty((2, len(self.query)))

        def collect(cells: Ints, rows: Ints, distances: Floats) -> None:
            batch = rows >= sizes[0]
            mixing[cells] = _scaled_lisi(distances, batch, 2)
            p_values[cells] = kbet(batch[:, :KBET_K], sizes / sizes.sum())

        self._search("joint", [self.reference, self.query], BATCH_K, collect)
        return mixing, p_values

    @cached_property
    def _within(self) -> tuple[Floats, Ints]:
        """Each cell's donor LISI and its nearest cells, within the query."""
        mixing, nearest = np.empty(len(self.query)), np.empty((len(self.query), CLUSTER_K), np.int32)
        donors = int(self.donor.max()) + 1

        def collect(cells: Ints, rows: Ints, distances: Floats) -> None:
            mixing[cells] = _scaled_lisi(distances, self.donor[rows], donors) if donors > 1 else np.nan
            nearest[cells] = rows[:, :CLUSTER_K]

        self._search("query", [self.query], DONOR_K, collect)
        return mixing, nearest

    @property
    def donor_lisi(self) -> Floats:
        """From 0 to 1."""
        return self._within[0]

    def neighbors_before(self, before: Floats, correlate: bool) -> tuple[Floats, Ints]:
        """Each cell's kNN correlation (NaN unless `correlate`), and its nearest cells before the mapping."""
        correlation, nearest = np.full(len(before), np.nan), np.empty((len(before), CLUSTER_K), np.int32)

        def collect(cells: Ints, rows: Ints, distances: Floats) -> None:
            nearest[cells] = rows[:, :CLUSTER_K]
            if correlate:
                offsets = self.query.take(rows[:, 1:], axis=0)
                offsets -= self.query[cells, None]
                correlation[cells] = rank_correlation(distances[:, 1:], np.einsum("ijk,ijk->ij", offsets, offsets))

        k = CORRELATION_K + 1 if correlate else CLUSTER_K
        self._search("before", [before], k, collect)
        return correlation, nearest

    def clusters(self, before: Floats) -> Ints:
        """Louvain clusters of a sample of the cells, as in Azimuth. Any other cell joins its nearest one's cluster."""
        import networkx

        chosen = before[canonical_order(before, self.donor)[evenly(len(before), CLUSTERED_CELLS)]]
        index = Index.for_few_neighbors(chosen, self.threads)
        neighbors = index.nearest(chosen, CLUSTER_K)[0][:, 1:]
        graph = networkx.Graph(dict(enumerate(neighbors.tolist())))
        labels = np.empty(len(chosen), np.int32)
        for label, members in enumerate(networkx.community.louvain_communities(graph, resolution=RESOLUTION, seed=0)):
            labels[list(members)] = label
        return labels[index.nearest(before, 1)[0][:, 0]]

    def entropy_gain(self, clusters: Ints, nearest_before: Ints) -> Floats:
        """How much more the clusters are mixed among each cell's neighbors than they were before the mapping."""
        return entropy(clusters[self._within[1]]) - entropy(clusters[nearest_before])

    def _search(self, space: Space, sides: list[Floats], k: int, collect: Collect) -> None:
        if not search(sides, self.donor, k, collect, self.threads):
            self.approximate.add(space)


def _scaled_lisi(distances: Floats, labels: Ints | Bools, kinds: int) -> Floats:
    """From 0 to 1. The first column is the cell itself."""
    effective_labels = lisi(distances[:, 1:], labels[:, 1:], perplexity=distances.shape[1] // 3)
    return np.clip((effective_labels - 1) / (kinds - 1), 0, 1)


def lisi(distances: NDArray[Any], labels: NDArray[Any], perplexity: float) -> NDArray[np.float64]:
    """The effective number of labels among each cell's neighbors, which leave out the cell itself."""
    return np.asarray(1 / np.square(_totals(labels, _kernel(distances, perplexity))).sum(axis=1))


def kbet(labels: NDArray[Any], frequencies: NDArray[np.float64]) -> NDArray[np.float64]:
    """The p-value of a chi-square test of the neighbors' labels against the labels' overall frequencies."""
    expected = frequencies * labels.shape[1]
    statistic = (np.square(_totals(labels, kinds=len(frequencies)) - expected) / expected).sum(axis=1)
    return np.asarray(chdtrc(len(frequencies) - 1, statistic))


def rank_correlation(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """Spearman's correlation of each pair of rows. A constant row has kept no order, and gets 0."""
    a, b = _centered_ranks(first), _centered_ranks(second)
    scale = np.sqrt(np.vecdot(a, a) * np.vecdot(b, b))
    return np.asarray(np.vecdot(a, b) / np.where(scale > 0, scale, np.inf))


def entropy(labels: NDArray[Any]) -> NDArray[np.float64]:
    """Shannon entropy of each row's labels, in nats."""
    parts = (labels[part] for part in slices(len(labels), 1024))  # the totals are cells by clusters
    return np.concatenate([entr(_totals(part) / labels.shape[1]).sum(axis=1) for part in parts])


def preservation(gain: Floats) -> Floats:
    """Azimuth's scale for a gain in entropy: -log2 of it, held between 0 and 5."""
    return np.asarray(np.log2(1 / np.clip(gain, 2**-BEST_PRESERVATION, 1)))


def cluster_preservation(gain: Floats, clusters: Ints) -> float:
    """Of the median cluster's mean gain, as in Azimuth. Most single cells gain nothing, even in a poor mapping."""
    sizes = np.bincount(clusters)
    means = np.bincount(clusters, gain)[sizes > 0] / sizes[sizes > 0]
    return float(preservation(np.asarray(np.median(means))))


def _centered_ranks(values: NDArray[Any]) -> NDArray[np.float64]:
    """By row, with ties sharing their mean rank. Several times as fast as scipy's, as few rows have ties."""
    ordered, count = np.sort(values, axis=1), values.shape[1]
    places = np.tile(np.arange(count) - (count - 1) / 2, (len(values), 1))
    for tied in np.flatnonzero((ordered[:, 1:] == ordered[:, :-1]).any(axis=1)):
        row = ordered[tied]
        places[tied] = (row.searchsorted(row, "left") + row.searchsorted(row, "right") - count) / 2
    ranks = np.empty_like(places)
    np.put_along_axis(ranks, np.argsort(values, axis=1), places, axis=1)
    return ranks


def _kernel(distances: NDArray[Any], perplexity: float) -> NDArray[np.float32]:
    """Weights `exp(-beta * distance)` that sum to 1, with each row's beta found by bisection to give the perplexity."""
    gaps = (distances - distances.min(axis=1, keepdims=True)).astype(np.float32)
    gaps /= np.maximum(gaps.max(axis=1, keepdims=True), np.finfo(np.float32).tiny)  # so that one bracket fits all
    log_beta, step = np.full(len(gaps), 8, np.float32), 8.0
    while True:
        beta = np.exp2(log_beta)
        # Past -60 a weight is nothing, and would only slow the arithmetic with subnormal numbers.
        weights = np.exp(np.maximum(gaps * -beta[:, None], -60))
        total = weights.sum(axis=1)
        if step < 2e-5:
            return np.asarray(weights / total[:, None])
        too_wide = np.log(total) + beta * np.vecdot(gaps, weights) / total > np.log(perplexity)
        log_beta += np.where(too_wide, step, -step)
        step /= 2


def _totals(labels: NDArray[Any], weights: NDArray[Any] | None = None, kinds: int | None = None) -> NDArray[Any]:
    """For each row, the count or the weight of each label."""
    kinds = kinds or int(labels.max()) + 1
    slots = labels + kinds * np.arange(len(labels))[:, None]
    flat = np.bincount(slots.ravel(), None if weights is None else weights.ravel(), len(labels) * kinds)
    return flat.reshape(-1, kinds)
