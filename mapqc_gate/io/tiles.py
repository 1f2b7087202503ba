"""Cuts a matrix, in memory or on disk, into tiles of the query's rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array, issparse

from mapqc_gate.expression import Tile
from mapqc_gate.io import elements

VALUES_A_TILE = 1 << 21
_MOST_FOR_WHOLE_CHUNKS = 1 << 25


@dataclass(frozen=True)
class _Strips:
    """A matrix as strips of rows or, if `by_gene`, of columns."""

    by_gene: bool
    cuts: list[int]
    read: Callable[[int, int], Any]


def shape_of(matrix: Any) -> tuple[int, ...]:
    """Empty for what is no matrix, such as the entry that anndata writes for None."""
    if hasattr(matrix, "shape"):
        return tuple(matrix.shape or ())
    return tuple(int(size) for size in getattr(matrix, "attrs", {}).get("shape", ()))


def read_tiles(matrix: Any, rows: NDArray[np.intp]) -> Iterator[Tile]:
    """`rows` gives each query cell's row in the matrix. Strips with no such row are not read."""
    cells, genes = shape_of(matrix)
    cell, gene = np.full(cells, -1), np.arange(genes)
    cell[rows] = np.arange(len(rows))
    strips = _strips(getattr(matrix, "group", matrix))  # a backed AnnData wraps the stored group
    for start, stop in pairwise(strips.cuts):
        inside = cell if strips.by_gene else cell[start:stop]
        if len(kept := np.flatnonzero(inside >= 0)):
            values = _tidy(strips.read(start, stop), kept)
            yield Tile(inside[kept], gene[start:stop] if strips.by_gene else gene, values)


def _strips(matrix: Any) -> _Strips:
    if issparse(matrix):
        if matrix.format == "csc":
            return _Strips(True, _cuts(matrix.indptr), lambda start, stop: matrix[:, start:stop])
        by_row = matrix.tocsr()
        return _Strips(False, _cuts(by_row.indptr), lambda start, stop: by_row[start:stop])
    return _dense(matrix) if elements.is_array(matrix) else _stored_sparse(matrix)


def _dense(matrix: Any) -> _Strips:
    cells, genes = matrix.shape
    step = max(1, VALUES_A_TILE // genes)
    if not hasattr(matrix, "attrs"):
        return _Strips(False, [*range(0, cells, step), cells], lambda start, stop: matrix[start:stop])
    if matrix.chunks and matrix.chunks[0] * genes <= _MOST_FOR_WHOLE_CHUNKS:  # each chunk is then unpacked once
        step = max(1, step // matrix.chunks[0]) * matrix.chunks[0]
    return _Strips(False, [*range(0, cells, step), cells], lambda *ends: elements.values(matrix, slice(*ends)))


def _stored_sparse(group: Any) -> _Strips:
    by_gene = "csc" in elements.attribute(group, "encoding-type")
    strips, across = shape_of(group)[:: -1 if by_gene else 1]
    if elements.length(group["indptr"]) != strips + 1:
        raise ValueError("its index does not match its shape")
    ends = elements.values(group["indptr"]).astype(np.int64)
    if not 0 <= np.diff(ends).min() <= np.diff(ends).max() <= across:
        raise ValueError("its index does not match its shape")

    def read(start: int, stop: int) -> Any:
        stretch = slice(int(ends[start]), int(ends[stop]))
        data, indices = (elements.values(group[part], stretch) for part in ("data", "indices"))
        parts = (data.astype(np.float64), indices, ends[start : stop + 1] - ends[start])
        strip = csc_array(parts, (across, stop - start)) if by_gene else csr_array(parts, (stop - start, across))
        strip.check_format()  # SciPy trusts the indices, and would write outside its arrays
        return strip

    return _Strips(by_gene, _cuts(ends), read)


def _cuts(ends: NDArray[Any]) -> list[int]:
    inner = np.flatnonzero(np.diff(ends[:-1] // VALUES_A_TILE)) + 1
    return [0, *inner.tolist(), len(ends) - 1]


def _tidy(strip: Any, kept: NDArray[np.intp]) -> csr_array:
    """A copy, so the caller's matrix is never sorted in place."""
    strip = strip.compute() if hasattr(strip, "compute") else strip
    if issparse(strip):
        values = csr_array(strip)[kept].astype(np.float64, copy=False)
    else:
        values = csr_array(np.asarray(strip)[kept].astype(np.float64, copy=False))
    values.sum_duplicates()
    values.eliminate_zeros()
    return values
