"""The cells of an AnnData, whether it is in memory, backed, or an h5ad, h5mu or zarr file.

`anndata.read_h5ad` would load every column and embedding, and check no size first. So a file is opened as a
`StoredAnnData`, which has anndata decode one element at a time. One reader then serves it and a real AnnData alike.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.flags import FLAGS
from mapqc_gate.io import stores
from mapqc_gate.io.cells import (
    MAX_DIMENSIONS,
    CellData,
    Labels,
    Matrix,
    as_text,
    blocks,
    require_few_labels,
    require_room,
    require_within,
)
from mapqc_gate.io.files import Unreadable, reading, wrong_format
from mapqc_gate.io.stores import Element
from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, all_quoted, quoted

if TYPE_CHECKING:
    from anndata import AnnData

AnyMatrix: TypeAlias = Any
"""Whatever an AnnData may hold as a matrix: dense, sparse, lazy or a data frame, in memory or in a file."""
Frame: TypeAlias = "pd.DataFrame | StoredFrame"
_NUMBER_KINDS = "fiu"
_R_LOGICALS = {"FALSE": False, "TRUE": True, "NA": None}


class AnnDataCells:
    """Looks at `obs` and `obsm` alone, and at `X` only when asked for it."""

    def __init__(self, adata: AnnData | StoredAnnData | _SharedParts, file: str | None = None) -> None:
        self._adata, self._file = adata, file
        self._keys = {str(key): key for key in adata.obs.columns}
        self.cells = len(adata.obs)
        self.columns = list(self._keys)

    @cached_property
    def embeddings(self) -> list[str]:
        with self._reading("`obsm`"):
            return list(dict.fromkeys([*sorted(self._adata.obsm), "X"]))

    def labels(self, column: str) -> Labels | None:
        if column not in self._keys:
            return None
        with self._reading(f"column {quoted(column)}"):
            values = self._adata.obs[self._keys[column]]
            if values.ndim != 1:
                raise Unreadable(codes.TABLE_MALFORMED, "is there more than once", "Give each column its own name.")
            series = values if isinstance(values, pd.Series) else values.to_series()  # as `read_lazy` gives it
            return Labels.of(series.array, column)

    def matrix(self, key: str) -> Matrix | None:
        what = f"embedding {quoted(key)}"
        with self._reading(what):
            stored = x_of(self._adata) if key == "X" else None
            if stored is None and key in self.embeddings:
                stored = self._adata.obsm.get(key)
            if stored is None:
                return None
            matrix = _as_matrix(stored)

        def read(rows: slice) -> NDArray[Any]:
            with self._reading(what):
                return matrix.read(rows)

        columns = self._variable_names(matrix) if key == "X" else None
        return replace(matrix, read=read, columns=matrix.columns or columns)

    def _variable_names(self, x: Matrix) -> tuple[str, ...] | None:
        """Those of an `X` that is narrow enough to be an embedding. It can be used without them."""
        if len(x.shape) == 2 and x.shape[1] <= MAX_DIMENSIONS and not isinstance(self._adata, _SharedParts):
            with suppress(InvalidInput), self._reading("`var`"):
                if len(self._adata.var) == x.shape[1]:
                    return tuple(map(as_text, row_names(self._adata.var, slice(None))))
        return None

    def names(self, rows: slice) -> pd.Index:
        with self._reading("the list of cell names"):
            return row_names(self._adata.obs, rows)

    def _reading(self, what: str) -> AbstractContextManager[None]:
        return reading(f"In {quoted(self._file) if self._file else 'the AnnData'}, {what}")


def x_of(adata: AnnData | StoredAnnData | _SharedParts) -> AnyMatrix | None:
    if getattr(adata, "isbacked", False) and "X" not in adata.file:  # type: ignore[union-attr]
        return None  # asking for it would raise, and what it raises depends on anndata's version
    return adata.X


def row_names(frame: Frame, rows: slice) -> pd.Index:
    return frame.names(rows) if isinstance(frame, StoredFrame) else frame.index[rows]


def _as_matrix(stored: AnyMatrix) -> Matrix:
    if isinstance(stored, StoredFrame):
        return stored.as_matrix()
    if isinstance(stored, pd.DataFrame):
        return Matrix(
            stored.shape,
            all(dtype.kind in _NUMBER_KINDS for dtype in stored.dtypes),
            lambda rows: stored.iloc[rows].to_numpy(float, na_value=np.nan),
            columns=tuple(map(as_text, stored.columns)),
        )
    if np.ma.isMaskedArray(stored):
        stored = np.ma.filled(stored.astype(float), np.nan)
    shape = tuple(getattr(stored, "shape", None) or ())
    numeric = hasattr(stored, "dtype") and stored.dtype.kind in _NUMBER_KINDS
    if stores.is_stored(stored):
        return Matrix(shape, numeric, stores.row_reader([stored]))
    if hasattr(stored, "to_memory"):
        return Matrix(shape, numeric, _sparse_reader(stored))

    def read(rows: slice) -> NDArray[Any]:
        part = stored[rows]
        part = part.compute() if hasattr(part, "compute") else part
        return np.asarray(part.toarray() if hasattr(part, "toarray") else part)

    return Matrix(shape, numeric, read, np.asarray(stored) if isinstance(stored, np.ndarray) else None)


def _sparse_reader(dataset: AnyMatrix) -> Callable[[slice], NDArray[Any]]:
    @cache
    def whole() -> AnyMatrix:
        checked_indptr(dataset)
        stores.require_all_chunks(dataset.group["data"])
        stores.require_all_chunks(dataset.group["indices"])
        matrix = dataset.to_memory()
        matrix.check_format(full_check=True)  # SciPy trusts the indices, and would write outside its arrays
        return matrix.tocsr()

    return lambda rows: whole()[rows].toarray()


def checked_indptr(dataset: AnyMatrix) -> NDArray[np.int64]:
    """Where each row of a stored CSR matrix starts, or each column of a CSC one. Its parts must fit its shape."""
    rows, columns = dataset.shape
    strips, across = (columns, rows) if dataset.format == "csc" else (rows, columns)
    for part in ("data", "indices"):
        stores.require_readable(dataset.group[part])
        if _length(dataset.group[part]) > rows * columns + 1:
            raise ValueError("it holds more values than its shape allows")
    if _length(dataset.group["indptr"]) != strips + 1:
        raise ValueError("its index does not match its shape")
    indptr = stores.read_rows(dataset.group["indptr"]).astype(np.int64)
    lengths = np.diff(indptr)
    if (lengths < 0).any() or (lengths > across).any():
        raise ValueError("its index does not match its shape")
    return indptr


class MuDataCells:
    """One modality's cells. Columns and embeddings that it lacks come from those that all modalities share."""

    def __init__(self, modality: AnnDataCells, shared: AnnDataCells, file: str) -> None:
        self._own, self._shared, self._file = modality, shared, file
        self.cells, self.names = modality.cells, modality.names
        self.columns = list(dict.fromkeys([*modality.columns, *shared.columns]))

    @property
    def embeddings(self) -> list[str]:
        return list(dict.fromkeys([*self._own.embeddings, *self._shared.embeddings]))

    def labels(self, column: str) -> Labels | None:
        if column in self._own.columns:
            return self._own.labels(column)
        shared = self._shared.labels(column)
        return None if shared is None else shared[self._shared_rows]

    def matrix(self, key: str) -> Matrix | None:
        if key in self._own.embeddings:
            return self._own.matrix(key)
        shared = self._shared.matrix(key)
        if shared is None or shared.shape[:1] != (self._shared.cells,):
            return None

        @cache
        def whole() -> NDArray[Any]:
            require_room(*shared.shape)
            return np.concatenate([shared.read(rows) for rows in blocks(*shared.shape)])

        return replace(
            shared, shape=(self.cells, *shared.shape[1:]), read=lambda rows: whole()[self._shared_rows[rows]]
        )

    @cached_property
    def _shared_rows(self) -> NDArray[np.intp]:
        require_room(self._shared.cells)
        own, shared = self._own.names(slice(None)), self._shared.names(slice(None))
        if own.equals(shared):
            return np.arange(self.cells)
        if shared.has_duplicates or own.has_duplicates or not own.isin(shared).all():
            message = f"In {quoted(self._file)}, the modality's cells cannot be found by name among the shared ones."
            fix = "Copy the columns and the embedding into the modality, or make the cell names unique."
            raise InvalidInput(codes.FILE_FORMAT(message, fix))
        return shared.get_indexer(own)


def stored_cells(path: Path, name: str, stack: ExitStack, modality: str | None) -> CellData:
    adata = StoredAnnData(path, name, stack, modality)
    cells = AnnDataCells(adata, name)
    return cells if adata.shared is None else MuDataCells(cells, AnnDataCells(adata.shared, name), name)


@dataclass(frozen=True)
class _SharedParts:
    """What a MuData file holds for all its modalities together."""

    obs: StoredFrame
    obsm: Mapping[str, AnyMatrix]
    X: None = None


class StoredAnnData:
    """An h5ad or zarr file with the attributes of an AnnData. Each part is vetted and opened when it is first used.

    Of a MuData file, one modality. Other files take no notice of `modality`, so that the same flags can read a MuData
    query, its h5ad reference and its packed copy.
    """

    def __init__(self, path: Path, name: str, stack: ExitStack, modality: str | None = None) -> None:
        self._path, self._name, self._stack = path, name, stack
        self._root = stack.enter_context(stores.open_store(path, ("obs", "obsm", "mod"), name))
        self.shared: _SharedParts | None = None
        with reading(quoted(name)):
            self._is_modality = "mod" in self._root
            if self._is_modality:
                modalities = sorted(map(str, self._root["mod"]))
                if "obs" in self._root:
                    # Its obsm also has a mask for each modality, under that one's name.
                    obsm = _StoredMatrices(self._root.get("obsm", {}), without=modalities)
                    self.shared = _SharedParts(StoredFrame(self._root["obs"]), obsm)
                self._root = stores.child(self._root["mod"], _choose_modality(modality, modalities, name))
            if "obs" not in self._root:
                fix = "Convert it to h5ad. Loom, h5Seurat and 10x files are not read."
                raise wrong_format(name, "not an AnnData file, since it has no `obs`", fix)
            if stores.is_array(self._root["obs"]):
                fix = "Load it with a current anndata and write it again."
                raise wrong_format(name, "in the format of an anndata older than 0.7", fix)
            self.obs = StoredFrame(self._root["obs"])

    def _open(self, part: str) -> Element:
        if self._is_modality:  # vetted whole, as part of `mod`
            return self._root
        return self._stack.enter_context(stores.open_store(self._path, [part], self._name))

    @cached_property
    def obsm(self) -> Mapping[str, AnyMatrix]:
        return _StoredMatrices(self._root.get("obsm", {}))

    @cached_property
    def X(self) -> AnyMatrix | None:
        return _open_matrix(self._open("X").get("X"))

    @cached_property
    def layers(self) -> Mapping[str, AnyMatrix]:
        return _StoredMatrices(self._open("layers").get("layers", {}))

    @cached_property
    def var(self) -> StoredFrame:
        return StoredFrame(self._open("var")["var"])

    @cached_property
    def raw(self) -> _StoredRaw | None:
        group = self._open("raw").get("raw")
        if group is None or stores.is_array(group):
            return None
        return _StoredRaw(_open_matrix(group.get("X")), StoredFrame(group["var"]) if "var" in group else self.var)


def _choose_modality(named: str | None, modalities: list[str], file: str) -> str:
    if named is None and len(modalities) == 1:
        return modalities[0]
    if named is not None and named in modalities:
        return named
    problem = "none is named" if named is None else f"not {quoted(named)}"
    message = f"The MuData file {quoted(file)} has the modalities {all_quoted(modalities, 30)}, and {problem}."
    fix = f"Name the one that was mapped with {FLAGS['modality'].setting}."
    raise InvalidInput(codes.MODALITY_UNKNOWN(message, fix, key="modality"))


@dataclass(frozen=True)
class _StoredRaw:
    X: AnyMatrix | None
    var: StoredFrame


class _StoredMatrices(Mapping[str, AnyMatrix]):
    """`obsm` or `layers`. Each entry is opened when asked for, so that a damaged one does not spoil the others."""

    def __init__(self, group: Element, without: Collection[str] = ()) -> None:
        self._group, self._names = group, [str(name) for name in group if name not in without]

    def __getitem__(self, name: str) -> AnyMatrix:
        return _open_matrix(stores.child(self._group, name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def _open_matrix(element: Element | None) -> AnyMatrix | None:
    """Without reading its values."""
    if element is None or _attribute(element, "encoding-type") == "null":
        return None
    if "column-order" in element.attrs:
        return StoredFrame(element)
    if not stores.is_array(element) and "indptr" in element:
        from anndata.io import sparse_dataset

        return sparse_dataset(element)
    return element


class StoredFrame:
    """A data frame in a file, read a column at a time."""

    def __init__(self, group: Element) -> None:
        self._group = group
        self._index = stores.child(group, _attribute(group, "_index") or "_index")
        self._rows = _length(self._index)
        self.columns = [as_text(name) for name in np.ravel(group.attrs["column-order"])]

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, column: str) -> pd.Series:
        element = stores.child(self._group, column)
        _require_known_encoding(element)
        if _length(element) != len(self):
            raise ValueError(f"it has {_length(element):,} values for {len(self):,} cells")
        categories = self._categories(column)
        if categories is not None:
            require_few_labels(_length(categories), column)
        if categories is not None and stores.is_array(element):
            values = pd.Categorical.from_codes(_codes(element), pd.Index(_decode(categories), dtype=object))
        else:
            values = _decode(element)
        series = pd.Series(values, dtype=values.dtype, copy=False)
        stores.require_no_lost_labels(_values(element), series, self._codes_of_other_columns(column))
        return series

    def _codes_of_other_columns(self, column: str) -> Iterator[Element]:
        for other in self.columns:
            if other != column and self._categories(other) is not None:
                yield _values(stores.child(self._group, other))

    def _categories(self, column: str) -> Element | None:
        element = stores.child(self._group, column)
        if not stores.is_array(element):
            return element.get("categories")
        # anndata 0.7 and SeuratDisk keep them apart from the codes. Only the first points there with an attribute,
        # so anndata itself would show SeuratDisk's factors as bare numbers.
        apart = self._group.get("__categories", ())
        if "categories" in element.attrs or (element.dtype.kind in _NUMBER_KINDS and column in apart):
            return stores.child(apart, column)
        return None

    def names(self, rows: slice) -> pd.Index:
        if stores.is_array(self._index) or "codes" not in self._index:
            # Only the rows asked for: in a joint file, most names are the reference's.
            names = stores.read_rows(_values(self._index), rows)
        else:
            require_within(_length(self._index["categories"]), len(self), "The number of cell names", "Write it again.")
            names = _decode(self._index)[rows]
        return pd.Index([as_text(name) for name in names.tolist()])

    def as_matrix(self) -> Matrix:
        arrays = [stores.child(self._group, column) for column in self.columns]
        numeric = all(
            stores.is_array(array) and array.dtype.kind in _NUMBER_KINDS and self._categories(column) is None
            for column, array in zip(self.columns, arrays, strict=True)
        )
        return Matrix((len(self), len(arrays)), numeric, stores.row_reader(arrays), columns=tuple(self.columns))


def _decode(element: Element) -> Any:
    """A column as a NumPy or pandas array. anndata puts it together, from arrays that are read within our limits."""
    if stores.is_array(element):
        values = stores.read_rows(element)
        if members := (element.dtype.metadata or {}).get("enum"):  # as R writes FALSE, TRUE and NA
            meanings = {number: _R_LOGICALS.get(name, name) for name, number in members.items()}
            return pd.Series(values).map(meanings).to_numpy()
        if values.dtype.kind in "OS":  # HDF5 gives text as bytes
            return np.array([as_text(value) for value in values.tolist()], object)
        return values.astype(object) if values.dtype.kind in "UT" else values

    from anndata.experimental import read_dispatched

    def read_part(read: Callable[[Element], Any], name: str, part: Element, **_: object) -> Any:
        if not stores.is_array(part):
            return read(part)
        if name.rpartition("/")[2] == "codes":
            return _codes(part)
        if name.rpartition("/")[2] == "mask":
            return stores.read_rows(part).astype(bool)
        return np.asarray(_decode(part))

    return read_dispatched(element, read_part)


def _codes(array: Element) -> NDArray[np.signedinteger[Any]]:
    """Each row's category, or -1 for none. R writes NA there as the lowest integer, or as NaN."""
    stored = stores.read_rows(array)
    if stored.dtype.kind == "i":
        return np.where(stored == np.iinfo(stored.dtype).min, -1, stored)
    whole: NDArray[np.int64] = np.nan_to_num(stored, nan=-1).astype(np.int64)
    if not ((whole == stored) | np.isnan(stored)).all():
        raise ValueError("its codes are not whole numbers")
    return whole


def _require_known_encoding(column: Element) -> None:
    encoding = _attribute(column, "encoding-type")
    if stores.is_array(column) or not encoding:
        return
    if not encoding.startswith(("categorical", "nullable-")) or _attribute(column, "encoding-version") > "0.2.0":
        problem = f"is stored in a form that cannot be read as labels ({quoted(encoding)})"
        raise Unreadable(codes.FILE_FORMAT, problem, "Store it as text or as a categorical, or upgrade mapqc-gate.")


def _values(element: Element) -> Element:
    """The array that has an entry for each row of a plain, categorical or nullable column."""
    if stores.is_array(element):
        return element
    return _values(element["codes" if "codes" in element else "values"])


def _length(element: Element) -> int:
    (count,) = _values(element).shape
    return int(count)


def _attribute(element: Element, name: str) -> str:
    """A text attribute, which R writes as bytes or as an array of one."""
    return as_text(np.ravel(element.attrs.get(name, ""))[0])
