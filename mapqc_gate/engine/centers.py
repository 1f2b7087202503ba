"""Drawing query cells as the centers of neighborhoods."""

import numpy as np

from mapqc_gate.engine import kmeans
from mapqc_gate.engine.arrays import Floats, Ints, evenly, ratio

_PATCHES = 200


def group_weights(query: Ints, reference: Ints) -> Floats:
    """Each query cell's weight, such that a group's total is the mean of its shares of the query and the reference."""
    in_query = np.bincount(query)
    in_reference = np.bincount(reference, minlength=len(in_query))[: len(in_query)]
    return np.asarray(ratio(in_query / len(query) + in_reference / len(reference), 2 * in_query)[query])


def draw(weights: Floats, count: int, order: Ints, rng: np.random.Generator) -> tuple[Ints, float]:
    """`count` distinct cells, and the rate such that each had the chance `min(1, rate * weight)`.

    They are taken at even steps along `order`, which spreads them better than drawing lots would.
    """
    weights = weights[order]
    if count >= np.count_nonzero(weights):
        return np.asarray(order[weights > 0]), np.inf
    certain = np.zeros(len(weights), bool)
    while (new := ~certain & (weights * (rate := (count - certain.sum()) / weights[~certain].sum()) > 1)).any():
        certain |= new
    passed = np.floor(np.cumsum(np.minimum(1, rate * weights)) + rng.uniform(1e-6, 1 - 1e-6))
    return np.asarray(order[np.diff(passed, prepend=0) > 0]), rate


def spread(embedding: Floats, order: Ints, group: Ints) -> Ints:
    """`order`, rearranged so that each group's cells, and within it cells that lie close, come together."""
    means = kmeans.fit(embedding[order[evenly(len(order), 16 * _PATCHES)]], _PATCHES, steps=1)
    patch = np.empty(len(order), np.intp)
    patch[order] = kmeans.assign(embedding[order], means)
    return by_group(by_group(order, patch), group)


def by_group(order: Ints, group: Ints) -> Ints:
    """`order`, with each group's cells together. Groups come as they first appear, so their names do not matter."""
    first = np.full(group.max() + 1, len(order))
    np.minimum.at(first, group[order], np.arange(len(order)))
    return np.asarray(order[np.argsort(np.argsort(np.argsort(first)).astype(np.int32)[group[order]], kind="stable")])
