"""A small h5ad with only what the gate reads."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.flags import Flags, Location
from mapqc_gate.inputs import before, dimensions, embedding, reading
from mapqc_gate.inputs.embedding import PACKED_BEFORE
from mapqc_gate.inputs.reading import OpenData, RowsByRole
from mapqc_gate.inputs.samples import Annotation, Role
from mapqc_gate.inputs.sheets import SHEET_FIELDS, check_sheet
from mapqc_gate.inputs.sources import Data, Sources, resolve
from mapqc_gate.inputs.validation import check_columns
from mapqc_gate.io.cells import Labels, Matrix, Rows, Sheet, blocks, covariate_field
from mapqc_gate.io.files import sha256_of
from mapqc_gate.io.packed import is_packed, write_packed
from mapqc_gate.io.writing import require_not_input, require_replaceable, write_atomically
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, InvalidInput, quoted


@dataclass(frozen=True)
class Packed:
    path: Path
    sha256: str
    """What a manifest or a policy pins it by."""
    cells: int
    columns: tuple[str, ...]
    embeddings: tuple[str, ...]
    before_note: str
    """Which embedding from before the mapping the file holds, or why it holds none."""


def pack(
    data: Data,
    out: Location,
    *,
    only: Role | None = None,
    expression: Data | None = None,
    layer: str | None = None,
    overwrite: bool = False,
    **flags: Unpack[Flags],
) -> Packed:
    """Write the cell names, the named columns and embeddings, and any UMAP of a query, reference or manifest.

    A query that names no embedding from before the mapping gets a PCA of its expression, which itself stays behind.
    Of a joint file, `only` writes the "reference" or the "query" alone.
    Names stay as they are, so the same flags or manifest read the new file. Bad input raises `InvalidInput`.
    An `out` that is no packed file raises `FileExistsError`, unless `overwrite` is set.
    """
    if only not in (None, "query", "reference"):
        raise ValueError(f'`only` must be "query" or "reference", not {only!r}.')
    if flags.get("reference_embedding") is not None:
        raise TypeError("`pack` takes one embedding. Pack each side with `only` and its own `embedding`.")
    findings, out = Findings(), Path(out)
    sources = resolve(data, flags, findings, expression=expression, layer=layer)
    if (source := sources.query) is None:
        raise InvalidInput(*findings)
    manifest = sources.manifest.path if sources.manifest else None
    places = (source.place, sources.expression)
    backing_files = [getattr(place, "filename", None) for place in places]  # of a backed AnnData
    inputs = (*places, *backing_files, source.sheet, manifest)
    require_not_input(out, [place for place in inputs if isinstance(place, Path)])
    require_replaceable(out, is_packed, overwrite=overwrite)

    with reading.open_data(source, findings, sources.embedding_before) as opened:
        check_columns(opened, findings, required=["sample", "role"] if only else ["sample"])
        matrices = _matrices(opened, None if only == "reference" else sources.embedding_before, findings)
        findings.raise_errors()
        columns = {opened.column(field): labels for field, labels in opened.labels.items()}
        columns |= opened.covariates
        if opened.sheet is not None:
            columns |= _from_sheet(opened, opened.sheet, findings)
        findings.raise_errors()
        note = "none, as this is the reference."
        if only != "reference":
            earlier, note = _before(opened, sources, findings)
            matrices |= earlier
        matrices = {key: _with_telling_names(matrix) for key, matrix in matrices.items()}
        rows = slice(0, opened.data.cells) if only is None else _rows_of(only, opened, findings)
        if only is not None:
            columns = {name: labels[rows] for name, labels in columns.items()}
            matrices = {key: _some_rows(matrix, reading.row_numbers(rows)) for key, matrix in matrices.items()}
        names = [str(name) for name in reading.read_names(opened.data, rows)]
        with write_atomically(out) as path:
            write_packed(path, names, columns, matrices)
    return Packed(out, sha256_of(out), len(names), tuple(columns), tuple(matrices), note)


def _rows_of(side: Role, opened: OpenData, findings: Findings) -> Rows:
    split = reading.split_roles(opened, findings, need_query=True)
    rows = split.query if side == "query" else split.reference
    if rows is None:
        raise InvalidInput(codes.REFERENCE_MISSING("Every cell has the query label.", "Give a joint file."))
    return rows


def _some_rows(matrix: Matrix, rows: NDArray[np.intp]) -> Matrix:
    def read(wanted: slice) -> NDArray[np.generic]:
        parts = []
        for block in blocks(*matrix.shape):  # the rows may lie far apart
            start, stop = np.searchsorted(rows[wanted], (block.start, block.stop))
            if len(inside := rows[wanted][start:stop]):
                parts.append(matrix.read(slice(int(inside[0]), int(inside[-1]) + 1))[inside - inside[0]])
        return np.concatenate(parts)

    return replace(matrix, shape=(len(rows), matrix.shape[1]), read=read, array=None)


def _with_telling_names(matrix: Matrix) -> Matrix:
    """Column names are kept where the other side's coordinates could not be matched without them."""
    names = matrix.columns
    usable = names is not None and len(set(names) - {""}) == len(names)
    return matrix if usable and not dimensions.are_in_numbered_order(names) else replace(matrix, columns=None)


def _matrices(opened: OpenData, named_before: str | None, findings: Findings) -> dict[str, Matrix]:
    data, matrices = opened.data, {}
    with findings.gathering("embedding"):
        if opened.embedding is not None and opened.matrix is not None:
            matrices[opened.embedding] = opened.matrix
            embedding.require_latent(opened.embedding, opened.matrix)
    with findings.gathering("embedding_before"):
        if named_before is not None:
            matrices[named_before] = embedding.find(data, named_before)
    for name, matrix in matrices.items():  # counts must not leave in a file that is meant to be shared
        with findings.gathering():
            embedding.require_no_genes(name, matrix.read(slice(0, min(data.cells, 500))))
    with suppress(InvalidInput):
        if (umap := embedding.umap_name(data)) is not None:
            matrices[umap] = embedding.find(data, umap)
    return matrices


def _before(opened: OpenData, sources: Sources, findings: Findings) -> tuple[dict[str, Matrix], str]:
    """The embedding from before the mapping, if one must be added, and a note on what was done."""
    if sources.embedding_before is not None:
        return {}, f"{quoted(sources.embedding_before)}, as named."
    everything = reading.locate_expression(opened, slice(0, opened.data.cells), sources)
    if before.uses_packed(opened.data, everything):
        return {PACKED_BEFORE: embedding.find(opened.data, PACKED_BEFORE)}, f"{quoted(PACKED_BEFORE)}, as stored."
    # An atlas has no use for one, and a PCA of its counts could take hours.
    declared = opened.source.declared
    is_query = sources.manifest is not None or bool(declared.control) or declared.query_label is not None
    if not is_query and not everything.asked_for:
        return {}, "none, as this is taken for a reference. For a query, add --control to have one derived from counts."

    try:
        rows = _rows_of("query", opened, findings) if "role" in opened.labels else slice(0, opened.data.cells)
        derived = before.derive(reading.locate_expression(opened, rows, sources))
    except InvalidInput as error:
        if everything.asked_for:
            raise
        return {}, f"none. {error.findings[0].message} {error.findings[0].fix}"
    values = np.zeros((opened.data.cells, derived.values.shape[1]), np.float32)  # a joint file's reference rows stay 0
    values[rows] = derived.values
    matrix = Matrix(values.shape, numeric=True, read=lambda block: values[block])
    return {PACKED_BEFORE: matrix}, f"{quoted(PACKED_BEFORE)}, a PCA of the expression in {derived.derived_from}."


def _from_sheet(opened: OpenData, sheet: Sheet, findings: Findings) -> dict[str, Labels]:
    """The sheet's columns by cell, so that the sheet, with whatever else it holds, need not be shared."""
    split = RowsByRole(slice(0, opened.data.cells), None)
    if "role" in opened.labels:
        split = reading.split_roles(opened, findings, need_query=False)
    cell_codes, distinct = np.empty(opened.data.cells, np.intp), list[Annotation]()
    named = opened.source.declared.columns.covariates
    covariates = {name: np.empty(opened.data.cells, object) for name in named if covariate_field(name) in sheet.fields}
    uses = []
    for rows, query_samples in (
        (split.query, frozenset[str]()),
        (split.reference, reading.sample_ids(opened, split.query)),
    ):
        if rows is not None:
            annotations, use = reading.read_annotations(opened, rows, findings, query_samples)
            cell_codes[rows] = len(distinct) + annotations.codes
            distinct += annotations.distinct
            for name, values in covariates.items():
                values[rows] = np.asarray(annotations.covariates[name], object)
            if use is not None:
                uses.append(use)
    check_sheet(uses, findings)
    columns = {name: Labels.of(values, name) for name, values in covariates.items()}
    for field in sorted(sheet.fields.intersection(SHEET_FIELDS)):
        labels = Labels.of(np.array([each.label(field) for each in distinct], object), field)
        name = opened.column(field)
        taken = field not in opened.labels and name in map(opened.column, opened.labels)
        columns[f"{name}_from_sheet" if taken else name] = Labels(labels.codes[cell_codes], labels.names)
    return columns
