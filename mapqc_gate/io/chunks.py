"""Chunks of an array that are not in the file.

zarr does not store a chunk that holds only its fill value, usually zero, and keeps no record of that. So a chunk that
was lost in copying reads as zeros too, without an error. Only the values around it can tell the two apart.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.io.cells import blocks
from mapqc_gate.io.formats import Unreadable
from mapqc_gate.io.stores import Element, is_zarr, read_rows, require_readable
from mapqc_gate.models import codes

_SHORTEST_RUN = 10  # cells with one label; shorter runs are common in a column whose cells are in no order


def require_all(array: Element) -> None:
    if not _has_all(array):
        raise _perhaps_lost(array)


def row_reader(arrays: Sequence[Element]) -> Callable[[slice], NDArray[Any]]:
    """Reads rows of a stored matrix, or of a data frame's columns.

    Cells with no stored coordinate are NaN, so validation treats them as missing wherever they are used. That is
    right whether their chunks were lost or left out. Cells with only some coordinates stored are refused.
    """

    def as_stored(rows: slice) -> NDArray[Any]:
        parts = [read_rows(array, rows) for array in arrays]
        return parts[0] if parts[0].ndim == 2 else np.column_stack(parts)

    @cache
    def absent_rows() -> NDArray[np.bool_] | None:
        if all(map(_has_all, arrays)):
            return None
        first = arrays[0]
        shape, chunk = first.shape, _chunk_shape(first)
        if len(shape) == 1:
            shape, chunk = (shape[0], len(arrays)), (chunk[0], 1)
        stored = np.zeros(_grid(shape, chunk), bool)
        for block in blocks(*shape):
            rows, columns = np.nonzero(as_stored(block) != _fill_value(first))
            stored[(block.start + rows) // chunk[0], columns // chunk[1]] = True
        in_part = np.asarray(stored.any(axis=1))
        if not in_part.any() or not stored[in_part].all():
            raise _perhaps_lost(first)
        return np.repeat(np.logical_not(in_part), np.diff([*range(0, shape[0], chunk[0]), shape[0]]))

    def read(rows: slice) -> NDArray[Any]:
        absent = absent_rows()
        return as_stored(rows) if absent is None else np.where(absent[rows, None], np.nan, as_stored(rows))

    return read


def require_no_lost_labels(array: Element, labels: pd.Series, other_columns: Iterable[Element]) -> None:
    """`array` holds the codes or values of `labels`. A lost chunk would give its cells the first category, or 0."""
    if _has_all(array):
        return
    if not is_zarr(array):
        raise _perhaps_lost(array)
    (size,), values = _chunk_shape(array), read_rows(array)
    absent = np.logical_and.reduceat(values == _fill_value(array), np.arange(0, len(values), size))
    in_absent = labels[absent[np.arange(len(values)) // size]]
    if in_absent.isna().all():  # validation says what is missing
        return
    if values.dtype.kind not in "biuf":  # text is hardly ever empty for a whole chunk
        raise _perhaps_lost(array)
    if isinstance(labels.dtype, pd.CategoricalDtype) and labels.nunique() < len(labels.cat.categories):
        raise _perhaps_lost(array, " A category that no cell has points to a loss.")

    # A label that fills a chunk nearly always goes on into the next one. Where it does not, something else must show
    # that a group of cells ends there: the column's other labels end on edges too, or another column's group ends.
    changes = _changes(values)
    abrupt = _abrupt_changes(changes, edges=size * _changes(absent))
    others = np.setdiff1d(changes, abrupt)
    if not len(abrupt) or (len(others) and not (changes % size).any()):
        return
    for column in other_columns:
        abrupt = np.setdiff1d(abrupt, _ends_of_groups(column))
        if not len(abrupt):
            return
    raise _perhaps_lost(array, " A label ends at the edge of one, which points to a loss.")


def _abrupt_changes(changes: NDArray[np.intp], edges: NDArray[np.intp]) -> NDArray[np.intp]:
    """The changes that lie on an edge, and the nearest to each edge beside which the cells are in no order."""
    abrupt = set(np.intersect1d(changes, edges).tolist())
    for edge in edges:
        start, stop = np.searchsorted(changes, [edge - 2 * _SHORTEST_RUN, edge + 2 * _SHORTEST_RUN])
        near = changes[start:stop]
        if len(near) > 2:
            abrupt.add(near[np.abs(near - edge).argmin()])
    return np.array(sorted(abrupt), np.intp)


def _changes(values: NDArray[Any]) -> NDArray[np.intp]:
    """The places whose value differs from the one before."""
    return np.flatnonzero(values[1:] != values[:-1]) + 1


def _ends_of_groups(array: Element) -> NDArray[np.intp]:
    """The rows where one long run of a label gives way to another, unless a lost chunk could be the cause."""
    values = read_rows(array)
    changes = _changes(values)
    long_run = np.diff(changes, prepend=0, append=len(values)) >= _SHORTEST_RUN
    ends = changes[long_run[:-1] & long_run[1:]]
    if not _has_all(array):
        ends = ends[(values[ends - 1] != _fill_value(array)) & (values[ends] != _fill_value(array))]
    return ends


def _has_all(array: Element) -> bool:
    require_readable(array)
    if array.size == 0:
        return True
    if is_zarr(array):
        pieces = math.prod(_grid(array.shape, _chunk_shape(array)))
        chunks_a_piece = math.prod(_grid(_chunk_shape(array), array.chunks))  # zarr counts every shard as full
        return bool(array.nchunks_initialized >= pieces * chunks_a_piece)
    if array.chunks:
        return bool(array.id.get_num_chunks() >= math.prod(_grid(array.shape, array.chunks)))
    return bool(array.id.get_storage_size() > 0)


def _chunk_shape(array: Element) -> tuple[int, ...]:
    """Of the pieces that can be lost. A shard is one file, and records which of its own chunks were left out."""
    return tuple(getattr(array, "shards", None) or array.chunks or array.shape)


def _grid(shape: Sequence[int], chunk: Sequence[int]) -> list[int]:
    return [math.ceil(size / step) for size, step in zip(shape, chunk, strict=True)]


def _fill_value(array: Element) -> object:
    fill = array.fill_value if is_zarr(array) else array.fillvalue
    return 0 if fill is None else fill


def _perhaps_lost(array: Element, evidence: str = "") -> Exception:
    if not is_zarr(array):
        return ValueError("some of its values were never written")
    problem = f"lacks chunks.{evidence} Either they were lost, or zarr left them out because they held only zeros"
    return Unreadable(codes.FILE_DAMAGED, problem, "Copy the whole store again. If it is whole, write it as h5ad.")
