"""Single columns and matrices of AnnData's on-disk layout, from an h5py or a zarr group.

anndata is slow to import, and its reader neither takes part of an element nor checks the size first.
"""

import math
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.io.cells import Labels, Matrix, as_text, blocks, require_few_labels, require_within
from mapqc_gate.io.limits import MAX_CHUNK_BYTES, MAX_LABEL_LENGTH, MAX_ZARR_CHUNKS


def is_array(element: Any) -> bool:
    return hasattr(element, "dtype")


def attribute(element: Any, name: str) -> str:
    """A text attribute, which R writes as bytes or as an array of one."""
    return as_text(np.ravel(element.attrs.get(name, ""))[0])


def child(group: Any, name: str) -> Any:
    """An entry whose name came from the file, and so might point outside the part that was vetted."""
    if {"", ".", ".."} & set(name.replace("\\", "/").split("/")):
        raise ValueError("an entry has a path for a name")
    return group[name]


def column_names(frame: Any) -> list[str]:
    return [as_text(name) for name in np.ravel(frame.attrs["column-order"])]


def length(element: Any) -> int:
    if not is_array(element):
        element = element["codes" if "codes" in element else "values"]
    (count,) = element.shape
    return int(count)


def values(element: Any, rows: slice = slice(None)) -> NDArray[Any]:
    """Part of a plain or nullable array, with None where a value is masked."""
    if not is_array(element):
        if not length(element["values"]) == length(element["mask"]):
            raise ValueError("its mask has another length")
        return np.where(_read(element["mask"], rows), np.array(None), _read(element["values"], rows).astype(object))
    return _read(element, rows)


def _read(array: Any, rows: slice) -> NDArray[Any]:
    if array.dtype.itemsize > 4 * MAX_LABEL_LENGTH:
        raise ValueError(f"its values are longer than {MAX_LABEL_LENGTH:,} characters")
    chunk = math.prod(array.chunks or ()) * array.dtype.itemsize
    require_within(chunk, MAX_CHUNK_BYTES, "The size in bytes of a stored chunk", "Write it with smaller chunks.")
    chunks = getattr(array, "nchunks", 0)
    require_within(chunks, MAX_ZARR_CHUNKS, "The number of chunks in an array", "Write it with larger chunks.")
    part = np.asarray(array[rows])
    if part.dtype.kind in "SUT":
        return part.astype(object)
    return part if part.dtype.isnative else part.astype(part.dtype.newbyteorder("="))


def _require_written(array: Any, *, every_chunk: bool) -> None:
    """Both formats fill what was never written with zeros. Zarr also leaves out chunks that are all zeros."""
    if hasattr(array, "nchunks"):
        whole = not every_chunk or array.nchunks_initialized >= array.nchunks
    elif array.chunks:
        expected = math.prod(-(-size // chunk) for size, chunk in zip(array.shape, array.chunks, strict=True))
        whole = array.id.get_num_chunks() >= expected
    else:
        whole = array.size == 0 or array.id.get_storage_size() > 0
    if not whole:
        raise ValueError("some of its values were never written")


def labels(frame: Any, column: str, cells: int) -> Labels:
    element = child(frame, column)
    if length(element) != cells:
        raise ValueError(f"it has {length(element):,} values for {cells:,} cells")
    if is_array(element) and "categories" in element.attrs:  # anndata 0.7
        return _categorical(element, child(frame["__categories"], column), column)
    if not is_array(element) and "codes" in element:
        return _categorical(element["codes"], element["categories"], column)

    _require_written(element if is_array(element) else element["values"], every_chunk=False)
    codes, places = np.empty(cells, np.int32), dict[str, int]()
    for rows in blocks(cells, 8):
        part = Labels.of(values(element, rows), column)
        codes[rows] = np.array([*(places.setdefault(name, len(places)) for name in part.names), -1])[part.codes]
        require_few_labels(len(places), column)
    return Labels(codes, list(places))


def _categorical(stored: Any, categories: Any, column: str) -> Labels:
    require_few_labels(length(categories), column)
    _require_written(stored, every_chunk=False)
    codes, names = values(stored), values(categories)
    if codes.dtype.kind not in "iu" or (len(codes) and not -1 <= codes.min() <= codes.max() < len(names)):
        raise ValueError("its codes do not match its categories")
    return Labels.coded(codes.astype(np.int32) if codes.dtype.kind == "u" else codes, names, column)


def texts(element: Any, rows: slice) -> pd.Index:
    if not is_array(element) and "codes" in element:
        require_within(length(element["categories"]), length(element), "The number of cell names", "Write it again.")
        stored = values(element["categories"])[values(element["codes"], rows)]
    else:
        stored = values(element, rows)
    return pd.Index([as_text(name) for name in stored.tolist()])


def matrix(element: Any) -> Matrix:
    if is_array(element):
        vet = cache(lambda: _require_written(element, every_chunk=True))

        def read(rows: slice) -> NDArray[Any]:
            vet()
            return _read(element, rows)

        return Matrix(tuple(element.shape), element.dtype.kind in "fiu", read)
    if "column-order" in element.attrs:
        columns = [child(element, name) for name in column_names(element)]
        if not columns or not all(is_array(column) and "categories" not in column.attrs for column in columns):
            return Matrix((0, len(columns)), False, _unreadable)
        return Matrix(
            (length(columns[0]), len(columns)),
            all(column.dtype.kind in "fiu" for column in columns),
            lambda rows: np.column_stack([_read(column, rows) for column in columns]),
        )
    if "indptr" in element:
        shape = tuple(int(size) for size in element.attrs.get("shape", element.attrs.get("h5sparse_shape")))
        whole = cache(lambda: _sparse(element, shape))
        return Matrix(shape, element["data"].dtype.kind in "fiu", lambda rows: whole()[rows].toarray())
    return Matrix((), False, _unreadable)


def _unreadable(rows: slice) -> NDArray[Any]:
    raise ValueError("it is not a matrix of numbers")


def _sparse(element: Any, shape: tuple[int, ...]) -> Any:
    from scipy import sparse

    parts = [element[name] for name in ("data", "indices", "indptr")]
    if any(length(part) > math.prod(shape) + 1 for part in parts):
        raise ValueError("it holds more values than its shape allows")
    _require_written(parts[0], every_chunk=True)
    by_column = "csc" in attribute(element, "encoding-type") + attribute(element, "h5sparse_format")
    stored = (sparse.csc_array if by_column else sparse.csr_array)(tuple(map(values, parts)), shape=shape)
    stored.check_format(full_check=True)  # SciPy trusts the indices, and would write outside its arrays
    return stored.tocsr()
