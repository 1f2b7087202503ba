"""Cells as a reader finds them, whatever the format, and the limits on their size: what `io` hands to `inputs`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, quoted

Rows: TypeAlias = slice | NDArray[np.intp]
"""Ascending rows. A slice where they are contiguous, so that taking them copies nothing."""

# Each limit is checked before the memory for it is allocated.
MAX_CELLS = 100_000_000
MAX_DIMENSIONS = 4096
MAX_COORDINATES = 5_000_000_000  # cells times dimensions
MAX_LABELS = 100_000  # distinct values of one column, and so samples
MAX_CELL_TYPES = 10_000
MAX_QUERY_SAMPLES = 10_000  # for a verdict
MAX_LABEL_LENGTH = 1000
MAX_COVARIATES = 50

SAMPLE_FIELDS = ("sample", "dataset", "condition", "donor")
"""The labels that describe a whole sample."""

# R's integer NA is the lowest integer, and leaves R as that number.
_R_INTEGER_NA = frozenset(str(np.iinfo(kind).min) for kind in (np.int32, np.int64))


def blocks(count: int, width: int = 1) -> Iterator[slice]:
    """Runs of rows that hold about two million values each."""
    step = max(1, 2**21 // max(1, width))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def require_within(count: int, limit: int, what: str, fix: str, key: str | None = None) -> None:
    if count > limit:
        raise InvalidInput(codes.TOO_LARGE(f"{what} is {count:,}; the limit is {limit:,}.", fix, key=key))


def require_room(cells: int, columns: int = 1) -> None:
    fix = "Give a subset of the cells."
    require_within(cells, MAX_CELLS, "The number of cells", fix)
    require_within(cells * columns, MAX_COORDINATES, "The number of cells times dimensions", fix)


def require_few_labels(count: int, column: str, limit: int = MAX_LABELS) -> None:
    what = f"The number of different labels in column {quoted(column)}"
    require_within(count, limit, what, "Name a column that many cells share a value of, not one of barcodes.")


def require_short_labels(length: int, column: str) -> None:
    require_within(length, MAX_LABEL_LENGTH, f"The length of a label in column {quoted(column)}", "Shorten it.")


def as_text(value: object) -> str:
    """A label as its owner would type it. Whole numbers become floats in any column that has a gap."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


@dataclass(frozen=True, eq=False)
class Labels:
    """One column."""

    codes: NDArray[np.signedinteger[Any]]
    """Each cell's place in `names`, or -1 for none."""
    names: Sequence[str]
    """As stored: they may be unused, repeated or untidy."""

    @classmethod
    def coded(cls, cell_codes: NDArray[Any], values: NDArray[Any] | pd.Index | ExtensionArray, column: str) -> Self:
        require_few_labels(len(values), column)
        names = [value if type(value) is str else as_text(value) for value in values.tolist()]
        names = ["NA" if name in _R_INTEGER_NA else name for name in names]
        require_short_labels(max(map(len, names), default=0), column)
        return cls(cell_codes, names)

    @classmethod
    def of(cls, values: NDArray[Any] | ExtensionArray, column: str) -> Self:
        """From a NumPy or pandas array of any type."""
        if isinstance(values, pd.Categorical):
            return cls.coded(values.codes, values.categories, column)
        distinct: NDArray[Any] | ExtensionArray
        if isinstance(values, np.ndarray | pd.arrays.NumpyExtensionArray):
            cell_codes, distinct = pd.factorize(np.asarray(values))
        else:
            cell_codes, distinct = values.factorize()
        return cls.coded(cell_codes.astype(np.int32), distinct, column)

    def __getitem__(self, rows: Rows) -> "Labels":
        return Labels(self.codes[rows], self.names)

    def counts(self) -> NDArray[np.intp]:
        """The cells of each name, and last those without one."""
        shifted = np.add(self.codes, 1, dtype=np.intp)  # bincount takes no -1
        counts = np.bincount(shifted, minlength=len(self.names) + 1)
        return np.append(counts[1:], counts[0])


@dataclass(frozen=True, eq=False)
class Matrix:
    """An embedding that has not been read yet."""

    shape: tuple[int, ...]
    numeric: bool
    read: Callable[[slice], NDArray[Any]]
    """A run of rows, dense, in their stored type."""
    array: NDArray[Any] | None = None
    """All of it, if it is a dense array in memory."""
    columns: tuple[str, ...] | None = None
    """The names of its columns, in the order of `read`, if it is a data frame or a table's numbered columns."""


class CellData(Protocol):
    """An open file or an AnnData. What cannot be read raises `InvalidInput`."""

    @property
    def cells(self) -> int: ...

    @property
    def columns(self) -> Sequence[str]: ...

    @property
    def embeddings(self) -> Sequence[str]: ...

    def labels(self, column: str) -> Labels | None: ...

    def matrix(self, key: str) -> Matrix | None: ...

    def names(self, rows: slice) -> pd.Index: ...


def covariate_field(column: str) -> str:
    """What a sheet calls a covariate, so that it cannot be taken for a field such as `donor`."""
    return f"covariate {column}"


@dataclass(frozen=True)
class SheetRow:
    line: int
    values: tuple[tuple[str, str], ...]
    """Pairs such as `("condition", "IPF")`."""


@dataclass(frozen=True)
class Sheet:
    """The columns of a sample sheet that were asked for."""

    fields: frozenset[str]
    rows: tuple[SheetRow, ...]
