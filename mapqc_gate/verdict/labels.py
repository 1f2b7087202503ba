"""Cell types from neighbors: transferred from the reference, found by clustering, or tested for holding together."""

import numpy as np

from mapqc_gate.engine import kmeans
from mapqc_gate.engine.arrays import Floats, Ints, evenly
from mapqc_gate.engine.parallel import map_threads
from mapqc_gate.engine.search import Index

TRANSFER_NEIGHBORS = 30
_TESTED_CELLS = 2000
_FEWEST_IN_OTHER_TYPES = 30
_CLUSTERS = 20
_CELLS_A_CLUSTER = 400


def vote(labels: Ints, distances: Floats) -> tuple[Ints, Floats]:
    """Each row's winning label, by weights that fall with distance, and the share of the weight that it lacks."""
    weights = 1 / np.maximum(distances, distances[:, -1:] * 1e-6 + 1e-30, dtype=np.float64)
    kinds = int(labels.max()) + 1
    slots = (np.arange(len(labels))[:, None] * kinds + labels).ravel()
    support = np.bincount(slots, weights.ravel(), len(labels) * kinds)[slots].reshape(labels.shape)
    winner = support.argmax(axis=1)[:, None]  # of equals, the nearest
    uncertainty = 1 - np.take_along_axis(support, winner, 1)[:, 0] / weights.sum(axis=1)
    return np.take_along_axis(labels, winner, 1)[:, 0], uncertainty.clip(0, 1)


def transfer(reference: Floats, labels: Ints, query: Floats, threads: int | None) -> tuple[Ints, Floats]:
    index, k = Index(reference, threads), min(TRANSFER_NEIGHBORS, len(reference))
    winners, uncertainty = np.empty(len(query), np.intp), np.empty(len(query))

    def fill(batch: Ints) -> None:
        rows, distances = index.rank(query[batch], k)
        winners[batch], uncertainty[batch] = vote(labels[rows], distances)

    map_threads(fill, index.batches(query, k), threads)
    return winners, uncertainty


def cluster(sampled: Floats, query: Floats) -> Ints:
    """k-means on `sampled` cells of the query, numbered from the largest cluster down."""
    count = int(np.clip(len(query) // _CELLS_A_CLUSTER, 4, _CLUSTERS))
    means = kmeans.fit(sampled.astype(np.float64), count, steps=25)
    nearest = kmeans.assign(query, means)
    return np.asarray(np.argsort(np.argsort(-np.bincount(nearest), kind="stable"))[nearest])


def agreement(embedding: Floats, labels: Ints, threads: int | None) -> float | None:
    """Cohen's kappa between cells' labels and their 10 neighbors' vote. None if nearly all cells have one label."""
    tested = evenly(len(labels), _TESTED_CELLS)
    own = labels[tested]
    if len(own) - np.bincount(own).max() < _FEWEST_IN_OTHER_TYPES:
        return None
    rows, distances = Index(embedding, threads).nearest(embedding[tested], 11)
    # A cell must not vote for itself, and neither may a copy of it.
    voted, _ = vote(labels[rows[:, 1:]], np.where(distances[:, 1:] > 0, 1, 1e9))
    kinds = int(labels.max()) + 1
    chance = np.bincount(own, minlength=kinds) @ np.bincount(voted, minlength=kinds) / len(own) ** 2
    return float(((own == voted).mean() - chance) / (1 - chance))
