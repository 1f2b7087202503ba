"""Finds the table in a text file, as spreadsheets and R save one."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, quoted

_DELIMITERS = ",;\t| "
_ROWS_SEARCHED = 30


@dataclass(frozen=True)
class Layout:
    delimiter: str
    header: list[str]
    """A name for each field of a row; empty where there is none."""
    lines: int
    """Those up to the end of the header."""


def decode(content: bytes) -> list[str]:
    """Lines with their ends. Bytes that are not UTF-8 matter only in the columns that are used."""
    return list(io.StringIO(content.decode("utf-8-sig", "surrogateescape"), newline=""))


def records(lines: Sequence[str], delimiter: str, start: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its last line."""
    reader = csv.reader(islice(lines, start, None), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        if any(fields := [field.strip() for field in row]):
            yield start + reader.line_num, fields


def find_layout(lines: Sequence[str], score: Callable[[list[str]], int]) -> Layout | None:
    """The header is the row, split at the delimiter, that `score` likes best. So titles above it are passed over."""
    best, best_score = None, 0
    for delimiter in _DELIMITERS:
        rows: list[tuple[int, list[str]]] = []
        if delimiter == " " and best is not None:  # R's default, but a title split at spaces can look like a header
            break
        with suppress(csv.Error):
            rows.extend(islice(records(lines, delimiter), _ROWS_SEARCHED))
        for place, (line, row) in enumerate(rows):
            if (points := score(row)) > best_score:
                below = [fields for _, fields in rows[place + 1 : -1] or rows[place + 1 :]]
                best, best_score = Layout(delimiter, _aligned(row, below), line), points
    return best


def _aligned(header: list[str], rows: list[list[str]]) -> list[str]:
    """Rows have a field more than the header if R gave them names, or if they end in a delimiter."""
    if not rows or any(len(row) != len(header) + 1 for row in rows):
        return header
    return ["", *header] if any(row[-1] for row in rows) else [*header, ""]


def column_of(name: str, header: Sequence[str], file: str) -> int | None:
    """By its exact name, or else by one that differs only in case, or in spaces for underscores."""
    exact = [place for place, own in enumerate(header) if own == name]
    places = exact or [place for place, own in enumerate(header) if loosely(own) == loosely(name)]
    if len(places) > 1:
        raise malformed(file, f"{len(places)} columns are named {quoted(name)}", "Give each column its own name.")
    return places[0] if places else None


def loosely(name: str) -> str:
    return "_".join(name.casefold().split())


def malformed(file: str, problem: str, fix: str) -> InvalidInput:
    return InvalidInput(codes.TABLE_MALFORMED(f"In {quoted(file)}, {problem}.", fix))


def not_utf8(file: str) -> InvalidInput:
    return malformed(file, "some text is not UTF-8", 'Save it as "CSV UTF-8".')
