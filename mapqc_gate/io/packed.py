"""Writes a small h5ad, a block at a time. The same cells always give the same bytes, and so the same checksum."""

import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mapqc_gate.io.cells import Labels, Matrix, blocks

_COMPRESSED = {"compression": "gzip", "fletcher32": True}


def write_packed(
    path: Path, names: Sequence[str], columns: Mapping[str, Labels], matrices: Mapping[str, Matrix]
) -> None:
    """A matrix named `X` is stored as X, and any other in obsm: as a data frame, if its columns have names."""
    with _create(path) as file:
        _mark(file, "anndata", "0.1.0")
        _frame(file, "obs", names, columns)
        x = matrices.get("X")
        _frame(file, "var", [] if x is None else x.columns or [str(i) for i in range(x.shape[1])], {})
        obsm = _mark(file.create_group("obsm"), "dict", "0.1.0")
        for key, matrix in matrices.items():
            if key != "X" and matrix.columns is not None:
                _named_matrix(obsm, key, matrix, matrix.columns, names)
            else:
                _matrix(file if key == "X" else obsm, key, matrix)


def is_packed(path: Path) -> bool:
    """Whether `write_packed` wrote this file. anndata adds other groups, and puts no checksum on an array."""

    def is_foreign(name: str, element: object) -> bool | None:
        unchecked = isinstance(element, h5py.Dataset) and element.size > 0 and not element.fletcher32
        return True if unchecked else None  # h5py goes on for as long as it gets None

    with h5py.File(path, "r") as file:
        return set(file) - {"X"} == {"obs", "var", "obsm"} and not file.visititems(is_foreign)


class _DeferringFile(io.FileIO):
    """Keeps a write error from HDF5, which cannot close a file after one and then crashes the process."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0


@contextmanager
def _create(path: Path) -> Iterator[Any]:
    with _DeferringFile(path, "w+") as stream:
        try:
            with h5py.File(stream, "w") as file:
                yield file
        finally:
            if stream.error:
                raise stream.error


def _mark(element: Any, kind: str, version: str = "0.2.0") -> Any:
    element.attrs.update({"encoding-type": kind, "encoding-version": version})
    return element


def _empty_frame(file: Any, key: str, index: Sequence[str], columns: Collection[str]) -> Any:
    frame = _mark(file.create_group(key), "dataframe")
    index_key = "_index"
    while index_key in columns:
        index_key += "_"
    frame.attrs.update({"_index": index_key, "column-order": np.array(list(columns), h5py.string_dtype())})
    _texts(frame, index_key, index)
    return frame


def _frame(file: Any, key: str, index: Sequence[str], columns: Mapping[str, Labels]) -> None:
    frame = _empty_frame(file, key, index, columns)
    for name, labels in columns.items():
        # Categories that no cell has are dropped: they can name donors who are not part of the data.
        counts = labels.counts()[:-1]
        used = sorted({label for label, count in zip(labels.names, counts, strict=True) if count})
        places = {label: place for place, label in enumerate(used)}
        codes = np.array([*(places.get(label, -1) for label in labels.names), -1], np.min_scalar_type(-len(used) - 1))
        column = _mark(frame.create_group(name), "categorical")
        column.attrs["ordered"] = False
        _texts(column, "categories", used)
        _mark(column.create_dataset("codes", data=codes[labels.codes], **_COMPRESSED), "array")


def _texts(group: Any, key: str, texts: Sequence[str]) -> None:
    """Of fixed length, since HDF5 compresses no other strings."""
    encoded = np.array([text.encode(errors="backslashreplace") for text in texts], bytes)
    stored = encoded.astype(h5py.string_dtype(length=encoded.itemsize))
    _mark(group.create_dataset(key, data=stored, **(_COMPRESSED if len(stored) else {})), "string-array")


def _named_matrix(group: Any, key: str, matrix: Matrix, columns: Sequence[str], index: Sequence[str]) -> None:
    names = [name.replace("/", "_") for name in columns]  # HDF5 would take it for a path
    frame = _empty_frame(group, key, index, names)
    cells, kind = matrix.shape[0], matrix.read(slice(0, 1)).dtype
    arrays = [
        _mark(frame.create_dataset(name, (cells,), kind, chunks=(min(cells, 2**16),), fletcher32=True), "array")
        for name in names
    ]
    for rows in blocks(*matrix.shape):
        for array, values in zip(arrays, matrix.read(rows).T, strict=True):
            array[rows] = values


def _matrix(group: Any, key: str, matrix: Matrix) -> None:
    """In the stored type, so that nothing is rounded. A checksum on each chunk shows any later damage."""
    cells, width = matrix.shape
    chunks = (min(cells, max(1, 2**16 // width)), width)
    kind = matrix.read(slice(0, 1)).dtype
    array = _mark(group.create_dataset(key, matrix.shape, kind, chunks=chunks, fletcher32=True), "array")
    for rows in blocks(cells, width):
        array[rows] = matrix.read(rows)
