"""Opens h5ad and zarr files safely: reading them cannot reach another file, run code, hang or exhaust memory."""

import io
import json
import math
import os
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.io.cells import require_within
from mapqc_gate.io.formats import Format, UnknownCodecError, Unreadable, identify, reading, wrong_format
from mapqc_gate.io.limits import MAX_CHUNK_BYTES, MAX_LABEL_LENGTH, MAX_NESTING, MAX_ZARR_CHUNKS
from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, quoted

Element: TypeAlias = Any
"""A group or an array of h5py or zarr. The two libraries share an interface, but no type."""

_GROUP_FILES = (".zgroup", "zarr.json")
_ARRAY_FILES = (".zarray", "zarr.json")
_ROOT_FILES = (".zgroup", ".zattrs", ".zarray", "zarr.json")
_CODEC_KEYS = ("filters", "compressor", "codecs")
_MAX_METADATA_BYTES = 2**26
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
    if is_zarr(array):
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


def is_zarr(array: Element) -> bool:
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
