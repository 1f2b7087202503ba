"""A thread a core, with BLAS held to one thread so that the two kinds do not compete."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_WORKER = "mapqc-gate"
_MOST_BY_DEFAULT = 8  # past this, threads mostly wait for the interpreter lock
_controller = cache(ThreadpoolController)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Also for the steps between threaded ones: after a call, BLAS's own threads spin and take a core from ours."""
    with _controller().limit(limits=1, user_api="blas"):
        yield


def map_threads(function: Callable[[Item], Outcome], items: Iterable[Item], threads: int | None) -> list[Outcome]:
    """`function` of each item, in order. A call from inside a worker stays on that worker."""
    if threading.current_thread().name.startswith(_WORKER):
        return [function(item) for item in items]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with one_blas_thread(), ThreadPoolExecutor(threads or min(cores, _MOST_BY_DEFAULT), _WORKER) as pool:
        return list(pool.map(function, items))
