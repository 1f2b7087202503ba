"""One way to open cells, wherever they are and whatever their format."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from mapqc_gate.io.anndata_cells import AnnDataCells, stored_cells
from mapqc_gate.io.cells import CellData, require_room
from mapqc_gate.io.download import fetch, public
from mapqc_gate.io.files import Format, identify, reading, require_checksum, sha256_of
from mapqc_gate.io.stores import files_in
from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, encodable, quoted
from mapqc_gate.models.manifest import Source

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True)
class Address:
    url: str
    allowed_hosts: tuple[str, ...] | None
    """None allows any."""


def name_of(where: AnnData | Path | Address) -> str | None:
    """What results call a path or an address; None for an AnnData."""
    if isinstance(where, Address):
        return encodable(public(where.url))
    return encodable(where.absolute().name) if isinstance(where, Path) else None


def obtain(where: AnnData | Path | Address, sha256: str | None) -> AnnData | Path:
    """A path or an AnnData as it is, and an address as a downloaded file. A pinned file is verified."""
    if isinstance(where, Address):
        if sha256 is None:
            message = f"The address {quoted(public(where.url))} comes without a checksum."
            fix = "Give it as `data` in a manifest or policy, with the `sha256` that `mapqc-gate pack` prints."
            raise InvalidInput(codes.ADDRESS_REFUSED(message, fix))
        return fetch(where.url, sha256, allowed_hosts=where.allowed_hosts)
    if sha256 is not None:
        if identify(where, where.name) is Format.ZARR_FOLDER:
            message = f"{quoted(where.name)} is a folder, which a checksum cannot pin."
            fix = "Pin the file that `mapqc-gate pack` writes from it."
            raise InvalidInput(codes.CHECKSUM_MISMATCH(message, fix, key="sha256"))
        with reading(quoted(where.name)):
            require_checksum(sha256_of(where), sha256, where.name)
    return where


@contextmanager
def open_cells(
    data: AnnData | Path, source: Source | None = None, *others: str | None, modality: str | None = None
) -> Iterator[CellData]:
    """Open a path or an AnnData. Of a table, only the columns that are named are read; without `source`, all.

    `others` name more embeddings to be read. `modality` is for a MuData file that has no `source` to name one.
    """
    with ExitStack() as stack:
        cells: CellData
        if isinstance(data, Path):
            name = PurePosixPath(source.data if source and source.data else data.absolute().name).name
            kind = identify(data, name)
            if kind in (Format.TEXT, Format.PARQUET):
                from mapqc_gate.io.tables import TableCells

                cells = TableCells(data, name, kind, source, others)
            else:
                cells = stored_cells(data, name, stack, source.modality if source else modality)
        else:
            cells = AnnDataCells(data)
        require_room(cells.cells)
        if not cells.cells:
            raise InvalidInput(codes.NO_CELLS("The data has no cells.", "Check the step that wrote it."))
        yield cells


def stamp(where: AnnData | Path | Address, embedding: str | None) -> object | None:
    """A value that changes whenever the data does; None where nothing would tell."""
    if not isinstance(where, Path):
        return where if isinstance(where, Address) else None
    parts = ("obs", "obsm", "mod", "X") if embedding in ("X", None) else ("obs", "obsm", "mod")
    try:
        files = [file.stat() for file in files_in(where, parts)] if where.is_dir() else [where.stat()]
    except (OSError, ValueError):
        return None
    return frozenset((file.st_dev, file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns) for file in files)
