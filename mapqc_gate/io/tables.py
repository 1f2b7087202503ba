"""The cells of a CSV, TSV or Parquet table: a row a cell, with the embedding in numbered columns such as `PC_1`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from mapqc_gate.io import delimited, text_tables
from mapqc_gate.io.cells import Labels, Matrix, as_text, require_room
from mapqc_gate.io.formats import Format, reading
from mapqc_gate.io.limits import MAX_DIMENSIONS
from mapqc_gate.models.findings import quoted
from mapqc_gate.models.manifest import Source

_NUMBERED = re.compile(r"([^\W\d].{0,200}?)[ ._-]?(\d{1,6})")
_NAME_COLUMNS = ("cell", "cell_id", "cell_name", "barcode", "obs_names", "index", "_index", "__index_level_0__")


def families(header: Sequence[str]) -> dict[str, list[int]]:
    """For each prefix that several numbered columns share, their places in the order of their numbers."""
    members, spelling = defaultdict(list), dict[str, str]()
    for place, name in enumerate(header):
        if match := _NUMBERED.fullmatch(name):
            members[spelling.setdefault(delimited.loosely(match[1]), match[1])].append((int(match[2]), place))
    return {prefix: [place for _, place in sorted(found)] for prefix, found in members.items() if len(found) > 1}


def _header_score(row: list[str]) -> int:
    """A row of data can hold labels such as `D1` and `D2`, but its coordinates give it away."""
    numbers = any(re.fullmatch(r"-?\d*[.,]\d+(e[-+]?\d+)?", field, re.I) for field in row)
    return 0 if numbers else sum(map(len, families(row).values()))


class TableCells:
    def __init__(self, path: Path, name: str, kind: Format, source: Source | None, before: str | None) -> None:
        self._name = name
        with reading(quoted(name)):
            if kind is Format.PARQUET:
                from pyarrow import parquet

                file = parquet.ParquetFile(path)
                self._header = file.schema_arrow.names
            else:
                text = text_tables.TextTable(path, name, _header_score)
                self._header = text.layout.header
            self._families = families(self._header)
            self._name_column = self._find_names()
            labels, coordinates = self._wanted(source, before)
            if kind is Format.PARQUET:
                places = sorted(labels | coordinates)
                require_room(file.metadata.num_rows, len(places))
                with file:
                    table = file.read([self._header[place] for place in places])
                self._columns = {place: table.column(self._header[place]) for place in places}
                self.cells = int(file.metadata.num_rows)
            else:
                self.cells, self._columns = text.read(labels, coordinates)
        in_families = {place for places in self._families.values() for place in places if self._is_number(place)}
        self.columns = [name for place, name in enumerate(self._header) if name and place not in in_families]
        self.embeddings = list(self._families)

    def _find_names(self) -> int | None:
        loose = [delimited.loosely(name) for name in self._header]
        named = (loose.index(name) for name in _NAME_COLUMNS if name in loose)
        return next(named, 0 if loose[:1] == [""] else None)

    def _wanted(self, source: Source | None, before: str | None) -> tuple[set[int], set[int]]:
        if source is None or source.embedding is None:
            chosen = list(self._families.values())
        else:
            chosen = [self._family(key) for key in (source.embedding, before, "umap", "X_umap") if key]
        coordinates = {place for places in chosen if len(places) <= MAX_DIMENSIONS for place in places}
        if source is None:
            numbered = {place for places in self._families.values() for place in places}
            return set(range(len(self._header))) - numbered, coordinates
        named = [delimited.column_of(column, self._header, self._name) for _, column in source.columns if column]
        labels = {place for place in (*named, self._name_column) if place is not None}
        return labels, coordinates - labels

    def _family(self, key: str) -> list[int]:
        wanted = delimited.loosely(key.rstrip(" ._-"))
        return next((places for prefix, places in self._families.items() if delimited.loosely(prefix) == wanted), [])

    def _is_number(self, place: int) -> bool:
        kind = getattr(self._columns.get(place), "type", pa.null())
        return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))

    def labels(self, column: str) -> Labels | None:
        place = delimited.column_of(column, self._header, self._name)
        stored = None if place is None else self._columns.get(place)
        if stored is None or isinstance(stored, Exception):
            return None
        with reading(f"In {quoted(self._name)}, column {quoted(column)}"):
            return Labels.of(stored.to_pandas(strings_to_categorical=True).array, column)

    def matrix(self, key: str) -> Matrix | None:
        if not (places := self._family(key)):
            return None
        columns = [self._columns.get(place) for place in places]
        for place, column in zip(places, columns, strict=True):
            delimited.column_of(self._header[place], self._header, self._name)  # refuses a name that repeats
            if isinstance(column, Exception):
                raise column

        kind = (
            pa.float32()
            if all(column is not None and column.type == pa.float32() for column in columns)
            else pa.float64()
        )

        def read(rows: slice) -> NDArray[Any]:
            return np.column_stack([self._columns[place][rows].cast(kind, safe=False).to_numpy() for place in places])

        numeric = len(places) > MAX_DIMENSIONS or all(map(self._is_number, places))
        return Matrix((self.cells, len(places)), numeric, read)

    def names(self, rows: slice) -> pd.Index:
        if self._name_column is None:
            return pd.Index([str(row) for row in range(self.cells)[rows]])
        with reading(f"In {quoted(self._name)}, the list of cell names"):
            return pd.Index([as_text(name) for name in self._columns[self._name_column][rows].to_pylist()])
