"""Finds the query's expression, tells counts from log-normalised values, and serves them log-normalised."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.expression import Expression, Tile
from mapqc_gate.io.formats import Format, identify, reading
from mapqc_gate.io.matrices import open_matrices
from mapqc_gate.io.opening import name_of, open_cells
from mapqc_gate.io.tiles import read_tiles, shape_of
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Finding, InvalidInput, all_quoted, counted, quoted, suggestion

_TRIED = ("raw", "counts", "X")  # those most likely to hold every gene come first
_TARGET = 10_000
_LARGEST_LOG = 20  # log2 of a million, so no log-normalised value is larger
_GIVE = "Give the query's counts or log-normalised values with --expression FILE, or name them with --layer."


def matching_rows(data: Any, names: pd.Index) -> NDArray[np.intp]:
    """The row of each query cell in another file."""
    with open_cells(data) as cells:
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
    data: Any, rows: NDArray[np.intp], layer: str | None = None, *, x_is_embedding: bool = False
) -> Expression:
    """From `rows` of a path or an AnnData; without a `layer`, from the first usable one. Raises `InvalidInput`."""
    file = name_of(data)
    if isinstance(data, Path) and identify(data, data.name) in (Format.TEXT, Format.PARQUET):
        message = f"{quoted(data.name)} is a table, and expression is read only from h5ad and zarr."
        raise InvalidInput(codes.EXPRESSION_ABSENT(message, _GIVE))
    holder = quoted(file) if file else "the AnnData"
    with reading(f"The expression in {holder}"), open_matrices(data) as matrices:
        # Layers have the shape of X, so beside an embedding they hold no genes either.
        known = [name for name in matrices if name == "raw" or not x_is_embedding]
    if layer is not None and layer not in known:
        message = f"There is no expression named {quoted(layer)} in {holder}. Found: {all_quoted(known)}."
        raise InvalidInput(codes.EXPRESSION_UNREADABLE(message, suggestion(layer, known) + _GIVE))

    problems: list[Finding] = []
    for name in [layer] if layer is not None else [name for name in _TRIED if name in known]:
        try:
            return _read(data, rows, name, f"{name if name in ('X', 'raw') else f'layer {quoted(name)}'} of {holder}")
        except InvalidInput as problem:
            problems += problem.findings
    why = ", whose X is the embedding" if x_is_embedding else ""
    found = problems[0] if problems else codes.EXPRESSION_ABSENT(f"No expression was found in {holder}{why}.", _GIVE)
    layers = [name for name in known if name not in (*_TRIED, layer)]
    hint = f" It also holds {all_quoted(layers)}." if layers else ""
    raise InvalidInput(found.model_copy(update={"message": found.message + hint}))


def _read(data: Any, rows: NDArray[np.intp], name: str, source: str) -> Expression:
    def stored() -> Iterator[Tile]:
        with reading(f"The expression in {source}"), open_matrices(data) as matrices:
            yield from read_tiles(matrices[name], rows)

    with reading(f"The expression in {source}"), open_matrices(data) as matrices, open_cells(data) as cells:
        if shape_of(matrices[name])[0] != cells.cells:
            raise ValueError("it does not have a row for each cell")
        genes = matrices.genes(name)
    detected, counts = _survey(stored, len(rows), source)
    if counts is None:
        return Expression(genes, stored, detected, None, source)
    scale = _TARGET / np.where(counts > 0, counts, 1)

    def normalised() -> Iterator[Tile]:
        for tile in stored():
            yield tile.holding(np.log1p(tile.values.data * np.repeat(scale[tile.cells], np.diff(tile.values.indptr))))

    return Expression(genes, normalised, detected, counts, source)


def _survey(
    tiles: Callable[[], Iterator[Tile]], cells: int, source: str
) -> tuple[NDArray[np.float64], NDArray[np.float64] | None]:
    """Each cell's detected genes and, if the values are counts, its total."""

    def refuse(what: str) -> InvalidInput:
        return InvalidInput(codes.EXPRESSION_VALUES(f"The expression in {source} {what}.", _GIVE))

    detected, total, fractions, largest = np.zeros((4, cells))
    for tile in tiles():
        data = tile.values.data
        if not np.isfinite(data).all():
            raise refuse("has missing or infinite values")
        if (data < 0).any():
            raise refuse("has negative values, as scaled genes and embeddings do")
        detected[tile.cells] += np.diff(tile.values.indptr)
        total[tile.cells] += tile.values.sum(axis=1)
        fractions[tile.cells] += tile.holding(np.abs(data - np.rint(data))).values.sum(axis=1)
        largest[tile.cells] = np.maximum(largest[tile.cells], tile.values.max(axis=1).toarray().ravel())
    if not detected.any():
        raise InvalidInput(codes.EXPRESSION_ABSENT(f"The expression in {source} is all zeros for the query.", _GIVE))
    # Counts need not be whole: they may be corrected for soup, or normalised and not yet logged.
    fractional = fractions > 0
    if not fractional.any() or largest[fractional].max() > _LARGEST_LOG:
        return detected, total
    whole = ~fractional & ((detected >= 10) | (largest > _LARGEST_LOG))  # a few logs can be whole by chance
    if whole.any():
        raise refuse(f"mixes counts ({counted(int(whole.sum()), 'cell')}) with log-normalised values")
    return detected, None
