"""The cell types that a result is broken down by: the query's own, the reference's, or clusters."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from mapqc_gate.data.mapping import Cells, MappedQuery
from mapqc_gate.engine import kmeans
from mapqc_gate.engine.arrays import Floats, Ints, evenly, map_threads
from mapqc_gate.engine.search import Index
from mapqc_gate.scoring import order_of
from mapqc_gate.verdict import constants

UNLABELLED = "(no label)"
_VOTERS = 50_000
_TRANSFER_NEIGHBORS = 30
_MOST_CLUSTERS = 20
_CELLS_A_CLUSTER = 400


@dataclass(frozen=True, eq=False)
class CellTypes:
    source: Literal["query labels", "transferred labels", "clusters"]
    names: list[str]
    """All in use."""
    codes: Ints
    """For each query cell."""
    uncertainty: Floats | None = None
    """Of the labels that were transferred."""

    @property
    def labels(self) -> "pd.Categorical[str]":
        return pd.Categorical.from_codes(self.codes, pd.Index(self.names))


def cell_types(mapping: MappedQuery, threads: int | None) -> CellTypes:
    reference, query, own = mapping.reference, mapping.query, mapping.query.cell_type
    if own is None and reference.cell_type is None:
        cluster = _clusters(query)
        return CellTypes("clusters", [f"cluster {number + 1}" for number in range(cluster.max() + 1)], cluster)

    theirs = [UNLABELLED] if reference.cell_type is None else list(reference.cell_type.categories)
    names = pd.Index(sorted({*theirs, *([] if own is None else own.categories)}))
    codes = np.full(len(query), -1) if own is None else own.set_categories(names).codes.astype(np.intp)
    missing = codes < 0
    winners: Ints = np.zeros(missing.sum(), np.intp)
    uncertainty = None
    if missing.any() and reference.cell_type is not None:
        uncertainty = np.full(len(query), np.nan)
        winners, uncertainty[missing] = transfer(*_labelled(reference, _VOTERS), query.embedding[missing], threads)
    codes[missing] = names.get_indexer(pd.Index(theirs))[winners]
    used, codes = np.unique(codes, return_inverse=True)
    return CellTypes("transferred labels" if own is None else "query labels", list(names[used]), codes, uncertainty)


def transfer(reference: Floats, labels: Ints, query: Floats, threads: int | None) -> tuple[Ints, Floats]:
    """Each query cell's label by a vote of its nearest reference cells, and the share that went to other labels."""
    index, k = Index.for_few_neighbors(reference, threads), min(_TRANSFER_NEIGHBORS, len(reference))
    winners, uncertainty = np.empty(len(query), np.intp), np.empty(len(query))

    def fill(batch: Ints) -> None:
        rows, distances = index.rank(query[batch], k)
        winners[batch], uncertainty[batch] = _vote(labels[rows], distances)

    map_threads(fill, index.batches(query, k), threads)
    return winners, uncertainty


def label_agreement(cells: Cells, threads: int | None) -> float | None:
    """Cohen's kappa between cells' labels and their neighbors' vote. None unless two labels have enough cells."""
    if cells.cell_type is None:
        return None
    embedding, labels = _labelled(cells, 2 * constants.LANDMARKS)
    tested = evenly(len(labels), constants.LANDMARKS // 5)
    own = labels[tested]
    if len(own) - np.bincount(own).max() < 3 * constants.NEIGHBORS:
        return None
    rows, distances = Index.for_few_neighbors(embedding, threads).nearest(embedding[tested], constants.NEIGHBORS + 1)
    # A cell must not vote for itself, and neither may a copy of it.
    voted, _ = _vote(labels[rows[:, 1:]], np.where(distances[:, 1:] > 0, 1, 1e9))
    kinds = int(labels.max()) + 1
    chance = np.bincount(own, minlength=kinds) @ np.bincount(voted, minlength=kinds) / len(own) ** 2
    return float(((own == voted).mean() - chance) / (1 - chance))


def _vote(labels: Ints, distances: Floats) -> tuple[Ints, Floats]:
    """Each row's winning label, by weights that fall with distance, and the share of the weight that it lacks."""
    weights = 1 / np.maximum(distances, distances[:, -1:] * 1e-6 + 1e-30, dtype=np.float64)
    kinds = int(labels.max()) + 1
    slots = (np.arange(len(labels))[:, None] * kinds + labels).ravel()
    support = np.bincount(slots, weights.ravel(), len(labels) * kinds)[slots].reshape(labels.shape)
    winner = support.argmax(axis=1)[:, None]  # of equals, the nearest
    uncertainty = 1 - np.take_along_axis(support, winner, 1)[:, 0] / weights.sum(axis=1)
    return np.take_along_axis(labels, winner, 1)[:, 0], uncertainty.clip(0, 1)


def _clusters(query: Cells) -> Ints:
    """k-means, numbered from the largest cluster down."""
    fitted = query.embedding[order_of(query)[evenly(len(query), constants.LANDMARKS)]]
    count = int(np.clip(len(query) // _CELLS_A_CLUSTER, 4, _MOST_CLUSTERS))
    nearest = kmeans.assign(query.embedding, kmeans.fit(fitted, count, steps=25))
    by_size = np.argsort(-np.bincount(nearest), kind="stable")
    return np.asarray(np.argsort(by_size)[nearest])


def _labelled(cells: Cells, most: int) -> tuple[Floats, Ints]:
    """The coordinates and label codes of an even sample of the labelled cells."""
    assert cells.cell_type is not None
    codes, order = cells.cell_type.codes, order_of(cells)
    rows = order[codes[order] >= 0]
    rows = rows[evenly(len(rows), most)]
    return cells.embedding[rows], codes[rows].astype(np.intp)
