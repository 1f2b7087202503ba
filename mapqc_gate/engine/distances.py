"""Mean distances between the samples of one neighborhood."""

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints, squared_norms

_TILE = 1 << 17
_FEWEST_ROWS = 48
_MOST_ROWS = 208


def factors(cells: Floats) -> tuple[Floats, Floats]:
    """Two arrays such that `left @ right.T` holds squared distances. The cells must lie near the origin."""
    left = np.ones((len(cells), cells.shape[1] + 2), cells.dtype)
    right = left.copy()
    left[:, :-2] = cells
    np.multiply(cells, -2, out=right[:, :-2])
    left[:, -2] = right[:, -1] = squared_norms(cells)
    return left, right


def distance_sums(left: Floats, right: Floats, sizes: Ints, references: int) -> tuple[Floats, Floats]:
    """Distances summed over ordered pairs of cells: each reference sample with every sample, and each with itself.

    The cells are sorted by sample, the `references` reference samples first.
    """
    ends = sizes.cumsum()
    starts = ends - sizes
    member = (np.arange(references)[:, None] == np.arange(references).repeat(sizes[:references])).astype(left.dtype)
    by_cell = _upper_half(left[: member.shape[1]], right, member)
    between = np.add.reduceat(by_cell, starts, axis=1, dtype=np.float64)
    between[:, :references] += between[:, :references].T
    within = np.empty(len(sizes))
    within[:references] = between.diagonal()
    for sample in range(references, len(sizes)):
        own = slice(starts[sample], ends[sample])
        everyone = np.ones((1, sizes[sample]), left.dtype)
        within[sample] = 2 * _upper_half(left[own], right[own], everyone).sum(dtype=np.float64)
    return between, within


def _upper_half(left: Floats, right: Floats, member: Floats) -> Floats:
    """`member @ distances`, where `right` starts with `left`'s cells and each pair of those counts once in all."""
    sums = np.zeros((len(member), len(right)), left.dtype)
    top = 0
    while top < len(left):
        columns = len(right) - top
        bottom = min(top + min(max(_TILE // columns, _FEWEST_ROWS), _MOST_ROWS), len(left))
        tile = left[top:bottom] @ right[top:].T
        tile.ravel()[:: columns + 1] = 0
        # In float32, twins can give a negative square and so NaN, which has the neighborhood measured in float64.
        np.sqrt(tile if tile.dtype == np.float32 else np.abs(tile), out=tile)
        first, last = member[:, top].argmax(), member[:, bottom - 1].argmax() + 1
        summed = member[first:last, top:bottom] @ tile
        summed[:, : bottom - top] /= 2  # the tile's own square holds each pair twice
        sums[first:last, top:] += summed
        top = bottom
    return sums
