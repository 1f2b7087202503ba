"""Fills in what the data lacks from a sample sheet."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from mapqc_gate.inputs.labels import meaning, tidy
from mapqc_gate.inputs.samples import Annotation
from mapqc_gate.io.cells import Sheet
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, listed, quoted

SHEET_FIELDS = ("dataset", "condition", "donor")


class _Line(NamedTuple):
    number: int
    labels: dict[str, str]


def fill_from_sheet(
    annotations: Sequence[Annotation], sheet: Sheet, findings: Findings, query_samples: Collection[str] = ()
) -> list[Annotation]:
    """For the reference, a line whose sample is among `query_samples` is the query's, unless its dataset says not."""
    lines_of = defaultdict(list)
    for row in sheet.rows:
        labels = {field: label for field, text in row.values if (label := tidy(text)) is not None}
        if "sample" in labels:
            lines_of[labels["sample"]].append(_Line(row.line, labels))
    datasets_of = defaultdict(set)
    for each in annotations:
        if each.dataset is not None:
            datasets_of[each.sample].add(meaning(each.dataset))

    filled, problems = [], set[str]()
    for each in annotations:
        sample, matches = each.sample or "", []
        for line in lines_of.get(sample, ()):
            if each.dataset is not None and "dataset" in line.labels:
                if meaning(each.dataset) == meaning(line.labels["dataset"]):
                    matches.append(line)
            elif sample not in query_samples:
                matches.append(line)
                if len(datasets_of[sample]) > 1:
                    problems.add(f"{quoted(sample)} is in several datasets, and line {line.number} names none")
        dataset, condition, donor = (_settled(each, field, matches, problems) for field in SHEET_FIELDS)
        filled.append(each._replace(dataset=dataset, condition=condition, donor=donor))
    if problems:
        message = f"The sample sheet does not settle every sample: {listed(sorted(problems), 8)}."
        fix = "Give each sample one row that agrees with the data. Where ids recur, give the dataset in both."
        findings.append(codes.SHEET_CONFLICT(message, fix, key="sample_sheet"))
    return filled


def _settled(annotation: Annotation, field: str, lines: Sequence[_Line], problems: set[str]) -> str | None:
    """The data's label, or else the sheet's. Where they disagree, that is added to `problems`."""
    claims = [(line.labels[field], f"on line {line.number}") for line in lines if field in line.labels]
    own = annotation.label(field)
    if own is not None:
        claims.append((own, "in the data"))
    distinct = {label if field == "donor" else meaning(label): (label, where) for label, where in claims}
    if len(distinct) > 1:
        told = [f"{quoted(label)} {where}" for label, where in distinct.values()]
        problems.add(f"the {field} of {quoted(annotation.sample or '')} is {' and '.join(told[:4])}")
    return own or next((label for label, _ in distinct.values()), None)
