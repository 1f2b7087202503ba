"""Opens h5ad and zarr so that reading them can neither reach another file nor run code."""

import json
import os
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import IO, Any

from mapqc_gate.io.formats import Format, identify, reading, wrong_format
from mapqc_gate.io.hdf5_file import HeapCheckedFile
from mapqc_gate.io.limits import MAX_NESTING
from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, quoted

_GROUP_FILES = (".zgroup", "zarr.json")
_ARRAY_FILES = (".zarray", "zarr.json")
_ROOT_FILES = (".zgroup", ".zattrs", ".zarray", "zarr.json")
_CODEC_KEYS = ("filters", "compressor", "codecs")
_MAX_METADATA_BYTES = 2**26


@contextmanager
def open_store(
    path: str | PathLike[str], parts: Collection[str] | None = None, name: str | None = None
) -> Iterator[Any]:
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

                root = stack.enter_context(h5py.File(stack.enter_context(HeapCheckedFile(path)), "r"))
                _vet_hdf5(root, parts, name, set(), 0)
            elif kind in (Format.ZARR_FOLDER, Format.ZARR_ZIP):
                import zarr
                from zarr.storage import LocalStore, ZipStore

                zipped = kind is Format.ZARR_ZIP
                inner = (_vet_zip if zipped else _vet_folder)(path, parts, name)
                store = ZipStore(path, mode="r") if zipped else LocalStore(path, read_only=True)
                # Consolidated metadata could describe arrays otherwise than the files that were vetted.
                root = zarr.open_group(store, mode="r", path=inner, use_consolidated=False)
                stack.callback(store.close)
            else:
                raise wrong_format(name, "a table, not an AnnData file", "Give an h5ad or zarr file.")
        yield root


def _unsafe(name: str, entry: str, what: str) -> InvalidInput:
    message = f"In {quoted(name)}, {quoted(entry)} {what}."
    return InvalidInput(codes.FILE_UNSAFE(message, "Load the data with anndata and write it to a new file."))


def _vet_hdf5(group: Any, parts: Collection[str] | None, name: str, seen: set[Any], depth: int) -> None:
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


def _vet_folder(folder: Path, parts: Collection[str] | None, name: str) -> str:
    if not any((folder / marker).exists() for marker in _GROUP_FILES):
        raise wrong_format(name, "a folder, but not a zarr store", "Give the data file itself.")
    for entry in files_in(folder, parts):
        if not entry.is_file(follow_symlinks=False):
            raise _unsafe(name, entry.name, "is a link or a device, which could lead to another file")
        if entry.name in _ARRAY_FILES:
            with Path(entry).open("rb") as file:
                _vet_codecs(file, Path(entry).parent.name, name)
    return ""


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
