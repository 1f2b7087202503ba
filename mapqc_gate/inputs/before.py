"""The query's own embedding from before the mapping: named, derived from its expression, or stored by `pack`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.data.expression import principal_components
from mapqc_gate.inputs import embedding
from mapqc_gate.inputs.embedding import PACKED_BEFORE
from mapqc_gate.inputs.expression import ExpressionSource
from mapqc_gate.io.cells import CellData, Rows
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, InvalidInput, counted, quoted

_COPY_CORRELATION = 0.9999  # below 1, so that a copy is still known after rounding to half precision
_NAME_ANOTHER = (
    "Name the PCA that you made of the query alone, such as X_pca. Or name none, and have one derived from the counts "
    "with --expression or --layer, or by `mapqc-gate pack`."
)


@dataclass(frozen=True, eq=False)
class Before:
    values: NDArray[np.float32]
    """A row a query cell."""
    key: str | None = None
    """Its name in the data, if it was read from there."""
    derived_from: str | None = None
    """Otherwise, the expression that it is a PCA of, in words."""


def read_or_derive(
    data: CellData, rows: Rows, named: str | None, expression: ExpressionSource, findings: Findings
) -> Before | None:
    """The named one; else a PCA of the expression, if that was asked for; else the one in a packed file.

    Raises `InvalidInput`.
    """
    if named is not None:
        if expression.asked_for:
            message = f"{quoted(named)} is named as the earlier embedding, so none is derived from the expression."
            findings.append(codes.BEFORE_NOT_DERIVED(message, "To have one derived, name no `embedding_before`."))
        return read(data, rows, named)
    if uses_packed(data, expression):
        before = read(data, rows, PACKED_BEFORE)
        message = f"The embedding from before the mapping is {quoted(PACKED_BEFORE)}, the PCA that `pack` stored."
        findings.append(codes.BEFORE_PACKED(message, "To use another, name it with --embedding-before."))
        return before
    if expression.asked_for:
        before = derive(expression)
        message = f"The embedding from before the mapping is a PCA of the query's expression in {before.derived_from}."
        findings.append(codes.BEFORE_DERIVED(message, "To use your own, name it with --embedding-before."))
        return before
    return None


def uses_packed(data: CellData, expression: ExpressionSource) -> bool:
    """A packed file has no layers, and must still be read by the flags of its source, `--layer` among them."""
    return PACKED_BEFORE in data.embeddings and (not expression.asked_for or expression.is_absent)


def read(data: CellData, rows: Rows, key: str) -> Before:
    """Raises `InvalidInput` for an embedding that could not show what any mapping erased."""
    matrix = embedding.find(data, key)
    if embedding.is_layout(key, matrix.shape[1]):
        raise _unsuitable(key, "is a layout for plots, such as a UMAP or t-SNE, which does not keep distances")
    coordinates = embedding.read_centered(matrix, rows, zeros_are_missing=True)
    values = coordinates.values
    if coordinates.damaged is not None:
        cells = f"{int(coordinates.damaged.sum()):,} of {counted(len(values), 'query cell')}"
        raise _unsuitable(key, f"is missing (NaN or all zero), infinite or too large for {cells}")
    if embedding.is_constant(values):
        raise _unsuitable(key, "is constant: every query cell lies on one point")
    return Before(values, key=key)


def require_no_copy(before: Before, mapped: NDArray[np.float32] | None) -> None:
    """`mapped` is the query's mapped embedding, if it could be read."""
    if before.key is not None and mapped is not None and _is_copy(before.values, mapped):
        problem = "is the mapped embedding or a copy of it, so it cannot show what the mapping erased"
        raise _unsuitable(before.key, problem)


def _unsuitable(key: str, problem: str) -> InvalidInput:
    message = f"The embedding from before the mapping, {quoted(key)}, {problem}."
    return InvalidInput(codes.BEFORE_UNSUITABLE(message, _NAME_ANOTHER))


def derive(source: ExpressionSource) -> Before:
    """Raises `InvalidInput`, with one error that says why the expression gives none."""
    lead = "No embedding from before the mapping could be derived."
    try:
        expression = source.read()
        values = principal_components(expression)
    except InvalidInput as error:
        cause = error.findings[0]
        raise InvalidInput(codes.BEFORE_UNDERIVABLE(f"{lead} {cause.message}", cause.fix)) from error
    if embedding.is_constant(values):
        message = f"{lead} No gene varies among the query's cells in {expression.source}."
        raise InvalidInput(codes.BEFORE_UNDERIVABLE(message, "Give the query's counts, with all of their genes."))
    return Before(values, derived_from=expression.source)


def _is_copy(before: NDArray[np.float32], mapped: NDArray[np.float32]) -> bool:
    """Whether each dimension is the same dimension of `mapped`, however shifted or scaled."""
    if before.shape != mapped.shape:
        return False
    for first, second in zip(before.T, mapped.T, strict=True):
        first_varies, second_varies = first.min() < first.max(), second.min() < second.max()
        if first_varies != second_varies:
            return False
        if first_varies and abs(np.corrcoef(first, second)[0, 1]) < _COPY_CORRELATION:
            return False
    return True
