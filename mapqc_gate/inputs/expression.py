"""The expression that goes with a prepared query."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mapqc_gate.expression import Expression
from mapqc_gate.io.expression import matching_rows, read_expression
from mapqc_gate.io.opening import Address
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Finding, InvalidInput, Severity

if TYPE_CHECKING:
    from mapqc_gate.inputs.prepare import Prepared


def query_expression(prepared: Prepared, other: object = None, layer: str | None = None) -> Expression | Finding:
    """From the query's own data or from `other`, a `Path` or an AnnData. A finding says why there is none."""
    assert prepared.mapping is not None
    names, modality = prepared.mapping.names, prepared.provenance.query.modality
    if isinstance(other, Address):
        return codes.EXPRESSION_UNREADABLE("Expression is not fetched from an address.", "Give the path of a copy.")
    try:
        if other is None:
            rows = np.arange(len(names)) if prepared.query_rows is None else prepared.query_rows
            in_x = prepared.provenance.query.embedding == "X"
            return read_expression(prepared.query_data, rows, layer, x_is_embedding=in_x, modality=modality)
        return read_expression(other, matching_rows(other, names, modality), layer, modality=modality)
    except InvalidInput as error:
        found = error.findings[0]
    # The verdict does not rest on expression, so no fault in it is an error. Its absence is one if it was asked for.
    asked = other is not None or layer is not None
    if found.severity is Severity.ERROR or (found.severity is Severity.INFO and asked):
        return codes.EXPRESSION_UNREADABLE(found.message, found.fix)
    return found
