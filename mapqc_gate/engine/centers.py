"""Drawing query cells as the centers of neighborhoods."""

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints, ratio


def group_weights(query: Ints, reference: Ints) -> Floats:
    """Each query cell's weight, such that a group's total is the mean of its shares of the query and the reference."""
    in_query = np.bincount(query)
    in_reference = np.bincount(reference, minlength=len(in_query))[: len(in_query)]
    return np.asarray(ratio(in_query / len(query) + in_reference / len(reference), 2 * in_query)[query])


def draw(weights: Floats, count: int, order: Ints, rng: np.random.Generator) -> Ints:
    """`count` distinct cells, each with an inclusion probability in proportion to its weight, up to 1.

    This is systematic sampling along `order`, which spreads the cells better than independent draws would.
    """
    weights = weights[order]
    if count >= np.count_nonzero(weights):
        return np.asarray(order[weights > 0])
    certain = np.zeros(len(weights), bool)
    while True:
        rate = (count - certain.sum()) / weights[~certain].sum()
        newly_certain = ~certain & (rate * weights > 1)
        if not newly_certain.any():
            break
        certain |= newly_certain
    # A cell is drawn where the running sum of the probabilities, from a random start, passes a whole number.
    running_sum = np.cumsum(np.minimum(1, rate * weights)) + rng.uniform(1e-6, 1 - 1e-6)
    return np.asarray(order[np.diff(np.floor(running_sum), prepend=0) > 0])


def by_group(order: Ints, group: Ints) -> Ints:
    """`order`, with each group's cells together. Groups come as they first appear, so their names do not matter."""
    first = np.full(group.max() + 1, len(order))
    np.minimum.at(first, group[order], np.arange(len(order)))
    rank = np.argsort(np.argsort(first)).astype(np.int32)
    return np.asarray(order[np.argsort(rank[group[order]], kind="stable")])
