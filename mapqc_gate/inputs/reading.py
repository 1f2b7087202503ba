"""Reads and checks both sides of a mapping, going on after each problem to find the rest."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mapqc_gate.inputs import coordinates, embedding, pair, references, roles
from mapqc_gate.inputs.query import read_before, read_query
from mapqc_gate.inputs.request import Origin, Request
from mapqc_gate.inputs.selection import Needs, Selection, select, setting
from mapqc_gate.inputs.side import Side
from mapqc_gate.io.cells import CellData, Rows
from mapqc_gate.io.opening import obtain, open_cells
from mapqc_gate.mapping import MappedQuery
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, InvalidInput


@dataclass(eq=False)
class Reading:
    """As far as it got."""

    data: Any = None
    """The query's file or AnnData."""
    embedding: str | None = None
    query: Side | None = None
    reference: references.Loaded | None = None
    mapping: MappedQuery | None = None


def read_mapping(
    request: Request, needs: Needs, findings: Findings, cache: references.ReferenceCache | None = None
) -> Reading:
    reading, data, origin = Reading(), None, request.query
    with ExitStack() as stack:
        if origin is not None:
            with findings.gathering("data"):
                reading.data = obtain(origin.where, origin.source.sha256)
                data = stack.enter_context(open_cells(reading.data, origin.source, request.embedding_before))
        query_samples = _sample_ids(data, origin)
        if request.reference is not None:
            # The policy's own sheet describes no query, and no submission may change how it is read.
            shared_sheet = request.reference.optional and origin is not None and request.reference.sheet == origin.sheet
            load = references.load if cache is None else cache.load
            reading.reference = load(request.reference, needs, query_samples if shared_sheet else frozenset())
            findings.extend(reading.reference.findings)
        if origin is not None and data is not None:
            with findings.gathering("data"):
                _read_query(data, origin, request, needs, reading, findings, query_samples)
    return reading


def _sample_ids(data: CellData | None, origin: Origin | None) -> frozenset[str]:
    """The query's, which a sample sheet must not mistake for reference samples of the same id."""
    if data is not None and origin is not None and origin.sheet is not None and origin.source.columns.sample:
        with suppress(InvalidInput):  # reported when the query is read
            return roles.query_samples(data, origin.source)
    return frozenset()


def _read_query(
    data: CellData,
    origin: Origin,
    request: Request,
    needs: Needs,
    reading: Reading,
    findings: Findings,
    query_samples: frozenset[str],
) -> None:
    selection = _select(data, origin, request, needs, reading, findings)
    reading.embedding = selection.embedding
    rows, own_reference = _split(selection, findings)
    joint = reading.reference is None
    if joint and own_reference is not None:
        reading.reference = references.from_rows(selection, own_reference, needs, query_samples)
        findings.extend(reading.reference.findings)
    elif joint and (rows is not None or origin.source.columns.role is None):
        fix = f"Give one with --reference or --policy. For a joint file, set {setting('columns.role')}."
        findings.append(codes.REFERENCE_MISSING("There is no reference to judge the query against.", fix))
    if rows is None:
        return

    loaded = reading.reference or references.Loaded(None, ())
    reference, matrix = loaded.side, selection.matrix
    reading.query = query = read_query(selection, rows, reference, needs, findings)
    if matrix is not None and loaded.dimensions is not None:
        pair.check_dimensions(matrix.shape[1], loaded.dimensions, findings)
    if query is None:
        return
    before = None
    if request.embedding_before is not None:
        with findings.gathering("embedding_before"):
            before = read_before(data, request.embedding_before, query)
    if needs.verdict:
        pair.check_piles(query, "query", findings)
    if reference is None or matrix is None or matrix.shape[1] != loaded.dimensions:
        return
    if needs.verdict:
        pair.check_copies(query, reference, findings)
        pair.check_breakdown(query.cells, reference.cells, findings)
        pair.check_datasets(query.cells, reference.cells, needs.exclude_same_dataset, findings)
        pair.check_control_labels(origin.source.control, (query.cells, reference.cells), findings)
        if not joint and own_reference is not None:
            pair.check_same_space(selection.embedding or "", matrix, own_reference, reference, findings)
    if not findings.errors:
        mapping = MappedQuery(reference.cells, query.cells, _names(data, rows), before)
        reading.mapping = _with_umap(mapping, data, reference, query) if joint and needs.verdict else mapping


def _select(
    data: CellData, origin: Origin, request: Request, needs: Needs, reading: Reading, findings: Findings
) -> Selection:
    sheet, required, optional = None, needs.fields(query=True), set[str]()
    if request.reference is not None and request.reference.optional and reading.reference is not None:
        optional = {"donor", "cell_type", "role"} & reading.reference.fields
    with findings.gathering("sample_sheet"):
        sheet = references.read_sheet(origin)
    if origin.sheet is not None and sheet is None:  # what the sheet would have given is not missing as well
        required, optional = ["sample"], optional | {"dataset", "condition", "donor"}
    selection = select(data, origin.source, sheet, findings, required=required, optional=optional)
    if "role" in optional and "role" not in selection.labels:
        columns = selection.source.columns.model_copy(update={"role": None})
        return replace(selection, source=selection.source.model_copy(update={"columns": columns}))
    return selection


def _split(selection: Selection, findings: Findings) -> tuple[Rows | None, Rows | None]:
    """The query's rows and the others. Both are None if there is no telling them apart."""
    if selection.source.columns.role is None:
        return slice(0, selection.cells), None
    if "role" in selection.labels:
        with findings.gathering():
            found = roles.split(selection, findings, need_query=True)
            return found.query, found.reference
    return None, None


def _names(data: CellData, rows: Rows) -> Any:
    if isinstance(rows, slice):
        return data.names(rows)
    return data.names(slice(int(rows[0]), int(rows[-1]) + 1)).take(rows - rows[0])


def _with_umap(mapping: MappedQuery, data: CellData, reference: Side, query: Side) -> MappedQuery:
    """A layout is only for plots, so one that is damaged or lacks a side is passed over."""
    with suppress(InvalidInput):
        if (name := embedding.umap_name(data)) is not None:
            matrix = embedding.find(data, name)
            layouts = [coordinates.cast(matrix, side.rows) for side in (reference, query)]
            if all(np.isfinite(layout).all() and layout.any() for layout in layouts):
                reference_cells = replace(mapping.reference, umap=layouts[0])
                return replace(mapping, reference=reference_cells, query=replace(mapping.query, umap=layouts[1]))
    return mapping
