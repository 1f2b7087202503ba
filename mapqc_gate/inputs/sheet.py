"""Fills in what the data lacks from a sample sheet."""

from collections import defaultdict
from collections.abc import Collection

from mapqc_gate.inputs.groups import Group
from mapqc_gate.inputs.labels import meaning, tidy
from mapqc_gate.io.cells import Sheet
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, listed, quoted

_FILLED = ("dataset", "condition", "donor")


def fill(groups: list[Group], sheet: Sheet, findings: Findings, query_samples: Collection[str] = ()) -> None:
    """For the reference, a row whose sample is among `query_samples` is the query's, unless its dataset says not."""
    rows = defaultdict(list)
    for line in sheet.rows:
        row = {field: value for field, text in line.values if (value := tidy(text)) is not None}
        rows[row.get("sample")].append((line.line, row))
    datasets = defaultdict(set)
    for group in groups:
        datasets[group.sample].add(group.dataset and meaning(group.dataset))

    problems = set()
    for group in groups:
        if group.sample is None:
            continue
        recurs = len(datasets[group.sample] - {None}) > 1
        matches = []
        for line_number, row in rows.get(group.sample, ()):
            if group.dataset is not None and "dataset" in row:
                if meaning(group.dataset) == meaning(row["dataset"]):
                    matches.append((line_number, row))
            elif group.sample not in query_samples:
                matches.append((line_number, row))
                if recurs:
                    problems.add(f"{quoted(group.sample)} is in several datasets, and line {line_number} names none")
        for field in _FILLED:
            same = (lambda text: text) if field == "donor" else meaning
            given = {same(row[field]): (line_number, row[field]) for line_number, row in matches if field in row}
            own = getattr(group, field)
            told = [f"{quoted(value)} on line {line_number}" for line_number, value in given.values()]
            if len(given) > 1 or (given and own is not None and same(own) not in given):
                in_data = [] if own is None else [f"{quoted(own)} in the data"]
                problems.add(f"the {field} of {quoted(group.sample)} is {' and '.join([*told[:3], *in_data])}")
            if given and own is None:
                setattr(group, field, next(iter(given.values()))[1])
    if problems:
        message = f"The sample sheet does not settle every sample: {listed(sorted(problems), 8)}."
        fix = "Give each sample one row that agrees with the data. Where ids recur, give the dataset in both."
        findings.append(codes.SHEET_CONFLICT(message, fix, key="sample_sheet"))
