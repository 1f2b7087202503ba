"""Which matrix is the embedding, and whether it can be one."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.io.cells import CellData, Matrix, require_room
from mapqc_gate.io.limits import MAX_DIMENSIONS
from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, all_quoted, counted, quoted, suggestion

_LAYOUT = r"umap|t[-_]?sne|draw_graph|phate|pacmap|spatial"
_WIDEST_X = 512  # a wider X holds genes; a wider embedding belongs in obsm
_NAME_IT = "Name the latent space that the mapping tool wrote with `embedding` (or --embedding)."
_SMALLEST_SPREAD = 1e-15  # below it, squared distances are zero in float32


def is_layout(name: str, dimensions: int) -> bool:
    by_name = re.match(rf"(x_)?({_LAYOUT})", name.lower()) or (dimensions == 3 and re.search(_LAYOUT, name.lower()))
    return dimensions < 3 or bool(by_name)


def umap_name(data: CellData) -> str | None:
    for name in data.embeddings:
        if name.lower() in ("x_umap", "umap") and (matrix := data.matrix(name)) and matrix.shape[1:] == (2,):
            return name
    return None


def looks_like_genes(values: NDArray[Any]) -> bool:
    """Counts are whole; normalised or scaled, most of a gene's values are still the one that stands for zero."""
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) < 20:
        return False
    lowest = values.min(axis=0)
    varying = values.max(axis=0) > lowest
    if not varying.any():
        return False
    at_lowest = (values == lowest)[:, varying].mean()
    counts = lowest.min() == 0 and (values == np.round(values)).all()
    return bool(counts or at_lowest > (0.5 if values.shape[1] <= 100 else 0.25))


def candidates(data: CellData) -> list[str]:
    """The matrices that could be a mapped embedding."""
    found = []
    for name in data.embeddings:
        with suppress(InvalidInput):
            matrix = find(data, name)
            require_latent(name, matrix)
            if name != "X" or not looks_like_genes(matrix.read(slice(0, min(data.cells, 500)))):
                found.append(name)
    return found


def only_candidate(data: CellData) -> str:
    found = candidates(data)
    if len(found) > 1:
        message = f"No embedding is named, and several could be meant: {all_quoted(found, 30)}."
        raise InvalidInput(codes.EMBEDDING_AMBIGUOUS(message, _NAME_IT))
    if not found:
        message = f"No embedding is named, and none of these can be one: {all_quoted(data.embeddings)}."
        raise InvalidInput(codes.EMBEDDING_MISSING(message, "Save the mapping tool's latent space with the data."))
    return found[0]


def find(data: CellData, name: str) -> Matrix:
    matrix = data.matrix(name)
    if matrix is None:
        others = [other for other in data.embeddings if other != name]
        fix = f"{suggestion(name, others)}The data's matrices are: {all_quoted(others, 30)}."
        raise InvalidInput(codes.EMBEDDING_MISSING(f"The embedding {quoted(name)} is not in the data.", fix))
    if not matrix.numeric or len(matrix.shape) != 2 or matrix.shape[1] < 1:
        raise _unsuitable(name, "is not a matrix of numbers")
    if matrix.shape[0] != data.cells:
        message = f"The embedding {quoted(name)} has {matrix.shape[0]:,} rows for {data.cells:,} cells."
        raise InvalidInput(codes.FILE_DAMAGED(message, "Write the file again."))
    if matrix.shape[1] > MAX_DIMENSIONS:
        raise _unsuitable(name, f"has {matrix.shape[1]:,} columns, like a gene matrix; the limit is {MAX_DIMENSIONS:,}")
    require_room(*matrix.shape)
    return matrix


def require_latent(name: str, matrix: Matrix) -> None:
    """What the name and the shape can tell, before any value is read."""
    width = matrix.shape[1]
    if is_layout(name, width):
        problem = f"is a layout for plots, such as a UMAP or t-SNE ({counted(width, 'dimension')})"
        raise _unsuitable(name, f"{problem}, which does not keep distances")
    if name == "X" and width > _WIDEST_X:
        raise _unsuitable(name, f"has {width:,} columns, like a gene matrix (an embedding this wide belongs in obsm)")


def require_informative(name: str, side: str, values: NDArray[np.float32]) -> None:
    some = values[:: max(1, len(values) // 500)]
    if len(values) > 1 and all(np.ptp(part, axis=0).max() < _SMALLEST_SPREAD for part in (some, values)):
        raise _unsuitable(name, f"is constant: every {side} cell lies on one point")
    require_no_genes(name, some)


def require_no_genes(name: str, some: NDArray[Any]) -> None:
    if looks_like_genes(some):
        raise _unsuitable(name, "looks like a gene matrix: its values are counts, or mostly zeros")


def _unsuitable(name: str, problem: str) -> InvalidInput:
    return InvalidInput(codes.EMBEDDING_UNSUITABLE(f"The embedding {quoted(name)} {problem}.", _NAME_IT))
