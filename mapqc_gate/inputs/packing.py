"""A small h5ad with only what the gate reads."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np

from mapqc_gate.flags import Flags, Location
from mapqc_gate.inputs import embedding, reading
from mapqc_gate.inputs.reading import OpenData, RowsByRole
from mapqc_gate.inputs.samples import Annotation
from mapqc_gate.inputs.sources import Data, resolve
from mapqc_gate.inputs.validation import check_columns
from mapqc_gate.io.cells import Labels, Matrix, Sheet
from mapqc_gate.io.files import sha256_of, write_atomically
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
    findings, out = Findings(), Path(out)
    sources = resolve(data, flags, findings)
    if (source := sources.query) is None:
        raise InvalidInput(*findings)
    manifest = sources.manifest.path if sources.manifest else None
    inputs = (source.place, source.sheet, manifest, getattr(source.place, "filename", None))
    require_not_input(out, [place for place in inputs if isinstance(place, Path)])
    require_replaceable(out, is_packed, overwrite=overwrite)

    with reading.open_data(source, findings, sources.embedding_before) as opened:
        check_columns(opened, findings, required=["sample"])
        matrices = _matrices(opened, sources.embedding_before, findings)
        findings.raise_errors()
        columns = {opened.column(field): labels for field, labels in opened.labels.items()}
        if opened.sheet is not None:
            columns |= _from_sheet(opened, opened.sheet, findings)
        findings.raise_errors()
        names = [str(name) for name in opened.data.names(slice(0, opened.data.cells))]
        with write_atomically(out) as path:
            write_packed(path, names, columns, matrices)
    return Packed(out, sha256_of(out), len(names), tuple(columns), tuple(matrices))


def _matrices(opened: OpenData, before: str | None, findings: Findings) -> dict[str, Matrix]:
    data, matrices = opened.data, {}
    with findings.gathering("embedding"):
        if opened.embedding is not None and opened.matrix is not None:
            matrices[opened.embedding] = opened.matrix
            embedding.require_latent(opened.embedding, opened.matrix)
    with findings.gathering("embedding_before"):
        if before is not None:
            matrices[before] = embedding.find(data, before)
    for name, matrix in matrices.items():  # counts must not leave in a file that is meant to be shared
        with findings.gathering():
            embedding.require_no_genes(name, matrix.read(slice(0, min(data.cells, 500))))
    with suppress(InvalidInput):
        if (umap := embedding.umap_name(data)) is not None:
            matrices[umap] = embedding.find(data, umap)
    return matrices


def _from_sheet(opened: OpenData, sheet: Sheet, findings: Findings) -> dict[str, Labels]:
    """The sheet's columns by cell, so that the sheet, with whatever else it holds, need not be shared."""
    split = RowsByRole(slice(0, opened.data.cells), None)
    if "role" in opened.labels:
        split = reading.split_roles(opened, findings, need_query=False)
    codes, distinct = np.empty(opened.data.cells, np.intp), list[Annotation]()
    for rows, query_samples in (
        (split.query, frozenset[str]()),
        (split.reference, reading.sample_ids(opened, split.query)),
    ):
        if rows is not None:
            annotations = reading.read_annotations(opened, rows, findings, query_samples)
            codes[rows] = len(distinct) + annotations.codes
            distinct += annotations.distinct
    columns = {}
    for field in sorted(sheet.fields - {"sample"}):
        labels = Labels.of(np.array([each.label(field) for each in distinct], object), field)
        name = opened.column(field)
        taken = field not in opened.labels and name in map(opened.column, opened.labels)
        columns[f"{name}_from_sheet" if taken else name] = Labels(labels.codes[codes], labels.names)
    return columns
