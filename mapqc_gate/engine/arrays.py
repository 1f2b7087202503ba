"""Array types, small operations that the steps share, and working through an array in slices and on threads."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

Item = TypeVar("Item")
Output = TypeVar("Output")
CACHED_VALUES = 1 << 18
"""As many float32 values as stay in a core's cache."""
_WORKER = "mapqc-gate"
_MOST_BY_DEFAULT = 8  # past this, threads mostly wait for the interpreter lock


def squared_norms(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors))


def squared_distances(points: Floats, others: Floats) -> Floats:
    """Each to each, in float64."""
    left, right = points.astype(np.float64) - points[0], others.astype(np.float64) - points[0]
    return np.asarray(np.abs(squared_norms(left)[:, None] - 2 * left @ right.T + squared_norms(right)))


def group_means(vectors: Floats, group: Ints) -> Floats:
    """The mean row of each group. They are numbered from 0, and none is empty."""
    return np.asarray(np.transpose([np.bincount(group, column) for column in vectors.T]) / np.bincount(group)[:, None])


def run_sums(vectors: Floats, sizes: Ints) -> Floats:
    """The sum of each run of rows. The runs follow each other, and may be empty."""
    sums = np.zeros((len(sizes), vectors.shape[1]), vectors.dtype)
    sums[sizes > 0] = np.add.reduceat(vectors, (sizes.cumsum() - sizes)[sizes > 0])
    return sums


def distance_factors(cells: Floats) -> tuple[Floats, Floats]:
    """Two arrays such that `left @ right.T` holds squared distances, and a last row of zeros to pad with.

    The cells must lie near the origin.
    """
    left, right = np.empty((2, len(cells) + 1, cells.shape[1] + 2), cells.dtype)
    left[:-1, :-2] = cells
    np.multiply(cells, -2, out=right[:-1, :-2])
    left[:-1, -2] = right[:-1, -1] = squared_norms(cells)
    left[:, -1] = right[:, -2] = 1
    left[-1] = right[-1] = 0
    return left, right


def position(embedding: Floats) -> Floats:
    """One number a cell, which orders cells by their coordinates alone, whatever their rows or names."""
    direction = np.sin(np.arange(1.0, embedding.shape[1] + 1))
    return np.asarray(np.einsum("ij,j->i", embedding, direction))


def canonical_order(embedding: Floats, sample: Ints) -> Ints:
    """The rows, sorted by `position` and then by sample."""
    positions = position(embedding)
    order = np.argsort(positions)  # several times as fast as lexsort, and ties are rare
    ordered = positions[order]
    return np.lexsort((sample, positions)) if (ordered[1:] == ordered[:-1]).any() else order


def evenly(total: int, most: int) -> Ints:
    """At most `most` evenly spaced numbers below `total`."""
    count = min(total, most)
    return (2 * np.arange(count) + 1) * total // (2 * count)


def slices(total: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, total)) for start in range(0, total, size)]


def ratio(top: NDArray[Any], bottom: NDArray[Any]) -> Floats:
    """`top / bottom`, and NaN where `bottom` is zero."""
    return np.asarray(np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, np.nan), where=bottom != 0))


@lru_cache(maxsize=1)
def _controller(imported_modules: int) -> ThreadpoolController:
    """Slow to make, and out of date after an import, since scipy brings a BLAS of its own."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS's threads from competing with ours. They spin on after a call, so wrap the serial steps too."""
    with _controller(len(sys.modules)).limit(limits=1, user_api="blas"):
        yield


@contextmanager
def in_background(function: Callable[[], Output], threads: int | None) -> Iterator[Callable[[], Output]]:
    """Run `function` beside the block, unless only one thread may work. Yields a function that gives its result."""
    if threads == 1 or _in_worker():
        yield function
        return
    with ThreadPoolExecutor(1, _WORKER) as pool:
        yield pool.submit(function).result


def thread_count(threads: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return threads or min(cores, _MOST_BY_DEFAULT)


def _in_worker() -> bool:
    return threading.current_thread().name.startswith(_WORKER)


def map_threads(function: Callable[[Item], Output], items: Iterable[Item], threads: int | None) -> list[Output]:
    """`function` of each item, in order. A call from inside a worker stays on that worker."""
    if _in_worker():
        return [function(item) for item in items]
    with one_blas_thread(), ThreadPoolExecutor(thread_count(threads), _WORKER) as pool:
        return list(pool.map(function, items))
