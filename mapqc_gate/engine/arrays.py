"""Array types, and small operations that the steps share."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]


def squared_norms(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors))


def position(embedding: Floats) -> Floats:
    """One number a cell, which orders cells by their coordinates alone, whatever their rows or names."""
    direction = np.sin(np.arange(1.0, embedding.shape[1] + 1))
    return np.asarray(np.einsum("ij,j->i", embedding, direction))


def canonical_order(embedding: Floats, sample: Ints) -> Ints:
    return np.lexsort((sample, position(embedding)))


def evenly(total: int, most: int) -> Ints:
    """At most `most` evenly spaced numbers below `total`."""
    count = min(total, most)
    return (2 * np.arange(count) + 1) * total // (2 * count)


def slices(total: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def ratio(top: NDArray[Any], bottom: NDArray[Any]) -> Floats:
    """`top / bottom`, and NaN where `bottom` is zero."""
    return np.asarray(np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, np.nan), where=bottom != 0))
