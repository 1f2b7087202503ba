"""Finds the query's expression, reads it in tiles, and tells counts from log-normalised values."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata.abc import CSCDataset, CSRDataset
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from mapqc_gate.data.expression import Expression, Tile
from mapqc_gate.io import stores
from mapqc_gate.io.anndata_cells import AnyMatrix, Frame, StoredAnnData, checked_indptr, row_names, x_of
from mapqc_gate.io.cells import MAX_LABELS, Labels, require_within
from mapqc_gate.io.files import Format, identify, reading
from mapqc_gate.io.opening import name_of, open_cells
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Finding, InvalidInput, all_quoted, counted, quoted, suggestion

if TYPE_CHECKING:
    from anndata import AnnData

VALUES_A_TILE = 1 << 21
_MOST_FOR_WHOLE_CHUNKS = 1 << 25
_SYMBOL_COLUMNS = ("feature_name", "gene_symbols", "gene_symbol", "gene_name", "gene_names", "symbol", "Symbol")
_TRIED = ("raw", "counts", "X")  # those most likely to hold every gene come first
_LARGEST_LOG = 20  # log2 of a million, so no log-normalised value is larger
_GIVE = "Give the query's counts or log-normalised values with --expression FILE, or name them with --layer."


def matching_rows(data: AnnData | Path, names: pd.Index, modality: str | None = None) -> NDArray[np.intp]:
    """The row of each query cell in another file."""
    with open_cells(data, modality=modality) as cells:
        theirs = cells.names(slice(None)).astype(str)
    ours = names.astype(str)
    if theirs.equals(ours):
        return np.arange(len(ours))
    if len(missing := ours[~ours.isin(theirs)]):
        message = (
            f"The expression lacks {len(missing):,} of the query's {counted(len(ours), 'cell')}, such as "
            f"{quoted(missing[0])}. Its own names are like {quoted(theirs[0])}."
        )
        raise InvalidInput(codes.EXPRESSION_UNMATCHED(message, "Give a file with every query cell, named alike."))
    rows = np.flatnonzero(theirs.isin(ours))
    for side, found in (("query", ours), ("expression", theirs[rows])):
        if found.has_duplicates:
            message = f"Cell names repeat in the {side}, such as {quoted(found[found.duplicated()][0])}."
            fix = "Make the names unique in both files, or give exactly the query's cells, in its order."
            raise InvalidInput(codes.EXPRESSION_UNMATCHED(message, fix))
    return rows[theirs[rows].get_indexer(ours)]


def read_expression(
    data: AnnData | Path,
    rows: NDArray[np.intp],
    layer: str | None = None,
    *,
    x_is_embedding: bool = False,
    modality: str | None = None,
) -> Expression:
    """From `rows` of a path or an AnnData; without a `layer`, from the first usable one. Raises `InvalidInput`."""
    if isinstance(data, Path) and _is_table(data):
        message = f"{quoted(data.name)} is a table, and expression is read only from h5ad and zarr."
        raise InvalidInput(codes.EXPRESSION_ABSENT(message, _GIVE))
    holder = _holder(data)
    known = matrix_names(data, x_is_embedding=x_is_embedding, modality=modality)
    if layer is not None and layer not in known:
        message = f"There is no expression named {quoted(layer)} in {holder}. Found: {all_quoted(known)}."
        raise InvalidInput(codes.EXPRESSION_UNREADABLE(message, suggestion(layer, known) + _GIVE))

    problems: list[Finding] = []
    for name in [layer] if layer is not None else [name for name in _TRIED if name in known]:
        matrix = name if name in ("X", "raw") else f"layer {quoted(name)}"
        try:
            return _read(data, modality, rows, name, f"{matrix} of {holder}")
        except InvalidInput as problem:
            problems += problem.findings
    why = ", whose X is the embedding" if x_is_embedding else ""
    found = problems[0] if problems else codes.EXPRESSION_ABSENT(f"No expression was found in {holder}{why}.", _GIVE)
    layers = [name for name in known if name not in (*_TRIED, layer)]
    hint = f" It also holds {all_quoted(layers)}." if layers else ""
    raise InvalidInput(found.model_copy(update={"message": found.message + hint}))


def matrix_names(data: AnnData | Path, *, x_is_embedding: bool, modality: str | None) -> list[str]:
    """The matrices that could hold expression."""
    if isinstance(data, Path) and _is_table(data):
        return []
    with reading(f"The expression in {_holder(data)}"), _opened(data, modality) as adata:
        # Layers have the shape of X, so beside an embedding they hold no genes either.
        return [name for name in _matrices(adata) if name == "raw" or not x_is_embedding]


def _is_table(path: Path) -> bool:
    return identify(path, path.name) in (Format.TEXT, Format.PARQUET)


def _holder(data: AnnData | Path) -> str:
    file = name_of(data)
    return quoted(file) if file else "the AnnData"


def _read(data: AnnData | Path, modality: str | None, rows: NDArray[np.intp], name: str, source: str) -> Expression:
    def stored(cells: NDArray[np.intp] | slice) -> Iterator[Tile]:
        with reading(f"The expression in {source}"), _opened(data, modality) as adata:
            yield from read_tiles(_matrices(adata)[name], rows[cells])

    with reading(f"The expression in {source}"), _opened(data, modality) as adata:
        cells, columns = _matrices(adata)[name].shape
        if cells != len(adata.obs):
            raise ValueError("it does not have a row for each cell")
        genes = _gene_names(adata.raw.var if name == "raw" and adata.raw is not None else adata.var, columns)
    return Expression(genes, stored, *_survey(stored(slice(None)), len(rows), source), source)


def _survey(
    tiles: Iterator[Tile], cells: int, source: str
) -> tuple[NDArray[np.float64], NDArray[np.float64] | None, NDArray[np.float64]]:
    """Each cell's detected genes, its total if the values are counts, and its position."""

    def refuse(what: str) -> InvalidInput:
        return InvalidInput(codes.EXPRESSION_VALUES(f"The expression in {source} {what}.", _GIVE))

    detected, total, fractions, largest, position = np.zeros((5, cells))
    for tile in tiles:
        data = tile.values.data
        if not np.isfinite(data).all():
            raise refuse("has missing or infinite values")
        if (data < 0).any():
            raise refuse("has negative values, as scaled genes and embeddings do")
        detected[tile.cells] += np.diff(tile.values.indptr)
        total[tile.cells] += tile.values.sum(axis=1)
        position[tile.cells] += tile.values @ np.sin(tile.genes + 1.0)
        fractions[tile.cells] += tile.holding(np.abs(data - np.rint(data))).values.sum(axis=1)
        largest[tile.cells] = np.maximum(largest[tile.cells], tile.values.max(axis=1).toarray().ravel())
    if not detected.any():
        raise InvalidInput(codes.EXPRESSION_ABSENT(f"The expression in {source} is all zeros for the query.", _GIVE))
    # Counts need not be whole: they may be corrected for soup, or normalised and not yet logged.
    fractional = fractions > 0
    if not fractional.any() or largest[fractional].max() > _LARGEST_LOG:
        return detected, total, position
    whole = ~fractional & ((detected >= 10) | (largest > _LARGEST_LOG))  # a few logs can be whole by chance
    if whole.any():
        raise refuse(f"mixes counts ({counted(int(whole.sum()), 'cell')}) with log-normalised values")
    return detected, None, position


@contextmanager
def _opened(data: AnnData | Path, modality: str | None) -> Iterator[AnnData | StoredAnnData]:
    with ExitStack() as stack:
        yield StoredAnnData(data, data.name, stack, modality) if isinstance(data, Path) else data


def _matrices(adata: AnnData | StoredAnnData) -> dict[str, AnyMatrix]:
    """The matrices that have genes, by name: `X`, `raw` or a layer's."""
    found = {name: adata.layers[name] for name in adata.layers if isinstance(name, str)}
    found["X"] = x_of(adata)
    if adata.raw is not None:
        found["raw"] = adata.raw.X
    return {name: matrix for name, matrix in found.items() if _has_genes(matrix)}


def _has_genes(matrix: AnyMatrix) -> bool:
    shape = tuple(getattr(matrix, "shape", None) or ())
    return len(shape) == 2 and shape[1] > 0


def _gene_names(var: Frame, count: int) -> NDArray[np.str_]:
    """Symbols where a column has them, since the index often holds Ensembl ids."""
    require_within(count, MAX_LABELS, "The number of genes", "Give a matrix of genes alone.")
    if len(var) != count:
        raise ValueError(f"its {count:,} columns do not match its list of genes")
    names = row_names(var, slice(None)).astype(str).tolist()
    if column := next((column for column in _SYMBOL_COLUMNS if column in var.columns), None):
        symbols = Labels.of(var[column].array, column)
        names = [symbols.names[code] if code >= 0 else name for code, name in zip(symbols.codes, names, strict=True)]
    return np.array([name[:100] for name in names], str)


def read_tiles(matrix: AnyMatrix, rows: NDArray[np.intp]) -> Iterator[Tile]:
    """Cut a matrix into strips along the axis that it stores first. `rows` gives each query cell's row in it."""
    cells, genes = matrix.shape
    query_cell, gene = np.full(cells, -1), np.arange(genes)
    query_cell[rows] = np.arange(len(rows))
    if issparse(matrix) and matrix.format not in ("csr", "csc"):
        matrix = matrix.tocsr()
    by_gene = getattr(matrix, "format", None) == "csc"
    for start, stop in pairwise(_cuts(matrix)):
        in_strip = query_cell if by_gene else query_cell[start:stop]
        kept = np.flatnonzero(in_strip >= 0)
        if not len(kept):
            continue
        if by_gene:
            yield Tile(in_strip[kept], gene[start:stop], _tidy(matrix[:, start:stop], kept))
        elif stores.is_stored(matrix):
            yield Tile(in_strip[kept], gene, _tidy(stores.read_rows(matrix, slice(start, stop)), kept))
        else:
            yield Tile(in_strip[kept], gene, _tidy(matrix[start:stop], kept))


def _cuts(matrix: AnyMatrix) -> list[int]:
    """Where strips start and end, so that each holds about `VALUES_A_TILE` values."""
    if issparse(matrix) or isinstance(matrix, CSRDataset | CSCDataset):
        indptr = matrix.indptr if issparse(matrix) else checked_indptr(matrix)
        inner = np.flatnonzero(np.diff(indptr[:-1] // VALUES_A_TILE)) + 1
        return [0, *inner.tolist(), len(indptr) - 1]
    cells, genes = matrix.shape
    step = max(1, VALUES_A_TILE // genes)
    if stores.is_stored(matrix) and matrix.chunks and matrix.chunks[0] * genes <= _MOST_FOR_WHOLE_CHUNKS:
        step = max(1, step // matrix.chunks[0]) * matrix.chunks[0]  # so that each chunk is unpacked once
    return [*range(0, cells, step), cells]


def _tidy(strip: AnyMatrix, kept: NDArray[np.intp]) -> csr_array:
    """The kept rows as a copy, so that the caller's matrix is never sorted in place."""
    strip = strip.compute() if hasattr(strip, "compute") else strip
    if issparse(strip):
        strip.check_format()  # SciPy trusts the indices, and would write outside its arrays
        values = csr_array(strip)[kept].astype(np.float64, copy=False)
    else:
        values = csr_array(np.asarray(strip)[kept].astype(np.float64, copy=False))
    values.sum_duplicates()
    values.eliminate_zeros()
    return values
