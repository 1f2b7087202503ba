"""Which matrix is the embedding, whether it can be one, and its coordinates as float32."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.inputs.samples import count_of
from mapqc_gate.io.cells import MAX_DIMENSIONS, CellData, Matrix, Rows, blocks, require_room
from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, all_quoted, counted, quoted, suggestion

PACKED_BEFORE = "X_mapqc_before"
"""The key under which `pack` stores the PCA that it derives. It is never the mapped embedding."""

_LAYOUT = re.compile(r"umap|t[-_.]?sne|draw_graph|(?<!phos)phate|pacmap|trimap|densmap")
_MADE_FOR_LAYOUT = re.compile(r"(for|pre|before)[-_. ]?(umap|t[-_.]?sne)|input")
_MOST_ALL_ZERO = 0.05  # a larger share of cells without any marker is a gap that was filled with zeros
_JOINING = "Joining two files drops an embedding that they have under different keys: give both the same key first."
_WIDEST_X = 512  # a wider X holds genes; a wider embedding belongs in obsm
_NAME_IT = "Name the latent space that the mapping tool wrote with `embedding` (or --embedding)."
_SMALLEST_SPREAD = 1e-15  # below it, squared distances are zero in float32
_LONGEST_SQUARED = 1e36  # so that the square of a distance between two cells fits float32
_FAR = 32  # an origin this many interquartile ranges from the cells costs five of float32's 24 bits

Offset: TypeAlias = NDArray[np.float64] | None


@dataclass(frozen=True, eq=False)
class Coordinates:
    values: NDArray[np.float32]
    offset: Offset
    """What was subtracted."""
    damaged: NDArray[np.bool_] | None
    """Which rows are NaN, infinite, too large or filled with zeros; None if no row is."""


def is_layout(name: str, dimensions: int) -> bool:
    name = name.lower()
    if dimensions < 3 or (dimensions == 3 and "spatial" in name):  # a wider `spatial` is a latent space of such data
        return True
    return _LAYOUT.search(name) is not None and _MADE_FOR_LAYOUT.search(name) is None


def umap_name(data: CellData) -> str | None:
    for name in data.embeddings:
        if name.lower() in ("x_umap", "umap") and (matrix := data.matrix(name)) and matrix.shape[1:] == (2,):
            return name
    return None


def looks_like_genes(values: NDArray[Any]) -> bool:
    """Counts are whole numbers. After normalising or scaling, most cells still share each gene's lowest value."""
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < 20:
        return False
    lowest = values.min(axis=0)
    varying = values.max(axis=0) > lowest
    if not varying.any():
        return False
    at_lowest = (values == lowest)[:, varying].mean()
    counts = lowest.min() == 0 and (values == np.round(values)).all()
    return bool(counts or at_lowest > (0.5 if values.shape[1] <= 100 else 0.25))


def candidates(data: CellData) -> list[str]:
    """The matrices that could be a mapped embedding."""
    found = []
    for name in _matrix_names(data):
        with suppress(InvalidInput):
            if data.matrix(name) is None:
                continue
            matrix = find(data, name)
            require_latent(name, matrix)
            if name != "X" or not looks_like_genes(matrix.read(slice(0, min(data.cells, 500)))):
                found.append(name)
    return found


def only_candidate(data: CellData, before: str | None) -> str:
    found = [name for name in candidates(data) if name != before]
    if len(found) > 1:
        message = f"No embedding is named, and several could be meant: {all_quoted(found, 30)}."
        raise InvalidInput(codes.EMBEDDING_AMBIGUOUS(message, _NAME_IT))
    if not found:
        raise _no_embedding("No embedding is named", data)
    return found[0]


def find(data: CellData, name: str) -> Matrix:
    matrix = data.matrix(name)
    if matrix is None:
        problem, others = f"The embedding {quoted(name)} is not in the data", _matrix_names(data)
        if all(other == "X" or _LAYOUT.search(other.lower()) for other in others) and not candidates(data):
            raise _no_embedding(problem, data)
        fix = f"{suggestion(name, others)}The data's matrices are: {all_quoted(others, 30)}."
        raise InvalidInput(codes.EMBEDDING_MISSING(f"{problem}.", fix))
    if not matrix.numeric or len(matrix.shape) != 2 or matrix.shape[1] < 1:
        raise _unsuitable(name, "is not a matrix of numbers")
    if matrix.shape[0] != data.cells:
        message = f"The embedding {quoted(name)} has {matrix.shape[0]:,} rows for {data.cells:,} cells."
        raise InvalidInput(codes.FILE_DAMAGED(message, "Write the file again."))
    if matrix.shape[1] > MAX_DIMENSIONS:
        raise _unsuitable(name, f"has {matrix.shape[1]:,} columns, like a gene matrix; the limit is {MAX_DIMENSIONS:,}")
    require_room(*matrix.shape)
    return matrix


def _matrix_names(data: CellData) -> list[str]:
    """An AnnData lists `X` even if it has none."""
    with suppress(InvalidInput):
        if data.matrix("X") is None:
            return [name for name in data.embeddings if name != "X"]
    return list(data.embeddings)


def _no_embedding(problem: str, data: CellData) -> InvalidInput:
    names = _matrix_names(data)
    has = f"none of its matrices can be one: {all_quoted(names, 30)}" if names else "it has no embedding at all"
    fix = f"Save the mapping tool's latent space with the data. {_JOINING}"
    return InvalidInput(codes.EMBEDDING_MISSING(f"{problem}, and {has}.", fix))


def require_latent(name: str, matrix: Matrix) -> None:
    """What the name and the shape can tell, before any value is read."""
    width = matrix.shape[1]
    if name == PACKED_BEFORE:
        raise _unsuitable(name, "is the PCA from before the mapping, which `mapqc-gate pack` stored")
    if is_layout(name, width):
        problem = f"is a layout for plots, such as a UMAP or t-SNE ({counted(width, 'dimension')})"
        raise _unsuitable(name, f"{problem}, which does not keep distances")
    if name == "X" and width > _WIDEST_X:
        raise _unsuitable(name, f"has {width:,} columns, like a gene matrix (an embedding this wide belongs in obsm)")


def require_informative(name: str, side: str, values: NDArray[np.float32]) -> None:
    if is_constant(values):
        raise _unsuitable(name, f"is constant: every {side} cell lies on one point")
    require_no_genes(name, _some_rows(values))


def is_constant(values: NDArray[np.float32]) -> bool:
    parts = (_some_rows(values), values)  # a few rows mostly settle it
    return len(values) > 1 and all(np.ptp(part, axis=0).max() < _SMALLEST_SPREAD for part in parts)


def _some_rows(values: NDArray[np.float32]) -> NDArray[np.float32]:
    return values[:: max(1, len(values) // 500)]


def require_no_genes(name: str, some: NDArray[Any]) -> None:
    if looks_like_genes(some):
        raise _unsuitable(name, "looks like a gene matrix: its values are counts, or mostly zeros")


def _unsuitable(name: str, problem: str) -> InvalidInput:
    return InvalidInput(codes.EMBEDDING_UNSUITABLE(f"The embedding {quoted(name)} {problem}.", _NAME_IT))


def read_coordinates(matrix: Matrix, rows: Rows, offset: Offset, *, zeros_are_missing: bool) -> Coordinates:
    values = as_float32(matrix, rows, offset)
    return Coordinates(values, offset, _damaged(values, offset, zeros_are_missing))


def read_centered(matrix: Matrix, rows: Rows, *, zeros_are_missing: bool) -> Coordinates:
    """Subtracts the median where the cells lie far from the origin. The other side must then use the same offset."""
    found = read_coordinates(matrix, rows, None, zeros_are_missing=zeros_are_missing)
    for _ in range(2):  # the first median is itself only as precise as float32
        median = _distant_median(found)
        if median is None:
            break
        offset = median if found.offset is None else found.offset + median
        del found  # frees the first copy before the second is read
        found = read_coordinates(matrix, rows, offset, zeros_are_missing=zeros_are_missing)
    return found


def as_float32(matrix: Matrix, rows: Rows, offset: Offset = None) -> NDArray[np.float32]:
    """Read a block at a time, so that wider numbers are never held whole. An array in memory is not copied."""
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
        # NaN and infinity carry through a sum, so one quick sum shows that sound data is sound.
        if all(flat[part] @ flat[part] <= _LONGEST_SQUARED for part in blocks(len(flat))):
            damaged = np.zeros(len(values), bool)
        else:
            damaged = ~(np.einsum("ij,ij->i", values, values) <= _LONGEST_SQUARED)
    if zeros_are_missing:
        origin = np.zeros(values.shape[1], np.float32) if offset is None else -offset.astype(np.float32)
        all_zero = np.zeros(len(values), bool)
        for block in blocks(*values.shape):
            suspects = block.start + np.flatnonzero(values[block, 0] == origin[0])
            all_zero[suspects[(values[suspects] == origin).all(axis=1)]] = True
        if all_zero.any() and not (offset is None and _are_markers(values, all_zero, damaged)):
            damaged |= all_zero
    return damaged if damaged.any() else None


def _are_markers(values: NDArray[np.float32], all_zero: NDArray[np.bool_], damaged: NDArray[np.bool_]) -> bool:
    """Marker values start at zero, so a few cells can truly have none. In a latent space, no cell is at the origin."""
    others = ~(all_zero | damaged)[:, None]
    if all_zero.mean() > _MOST_ALL_ZERO or not others.any():
        return False
    lowest, highest = values.min(axis=0, where=others, initial=np.inf), values.max(axis=0, where=others, initial=0)
    return bool(lowest.min() >= 0 and (lowest <= highest / 4).mean() >= 0.5)


def _distant_median(found: Coordinates) -> Offset:
    """The median, if it is far from the origin.

    A few rows are enough to rule that out. Otherwise all rows decide, so that their order plays no part.
    """
    sound = slice(None) if found.damaged is None else np.flatnonzero(~found.damaged)
    step = max(1, len(found.values) // 64)
    some = np.sort(found.values[::step] if isinstance(sound, slice) else found.values[sound[::step]], axis=0)
    if not len(some) or not _is_far(some[[len(some) // 4, len(some) // 2, 3 * len(some) // 4]], _FAR / 8):
        return None
    quartiles = np.array([np.percentile(column[sound], (25, 50, 75), method="lower") for column in found.values.T]).T
    return quartiles[1].astype(np.float64) if _is_far(quartiles, _FAR) else None


def _is_far(quartiles: NDArray[np.float32], ranges: float) -> bool:
    return bool(np.abs(quartiles[1]).max() > ranges * (quartiles[2] - quartiles[0]).max())
