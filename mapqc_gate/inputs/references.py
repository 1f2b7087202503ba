"""Loads a separate reference, once for any number of submissions."""

from __future__ import annotations

from dataclasses import dataclass

from mapqc_gate.inputs import pair, roles
from mapqc_gate.inputs.reference import read_reference
from mapqc_gate.inputs.request import Origin
from mapqc_gate.inputs.selection import Needs, Selection, select
from mapqc_gate.inputs.side import Side
from mapqc_gate.io.cells import Rows, Sheet
from mapqc_gate.io.opening import obtain, open_cells, stamp
from mapqc_gate.models import codes
from mapqc_gate.models.checks import CheckName
from mapqc_gate.models.findings import Finding, Findings, InvalidInput


@dataclass(frozen=True, eq=False)
class Loaded:
    side: Side | None
    findings: tuple[Finding, ...]
    embedding: str | None = None
    dimensions: int | None = None
    fields: frozenset[str] = frozenset()
    """Those that it has a column for."""


class ReferenceCache:
    """Keeps the latest reference file in memory for as long as its owner, a batch, lives."""

    def __init__(self) -> None:
        self._key: object = None
        self._loaded: Loaded | None = None

    def load(self, origin: Origin, needs: Needs, query_samples: frozenset[str]) -> Loaded:
        state = stamp(origin.where, origin.source.embedding)
        if state is None:  # an AnnData, which its owner may change
            return load(origin, needs, query_samples)
        sheet = origin.sheet and (stamp(origin.sheet, None), query_samples)
        key = (state, origin.source, origin.optional, needs, sheet)
        if self._loaded is None or key != self._key:
            self._loaded = None  # so that two references are never in memory at once
            self._key, self._loaded = key, load(origin, needs, query_samples)
        return self._loaded


def read_sheet(origin: Origin) -> Sheet | None:
    if origin.sheet is None:
        return None
    from mapqc_gate.io import tables

    return tables.read_sheet(origin.sheet, origin.source.columns)


def from_rows(selection: Selection, rows: Rows, needs: Needs, query_samples: frozenset[str]) -> Loaded:
    findings, side = Findings(), None
    with findings.gathering():
        side = read_reference(selection, rows, needs, findings, query_samples)
        if side is not None and needs.verdict:
            pair.check_piles(side, "reference", findings)
    fields = frozenset(field for field, _ in selection.source.columns if selection.has(field))
    width = selection.matrix.shape[1] if selection.matrix else None
    return Loaded(side, _of_reference(findings), selection.embedding, width, fields)


def load(origin: Origin, needs: Needs, query_samples: frozenset[str] = frozenset()) -> Loaded:
    findings, loaded = Findings(), Loaded(None, ())
    with findings.gathering(), open_cells(obtain(origin.where, origin.source.sha256), origin.source) as data:
        required = needs.fields(query=False)
        optional = [*origin.optional, *["dataset"] * (bool(origin.optional) and "dataset" not in required)]
        selection = select(data, origin.source, read_sheet(origin), findings, required=required, optional=optional)
        rows: Rows | None = slice(0, data.cells)
        if "role" in selection.labels:
            rows = roles.split(selection, findings, need_query=False).reference
        if rows is None:
            raise InvalidInput(codes.REFERENCE_MISSING("All its cells have the query label.", "Give the reference."))
        loaded = from_rows(selection, rows, needs, query_samples)
    # The reference is not the manifest's, so no key of the manifest is at fault.
    own = [found.model_copy(update={"message": f"Reference: {found.message}"}) for found in _of_reference(findings)]
    unkeyed = tuple(found.model_copy(update={"key": None}) for found in (*own, *loaded.findings))
    return Loaded(loaded.side, unkeyed, loaded.embedding, loaded.dimensions, loaded.fields)


def _of_reference(findings: Findings) -> tuple[Finding, ...]:
    return tuple(found.model_copy(update={"check": CheckName.REFERENCE}) for found in findings)
