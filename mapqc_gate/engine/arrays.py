"""Array types, small operations that the steps share, and working through an array in slices and on threads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

Item = TypeVar("Item")
Output = TypeVar("Output")
_WORKER = "mapqc-gate"
_MOST_BY_DEFAULT = 8  # past this, threads mostly wait for the interpreter lock
_controller = cache(ThreadpoolController)


def squared_norms(vectors: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", vectors, vectors))


def position(embedding: Floats) -> Floats:
    """One number a cell, which orders cells by their coordinates alone, whatever their rows or names."""
    direction = np.sin(np.arange(1.0, embedding.shape[1] + 1))
    return np.asarray(np.einsum("ij,j->i", embedding, direction))


def canonical_order(embedding: Floats, sample: Ints) -> Ints:
    """The rows, sorted by `position` and then by sample."""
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


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS's threads from competing with ours. They spin on after a call, so wrap the serial steps too."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


def map_threads(function: Callable[[Item], Output], items: Iterable[Item], threads: int | None) -> list[Output]:
    """`function` of each item, in order. A call from inside a worker stays on that worker."""
    if threading.current_thread().name.startswith(_WORKER):
        return [function(item) for item in items]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with one_blas_thread(), ThreadPoolExecutor(threads or min(cores, _MOST_BY_DEFAULT), _WORKER) as pool:
        return list(pool.map(function, items))
