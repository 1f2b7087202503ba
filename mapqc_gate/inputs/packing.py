"""A small h5ad with only what the gate reads."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np

from mapqc_gate.flags import Flags, Location
from mapqc_gate.inputs import embedding, references, request, roles
from mapqc_gate.inputs.groups import Group, group_cells
from mapqc_gate.inputs.prepare import Data
from mapqc_gate.inputs.selection import Selection, select
from mapqc_gate.inputs.sheet import fill
from mapqc_gate.io.cells import CellData, Labels, Matrix, Rows, Sheet
from mapqc_gate.io.files import sha256_of, write_atomically
from mapqc_gate.io.opening import obtain, open_cells
from mapqc_gate.io.ownership import require_not_input, require_replaceable
from mapqc_gate.io.packed import is_packed, write_packed
from mapqc_gate.models.findings import Findings, InvalidInput


@dataclass(frozen=True)
class Packed:
    path: Path
    sha256: str
    """What a manifest or a policy pins it by."""
    cells: int
    columns: tuple[str, ...]
    embeddings: tuple[str, ...]


def pack(data: Data, out: Location, *, overwrite: bool = False, **flags: Unpack[Flags]) -> Packed:
    """Write the cell names, the named columns and embeddings, and any UMAP of a query, reference or manifest.

    Names stay as they are, so the same flags or manifest read the new file. Bad input raises `InvalidInput`.
    An `out` that is no packed file raises `FileExistsError`, unless `overwrite` is set.
    """
    asked, findings, out = request.Request(request.checked_flags(flags)), Findings(), Path(out)
    request.take_query(asked, request.as_place(data, "data"), None, findings)
    if (origin := asked.query) is None:
        raise InvalidInput(*findings)
    places = (origin.where, origin.sheet, asked.manifest_path, getattr(origin.where, "filename", None))
    require_not_input(out, [place for place in places if isinstance(place, Path)])
    require_replaceable(out, is_packed, overwrite=overwrite)

    with open_cells(obtain(origin.where, origin.source.sha256), origin.source, asked.embedding_before) as cells:
        selection = select(cells, origin.source, references.read_sheet(origin), findings, required=["sample"])
        matrices = _matrices(cells, selection, asked.embedding_before, findings)
        findings.raise_errors()
        columns = {selection.column(field): labels for field, labels in selection.labels.items()}
        if selection.sheet is not None:
            columns |= _from_sheet(cells, selection, selection.sheet, findings)
        findings.raise_errors()
        with write_atomically(out) as path:
            write_packed(path, [str(name) for name in cells.names(slice(0, cells.cells))], columns, matrices)
        return Packed(out, sha256_of(out), cells.cells, tuple(columns), tuple(matrices))


def _matrices(cells: CellData, selection: Selection, before: str | None, findings: Findings) -> dict[str, Matrix]:
    matrices = {}
    with findings.gathering("embedding"):
        if selection.embedding is not None and selection.matrix is not None:
            matrices[selection.embedding] = selection.matrix
            embedding.require_latent(selection.embedding, selection.matrix)
    with findings.gathering("embedding_before"):
        if before is not None:
            matrices[before] = embedding.find(cells, before)
    for name, matrix in matrices.items():  # counts must not leave in a file that is meant to be shared
        with findings.gathering():
            embedding.require_no_genes(name, matrix.read(slice(0, min(cells.cells, 500))))
    with suppress(InvalidInput):
        if (umap := embedding.umap_name(cells)) is not None:
            matrices[umap] = embedding.find(cells, umap)
    return matrices


def _from_sheet(cells: CellData, selection: Selection, sheet: Sheet, findings: Findings) -> dict[str, Labels]:
    """The sheet's columns by cell, so that the sheet, with whatever else it holds, need not be shared."""
    sides: list[tuple[Rows | None, frozenset[str]]] = [(slice(0, cells.cells), frozenset())]
    if "role" in selection.labels:
        split = roles.split(selection, findings, need_query=False)
        sides = [(split.query, frozenset()), (split.reference, roles.query_samples(cells, selection.source))]
    codes, groups = np.empty(cells.cells, np.intp), list[Group]()
    for rows, query_samples in sides:
        if rows is not None:
            grouping = group_cells(selection.labels, rows)
            fill(grouping.groups, sheet, findings, query_samples)
            places = np.zeros(grouping.size, np.intp)
            places[[group.code for group in grouping.groups]] = len(groups) + np.arange(len(grouping.groups))
            codes[rows] = places[grouping.codes]
            groups += grouping.groups
    columns = {}
    for field in sorted(sheet.fields - {"sample"}):
        by_group = Labels.of(np.array([getattr(group, field) for group in groups], object), field)
        name = selection.column(field)
        taken = field not in selection.labels and name in map(selection.column, selection.labels)
        columns[f"{name}_from_sheet" if taken else name] = Labels(by_group.codes[codes], by_group.names)
    return columns
