"""The arrays of h5ad and zarr files. Reading them cannot reach another file, run code, hang or exhaust memory.

Nor does a lost chunk pass for data. zarr does not store a chunk that holds only its fill value, usually zero, and keeps
no record of that. So a chunk that was lost in copying reads as zeros too. Only the values around it tell the two apart.
"""

import io
import json
import math
import os
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib import import_module
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.io.cells import MAX_LABEL_LENGTH, blocks, require_within
from mapqc_gate.io.files import Format, UnknownCodecError, Unreadable, identify, reading, wrong_format
from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, quoted

Element: TypeAlias = Any
"""A group or an array of h5py or zarr. The two libraries share an interface, but no type."""

MAX_NESTING = 20  # of groups
MAX_CHUNK_BYTES = 4 * 1024**3  # of one chunk or one column of a stored array, uncompressed
MAX_ZARR_CHUNKS = 200_000  # of one array
_GROUP_FILES = (".zgroup", "zarr.json")
_ARRAY_FILES = (".zarray", "zarr.json")
_ROOT_FILES = (".zgroup", ".zattrs", ".zarray", "zarr.json")
_CODEC_KEYS = ("filters", "compressor", "codecs")
_MAX_METADATA_BYTES = 2**26
_SHORTEST_RUN = 10  # cells with one label; shorter runs are common in a column whose cells are in no order
_HEAP_SIGNATURE = b"GCOL\x01"
_HEAP_HEADER_BYTES = 16  # of a heap and of each entry in it; the second half is the size


@contextmanager
def open_store(
    path: str | PathLike[str], parts: Collection[str] | None = None, name: str | None = None
) -> Iterator[Element]:
    """The root h5py or zarr group. Raises `InvalidInput` if the file is neither, or is unsafe.

    `parts` are the top-level entries that the caller will read, such as `X`; only those are vetted. By default, all.
    """
    path = Path(path)
    name = name or path.name
    kind = identify(path, name)
    with ExitStack() as stack:
        with reading(quoted(name)):
            if kind is Format.HDF5:
                import h5py

                root = stack.enter_context(h5py.File(stack.enter_context(_HeapCheckedFile(path)), "r"))
                _vet_hdf5(root, parts, name, set(), 0)
            elif kind in (Format.ZARR_FOLDER, Format.ZARR_ZIP):
                import zarr
                from zarr.storage import LocalStore, ZipStore

                store: LocalStore | ZipStore
                if kind is Format.ZARR_ZIP:
                    inner = _vet_zip(path, parts, name)
                    store = ZipStore(path, mode="r")
                else:
                    _vet_folder(path, parts, name)
                    inner, store = "", LocalStore(path, read_only=True)
                # Consolidated metadata could describe arrays otherwise than the files that were vetted.
                root = zarr.open_group(store, mode="r", path=inner, use_consolidated=False)
                stack.callback(store.close)
            elif kind is Format.XLSX:
                fix = 'Save it as "CSV UTF-8". Only a sample sheet may be a workbook.'
                raise wrong_format(name, "a workbook", fix)
            else:
                raise wrong_format(name, "a table, not an AnnData file", "Give an h5ad, h5mu or zarr file.")
        yield root


def is_array(element: Element) -> bool:
    return hasattr(element, "dtype")


def is_stored(value: object) -> bool:
    """Whether it is part of an open file, rather than in memory."""
    return type(value).__module__.partition(".")[0] in ("h5py", "zarr")


def child(group: Element, name: str) -> Element:
    """An entry whose name came from the file, and so might point outside the part that was vetted."""
    if {"", ".", ".."} & set(name.replace("\\", "/").split("/")):
        raise ValueError("an entry has a path for a name")
    return group[name]


def require_readable(array: Element) -> None:
    """Refuse an array that cannot be unpacked, or that would take too much memory or time even to read in part."""
    if array.dtype.itemsize > 4 * MAX_LABEL_LENGTH:
        problem = f"has room for more than the limit of {MAX_LABEL_LENGTH:,} characters in each value"
        raise Unreadable(codes.TOO_LARGE, problem, "Load the data with anndata and write it to a new file.")
    chunk_bytes = math.prod(array.chunks or ()) * array.dtype.itemsize
    require_within(chunk_bytes, MAX_CHUNK_BYTES, "The size in bytes of a stored chunk", "Write it with smaller chunks.")
    if _is_zarr(array):
        what = "The number of chunks in an array"
        require_within(array.nchunks, MAX_ZARR_CHUNKS, what, "Write it with larger chunks.")
    else:
        _load_filters(array)


def read_rows(array: Element, rows: slice = slice(None)) -> NDArray[Any]:
    """Rows of a stored array, in this machine's byte order."""
    require_readable(array)
    row_bytes = math.prod(array.shape[1:]) * array.dtype.itemsize
    size = len(range(array.shape[0])[rows]) * row_bytes
    require_within(size, MAX_CHUNK_BYTES, "The size in bytes of a stored column", "Give a subset of the cells.")
    values = np.asarray(array[rows])
    return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))


def _load_filters(dataset: Element) -> None:
    """h5py brings gzip and LZF. hdf5plugin adds zstd, Blosc, LZ4 and others, and is loaded only for them."""
    from h5py.h5z import filter_avail

    settings = dataset.id.get_create_plist()
    for place in range(settings.get_nfilters()):
        number = settings.get_filter(place)[0]
        if not filter_avail(number):
            import_module("hdf5plugin")
        if not filter_avail(number):
            raise UnknownCodecError(f"HDF5 filter {number} is not available")


def _is_zarr(array: Element) -> bool:
    return hasattr(array, "nchunks")


def _unsafe(name: str, entry: str, what: str) -> InvalidInput:
    message = f"In {quoted(name)}, {quoted(entry)} {what}."
    return InvalidInput(codes.FILE_UNSAFE(message, "Load the data with anndata and write it to a new file."))


def _vet_hdf5(group: Element, parts: Collection[str] | None, name: str, seen: set[object], depth: int) -> None:
    import h5py

    for key in group:
        if parts is not None and key not in parts:
            continue
        # A soft link is refused too, since its path may run through an external one.
        if not isinstance(group.get(key, getlink=True), h5py.HardLink):
            raise _unsafe(name, key, "is a link, which could lead to another file")
        entry = group[key]
        if isinstance(entry, h5py.Dataset) and (entry.external or entry.is_virtual):
            raise _unsafe(name, key, "keeps its values in another file")
        if isinstance(entry, h5py.Group) and entry.id not in seen:
            if depth >= MAX_NESTING:
                raise _unsafe(name, key, f"is nested more than {MAX_NESTING} deep")
            seen.add(entry.id)
            _vet_hdf5(entry, None, name, seen, depth + 1)


def files_in(folder: Path, parts: Collection[str] | None) -> Iterator[os.DirEntry[str]]:
    """Every entry under those parts of a zarr folder, without following links."""
    with os.scandir(folder) as entries:
        waiting = [entry for entry in entries if parts is None or entry.name in (*parts, *_ROOT_FILES)]
    while waiting:
        entry = waiting.pop()
        if entry.is_dir(follow_symlinks=False):
            with os.scandir(entry) as entries:
                waiting.extend(entries)
        else:
            yield entry


def _vet_folder(folder: Path, parts: Collection[str] | None, name: str) -> None:
    if not any((folder / marker).exists() for marker in _GROUP_FILES):
        raise wrong_format(name, "a folder, but not a zarr store", "Give the data file itself.")
    for entry in files_in(folder, parts):
        if not entry.is_file(follow_symlinks=False):
            raise _unsafe(name, entry.name, "is a link or a device, which could lead to another file")
        if entry.name in _ARRAY_FILES:
            with Path(entry).open("rb") as file:
                _vet_codecs(file, Path(entry).parent.name, name)


def _vet_zip(path: Path, parts: Collection[str] | None, name: str) -> str:
    """Returns the store's folder in the archive, since zipping a folder puts everything one level down."""
    with zipfile.ZipFile(path) as archive:
        members = [(PurePosixPath(member.filename), member) for member in archive.infolist()]
        groups = [place.parent.parts for place, _ in members if place.name in _GROUP_FILES]
        if not groups:
            raise wrong_format(name, "a zip archive without a zarr store", "Unpack it, and give the file inside.")
        root = min(groups, key=len)
        for place, member in members:
            top = place.parts[len(root)] if len(place.parts) > len(root) else ""
            if parts is not None and top not in (*parts, *_ROOT_FILES):
                continue
            if place.name in _ROOT_FILES and member.file_size > _MAX_METADATA_BYTES:
                raise ValueError("its metadata is too large")
            if place.name in _ARRAY_FILES:
                with archive.open(member) as file:
                    _vet_codecs(file, place.parent.name, name)
    return "/".join(root)


def _vet_codecs(file: IO[bytes], entry: str, name: str) -> None:
    metadata = json.loads(file.read(_MAX_METADATA_BYTES))
    if "pickle" in json.dumps([metadata.get(key) for key in _CODEC_KEYS]).lower():
        raise _unsafe(name, entry, "holds pickled objects, which can run code when read")


class _HeapCheckedFile(io.FileIO):
    """A file for h5py to read through, which stops the one kind of damage that makes HDF5 loop for ever.

    HDF5 keeps strings in heaps, and walks a heap by the sizes of its entries. Where an unfinished copy has left zeros,
    it meets a size of zero and never moves on. No signal can stop it, so each heap is walked here first.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._sound: set[int] = set()

    def readinto(self, buffer: Any) -> int:
        start, view, filled = self.tell(), memoryview(buffer).cast("B"), 0
        while filled < len(view) and (count := super().readinto(view[filled:])):  # one read stops at 2 GB
            filled += count
        is_heap = filled >= _HEAP_HEADER_BYTES and view[: len(_HEAP_SIGNATURE)] == _HEAP_SIGNATURE
        if is_heap and start not in self._sound:
            size = int.from_bytes(view[8:_HEAP_HEADER_BYTES], "little")
            if start + size > os.fstat(self.fileno()).st_size or not self._can_be_walked(start, size):
                raise OSError("a block of its text is damaged")
            self._sound.add(start)
            self.seek(start + filled)
        return filled

    def _can_be_walked(self, start: int, size: int) -> bool:
        self.seek(start)
        words = np.frombuffer(self.read(size), "<u8", size // 8).astype(np.uint64).data
        place, last = 2, len(words) - 2
        while place <= last:
            if not words[place] & 0xFFFF:  # entry 0 is the free space, which runs to the end
                return words[place + 1] == size - 8 * place
            place += 2 + (words[place + 1] + 7) // 8
        return place <= len(words)


def require_all_chunks(array: Element) -> None:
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
    if not _is_zarr(array):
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
    if _is_zarr(array):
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
    fill = array.fill_value if _is_zarr(array) else array.fillvalue
    return 0 if fill is None else fill


def _perhaps_lost(array: Element, evidence: str = "") -> Exception:
    if not _is_zarr(array):
        return ValueError("some of its values were never written")
    problem = f"lacks chunks.{evidence} Either they were lost, or zarr left them out because they held only zeros"
    return Unreadable(codes.FILE_DAMAGED, problem, "Copy the whole store again. If it is whole, write it as h5ad.")
