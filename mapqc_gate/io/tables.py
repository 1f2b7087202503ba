"""Tables of cells, with the embedding in numbered columns such as `PC_1`, and sample sheets."""

import re
import warnings
import zipfile
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mapqc_gate.io.cells import (
    MAX_DIMENSIONS,
    MAX_LABELS,
    SAMPLE_FIELDS,
    Labels,
    Matrix,
    Sheet,
    SheetRow,
    as_text,
    covariate_field,
    require_room,
    require_short_labels,
    require_within,
)
from mapqc_gate.io.delimited import (
    MAX_LINE_BYTES,
    NAME_COLUMNS,
    HeaderScore,
    NumberedRow,
    TextTable,
    best_header,
    loosely,
    malformed,
    not_utf8,
    open_text,
)
from mapqc_gate.io.files import Format, identify, reading, wrong_format
from mapqc_gate.models.findings import InvalidInput, all_quoted, quoted
from mapqc_gate.models.manifest import Columns, Source

MAX_SHEET_BYTES = 64 * 1024**2
MAX_SHEET_FIELDS = 10_000_000  # of a workbook, where empty ones take no bytes
_NUMBERED = re.compile(r"([^\W\d].{0,200}?)[ ._-]?(\d{1,6})")
_DECIMAL = re.compile(r"-?\d*[.,]\d+(e[-+]?\d+)?", re.IGNORECASE)
_NO_NUMBER = ("", "na", "n/a", "#n/a", "null", "none")
_ONE_ROW_A_SAMPLE = "Keep one row for each sample."


class TableCells:
    """A CSV, TSV or Parquet table with a row a cell. Columns are known by their place, since names may repeat."""

    def __init__(
        self, path: Path, name: str, kind: Format, source: Source | None, others: Sequence[str | None]
    ) -> None:
        self._name, self._source, self._others = name, source, others
        self._columns: dict[int, pa.ChunkedArray] = {}
        self._not_numbers: dict[int, InvalidInput] = {}
        """Numbered columns that hold text. That is an error only if they are asked for as an embedding."""
        with reading(quoted(name)):
            self.cells = self._read_parquet(path) if kind is Format.PARQUET else self._read_text(path)
        coordinates = {place for places in self._families.values() for place in places if self._is_number(place)}
        self.columns = [name for place, name in enumerate(self._header) if name and place not in coordinates]
        self.embeddings = list(self._families)

    def labels(self, column: str) -> Labels | None:
        place = _column_of(column, self._header, self._name)
        if place is None or place not in self._columns:
            return None
        with reading(f"In {quoted(self._name)}, column {quoted(column)}"):
            return Labels.of(self._columns[place].to_pandas(strings_to_categorical=True).array, column)

    def matrix(self, key: str) -> Matrix | None:
        if not (places := self._family(key)):
            return None
        names = tuple(self._header[place] for place in places)
        for place, name in zip(places, names, strict=True):
            _column_of(name, self._header, self._name)  # refuses a name that repeats
            if place in self._not_numbers:
                raise self._not_numbers[place]

        def read(rows: slice) -> NDArray[Any]:
            columns = [self._columns[place][rows] for place in places]
            kind = pa.float32() if all(column.type == pa.float32() for column in columns) else pa.float64()
            return np.column_stack([column.cast(kind, safe=False).to_numpy() for column in columns])

        unread = len(places) > MAX_DIMENSIONS  # it is refused for its width, not for its values
        return Matrix((self.cells, len(places)), unread or all(map(self._is_number, places)), read, columns=names)

    def names(self, rows: slice) -> pd.Index:
        if self._name_column is None:
            return pd.Index([str(row) for row in range(self.cells)[rows]])
        with reading(f"In {quoted(self._name)}, the list of cell names"):
            return pd.Index([as_text(name) for name in self._columns[self._name_column][rows].to_pylist()])

    def _read_parquet(self, path: Path) -> int:
        from pyarrow import parquet

        with parquet.ParquetFile(path) as file:
            labels, coordinates = self._take_header(file.schema_arrow.names)
            places, cells = sorted(labels | coordinates), int(file.metadata.num_rows)
            require_room(cells, len(places))
            table = file.read([self._header[place] for place in places])
        self._columns = {place: table.column(self._header[place]) for place in places}
        return cells

    def _read_text(self, path: Path) -> int:
        with open_text(path) as file:
            head = file.read(MAX_LINE_BYTES) + file.readline(MAX_LINE_BYTES)
        table = TextTable(path, self._name, head, _numbered_columns)
        if not table.header:
            fix = "Give a table with a row a cell, and name the embedding's columns like PC_1, PC_2 and so on."
            raise malformed(self._name, "no row is a header with numbered columns", fix)
        labels, coordinates = self._take_header(table.header)
        places = sorted(labels | coordinates) or [0]  # one column is needed to count the rows
        pieces: dict[int, list[pa.Array]] = {place: [] for place in places}
        cells, numbers = 0, _NumberParser(self._name)
        for batch in table.batches(places):
            columns = _without_empty_rows(batch)
            require_room(cells + len(columns[0]), len(places))
            for place, column in zip(places, columns, strict=True):
                if place not in coordinates:
                    pieces[place].append(_unquoted(column))
                elif place not in self._not_numbers:
                    try:
                        pieces[place].append(numbers.parse(column, self._header[place], rows_above=cells))
                    except InvalidInput as error:
                        self._not_numbers[place] = error
            cells += len(columns[0])
        for place in pieces.keys() - self._not_numbers.keys():
            kind = pa.float64() if place in coordinates else pa.string()
            self._columns[place] = pa.chunked_array(pieces[place], kind)
        return cells

    def _take_header(self, header: list[str]) -> tuple[set[int], set[int]]:
        """Returns the places of the labels and of the coordinates that are to be read."""
        self._header, self._families, self._name_column = header, _families(header), _name_column(header)
        source = self._source
        if source is None or source.embedding is None:
            chosen = list(self._families.values())
        else:
            chosen = [self._family(key) for key in (source.embedding, *self._others, "umap", "X_umap") if key]
        coordinates = {place for places in chosen if len(places) <= MAX_DIMENSIONS for place in places}
        if source is None:
            numbered = {place for places in self._families.values() for place in places}
            return set(range(len(header))) - numbered, coordinates
        columns = *source.columns.by_field.values(), *source.columns.covariates
        named = [_column_of(column, header, self._name) for column in columns if column]
        labels = {place for place in (*named, self._name_column) if place is not None}
        return labels, coordinates - labels

    def _family(self, key: str) -> list[int]:
        wanted = loosely(key.rstrip(" ._-"))
        return next((places for prefix, places in self._families.items() if loosely(prefix) == wanted), [])

    def _is_number(self, place: int) -> bool:
        if place not in self._columns:
            return False
        kind = self._columns[place].type
        return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))


def _families(header: Sequence[str]) -> dict[str, list[int]]:
    """For each prefix that several numbered columns share, their places in the order of their numbers."""
    members, first_spelling = defaultdict(list), dict[str, str]()
    for place, name in enumerate(header):
        if match := _NUMBERED.fullmatch(name):
            prefix = first_spelling.setdefault(loosely(match[1]), match[1])
            members[prefix].append((int(match[2]), place))
    # pandas and R head the columns of a bare matrix 0, 1, 2 or 1, 2, 3. R reads those back as X1, X2, X3.
    bare = [(int(name), place) for place, name in enumerate(header) if re.fullmatch(r"\d{1,6}", name)]
    numbers = {number for number, _ in bare}
    if {0, 1} <= numbers or {1, 2} <= numbers:
        members["numbered" if "x" in first_spelling else "X"] = bare
    return {prefix: [place for _, place in sorted(found)] for prefix, found in members.items() if len(found) > 1}


def _numbered_columns(row: list[str]) -> int:
    """How many a header has. A row of data has none, although it can hold labels such as `D1` and `D2`."""
    if any(_DECIMAL.fullmatch(field) for field in row):
        return 0
    return sum(map(len, _families(row).values()))


def _name_column(header: Sequence[str]) -> int | None:
    names = [loosely(name) for name in header]
    for name in NAME_COLUMNS:
        if name in names:
            return names.index(name)
    return 0 if names[:1] == [""] else None


def _column_of(name: str, header: Sequence[str], file: str) -> int | None:
    """By its exact name, or else by one that differs only in case, or in spaces for underscores."""
    exact = [place for place, own in enumerate(header) if own == name]
    places = exact or [place for place, own in enumerate(header) if loosely(own) == loosely(name)]
    if len(places) > 1:
        raise malformed(file, f"{len(places)} columns are named {quoted(name)}", "Give each column its own name.")
    return places[0] if places else None


def _unquoted(column: pa.Array) -> pa.Array:
    """Without outer spaces, or the quotes that stay on a value if a space follows the delimiter."""
    trimmed = pc.utf8_trim_whitespace(column)
    if not pc.any(pc.starts_with(column, ' "')).as_py():
        return trimmed
    return pc.replace_substring_regex(trimmed, '^"(.*)"$', r"\1")


def _without_empty_rows(columns: list[pa.Array]) -> list[pa.Array]:
    filled = pa.scalar(False)
    for column in columns:
        filled = pc.or_(filled, pc.not_equal(_unquoted(column), ""))
        if not filled.false_count:
            return columns
    return [column.filter(filled) for column in columns]


class _NumberParser:
    """Turns a table's coordinates from text into numbers, and holds them all to one decimal mark."""

    def __init__(self, file: str) -> None:
        self._file, self._marks = file, set[str]()

    def parse(self, column: pa.Array, name: str, rows_above: int) -> pa.Array:
        numbers = _as_floats(column)
        if numbers is None:
            column = _unquoted(column)
            text = pc.replace_substring(pc.replace_substring(column, ",", "."), "\N{MINUS SIGN}", "-")
            text = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(_NO_NUMBER)), "nan", text)
            if (numbers := _as_floats(text)) is None:
                # Arrow does not say which row failed, so find the shortest start of the column that fails.
                row = bisect_left(range(len(text)), True, key=lambda last: _as_floats(text[: last + 1]) is None)
                where = f"row {rows_above + row + 1:,} of column {quoted(name)}"
                problem = f"{where} holds {quoted(column[row].as_py())}, which is not a number"
                raise malformed(self._file, problem, "Write coordinates as plain numbers, such as -1234.5.")
        for mark in {",", "."} - self._marks:
            if pc.any(pc.match_substring(column, mark)).as_py():
                self._marks.add(mark)
        if len(self._marks) > 1:
            problem = "some coordinates have a point and others a comma, so either could be a thousands separator"
            raise malformed(self._file, problem, "Write them all with one decimal mark and no other.")
        return numbers


def _as_floats(column: pa.Array) -> pa.Array | None:
    try:
        return column.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def read_sheet(path: Path, columns: Columns) -> Sheet:
    """A table with a row a sample. A field's column has the name that `columns` gives it, or else the field's own."""
    file = path.name
    names = {field: list(dict.fromkeys([getattr(columns, field) or field, field])) for field in SAMPLE_FIELDS}
    names |= {covariate_field(column): [column] for column in columns.covariates}

    def fields_named(row: list[str]) -> int:
        present = set(map(loosely, row))
        found = [field for field in names if present & set(map(loosely, names[field]))]
        return len(found) if "sample" in found and len(found) > 1 else 0

    kind = identify(path, file)
    if kind not in (Format.TEXT, Format.XLSX):
        raise wrong_format(file, "not a text table or a workbook", "Save the sample sheet as CSV, TSV or xlsx.")
    with reading(quoted(file)):
        header, records = (_workbook_table if kind is Format.XLSX else _text_table)(path, fields_named)
        if not header:
            others = all_quoted(names[field][0] for field in names if field != "sample")
            problem = f"no row is a header with {quoted(names['sample'][0])} and at least one of {others}"
            raise malformed(file, problem, "Head the sheet's columns with these names, or name the sheet's own.")
        places = _sheet_places(names, header, file)
        rows = []
        for line, row in records:
            rows.append(_sheet_row(line, row, places, file))
            require_within(len(rows), MAX_LABELS, f"The number of rows in {quoted(file)}, at least,", _ONE_ROW_A_SAMPLE)
    return Sheet(frozenset(places), tuple(rows))


def _text_table(path: Path, score: HeaderScore) -> tuple[list[str], Iterable[NumberedRow]]:
    with open_text(path) as file:
        text = file.read(MAX_SHEET_BYTES + 1)
    size, lines = len(text.encode(errors="surrogateescape")), max(text.count("\n"), text.count("\r"))
    require_within(size, MAX_SHEET_BYTES, f"The size of {quoted(path.name)} in bytes, at least,", _ONE_ROW_A_SAMPLE)
    require_within(lines, 20 * MAX_LABELS, f"The number of lines in {quoted(path.name)}", _ONE_ROW_A_SAMPLE)
    table = TextTable(path, path.name, text, score)

    def records() -> Iterator[NumberedRow]:
        for line, row in table.records():
            if any(row[len(table.header) :]):
                problem = f"line {line} has {len(row)} fields, and the header has {len(table.header)}"
                fix = f"Put double quotes around a value with {table.delimiter!r}."
                raise malformed(path.name, problem, fix)
            yield line, row

    return table.header, records()


def _workbook_table(path: Path, score: HeaderScore) -> tuple[list[str], Iterable[NumberedRow]]:
    """From the one visible worksheet that has the header."""
    import openpyxl

    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    require_within(size, MAX_SHEET_BYTES, f"The unpacked size of {quoted(path.name)} in bytes", _ONE_ROW_A_SAMPLE)
    tables = {}
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # it warns of styles and drop-down lists
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        visible = [worksheet for worksheet in book.worksheets if worksheet.sheet_state == "visible"]
        fields = 0
        for worksheet in visible:
            worksheet.reset_dimensions()  # some programs write a size that is too small
            records = []
            for line, values in enumerate(worksheet.iter_rows(values_only=True), 1):
                fields += max(1, len(values))
                require_within(fields, MAX_SHEET_FIELDS, "The number of fields, at least,", _ONE_ROW_A_SAMPLE)
                if any(row := ["" if value is None else as_text(value).strip() for value in values]):
                    records.append((line, row))
            if header := best_header(records, score):
                tables[worksheet.title] = header[1], records[records.index(header) + 1 :]
    if len(tables) > 1:
        problem = f"several worksheets could be the sample sheet: {all_quoted(tables)}"
        raise malformed(path.name, problem, "Keep all samples in one of them, and hide or delete the others.")
    return next(iter(tables.values()), ([], []))


def _sheet_places(names: dict[str, list[str]], header: list[str], file: str) -> dict[str, int]:
    """The column of each field that has one, by the first of its names that the header has."""
    places: dict[str, int] = {}
    for field, options in names.items():
        for name in options:
            if field not in places and (place := _column_of(name, header, file)) is not None:
                places[field] = place
    return places


def _sheet_row(line: int, row: list[str], places: dict[str, int], file: str) -> SheetRow:
    values = tuple((field, row[place]) for field, place in places.items() if place < len(row))
    for field, value in values:
        require_short_labels(len(value), field)
        if re.search("[\udc80-\udcff]", value):  # the bytes that could not be decoded
            raise not_utf8(file)
    return SheetRow(line, values)
