"""The neighbors of every query cell: exact, unless so many cells overlap that this would take quadratic time."""

from collections.abc import Callable, Sequence

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints, canonical_order, evenly, map_threads, position, slices
from mapqc_gate.engine.search import Index

Collect = Callable[[Ints, Ints, Floats], None]
"""Takes some query cells, the rows of their neighbors, and the distances. The cell itself comes first."""

LEAST_BUDGET = 100_000
BUDGET_A_ROOT = 200
"""An approximate search reads this many cells for each, times the square root of all cells."""
AFFORDABLE_PAIRS = 1e10
"""About ten seconds of one core. An exact search that compares fewer pairs is always made."""
_BATCHED_AS_FOR_K = 128  # batches sized for more neighbors than this are too small to share their reading of blocks
_COLLECTED_AT_ONCE = 1 << 15


def search(sides: Sequence[Floats], donor: Ints, k: int, collect: Collect, threads: int | None) -> bool:
    """Hand the query's neighbors to `collect` in batches, on threads, and tell whether they are exact.

    The query is the last of `sides`, and `donor` has a code for each of its cells. Rows count through all sides.
    """
    cells = np.concatenate(sides)
    k, first = min(k, len(cells)), len(cells) - len(donor)
    # The blocks of an approximate search follow the order of the cells, which must not be that of the rows.
    order = canonical_order(cells, np.append(np.full(first, -1), donor))
    query, positions = order[order >= first], position(cells)[order]
    # Only the first k copies of a point can be neighbors, and each copy would be compared with all others.
    listed = order[np.append(np.ones(k, bool), positions[k:] != positions[:-k])]
    points, cells = cells.take(query, axis=0), cells.take(listed, axis=0)

    index = Index.for_few_neighbors(cells, threads)
    budget = max(LEAST_BUDGET, int(BUDGET_A_ROOT * np.sqrt(len(cells))))
    exact = index.cells_read(points[evenly(len(points), 256)], k) <= max(budget, AFFORDABLE_PAIRS / len(points))
    if not exact:
        index = Index(cells, threads, budget=budget)

    def handle(batch: Ints) -> None:
        found, distances = index.rank(points[batch], k)
        # Only copies of a cell can come before it, so the swap leaves the distances right.
        own, rows = query[batch], listed.take(found)
        rows[np.arange(len(batch)), (rows == own[:, None]).argmax(axis=1)] = rows[:, 0].copy()
        rows[:, 0] = own
        for part in slices(len(batch), _COLLECTED_AT_ONCE // k):
            collect(own[part] - first, rows[part], distances[part])

    map_threads(handle, index.batches(points, min(k, _BATCHED_AS_FOR_K)), threads)
    return exact
