"""Reads some columns of a large text table, a piece at a time."""

import codecs
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from mapqc_gate.io import delimited
from mapqc_gate.io.cells import require_room
from mapqc_gate.io.formats import is_gzip, open_text
from mapqc_gate.io.limits import MAX_LINE_BYTES
from mapqc_gate.models.findings import InvalidInput, quoted

_NO_NUMBER = pa.array(["", "na", "n/a", "#n/a", "null", "none"])


class TextTable:
    def __init__(self, path: Path, name: str, score: Callable[[list[str]], int]) -> None:
        self._path, self._name = path, name
        with open_text(path) as stream:
            head = stream.read(MAX_LINE_BYTES)
        lines = delimited.decode(head)
        layout = delimited.find_layout(lines, score)
        if layout is None:
            fix = "Give a table with a row a cell, and name the embedding's columns like PC_1, PC_2 and so on."
            raise delimited.malformed(name, "no row is a header with numbered columns", fix)
        self.layout = layout
        above = "".join(lines[: layout.lines]).encode(errors="surrogateescape")
        self._start = len(above) + head.startswith(codecs.BOM_UTF8) * len(codecs.BOM_UTF8)
        self._has_rows = len(head) > self._start
        self._marks: set[str] = set()

    def read(self, labels: Collection[int], coordinates: Collection[int]) -> tuple[int, dict[int, Any]]:
        """The number of rows, and the columns by place. One that should hold numbers and does not is an exception."""
        pieces: dict[int, list[Any]] = {place: [] for place in sorted({*labels, *coordinates} or {0})}
        failures: dict[int, InvalidInput] = {}
        cells = 0
        for batch in self._batches(list(pieces)):
            columns = [_unquoted(column) for column in batch.columns]
            filled = reduce(pc.or_, (pc.not_equal(column, "") for column in columns))
            if filled.false_count:
                columns = [column.filter(filled) for column in columns]
            require_room(cells + filled.true_count, len(pieces))
            for place, column in zip(pieces, columns, strict=True):
                try:
                    if place not in failures:
                        pieces[place].append(self._numbers(column, place, cells) if place in coordinates else column)
                except InvalidInput as error:
                    failures[place] = error
            cells += filled.true_count
        kinds = {place: pa.float64() if place in coordinates else pa.string() for place in pieces}
        return cells, {place: failures.get(place) or pa.chunked_array(pieces[place], kinds[place]) for place in pieces}

    def _batches(self, places: list[int]) -> Iterator[Any]:
        uneven = []

        def on_uneven_row(row: Any) -> str:
            if not row.text.strip(f' \t"{self.layout.delimiter}'):
                return "skip"
            uneven.append(row)
            return "error"

        if not self._has_rows:
            return
        names, wanted = [str(place) for place in range(len(self.layout.header))], [str(place) for place in places]
        # Arrow prints a traceback if it has to hand over a row that is not UTF-8.
        handler = on_uneven_row if self._is_utf8() else None
        options = (
            csv.ReadOptions(column_names=names, block_size=MAX_LINE_BYTES, use_threads=False),
            csv.ParseOptions(delimiter=self.layout.delimiter, newlines_in_values=True, invalid_row_handler=handler),
            csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())),
        )
        # Arrow reads ahead in a thread of its own, which must not hold a Python file.
        with pa.input_stream(self._path, compression="gzip" if is_gzip(self._path) else None) as stream:
            stream.read(self._start)
            try:
                yield from csv.open_csv(stream, *options)
            except pa.ArrowInvalid as error:
                if uneven:
                    row = uneven[0]
                    problem = f"the row {quoted(row.text)} has {row.actual_columns} fields, not {row.expected_columns}"
                    fix = "If the file was cut short, copy it again. Otherwise remove the row, or quote its values."
                    raise delimited.malformed(self._name, problem, fix) from error
                if "UTF8" in str(error):
                    raise delimited.not_utf8(self._name) from error
                raise

    def _is_utf8(self) -> bool:
        with open_text(self._path) as stream:
            try:
                return all(codecs.iterdecode(iter(lambda: stream.read(MAX_LINE_BYTES), b""), "utf-8"))
            except UnicodeDecodeError:
                return False

    def _numbers(self, column: Any, place: int, rows_above: int) -> Any:
        numbers = _parsed(column)
        if numbers is None:
            text = pc.replace_substring(pc.replace_substring(column, ",", "."), "\N{MINUS SIGN}", "-")
            text = pc.if_else(pc.is_in(pc.utf8_lower(text), _NO_NUMBER), "nan", text)
            if (numbers := _parsed(text)) is None:
                row = _first_failure(text)
                where = f"row {rows_above + row + 1:,} of column {quoted(self.layout.header[place])}"
                problem = f"{where} holds {quoted(column[row].as_py())}, which is not a number"
                raise delimited.malformed(self._name, problem, "Write coordinates as plain numbers, such as -1234.5.")
        self._marks |= {mark for mark in {",", "."} - self._marks if _holds(column, mark)}
        if len(self._marks) > 1:
            problem = "some coordinates have a point and others a comma, so either could be a thousands separator"
            raise delimited.malformed(self._name, problem, "Write them all with one decimal mark and no other.")
        return numbers


def _unquoted(column: Any) -> Any:
    """Without outer spaces, or the quotes that stay on a value if a space follows the delimiter."""
    trimmed = pc.utf8_trim_whitespace(column)
    if not pc.any(pc.starts_with(column, ' "')).as_py():
        return trimmed
    return pc.replace_substring_regex(trimmed, '^"(.*)"$', r"\1")


def _holds(column: Any, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(column, mark)).as_py())


def _parsed(column: Any) -> Any:
    try:
        return column.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _first_failure(column: Any) -> int:
    return bisect_left(range(len(column)), True, key=lambda row: _parsed(column[: row + 1]) is None)
