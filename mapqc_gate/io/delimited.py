"""Delimited text, as spreadsheets, pandas and R save it.

CleverCSV tells the dialect. It parses a row at a time in Python, which is too slow for a million cells, so Arrow reads
the columns of a cell table in that dialect. What no library knows is left here: which row is the header, and which
field it leaves unnamed.
"""

import csv
import gzip
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import pyarrow as pa
import pyarrow.csv
from clevercsv import Detector

from mapqc_gate.io.files import is_gzip
from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, encodable, quoted

NumberedRow: TypeAlias = tuple[int, list[str]]
"""The number of a row's last line, and its fields."""
HeaderScore: TypeAlias = Callable[[list[str]], int]
"""How much a row looks like the header that is sought; 0 for not at all."""

MAX_LINE_BYTES = 4 * 1024**2  # of a table
NAME_COLUMNS = ("cell", "cell_id", "cell_name", "barcode", "obs_names", "index", "_index", "__index_level_0__")
_ROWS_SEARCHED = 30
_SAMPLE_CHARACTERS = 20_000  # as many as CleverCSV can look at quickly
_DELIMITER_NAMES = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "space"}
_QUOTE_IT = "Write it with double quotes around text; in R, with `quote = TRUE`."
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)


def open_text(path: Path) -> TextIO:
    """Bytes that are not UTF-8 are let through, since they matter only in the columns that are used."""
    return io.TextIOWrapper(
        gzip.open(path) if is_gzip(path) else path.open("rb"), "utf-8-sig", "surrogateescape", newline=""
    )


class TextTable:
    """A text file with a header, which may lie below titles."""

    def __init__(self, path: Path, name: str, head: str, score: HeaderScore) -> None:
        """`head` is the start of the file, or all of it. `header` stays empty if it has none."""
        self._path, self._name, self._lines = path, name, _lines(head)
        self.header: list[str] = []
        """A name for each field of a row; empty where there is none."""
        for delimiter, escape in _dialects(self._lines, _lines_with_escaped_quotes(path)):
            self.delimiter, self._escape = delimiter, escape
            if found := best_header(_readable(self._records(0)), score):
                self._header_line, header = found
                self.header = self._with_unnamed_field(header)
                break

    def records(self) -> Iterator[NumberedRow]:
        """The rows of `head` below the header, less the empty ones."""
        return self._records(self._header_line)

    def _records(self, start: int) -> Iterator[NumberedRow]:
        lines = islice(self._lines, start, None)
        reader = csv.reader(lines, delimiter=self.delimiter, escapechar=self._escape, skipinitialspace=True)
        for row in reader:
            for place, field in enumerate(row[: len(self.header)]):
                if _has_line_break(field):
                    self._require_no_rows_within(field, place)
            if any(fields := [field.strip() for field in row]):
                yield start + reader.line_num, fields

    def batches(self, places: Sequence[int]) -> Iterator[list[pa.Array]]:
        """Those columns of the whole file as text, some rows at a time."""
        if self._header_line == len(self._lines):
            return
        uneven = []

        def on_uneven_row(row: pyarrow.csv.InvalidRow) -> str:
            if not row.text.strip(f' \t"{self.delimiter}'):
                return "skip"
            uneven.append(row)
            return "error"

        # A stray quote hides rows whichever column it is in, so all that may hold text are read.
        _, first_row = next(_readable(self.records()), (0, []))
        numbers = {place for place, field in enumerate(first_row) if _NUMBER.fullmatch(field)}
        names = [str(place) for place in range(len(self.header))]
        texts = [name for place, name in enumerate(names) if place not in numbers]
        wanted = [names[place] for place in places]
        types = dict.fromkeys(texts, pa.binary()) | dict.fromkeys(wanted, pa.string())
        options = (
            pyarrow.csv.ReadOptions(
                skip_rows=self._header_line, column_names=names, block_size=MAX_LINE_BYTES, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                escape_char=self._escape or False,
                newlines_in_values=True,
                invalid_row_handler=on_uneven_row,
            ),
            pyarrow.csv.ConvertOptions(include_columns=list(types), column_types=types),
        )
        # Arrow reads ahead in a thread of its own, which must not hold a Python file.
        try:
            with pa.input_stream(self._path, compression="gzip" if is_gzip(self._path) else None) as stream:
                reader = _quietly(lambda: pyarrow.csv.open_csv(stream, *options))
                while (batch := _quietly(lambda: next(reader, None))) is not None:
                    for name in texts:
                        for value in _with_line_breaks(batch[name]):
                            self._require_no_rows_within(value, int(name))
                    yield [batch[name] for name in wanted]
        except pa.ArrowInvalid as error:
            if uneven:
                raise self._uneven_row(uneven[0]) from error
            if "UTF8" in str(error):
                raise not_utf8(self._name) from error
            raise

    def _require_no_rows_within(self, value: str, place: int) -> None:
        """A stray quote makes one value of all that follows, up to the next quote. Its lines then look like rows."""
        first, *others = _lines(value)
        rows, delimiters_a_row = sum(1 for line in others if line.strip()), len(self.header) - 1
        ends_its_row = first.count(self.delimiter) == delimiters_a_row - place
        if rows and ends_its_row and value.count(self.delimiter) >= rows * delimiters_a_row:
            problem = f"a quote before {quoted(value)} is not closed on its line, so it takes in the rows below"
            raise malformed(self._name, problem, "Remove the quote, or the line breaks within that value.")

    def _uneven_row(self, row: pyarrow.csv.InvalidRow) -> InvalidInput:
        problem = f"the row {quoted(row.text)} has {row.actual_columns} fields, not {row.expected_columns}"
        if row.actual_columns > row.expected_columns:
            problem += f", so a value may hold an unquoted {_DELIMITER_NAMES[self.delimiter]}"
            return malformed(self._name, problem, _QUOTE_IT)
        fix = "If the file was cut short, copy it again. Otherwise remove the row, or quote its values."
        return malformed(self._name, problem, fix)

    def _with_unnamed_field(self, header: list[str]) -> list[str]:
        """If each row has a field more than the header, give the header an unnamed one at the correct end.

        There are three causes: R's row names, a delimiter that ends each row, and a delimiter within a value.
        """
        first_rows = [row for _, row in islice(_readable(self.records()), _ROWS_SEARCHED)]
        if {len(row) for row in first_rows} != {len(header) + 1}:
            return header  # uneven rows are reported when they are read
        rows = list(takewhile(lambda row: len(row) == len(header) + 1, (row for _, row in _readable(self.records()))))
        with_row_names, with_empty_end = ["", *header], [*header, ""]
        may_have_row_names = _may_have_row_names(header, rows) and not self._splits_a_phrase()
        may_have_empty_end = not any(row[-1] for row in rows)
        if not may_have_row_names and not may_have_empty_end:
            problem = (
                f"the rows have {len(header) + 1} fields and the header has {len(header)}, "
                f"so a value holds an unquoted {_DELIMITER_NAMES[self.delimiter]}"
            )
            raise malformed(self._name, problem, _QUOTE_IT)
        if may_have_row_names != may_have_empty_end:
            return with_row_names if may_have_row_names else with_empty_end

        # Both fit. Numbered columns should hold numbers.
        shifted = _numbers_in_numbered_columns(with_row_names, first_rows)
        unshifted = _numbers_in_numbered_columns(with_empty_end, first_rows)
        if shifted != unshifted:
            return with_row_names if shifted > unshifted else with_empty_end
        if all(row[0].isdigit() or row[0] in row[1:] for row in rows):  # R's own row numbers, or an id once more
            return with_row_names
        if not shifted:
            return with_empty_end
        problem = "each row has a field more than the header: either a row name at its start or an empty one at its end"
        raise malformed(self._name, problem, "Add a name for that field to the header.")

    def _splits_a_phrase(self) -> bool:
        """Whether rows are split as in `CD4-positive, alpha-beta T cell`, although the header has no such spaces."""
        reader = csv.reader(self._lines[self._header_line - 1 :], delimiter=self.delimiter, escapechar=self._escape)
        rows = islice(filter(None, reader), _ROWS_SEARCHED)
        header_is_spaced, *spaced = (any(re.match(r" [^\W\d]", field) for field in row[1:]) for row in rows)
        return self.delimiter in ",;" and not header_is_spaced and all(spaced)


def _dialects(lines: list[str], escaped: list[str]) -> Iterator[tuple[str, str | None]]:
    """The delimiter and the escape that CleverCSV sees from each of the first lines on, since a title misleads it."""
    lines = list(islice((line for line in lines if line.strip()), 2 * _ROWS_SEARCHED))
    for allowed in (",;\t|", " "):  # spaces come last, since a title split at spaces can look like a header
        for start, first in enumerate(lines[:_ROWS_SEARCHED]):
            if delimiters := [delimiter for delimiter in allowed if delimiter in first]:
                sample = [first, *escaped, *lines[start + 1 : start + _ROWS_SEARCHED]]
                text = "".join(line.rstrip("\r\n") + "\n" for line in sample)[:_SAMPLE_CHARACTERS]
                found = Detector().detect(encodable(text[: text.rfind("\n") + 1] or text), delimiters)
                if found is not None and found.delimiter:
                    yield found.delimiter, "\\" if escaped and found.escapechar == "\\" else None


def _lines_with_escaped_quotes(path: Path) -> list[str]:
    """A few for CleverCSV's sample. R writes `\\"` for a quote within a value, and the first rows need not show one."""
    with open_text(path) as file:
        while block := file.buffer.read(MAX_LINE_BYTES) + file.buffer.readline(MAX_LINE_BYTES):
            if b"\\" in block and b'\\"' in block:  # one byte is much quicker to search for than two
                return [line for line in _lines(block.decode(errors="replace")) if '\\"' in line][:5]
    return []


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()  # `splitlines` also splits at characters that a label may hold


def _with_line_breaks(column: pa.Array) -> list[str]:
    _, _, joined = column.buffers()  # one search of all values together is much quicker than a search of each
    if not _has_line_break(joined.to_pybytes().decode(errors="replace")):
        return []
    values = (value.decode(errors="replace") for value in column.cast(pa.binary()).to_pylist())
    return [value for value in values if _has_line_break(value)]


def _has_line_break(text: str) -> bool:
    return "\n" in text or "\r" in text


def _readable(records: Iterator[NumberedRow]) -> Iterator[NumberedRow]:
    """Those before the first that cannot be parsed, as happens in a wrong dialect."""
    with suppress(csv.Error):
        yield from records


def _quietly(read: Callable[[], Any]) -> Any:
    """If an uneven row is not UTF-8, Arrow prints a traceback besides raising its own error."""
    usual = sys.unraisablehook
    sys.unraisablehook = lambda event: None if event.exc_type is UnicodeDecodeError else usual(event)
    try:
        return read()
    finally:
        sys.unraisablehook = usual


def _may_have_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """Row names differ from each other, and the header has no field for them."""

    def distinct(place: int) -> bool:
        return len({row[place] for row in rows}) == len(rows)

    header_names_them = not header[0] or (loosely(header[0]) in NAME_COLUMNS and not distinct(1))
    return distinct(0) and not header_names_them


def _numbers_in_numbered_columns(header: list[str], rows: list[list[str]]) -> int:
    places = [place for place, name in enumerate(header) if name[-1:].isdigit()]
    return sum(bool(_NUMBER.fullmatch(row[place])) for row in rows for place in places)


def loosely(name: str) -> str:
    """A column's name without regard to case, or to spaces for underscores."""
    return "_".join(name.casefold().split())


def best_header(records: Iterable[NumberedRow], score: HeaderScore) -> NumberedRow | None:
    """The earliest of the first rows with the highest score, if any has one."""
    best = max(islice(records, _ROWS_SEARCHED), key=lambda record: score(record[1]), default=None)
    return best if best is not None and score(best[1]) else None


def malformed(file: str, problem: str, fix: str) -> InvalidInput:
    return InvalidInput(codes.TABLE_MALFORMED(f"In {quoted(file)}, {problem}.", fix))


def not_utf8(file: str) -> InvalidInput:
    return malformed(file, "some text is not UTF-8", 'Save it as "CSV UTF-8".')
