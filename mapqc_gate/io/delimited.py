"""Delimited text, as spreadsheets, pandas and R save it.

CleverCSV tells the dialect. It parses a row at a time in Python, which is too slow for a million cells, so Arrow reads
the columns of a cell table in that dialect.
"""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa
import pyarrow.csv
from clevercsv import Detector

from mapqc_gate.io.formats import is_gzip, open_text
from mapqc_gate.io.limits import MAX_LINE_BYTES
from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, encodable, quoted

if TYPE_CHECKING:
    from _csv import Reader

Record: TypeAlias = tuple[int, list[str]]
"""The number of a row's last line, and its fields."""
HeaderScore: TypeAlias = Callable[[list[str]], int]
"""How much a row looks like the header that is sought; 0 for not at all."""

ROWS_SEARCHED = 30
NAME_COLUMNS = ("cell", "cell_id", "cell_name", "barcode", "obs_names", "index", "_index", "__index_level_0__")
_DELIMITER_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "space"}
_QUOTE_IT = "Write it with double quotes around text; in R, with `quote = TRUE`."
_SAMPLE_CHARACTERS = 20_000
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    escape: str | None
    """A backslash, if the file writes a quote within a value as R's `write.table` does."""


class TextTable:
    """A text file with a header, which may lie below titles."""

    def __init__(self, path: Path, name: str, head: bytes, score: HeaderScore) -> None:
        """`head` is the start of the file, or all of it. `header` stays empty if it has none."""
        self._path, self._name, self._head = path, name, head
        # Bytes that are not UTF-8 matter only in the columns that are used.
        self._lines = list(io.StringIO(head.decode("utf-8-sig", "surrogateescape"), newline=""))
        self.header: list[str] = []
        """A name for each field of a row; empty where there is none."""
        self._is_utf8, escaped = _scan(path)
        for dialect in self._dialects(escaped):
            self.dialect = dialect
            rows: list[Record] = []
            with suppress(csv.Error):
                rows.extend(islice(self._records(0), ROWS_SEARCHED))
            if found := best_header(rows, score):
                self._header_lines, header = found
                self.header = self._aligned(header)
                break

    def _dialects(self, escaped: list[str]) -> Iterator[Dialect]:
        """What CleverCSV sees from each of the first lines on, since a title can mislead it."""
        lines = list(islice((line for line in self._lines if line.strip()), 2 * ROWS_SEARCHED))
        for allowed in (",;\t|", " "):  # spaces come last, since a title split at spaces can look like a header
            for start, line in enumerate(lines[:ROWS_SEARCHED]):
                delimiters = [delimiter for delimiter in allowed if delimiter in line]
                if not delimiters:
                    continue
                sample = _whole_lines([line, *escaped, *lines[start + 1 : start + ROWS_SEARCHED]])
                found = Detector().detect(encodable(sample), delimiters)
                if found is not None and found.delimiter:
                    yield Dialect(found.delimiter, "\\" if escaped and found.escapechar == "\\" else None)

    def _reader(self, start: int, *, skipinitialspace: bool) -> "Reader":
        lines, delimiter, escape = islice(self._lines, start, None), self.dialect.delimiter, self.dialect.escape
        return csv.reader(lines, delimiter=delimiter, escapechar=escape, skipinitialspace=skipinitialspace)

    def _records(self, start: int) -> Iterator[Record]:
        reader = self._reader(start, skipinitialspace=True)
        for row in reader:
            if any(fields := [field.strip() for field in row]):
                yield start + reader.line_num, fields

    def records(self) -> Iterator[Record]:
        """The rows of `head` below the header, less the empty ones."""
        return self._records(self._header_lines)

    def _aligned(self, header: list[str]) -> list[str]:
        """If each row has a field more than the header, give the header an unnamed one at the right end.

        There are three causes: R's row names, a delimiter that ends each row, and a delimiter within a value.
        """
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows.extend(takewhile(lambda row: len(row) == len(header) + 1, (row for _, row in self._head_records())))
        if not rows or len(rows) < sum(1 for _ in islice(self._head_records(), ROWS_SEARCHED)):
            return header  # uneven rows are reported when they are read
        with_row_names, with_empty_end = ["", *header], [*header, ""]
        may_have_names = _may_have_row_names(header, rows) and not self._splits_a_phrase()
        if any(row[-1] for row in rows):
            if may_have_names:
                return with_row_names
            problem = (
                f"the rows have {len(header) + 1} fields and the header has {len(header)}, "
                f"so a value holds an unquoted {_DELIMITER_NAMES[self.dialect.delimiter]}"
            )
            raise malformed(self._name, problem, _QUOTE_IT)
        if not may_have_names:
            return with_empty_end

        # The last field is always empty, which fits both other causes. Numbered columns should hold numbers.
        shifted, unshifted = (_numbers_in_numbered_columns(names, rows) for names in (with_row_names, with_empty_end))
        if shifted != unshifted:
            return with_row_names if shifted > unshifted else with_empty_end
        if all(row[0].isdigit() or row[0] in row[1:] for row in rows):  # R's own row numbers, or an id once more
            return with_row_names
        if not shifted:
            return with_empty_end
        problem = "each row has a field more than the header: either a row name at its start or an empty one at its end"
        raise malformed(self._name, problem, "Add a name for that field to the header.")

    def _head_records(self) -> Iterator[Record]:
        """`records`, without the row that `head` may end within."""
        is_cut = len(self._head) == MAX_LINE_BYTES
        return (record for record in self.records() if not is_cut or record[0] < len(self._lines))

    def _splits_a_phrase(self) -> bool:
        """Whether rows are split as in `CD4-positive, alpha-beta T cell`, although the header has no such spaces."""
        reader = self._reader(self._header_lines - 1, skipinitialspace=False)
        header, *rows = islice(filter(None, reader), ROWS_SEARCHED)
        spaced = [any(re.match(r" [^\W\d]", field) for field in row[1:]) for row in (header, *rows)]
        return self.dialect.delimiter in ",;" and not spaced[0] and all(spaced[1:])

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
                escape_char=self.dialect.escape or False,
                newlines_in_values=True,
                # Arrow prints a traceback if it has to hand over a row that is not UTF-8.
                invalid_row_handler=on_uneven_row if self._is_utf8 else None,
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
                    if row.actual_columns > row.expected_columns:
                        problem += f", so a value may hold an unquoted {_DELIMITER_NAMES[self.dialect.delimiter]}"
                        fix = _QUOTE_IT
                    raise malformed(self._name, problem, fix) from error
                if "UTF8" in str(error):
                    raise not_utf8(self._name) from error
                raise


def _scan(path: Path) -> tuple[bool, list[str]]:
    """Whether all of a file is UTF-8, and a few lines with `\\"` from anywhere: its first rows need not show any."""
    is_utf8, decoder, escaped = True, codecs.getincrementaldecoder("utf-8")(), list[bytes]()
    with open_text(path) as stream:
        while block := stream.read(MAX_LINE_BYTES) + stream.readline(MAX_LINE_BYTES):
            if not escaped and b"\\" in block:
                escaped = [line for line in block.splitlines() if b'\\"' in line][:5]
            try:
                decoder.decode(block)
            except UnicodeDecodeError:
                is_utf8 = False
    is_utf8 = is_utf8 and not decoder.getstate()[0]  # it may end within a character
    return is_utf8, [line.decode(errors="replace") for line in escaped]


def _whole_lines(lines: list[str]) -> str:
    """As many as CleverCSV can look at quickly."""
    text = "\n".join(line.rstrip("\r\n") for line in lines) + "\n"
    return text[: text.rfind("\n", 0, _SAMPLE_CHARACTERS) + 1 or _SAMPLE_CHARACTERS]


def _may_have_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """Row names differ from each other, and the header has no field for them."""

    def distinct(place: int) -> bool:
        return len({row[place] for row in rows}) == len(rows)

    header_names_them = not header[0] or (loosely(header[0]) in NAME_COLUMNS and not distinct(1))
    return distinct(0) and not header_names_them


def _numbers_in_numbered_columns(header: list[str], rows: list[list[str]]) -> int:
    places = [place for place, name in enumerate(header) if name[-1:].isdigit()]
    return sum(bool(_NUMBER.fullmatch(row[place])) for row in rows[:ROWS_SEARCHED] for place in places)


def loosely(name: str) -> str:
    """A column's name without regard to case, or to spaces for underscores."""
    return "_".join(name.casefold().split())


def best_header(rows: Sequence[Record], score: HeaderScore) -> Record | None:
    """The first of the rows with the highest score, if any has one."""
    best = max(rows, key=lambda record: score(record[1]), default=None)
    return best if best is not None and score(best[1]) else None


def malformed(file: str, problem: str, fix: str) -> InvalidInput:
    return InvalidInput(codes.TABLE_MALFORMED(f"In {quoted(file)}, {problem}.", fix))


def not_utf8(file: str) -> InvalidInput:
    return malformed(file, "some text is not UTF-8", 'Save it as "CSV UTF-8".')
