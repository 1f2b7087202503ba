"""Reads the cells of each side. Whatever cannot be read is reported, and the rest is read all the same."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.data.mapping import Cells
from mapqc_gate.flags import FLAGS
from mapqc_gate.inputs import copies, covariates, dimensions, embedding
from mapqc_gate.inputs.dimensions import Names
from mapqc_gate.inputs.embedding import Coordinates
from mapqc_gate.inputs.expression import ExpressionSource
from mapqc_gate.inputs.labels import (
    labels_in_use,
    meaning,
    meanings,
    understood,
    understood_cell_types,
    with_counts,
    written_cell_types,
)
from mapqc_gate.inputs.lookalikes import is_query_like
from mapqc_gate.inputs.samples import (
    Annotation,
    CellAnnotations,
    RawSample,
    Role,
    annotate,
    count_of,
    gather_samples,
    sample_table,
    unify_spellings,
)
from mapqc_gate.inputs.sheets import SHEET_FIELDS, SheetUse, fill_from_sheet
from mapqc_gate.inputs.sources import LocatedSource, Sources
from mapqc_gate.io.cells import MAX_COVARIATES, CellData, Labels, Matrix, Rows, Sheet, require_within
from mapqc_gate.io.files import sha256_of
from mapqc_gate.io.opening import obtain, open_cells
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Code, Findings, InvalidInput, all_quoted, counted, listed, quoted, suggestion
from mapqc_gate.models.manifest import Columns, Source

if TYPE_CHECKING:
    from anndata import AnnData

CONDITION_NAMES = r"(.*[ _.])?(condition|disease|diagnosis)([ _.](status|state|ontology_term_id))?"
_MOST_OTHER_COLUMNS = 3
_MOST_LEFT_OUT = 0.1  # a larger share of defective reference cells means that the wrong thing was named


@dataclass(frozen=True, eq=False)
class OpenData:
    """An open file or AnnData, with those of its named parts that were found."""

    source: LocatedSource
    local: AnnData | Path
    """The file on this machine, or the AnnData."""
    data: CellData
    labels: Mapping[str, Labels]
    """By field, such as `sample`."""
    covariates: Mapping[str, Labels]
    """By column."""
    absent: Collection[str]
    """The fields whose named column is not in the data."""
    sheet: Sheet | None
    sheet_sha256: str | None
    embedding: str | None
    matrix: Matrix | None

    @property
    def fields(self) -> frozenset[str]:
        """Those that the data or its sheet has a column for."""
        from_sheet = self.sheet.fields & set(SHEET_FIELDS) if self.sheet else ()
        return frozenset({*self.labels, *from_sheet})

    def column(self, field: str) -> str:
        return column_name(self.source.declared, field)


class RowsByRole(NamedTuple):
    """Either is None if it has no cells."""

    query: Rows | None
    reference: Rows | None


@dataclass(frozen=True, eq=False)
class RawCells:
    """One side in memory, as far as it could be read, and not yet validated."""

    role: Role
    declared: Source
    case: tuple[str, ...] | None
    """The case labels, if they were declared."""
    fields: frozenset[str]
    """Those that it has a column for."""
    rows: Rows
    """Where its cells are in the data."""
    samples: Sequence[RawSample]
    sample: NDArray[np.int32]
    """Each cell's place in `samples`."""
    left_out: Sequence[Annotation]
    """Those of a reference's cells that are no controls."""
    cell_type: pd.Categorical | None
    written_cell_type: pd.Categorical | None
    """With its placeholders and spellings, for the checksum."""
    covariates: Mapping[str, pd.Categorical]
    sheet_use: SheetUse | None
    sheet_sha256: str | None
    embedding: str | None
    dimensions: int | None
    dimension_names: Names
    coordinates: Coordinates | None
    for_verdict: bool

    @property
    def annotations(self) -> list[Annotation]:
        return [each for sample in self.samples for each in sample.annotations]

    @cached_property
    def cells(self) -> Cells | None:
        """None unless every cell has coordinates."""
        if self.coordinates is None or self.coordinates.damaged is not None:
            return None
        table = sample_table(self.samples, self.declared.control, self.role)
        return Cells(self.coordinates.values, self.sample, table, self.cell_type, covariates=self.covariates)

    @cached_property
    def fingerprint(self) -> copies.Fingerprint | None:
        """Only a verdict needs one, and it would slow plain scores by a quarter."""
        if self.cells is None or not self.for_verdict:
            return None
        return copies.fingerprint(replace(self.cells, cell_type=self.written_cell_type))

    @cached_property
    def positions(self) -> copies.Positions | None:
        """On a grid of its own, as a reference needs them for each of its queries."""
        if self.cells is None or self.fingerprint is None:
            return None
        hashes = self.fingerprint.hashes
        return copies.Positions.of(self.cells, hashes, copies.Grid.fitting(self.cells.embedding, hashes))


def column_name(declared: Source, field: str) -> str:
    return getattr(declared.columns, field) or field


@contextmanager
def open_data(source: LocatedSource, findings: Findings, before: str | None = None) -> Iterator[OpenData]:
    """Raises `InvalidInput` if the data cannot be opened at all. `before` names a second embedding to be read."""
    with open_labels(source, findings, before) as opened:
        yield with_embedding(opened, source, findings, before)


@contextmanager
def open_labels(source: LocatedSource, findings: Findings, *others: str | None) -> Iterator[OpenData]:
    """`open_data`, short of finding the embedding. `others` name those that may be read beside the source's own."""
    declared = source.declared
    fix = "Name only those that could pass for the disease."
    require_within(len(declared.columns.covariates), MAX_COVARIATES, "The number of covariates", fix)
    local = obtain(source.place, declared.sha256)
    with open_cells(local, declared, *others) as data:
        sheet, sheet_sha256 = None, None
        if source.sheet is not None:
            with findings.gathering("sample_sheet"):
                sheet, sheet_sha256 = _read_sheet(source.sheet, declared)

        labels, absent = {}, []
        for field, column in declared.columns.by_field.items():
            if column is not None:
                with findings.gathering(f"columns.{field}"):
                    if (found := data.labels(column)) is None:
                        absent.append(field)
                    else:
                        labels[field] = found
        in_data = {}
        for column in declared.columns.covariates:
            with findings.gathering("columns.covariates"):
                if (found := data.labels(column)) is not None:
                    in_data[column] = found
        yield OpenData(source, local, data, labels, in_data, absent, sheet, sheet_sha256, None, None)


def with_embedding(opened: OpenData, source: LocatedSource, findings: Findings, before: str | None) -> OpenData:
    """The open data with the embedding that `source` names, or else the only one that could be meant."""
    name, matrix = source.declared.embedding, None
    with findings.gathering("embedding"):
        if name is None:
            name = embedding.only_candidate(opened.data, before)
            message = f"No embedding is named, and {quoted(name)} is the only one that could be meant."
            findings.append(codes.EMBEDDING_CHOSEN(message, "Check that it is the mapped one, and name it."))
        matrix = embedding.find(opened.data, name)
    return replace(opened, source=source, embedding=name, matrix=matrix)


def _read_sheet(path: Path, declared: Source) -> tuple[Sheet, str]:
    """With its checksum."""
    from mapqc_gate.io.tables import read_sheet

    sheet, sha256 = read_sheet(path, declared.columns), sha256_of(path)
    if declared.sample_sheet_sha256 not in (None, sha256):
        message = (
            f"The sheet {quoted(path.name)} has the checksum {sha256}, not the pinned {declared.sample_sheet_sha256}."
        )
        fix = "Get the sheet that was pinned or, if it was changed on purpose, update `sample_sheet_sha256`."
        raise InvalidInput(codes.CHECKSUM_MISMATCH(message, fix, key="sample_sheet_sha256"))
    return sheet, sha256


def split_roles(opened: OpenData, findings: Findings, *, need_query: bool) -> RowsByRole:
    """The rows of a joint file. Every label but the query's means reference."""
    role, label, column = opened.labels["role"], opened.source.declared.query_label, quoted(opened.column("role"))
    declared = meanings([] if label is None else [label])
    names = [*(understood(name, "role", declared) for name in role.names), None]
    used = [(name, count) for name, count in zip(names, role.counts().tolist(), strict=True) if count]
    if unlabelled := sum(count for name, count in used if name is None):
        message = f"The role column {column} is empty or a placeholder for {counted(unlabelled, 'cell')}."
        raise InvalidInput(codes.LABELS_MISSING(message, "Mark every cell as query or reference.", key="columns.role"))

    present = meanings(name for name, _ in used if name)
    if label is None or (need_query and meaning(label) not in present):
        problem = "No query label is given for" if label is None else f"No cell has the label {quoted(label)} in"
        message = f"{problem} the role column {column}. Its labels are: {with_counts(used)}."
        nearest = suggestion(label or "query", [name for name in names if name])
        fix = f"{nearest}Give the query cells' label with {FLAGS['query_label'].setting}."
        raise InvalidInput(codes.QUERY_NOT_FOUND(message, fix, key="query_label"))

    if len(others := sorted(present - declared)) > 1:
        if doubtful := [name for name, _ in used if name and meaning(name) in others and is_query_like(name, label)]:
            message = (
                f"In the role column {column}, {all_quoted(doubtful)} would count as reference, but looks like a query."
            )
            fix = f"Give these cells the label {quoted(label)}, or remove them."
            raise InvalidInput(codes.ROLE_UNCLEAR(message, fix, key="columns.role"))
        message = f"All of these labels in the role column {column} count as reference: {all_quoted(others)}."
        findings.append(codes.REFERENCE_ROLES(message, "Remove the cells of any other query.", key="columns.role"))
    is_query = np.array([name is not None and meaning(name) == meaning(label) for name in names]).take(role.codes)
    query, reference = _as_rows(is_query), _as_rows(~is_query)
    return RowsByRole(query if count_of(query) else None, reference if count_of(reference) else None)


def sample_ids(opened: OpenData, rows: Rows | None) -> frozenset[str]:
    """The meanings of the ids on these rows, if a sheet was read, which could mistake them for the other side's."""
    if rows is None or opened.sheet is None or "sample" not in opened.labels:
        return frozenset()
    return meanings(labels_in_use(opened.labels["sample"][rows]))


def read_annotations(
    opened: OpenData, rows: Rows, findings: Findings, query_samples: Collection[str] = ()
) -> tuple[CellAnnotations, SheetUse | None]:
    """As they are spelt in the data and, where that has none, in the sheet."""
    declared = meanings(opened.source.declared.control) | meanings(opened.source.case)
    annotations = annotate(opened.labels, rows, declared)
    use = None
    if opened.sheet is not None:
        use = fill_from_sheet(annotations.distinct, opened.sheet, declared, findings, query_samples)
        annotations = replace(annotations, distinct=[filled for filled, _ in use.matches])
    in_data = {name: labels[rows] for name, labels in opened.covariates.items()}
    by_cell = covariates.by_cell(opened.source.declared.columns.covariates, in_data, use, annotations.codes, findings)
    return replace(annotations, covariates=by_cell), use


def _unified(annotations: CellAnnotations, reference: RawCells | None, findings: Findings) -> CellAnnotations:
    known_datasets = {sample.dataset for sample in reference.samples} if reference else set()
    unified = unify_spellings(annotations.distinct, known_datasets)
    for field in ("sample", "donor"):
        pairs = zip(annotations.distinct, unified, strict=True)
        _report_spellings(field, [(written.label(field), read.label(field)) for written, read in pairs], findings)
    return replace(annotations, distinct=unified)


def _report_spellings(
    field: str, written_and_read: Iterable[tuple[str | None, str | None]], findings: Findings
) -> None:
    changed = {
        f"{quoted(written)} as {quoted(read)}"
        for written, read in written_and_read
        if written and read and written != read
    }
    if changed:
        message = f"Spellings of a {field.replace('_', ' ')} were read as one: {listed(sorted(changed), 8)}."
        fix = "If they are not the same, give them names that differ by more than case, spaces or leading zeros."
        findings.append(codes.SPELLINGS_MERGED(message, fix, key=f"columns.{field}"))


def match_dimensions(opened: OpenData, reference: RawCells | None, findings: Findings) -> OpenData:
    """The query's data, with the columns of its embedding in the reference's order."""
    if opened.matrix is not None and reference is not None and reference.dimensions is not None:
        with findings.gathering("embedding"):
            matrix = dimensions.matched(opened.matrix, reference.dimensions, reference.dimension_names, findings)
            return replace(opened, matrix=matrix)
    return opened


def read_query(
    opened: OpenData, rows: Rows, reference: RawCells | None, findings: Findings, *, for_verdict: bool
) -> RawCells:
    """Every cell is kept, since leaving one out could hide a fault."""
    annotations, sheet_use = read_annotations(opened, rows, findings)
    annotations = _unified(annotations, reference, findings)
    coordinates = None
    with findings.gathering("embedding"):
        if (matrix := _latent_matrix(opened, for_verdict)) is not None:
            if reference and reference.coordinates and reference.dimensions == matrix.shape[1]:
                offset = reference.coordinates.offset
                coordinates = embedding.read_coordinates(matrix, rows, offset, zeros_are_missing=for_verdict)
            else:
                coordinates = embedding.read_centered(matrix, rows, zeros_are_missing=for_verdict)
    known_types = () if reference is None or reference.cell_type is None else reference.cell_type.categories
    return _raw_cells(
        "query", opened, rows, annotations, coordinates, findings, sheet_use, for_verdict, known_types=known_types
    )


def read_reference(
    opened: OpenData, rows: Rows, query_samples: Collection[str], findings: Findings, *, for_verdict: bool
) -> RawCells:
    """Cells that cannot serve as a baseline are left out, before their coordinates take up memory."""
    annotations, sheet_use = read_annotations(opened, rows, findings, query_samples)
    annotations, left_out = _unified(annotations, None, findings), []
    if for_verdict or opened.source.declared.control:
        is_case = _cases(opened, annotations.distinct, findings)
        if left_out := list(compress(annotations.distinct, is_case)):
            rows, annotations = _without(annotations.by_cell(is_case), rows, annotations)
    for field in ("sample", "dataset"):
        with findings.gathering(f"columns.{field}"):
            rows, annotations = _without(_unlabelled(opened, field, annotations, findings), rows, annotations)

    coordinates = None
    with findings.gathering("embedding"):
        if (matrix := _latent_matrix(opened, for_verdict)) is not None:
            coordinates = embedding.read_centered(matrix, rows, zeros_are_missing=for_verdict)
            if (damaged := coordinates.damaged) is not None:
                coordinates = None  # frees them before the sound rows are read again
                name = quoted(opened.embedding or "")
                defect = f"coordinates in {name} that are missing (NaN or all zero), infinite or too large"
                fix = "Name an embedding that holds both the reference and the mapped query."
                _report_left_out(damaged, defect, codes.COORDINATES_DAMAGED, fix, findings)
                rows, annotations = _without(damaged, rows, annotations)
                coordinates = embedding.read_centered(matrix, rows, zeros_are_missing=False)
    return _raw_cells(
        "reference", opened, rows, annotations, coordinates, findings, sheet_use, for_verdict, left_out=left_out
    )


def _latent_matrix(opened: OpenData, for_verdict: bool) -> Matrix | None:
    if for_verdict and opened.embedding is not None and opened.matrix is not None:
        embedding.require_latent(opened.embedding, opened.matrix)
    return opened.matrix


def _raw_cells(
    role: Role,
    opened: OpenData,
    rows: Rows,
    annotations: CellAnnotations,
    coordinates: Coordinates | None,
    findings: Findings,
    sheet_use: SheetUse | None,
    for_verdict: bool,
    *,
    left_out: Sequence[Annotation] = (),
    known_types: Iterable[str] = (),
) -> RawCells:
    samples, sample = gather_samples(annotations, role)
    written = None
    if "cell_type" in opened.labels:
        with findings.gathering("columns.cell_type"):
            written = written_cell_types(opened.labels["cell_type"][rows], opened.column("cell_type"))
    cell_type = understood_cell_types(written, known_types)
    if written is not None and cell_type is not None:
        read = {meaning(name): name for name in cell_type.categories}
        _report_spellings("cell_type", [(name, read.get(meaning(name))) for name in written.categories], findings)
    return RawCells(
        role=role,
        declared=opened.source.declared,
        case=opened.source.case,
        fields=opened.fields,
        rows=rows,
        samples=samples,
        sample=sample,
        left_out=left_out,
        cell_type=cell_type,
        written_cell_type=written,
        covariates=annotations.covariates,
        sheet_use=sheet_use,
        sheet_sha256=opened.sheet_sha256,
        embedding=opened.embedding,
        dimensions=opened.matrix.shape[1] if opened.matrix else None,
        dimension_names=opened.matrix.columns if opened.matrix else None,
        coordinates=coordinates,
        for_verdict=for_verdict,
    )


def _cases(opened: OpenData, annotations: Sequence[Annotation], findings: Findings) -> list[bool]:
    """Which of a reference's annotations to leave out. Cells without a condition go with the rest of their sample."""
    control = opened.source.declared.control
    controls = meanings(control)
    is_case = [each.condition is not None and meaning(each.condition) not in controls for each in annotations]
    case_samples = {(each.dataset, each.sample) for each in compress(annotations, is_case)}
    is_case = [
        case or (each.condition is None and (each.dataset, each.sample) in case_samples)
        for each, case in zip(annotations, is_case, strict=True)
    ]
    if not (cases := list(compress(annotations, is_case))):
        return is_case
    labels = with_counts((each.condition, each.cells) for each in cases)
    fix = f"If any of these labels means control, add it to {FLAGS['control'].setting}."
    if all(is_case):
        message = f"No reference cell has a control label (given: {all_quoted(control)}). Its conditions are: {labels}."
        findings.append(codes.REFERENCE_TOO_SMALL(message, fix, key="control"))
        return [False] * len(annotations)
    cells = counted(sum(each.cells for each in cases), "reference cell")
    message = f"Left out: {cells} whose condition is not a control label: {labels}."
    findings.append(codes.REFERENCE_CASES_LEFT_OUT(message, fix, key="control"))
    return is_case


def _unlabelled(
    opened: OpenData, field: str, annotations: CellAnnotations, findings: Findings
) -> NDArray[np.bool_] | None:
    """Which reference cells to leave out for having no label in a column."""
    lacks_label = [each.label(field) is None for each in annotations.distinct]
    if field not in opened.fields or not any(lacks_label):
        return None
    lacking = annotations.by_cell(lacks_label)
    fix = "Name a column that the reference has too, or add it before joining the two."
    _report_left_out(lacking, f"no {field} in {quoted(opened.column(field))}", codes.LABELS_MISSING, fix, findings)
    return lacking


def _report_left_out(left_out: NDArray[np.bool_], defect: str, error: Code, fix: str, findings: Findings) -> None:
    """A warning for a few cells. For many, raises `error` with its `fix`."""
    count = int(left_out.sum())
    message = f"{count:,} of {counted(len(left_out), 'reference cell')} have {defect}."
    if count > _MOST_LEFT_OUT * len(left_out):
        raise InvalidInput(error(message, fix))
    findings.append(codes.REFERENCE_CELLS_LEFT_OUT(f"{message} They are left out.", "Repair or remove them."))


def _without(
    left_out: NDArray[np.bool_] | None, rows: Rows, annotations: CellAnnotations
) -> tuple[Rows, CellAnnotations]:
    if left_out is None:
        return rows, annotations
    kept = _as_rows(~left_out)
    if isinstance(rows, slice) and isinstance(kept, slice):
        return slice(rows.start + kept.start, rows.start + kept.stop), annotations.of_cells(~left_out)
    return row_numbers(rows)[kept], annotations.of_cells(~left_out)


def _as_rows(mask: NDArray[np.bool_]) -> Rows:
    start, count = int(mask.argmax()), int(np.count_nonzero(mask))
    return slice(start, start + count) if mask[start : start + count].all() else np.flatnonzero(mask)


def row_numbers(rows: Rows) -> NDArray[np.intp]:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def read_names(data: CellData, rows: Rows) -> pd.Index:
    if isinstance(rows, slice):
        return data.names(rows)
    return data.names(slice(int(rows[0]), int(rows[-1]) + 1)).take(rows - rows[0])


def locate_expression(opened: OpenData, rows: Rows, sources: Sources) -> ExpressionSource:
    """Where the expression of the query's `rows` would be read from."""
    return ExpressionSource(
        data=opened.local,
        rows=row_numbers(rows),
        names=read_names(opened.data, rows),
        x_is_embedding=opened.embedding == "X",
        modality=opened.source.declared.modality,
        other=sources.expression,
        layer=sources.layer,
    )


def read_other_conditions(opened: OpenData, rows: Rows) -> dict[str, list[str]]:
    """The labels on these rows in the first few other columns that are named like a condition."""
    declared, others = opened.source.declared, {}
    named = set(declared.columns.by_field.values())
    columns = [
        name for name in opened.data.columns if name not in named and re.fullmatch(CONDITION_NAMES, name[:200], re.I)
    ]
    for column in columns[:_MOST_OTHER_COLUMNS]:
        with suppress(InvalidInput):
            labels = opened.data.labels(column)
            if labels is None:  # of a table, only the named columns were read
                with open_cells(
                    opened.local, declared.model_copy(update={"columns": Columns(condition=column)})
                ) as data:
                    labels = data.labels(column)
            if labels is not None:
                others[column] = labels_in_use(labels[rows])
    return others


def read_umap(data: CellData, rows: Rows) -> NDArray[np.float32] | None:
    """A layout is only for plots, so one that is damaged or lacks these rows is passed over."""
    with suppress(InvalidInput):
        if (name := embedding.umap_name(data)) is not None:
            layout = embedding.as_float32(embedding.find(data, name), rows)
            if np.isfinite(layout).all() and layout.any():
                return layout
    return None


def read_some_rows(opened: OpenData, rows: Rows, reference: RawCells) -> NDArray[np.float32] | None:
    """The sound coordinates of some 200 evenly spaced rows, if they can be compared with the reference's."""
    if opened.matrix is None or reference.coordinates is None or opened.matrix.shape[1] != reference.dimensions:
        return None
    some = row_numbers(rows)[:: max(1, count_of(rows) // 200)]
    found = embedding.read_coordinates(opened.matrix, some, reference.coordinates.offset, zeros_are_missing=True)
    return found.values if found.damaged is None else found.values[~found.damaged]
