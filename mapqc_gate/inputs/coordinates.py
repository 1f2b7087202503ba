"""Coordinates as float32, read without a second copy and without losing precision to an offset."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.inputs.labels import count_of
from mapqc_gate.io.cells import Matrix, Rows, blocks

Offset: TypeAlias = NDArray[np.float64] | None
_LONGEST_SQUARED = 1e36  # so that the square of a distance between two cells fits float32
_FAR = 32  # an origin this many interquartile ranges from the cells costs five of float32's 24 bits


@dataclass(frozen=True, eq=False)
class Coordinates:
    values: NDArray[np.float32]
    offset: Offset
    """What was subtracted."""
    damaged: NDArray[np.bool_] | None
    """The rows that are no position, if there are any."""


def read(matrix: Matrix, rows: Rows, offset: Offset, *, zeros_are_missing: bool) -> Coordinates:
    values = cast(matrix, rows, offset)
    return Coordinates(values, offset, _damaged(values, offset, zeros_are_missing))


def read_centered(matrix: Matrix, rows: Rows, *, zeros_are_missing: bool) -> Coordinates:
    """Subtracts the median where the cells lie far from the origin. The other side must then use the same offset."""
    found = read(matrix, rows, None, zeros_are_missing=zeros_are_missing)
    for _ in range(2):  # the first median is itself only as precise as float32
        median = _distant_median(found)
        if median is None:
            break
        offset = median if found.offset is None else found.offset + median
        del found
        found = read(matrix, rows, offset, zeros_are_missing=zeros_are_missing)
    return found


def cast(matrix: Matrix, rows: Rows, offset: Offset = None) -> NDArray[np.float32]:
    array = matrix.array
    if array is not None and array.dtype == np.float32 and array.flags.c_contiguous and offset is None:
        return array[rows] if isinstance(rows, slice) else array.take(rows, axis=0)
    values = np.empty((count_of(rows), matrix.shape[1]), np.float32)
    done = 0
    for block in blocks(*matrix.shape):
        if isinstance(rows, slice):
            start, stop = max(block.start, rows.start), min(block.stop, rows.stop)
            part = matrix.read(slice(start, stop)) if start < stop else None
        else:
            wanted = rows[slice(*np.searchsorted(rows, (block.start, block.stop)))]
            part = matrix.read(block)[wanted - block.start] if len(wanted) else None
        if part is not None:
            with np.errstate(over="ignore", invalid="ignore"):
                values[done : done + len(part)] = part if offset is None else part - offset
            done += len(part)
    return values


def _damaged(values: NDArray[np.float32], offset: Offset, zeros_are_missing: bool) -> NDArray[np.bool_] | None:
    flat = values.reshape(-1)
    with np.errstate(over="ignore", invalid="ignore"):
        # One sum over everything clears nearly all data, since NaN and infinity carry through it.
        if all(flat[part] @ flat[part] <= _LONGEST_SQUARED for part in blocks(len(flat))):
            damaged = np.zeros(len(values), bool)
        else:
            damaged = ~(np.einsum("ij,ij->i", values, values) <= _LONGEST_SQUARED)
    if zeros_are_missing:
        origin = np.zeros(values.shape[1], np.float32) if offset is None else -offset.astype(np.float32)
        for block in blocks(*values.shape):
            suspects = block.start + np.flatnonzero(values[block, 0] == origin[0])
            damaged[suspects[(values[suspects] == origin).all(axis=1)]] = True
    return damaged if damaged.any() else None


def _distant_median(found: Coordinates) -> Offset:
    """A few rows clear ordinary data. The decision itself rests on all of them, so row order plays no part."""
    sound = slice(None) if found.damaged is None else np.flatnonzero(~found.damaged)
    step = max(1, len(found.values) // 64)
    some = np.sort(found.values[::step] if isinstance(sound, slice) else found.values[sound[::step]], axis=0)
    if not len(some) or not _is_far(some[[len(some) // 4, len(some) // 2, 3 * len(some) // 4]], _FAR / 8):
        return None
    quartiles = np.array([np.percentile(column[sound], (25, 50, 75), method="lower") for column in found.values.T]).T
    return quartiles[1].astype(np.float64) if _is_far(quartiles, _FAR) else None


def _is_far(quartiles: NDArray[np.float32], ranges: float) -> bool:
    return bool(np.abs(quartiles[1]).max() > ranges * (quartiles[2] - quartiles[0]).max())
