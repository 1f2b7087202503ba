"""The cells of an h5ad or zarr file."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.io import elements
from mapqc_gate.io.cells import Labels, Matrix
from mapqc_gate.io.formats import reading, wrong_format
from mapqc_gate.io.stores import open_store
from mapqc_gate.models.findings import quoted


class StoredCells:
    """Looks at `obs` and `obsm` alone, and at `X` only when asked for it."""

    def __init__(self, path: Path, name: str, stack: ExitStack) -> None:
        self._path, self._name, self._stack = path, name, stack
        self._root = stack.enter_context(open_store(path, ("obs", "obsm"), name))
        with reading(quoted(name)):
            if "obs" not in self._root:
                fix = "Convert it to h5ad. Loom, h5Seurat, MuData and 10x files are not read."
                raise wrong_format(name, "not an AnnData file, since it has no `obs`", fix)
            self._obs = self._root["obs"]
            if elements.is_array(self._obs):
                fix = "Load it with a current anndata and write it again."
                raise wrong_format(name, "in the format of an anndata older than 0.7", fix)
            self._index = elements.child(self._obs, elements.attribute(self._obs, "_index"))
            self.cells = elements.length(self._index)
            self.columns = elements.column_names(self._obs)

    def _reading(self, what: str) -> AbstractContextManager[None]:
        return reading(f"In {quoted(self._name)}, {what}")

    @cached_property
    def _obsm(self) -> list[str]:
        with self._reading("`obsm`"):
            return sorted(map(str, self._root["obsm"])) if "obsm" in self._root else []

    @property
    def embeddings(self) -> list[str]:
        return list(dict.fromkeys([*self._obsm, "X"]))

    def labels(self, column: str) -> Labels | None:
        with self._reading(f"column {quoted(column)}"):
            return elements.labels(self._obs, column, self.cells) if column in self.columns else None

    def matrix(self, key: str) -> Matrix | None:
        what = f"embedding {quoted(key)}"
        with self._reading(what):
            element = self._x() if key == "X" else None
            if element is None and key in self._obsm:
                element = elements.child(self._root["obsm"], key)
            if element is None:
                return None
            stored = elements.matrix(element)

        def read(rows: slice) -> NDArray[Any]:
            with self._reading(what):
                return stored.read(rows)

        return replace(stored, read=read)

    def _x(self) -> Any:
        element = self._stack.enter_context(open_store(self._path, ("X",), self._name)).get("X")
        return None if element is None or elements.attribute(element, "encoding-type") == "null" else element

    def names(self, rows: slice) -> pd.Index:
        with self._reading("the list of cell names"):
            return elements.texts(self._index, rows)
