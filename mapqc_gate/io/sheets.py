"""Sample sheets: a text table with a row a sample."""

import re
from pathlib import Path

from mapqc_gate.io import delimited
from mapqc_gate.io.cells import Sheet, SheetRow, require_short_labels, require_within
from mapqc_gate.io.formats import Format, identify, open_text, reading, wrong_format
from mapqc_gate.io.limits import MAX_LABELS, MAX_SHEET_BYTES
from mapqc_gate.models.findings import all_quoted, quoted
from mapqc_gate.models.manifest import Columns

_FIELDS = ("sample", "dataset", "condition", "donor")


def read_sheet(path: Path, columns: Columns) -> Sheet:
    """A field's column has the name that `columns` gives it, or else the field's own."""
    file = path.name
    if identify(path, file) is not Format.TEXT:
        raise wrong_format(file, "not a text table", "Save the sample sheet as CSV or TSV.")
    with reading(quoted(file)), open_text(path) as stream:
        content = stream.read(MAX_SHEET_BYTES + 1)
    fix = "Keep one row for each sample."
    require_within(len(content), MAX_SHEET_BYTES, f"The size of {quoted(file)} in bytes, at least,", fix)
    require_within(
        max(map(content.count, (b"\n", b"\r"))), 20 * MAX_LABELS, f"The number of lines in {quoted(file)}", fix
    )
    lines = delimited.decode(content)

    names = {field: list(dict.fromkeys([getattr(columns, field) or field, field])) for field in _FIELDS}

    def score(row: list[str]) -> int:
        present = set(map(delimited.loosely, row))
        found = [field for field in _FIELDS if present & set(map(delimited.loosely, names[field]))]
        return len(found) if "sample" in found and len(found) > 1 else 0

    layout = delimited.find_layout(lines, score)
    if layout is None:
        others = all_quoted(names[field][0] for field in _FIELDS[1:])
        problem = f"no row is a header with {quoted(names['sample'][0])} and at least one of {others}"
        raise delimited.malformed(file, problem, "Head the sheet's columns with these names, or name the sheet's own.")
    places = {}
    for field in _FIELDS:
        found = (delimited.column_of(name, layout.header, file) for name in names[field])
        if (place := next((place for place in found if place is not None), None)) is not None:
            places[field] = place

    rows = []
    with reading(quoted(file)):
        for line, row in delimited.records(lines, layout.delimiter, layout.lines):
            if any(row[len(layout.header) :]):
                problem = f"line {line} has {len(row)} fields, and the header has {len(layout.header)}"
                raise delimited.malformed(file, problem, f"Put double quotes around a value with {layout.delimiter!r}.")
            values = tuple((field, row[place]) for field, place in places.items() if place < len(row))
            for field, value in values:
                require_short_labels(len(value), field)
                if re.search("[\udc80-\udcff]", value):
                    raise delimited.not_utf8(file)
            rows.append(SheetRow(line, values))
            require_within(len(rows), MAX_LABELS, f"The number of rows in {quoted(file)}, at least,", fix)
    return Sheet(frozenset(places), tuple(rows))
