"""Delimited text, as spreadsheets, pandas and R save it.

CleverCSV tells the dialect. It parses a row at a time in Python, which is too slow for a million cells, so Arrow reads
the columns of a cell table in that dialect.
"""

import codecs
import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
import pyarrow.csv
from clevercsv import Detector

from mapqc_gate.io.formats import is_gzip, open_text
from mapqc_gate.io.limits import MAX_LINE_BYTES
from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, encodable, quoted

Record: TypeAlias = tuple[int, list[str]]
"""The number of a row's last line, and its fields."""
HeaderScore: TypeAlias = Callable[[list[str]], int]
"""How much a row looks like the header that is sought; 0 for not at all."""

ROWS_SEARCHED = 30
_SAMPLE_CHARACTERS = 20_000


@dataclass(frozen=True)
class Dialect:
    delimiter: str


class TextTable:
    """A text file with a header, which may lie below titles."""

    def __init__(self, path: Path, name: str, head: bytes, score: HeaderScore) -> None:
        """`head` is the start of the file, or all of it. `header` stays empty if it has none."""
        self._path, self._name, self._head = path, name, head
        # Bytes that are not UTF-8 matter only in the columns that are used.
        self._lines = list(io.StringIO(head.decode("utf-8-sig", "surrogateescape"), newline=""))
        self.header: list[str] = []
        """A name for each field of a row; empty where there is none."""
        for dialect in self._dialects():
            self.dialect = dialect
            rows: list[Record] = []
            with suppress(csv.Error):
                rows.extend(islice(self._records(0), ROWS_SEARCHED))
            if found := best_header(rows, score):
                self._header_lines, header = found
                self.header = self._aligned(header)
                break

    def _dialects(self) -> Iterator[Dialect]:
        """What CleverCSV sees from each of the first lines on, since a title can mislead it."""
        lines = list(islice((line for line in self._lines if line.strip()), 2 * ROWS_SEARCHED))
        for allowed in (",;\t|", " "):  # spaces come last, since a title split at spaces can look like a header
            for start, line in enumerate(lines[:ROWS_SEARCHED]):
                delimiters = [delimiter for delimiter in allowed if delimiter in line]
                if not delimiters:
                    continue
                sample = "".join(lines[start : start + ROWS_SEARCHED])[:_SAMPLE_CHARACTERS]
                found = Detector().detect(encodable(sample), delimiters)
                if found is not None and found.delimiter:
                    yield Dialect(found.delimiter)

    def _records(self, start: int) -> Iterator[Record]:
        reader = csv.reader(islice(self._lines, start, None), delimiter=self.dialect.delimiter, skipinitialspace=True)
        for row in reader:
            if any(fields := [field.strip() for field in row]):
                yield start + reader.line_num, fields

    def records(self) -> Iterator[Record]:
        """The rows of `head` below the header, less the empty ones."""
        return self._records(self._header_lines)

    def _aligned(self, header: list[str]) -> list[str]:
        """Rows have a field more than the header if R gave them names, or if they end in a delimiter."""
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(row for _, row in islice(self.records(), ROWS_SEARCHED))
        rows = rows[:-1] or rows  # `head` may end within a row
        if not rows or any(len(row) != len(header) + 1 for row in rows):
            return header
        return ["", *header] if any(row[-1] for row in rows) else [*header, ""]

    def batches(self, places: Sequence[int]) -> Iterator[pa.RecordBatch]:
        """Those columns of the whole file as text, some rows at a time."""
        uneven = []

        def on_uneven_row(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.strip(f' \t"{self.dialect.delimiter}'):
                return "skip"
            uneven.append(row)
            return "error"

        start = len("".join(self._lines[: self._header_lines]).encode(errors="surrogateescape"))
        if self._head.startswith(codecs.BOM_UTF8):
            start += len(codecs.BOM_UTF8)
        if start >= len(self._head):
            return
        names, wanted = [str(place) for place in range(len(self.header))], [str(place) for place in places]
        options = (
            pyarrow.csv.ReadOptions(column_names=names, block_size=MAX_LINE_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                newlines_in_values=True,
                # Arrow prints a traceback if it has to hand over a row that is not UTF-8.
                invalid_row_handler=on_uneven_row if self._is_utf8() else None,
            ),
            pyarrow.csv.ConvertOptions(include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string())),
        )
        # Arrow reads ahead in a thread of its own, which must not hold a Python file.
        with pa.input_stream(self._path, compression="gzip" if is_gzip(self._path) else None) as stream:
            stream.read(start)
            try:
                yield from pyarrow.csv.open_csv(stream, *options)
            except pa.ArrowInvalid as error:
                if uneven:
                    row = uneven[0]
                    problem = f"the row {quoted(row.text)} has {row.actual_columns} fields, not {row.expected_columns}"
                    fix = "If the file was cut short, copy it again. Otherwise remove the row, or quote its values."
                    raise malformed(self._name, problem, fix) from error
                if "UTF8" in str(error):
                    raise not_utf8(self._name) from error
                raise

    def _is_utf8(self) -> bool:
        with open_text(self._path) as stream:
            try:
                for _ in codecs.iterdecode(iter(lambda: stream.read(MAX_LINE_BYTES), b""), "utf-8"):
                    pass
            except UnicodeDecodeError:
                return False
        return True


def best_header(rows: Sequence[Record], score: HeaderScore) -> Record | None:
    """The first of the rows with the highest score, if any has one."""
    best = max(rows, key=lambda record: score(record[1]), default=None)
    return best if best is not None and score(best[1]) else None


def malformed(file: str, problem: str, fix: str) -> InvalidInput:
    return InvalidInput(codes.TABLE_MALFORMED(f"In {quoted(file)}, {problem}.", fix))


def not_utf8(file: str) -> InvalidInput:
    return malformed(file, "some text is not UTF-8", 'Save it as "CSV UTF-8".')
