"""Sums of distances between the cells of samples, in few and large steps: each step hands the interpreter lock over."""

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints, slices, squared_norms

_TILE = 1 << 18
_FEWEST_ROWS = 48
_MOST_ROWS = 256
_STACKED_SIZES = np.array([16, 24, 32, 48, 64, 96, 128, 160, 200])


def factors(cells: Floats) -> tuple[Floats, Floats]:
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


def sums_between(left: Floats, right: Floats, sizes: Ints, references: int) -> Floats:
    """For one neighborhood: each reference sample with every sample, itself included, over ordered pairs of cells.

    The cells are sorted by sample, the `references` reference samples first.
    """
    member = (np.arange(references)[:, None] == np.arange(references).repeat(sizes[:references])).astype(left.dtype)
    by_cell = _upper_half(left[: member.shape[1]], right, member)
    between = np.add.reduceat(by_cell, sizes.cumsum() - sizes, axis=1, dtype=np.float64)
    between[:, :references] += between[:, :references].T
    return np.asarray(between)


def sums_within(left: Floats, right: Floats, starts: Ints, sizes: Ints) -> Floats:
    """For each run of cells, the sum over its ordered pairs. Short runs are padded to a few sizes and stacked."""
    sums, kinds = np.empty(len(sizes)), _STACKED_SIZES.searchsorted(sizes)
    for kind, size in enumerate(_STACKED_SIZES.tolist()):
        runs = np.flatnonzero(kinds == kind)
        for part in slices(len(runs), _TILE // (size * max(size, left.shape[1])) + 1):
            rows = np.where(np.arange(size) < sizes[runs[part], None], starts[runs[part], None] + np.arange(size), -1)
            tiles = (left.take(rows, axis=0) @ right.take(rows, axis=0).mT).reshape(len(rows), -1)
            tiles[:, :: size + 1] = 0
            sums[runs[part]] = _root(tiles).sum(axis=1)
    for run in np.flatnonzero(kinds == len(_STACKED_SIZES)):
        own = slice(starts[run], starts[run] + sizes[run])
        sums[run] = 2 * _upper_half(left[own], right[own], np.ones((1, sizes[run]), left.dtype)).sum(dtype=np.float64)
    return sums


def _upper_half(left: Floats, right: Floats, member: Floats) -> Floats:
    """`member @ distances`, where `right` starts with `left`'s cells and each pair of those counts once in all."""
    sums = np.zeros((len(member), len(right)), left.dtype)
    top = 0
    while top < len(left):
        columns = len(right) - top
        bottom = min(top + min(max(_TILE // columns, _FEWEST_ROWS), _MOST_ROWS), len(left))
        tile = left[top:bottom] @ right[top:].T
        tile.ravel()[:: columns + 1] = 0
        first, last = member[:, top].argmax(), member[:, bottom - 1].argmax() + 1
        summed = member[first:last, top:bottom] @ _root(tile)
        summed[:, : bottom - top] /= 2  # the tile's own square holds each pair twice
        if bottom - top == len(left):
            return np.asarray(summed)
        sums[first:last, top:] += summed
        top = bottom
    return sums


def _root(squares: Floats) -> Floats:
    """In place. In float32, twins can give a negative square and so NaN, which has them measured again in float64."""
    return np.asarray(np.sqrt(squares if squares.dtype == np.float32 else np.abs(squares), out=squares))
