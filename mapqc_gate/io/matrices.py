"""The expression matrices that an AnnData holds, in memory or on disk, with the names of their cells and genes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.io import elements
from mapqc_gate.io.cells import Labels, require_within
from mapqc_gate.io.limits import MAX_LABELS
from mapqc_gate.io.stores import open_store
from mapqc_gate.io.tiles import shape_of

_SYMBOL_COLUMNS = ("feature_name", "gene_symbols", "gene_symbol", "gene_name", "gene_names", "symbol", "Symbol")


@contextmanager
def open_matrices(data: Any) -> Iterator["Matrices"]:
    """`data` is a path or an AnnData."""
    if isinstance(data, Path):
        with open_store(data, ("X", "layers", "raw", "var")) as root:
            raw = root["raw"] if "raw" in root and not elements.is_array(root["raw"]) else {}
            layers = {name: elements.child(root["layers"], name) for name in root.get("layers", ())}
            yield Matrices(layers | {"X": root.get("X"), "raw": raw.get("X")}, root.get("var"), raw.get("var"))
    else:
        layers = {name: data.layers[name] for name in data.layers if isinstance(name, str)}
        x = None if data.isbacked and "X" not in data.file else data.X
        raw = {"raw": data.raw.X} if data.raw is not None else {}
        yield Matrices(layers | {"X": x} | raw, data.var, data.raw.var if raw else None)


class Matrices(dict[str, Any]):
    """By name: `X`, `raw` or a layer's. Only those with genes are here."""

    def __init__(self, found: dict[str, Any], var: Any, raw_var: Any) -> None:
        shapes = {name: shape_of(matrix) for name, matrix in found.items()}
        super().__init__({name: found[name] for name, shape in shapes.items() if len(shape) == 2 and shape[1]})
        self._var, self._raw_var = var, raw_var

    def genes(self, name: str) -> NDArray[np.str_]:
        """Symbols where a column has them, since the index often holds Ensembl ids."""
        var, count = (
            self._raw_var if name == "raw" and self._raw_var is not None else self._var,
            shape_of(self[name])[1],
        )
        require_within(count, MAX_LABELS, "The number of genes", "Give a matrix of genes alone.")
        in_memory = isinstance(var, pd.DataFrame)
        if in_memory:
            names = var.index.astype(str)
        else:
            names = elements.texts(elements.child(var, elements.attribute(var, "_index")), slice(count + 1))
        if len(names) != count:
            raise ValueError(f"its {count:,} columns do not match its list of genes")
        columns = var.columns if in_memory else elements.column_names(var)
        if column := next((column for column in _SYMBOL_COLUMNS if column in columns), None):
            symbols = Labels.of(var[column].array, column) if in_memory else elements.labels(var, column, count)
            names = np.where(symbols.codes >= 0, np.array([*symbols.names, ""], object)[symbols.codes], names)
        return np.array([name[:100] for name in names], str)
