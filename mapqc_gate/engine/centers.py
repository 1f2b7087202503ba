"""Drawing query cells as the centers of neighborhoods."""

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints, ratio


def group_weights(query: Ints, reference: Ints) -> Floats:
    """Each query cell's weight, such that a group's total is the mean of its shares of the query and the reference."""
    in_query = np.bincount(query)
    in_reference = np.bincount(reference, minlength=len(in_query))[: len(in_query)]
    return np.asarray(ratio(in_query / len(query) + in_reference / len(reference), 2 * in_query)[query])


def chances(weights: Floats, count: int) -> Floats:
    """Chances in proportion to `weights` that sum to `count`. What would exceed 1 goes to the others."""
    certain = np.zeros(len(weights), bool)
    while (rest := weights[~certain].sum()) > 0:
        chance = np.where(certain, 1.0, weights * ((count - certain.sum()) / rest))
        if chance.max() <= 1:
            return chance
        certain |= chance >= 1
    return certain.astype(float)


def draw(chance: Floats, order: Ints, rng: np.random.Generator) -> Ints:
    """Distinct cells with these chances, at even steps along `order`, which spreads them better than lots would."""
    passed = np.floor(np.cumsum(chance[order]) + rng.uniform(1e-6, 1 - 1e-6))
    return np.asarray(order[np.diff(passed, prepend=0) > 0])


def by_group(order: Ints, group: Ints) -> Ints:
    """`order`, with each group's cells together. Groups come as they first appear, so their names do not matter."""
    first = np.full(group.max() + 1, len(order))
    np.minimum.at(first, group[order], np.arange(len(order)))
    return np.asarray(order[np.argsort(np.argsort(np.argsort(first)).astype(np.int32)[group[order]], kind="stable")])
