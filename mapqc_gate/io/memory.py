"""The cells of an AnnData, in memory or backed."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.io.cells import Labels, Matrix
from mapqc_gate.io.formats import reading
from mapqc_gate.models.findings import quoted


class MemoryCells:
    def __init__(self, adata: Any) -> None:
        self._adata, self._obs = adata, adata.obs
        self._columns = {str(column): column for column in self._obs.columns.tolist()}
        self.cells = int(adata.n_obs)
        self.columns = list(self._columns)

    @property
    def embeddings(self) -> list[str]:
        return list(dict.fromkeys([*sorted(self._adata.obsm), "X"]))

    def labels(self, column: str) -> Labels | None:
        if column not in self._columns:
            return None
        with reading(f"Column {quoted(column)}"):
            stored = self._obs[self._columns[column]]
            if stored.ndim != 1:
                raise ValueError("several columns have that name")
            return Labels.of((stored if isinstance(stored, pd.Series) else stored.to_series()).array, column)

    def matrix(self, key: str) -> Matrix | None:
        what = f"Embedding {quoted(key)}"
        with reading(what):
            stored = self._adata.X if key == "X" and self._has_x() else self._adata.obsm.get(key)
        if stored is None:
            return None
        if isinstance(stored, pd.DataFrame):
            numeric = all(kind.kind in "fiu" for kind in stored.dtypes)
            return Matrix(stored.shape, numeric, lambda rows: stored.iloc[rows].to_numpy(float, na_value=np.nan))
        if np.ma.isMaskedArray(stored):
            stored = np.ma.filled(stored.astype(float), np.nan)
        numeric = getattr(getattr(stored, "dtype", None), "kind", "O") in "fiu"

        def read(rows: slice) -> NDArray[Any]:
            with reading(what):
                part = stored[rows]
                part = part.compute() if hasattr(part, "compute") else part
                return np.asarray(part.toarray() if hasattr(part, "toarray") else part)

        array = np.asarray(stored) if isinstance(stored, np.ndarray) else None
        return Matrix(tuple(getattr(stored, "shape", ())), numeric, read, array)

    def _has_x(self) -> bool:
        try:
            return self._adata.X is not None
        except KeyError:  # a backed file without one
            return False

    def names(self, rows: slice) -> pd.Index:
        index: pd.Index = self._obs.index[rows]
        return index
