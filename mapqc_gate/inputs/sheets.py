"""Fills in what the data lacks from a sample sheet, and makes sure that no part of the sheet is passed over."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from mapqc_gate.inputs.labels import as_it_looks, meaning, outline, understood
from mapqc_gate.inputs.samples import Annotation
from mapqc_gate.io.cells import Sheet
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, all_quoted, counted, listed, quoted

SHEET_FIELDS = ("dataset", "condition", "donor")
_LINES_SHOWN = 6
_MOST_COMPARED = 200  # ids on either side of a search for misspellings, which compares every pair


class Line(NamedTuple):
    number: int
    sample: str
    labels: Mapping[str, str]
    """By field, less the missing ones."""


@dataclass(frozen=True)
class SheetUse:
    """How a sheet met the samples of one side."""

    fields: frozenset[str]
    lines: Sequence[Line]
    """All that name a sample."""
    matches: Sequence[tuple[Annotation, Sequence[Line]]]
    """Each annotation, as filled in, with its lines."""

    def lines_of(self, annotations: Iterable[Annotation]) -> list[int]:
        samples = {each.sample for each in annotations}
        return sorted({line.number for each, lines in self.matches if each.sample in samples for line in lines})


def fill_from_sheet(
    annotations: Sequence[Annotation],
    sheet: Sheet,
    declared: Collection[str],
    findings: Findings,
    query_samples: Collection[str] = (),
) -> SheetUse:
    """`declared` are the meanings of the control and case labels, and `query_samples` those of the query's ids.

    For the reference, a line whose sample is among `query_samples` is the query's, unless its dataset says not.
    """
    lines, lines_of = [], defaultdict(list)
    for row in sheet.rows:
        read = {field: understood(text, field, declared if field == "condition" else ()) for field, text in row.values}
        if (sample := read.pop("sample", None)) is not None:
            lines.append(Line(row.line, sample, {field: label for field, label in read.items() if label is not None}))
            lines_of[meaning(sample)].append(lines[-1])
    datasets_of, spellings_of = defaultdict(set), defaultdict(set)
    for each in annotations:
        spellings_of[meaning(each.sample or "")].add(as_it_looks(each.sample or ""))
        if each.dataset is not None:
            datasets_of[as_it_looks(each.sample or "")].add(meaning(each.dataset))

    matches, problems = [], set[str]()
    for each in annotations:
        sample, own_lines = each.sample or "", []
        candidates = lines_of.get(meaning(sample), [])
        if len(spellings_of[meaning(sample)]) > 1:  # `a1` and `A1` may be two samples, each with a line of its own
            candidates = [line for line in candidates if as_it_looks(line.sample) == as_it_looks(sample)] or candidates
        for line in candidates:
            if each.dataset is not None and "dataset" in line.labels:
                if meaning(each.dataset) == meaning(line.labels["dataset"]):
                    own_lines.append(line)
            elif meaning(sample) not in query_samples:
                own_lines.append(line)
                if len(datasets_of[as_it_looks(sample)]) > 1:
                    problems.add(f"{quoted(sample)} is in several datasets, and line {line.number} names none")
        dataset, condition, donor = (_settled(each, field, own_lines, problems) for field in SHEET_FIELDS)
        matches.append((each._replace(dataset=dataset, condition=condition, donor=donor), own_lines))
    if problems:
        message = f"The sample sheet does not settle every sample: {listed(sorted(problems), 8)}."
        fix = "Give each sample one row that agrees with the data. Where ids recur, give the dataset in both."
        findings.append(codes.SHEET_CONFLICT(message, fix, key="sample_sheet"))
    return SheetUse(sheet.fields - {"sample"}, lines, matches)


def _settled(annotation: Annotation, field: str, lines: Sequence[Line], problems: set[str]) -> str | None:
    """The data's label, or else the sheet's. Where they disagree, that is added to `problems`."""
    claims = [(line.labels[field], f"on line {line.number}") for line in lines if field in line.labels]
    own = annotation.label(field)
    if own is not None:
        claims.append((own, "in the data"))
    distinct = {meaning(label): (label, where) for label, where in claims}
    if len(distinct) > 1:
        told = [f"{quoted(label)} {where}" for label, where in distinct.values()]
        problems.add(f"the {field} of {quoted(annotation.sample or '')} is {' and '.join(told[:4])}")
    return own or next((label for label, _ in distinct.values()), None)


def unused_lines(uses: Sequence[SheetUse]) -> list[Line]:
    """`uses` are those of one sheet, by each side that reads it."""
    used = {line.number for use in uses for _, lines in use.matches for line in lines}
    return [line for line in uses[0].lines if line.number not in used]


def check_sheet(uses: Sequence[SheetUse], findings: Findings) -> None:
    """A line that matches nothing is an error if a sample without a line could have been meant."""
    _note_respellings(uses, findings)
    unused = unused_lines(uses)
    if uses[0].lines and not unused:
        return
    samples = [each for use in uses for each, _ in use.matches if each.sample is not None]
    without_line = [each for use in uses for each, lines in use.matches if each.sample is not None and not lines]
    fix = "Give each sample the id and the dataset that it has in the data, and remove the rows of other samples."
    if len(unused) == len(uses[0].lines):
        problem = f": {_described(unused, samples)}" if unused else ", since it has no rows"
        ids = all_quoted(dict.fromkeys(each.sample or "" for each in samples), _LINES_SHOWN)
        message = f"No row of the sample sheet matches a sample{problem}. The data's samples are: {ids}."
        findings.append(codes.SHEET_UNMATCHED(message, fix, key="sample_sheet"))
        return

    lead = f"No sample matches {counted(len(unused), 'row')} of the sample sheet"
    if meant := _left_incomplete(uses) or _resembling(without_line, unused):
        ids = all_quoted(dict.fromkeys(each.sample or "" for each in meant))
        message = f"{lead}: {_described(unused, meant)}. These samples have no row: {ids}."
        findings.append(codes.SHEET_UNMATCHED(message, fix, key="sample_sheet"))
    else:
        message = f"{lead}: {_described(unused, samples)}."
        fix = "If these samples should be in the data, check that the file is whole. Otherwise remove their rows."
        findings.append(codes.SHEET_ROWS_UNUSED(message, fix, key="sample_sheet"))


def _note_respellings(uses: Sequence[SheetUse], findings: Findings) -> None:
    pairs = {
        f"{quoted(line.sample)} for {quoted(each.sample)}": None
        for use in uses
        for each, lines in use.matches
        for line in lines
        if each.sample is not None and as_it_looks(line.sample) != as_it_looks(each.sample)
    }
    if pairs:
        message = f"Ids in the sample sheet match the data's only apart from case or leading zeros: {listed(pairs, 6)}."
        fix = "Check that they are the same samples. A spreadsheet drops leading zeros unless the column is text."
        findings.append(codes.SPELLINGS_MERGED(message, fix, key="sample_sheet"))


def _left_incomplete(uses: Sequence[SheetUse]) -> list[Annotation]:
    """On the sides that the sheet describes, the samples without a line that lack a label which it gives."""
    incomplete = []
    for use in uses:
        given = {field for _, lines in use.matches for line in lines for field in SHEET_FIELDS if field in line.labels}
        for each, lines in use.matches:
            if each.sample is not None and not lines and any(each.label(field) is None for field in given):
                incomplete.append(each)
    return incomplete


def _resembling(samples: Sequence[Annotation], lines: Sequence[Line]) -> list[Annotation]:
    """The samples whose id one of the lines has, or nearly has. Ids with other numbers are other samples."""
    by_numbers = defaultdict(list)
    for line in lines:
        by_numbers[_numbers(line.sample)].append(meaning(line.sample))
    outlines = {outline(line.sample) for line in lines}
    same = [each for each in samples if outline(each.sample or "") in outlines]
    comparable = (each for each in samples if _numbers(each.sample or "") in by_numbers)
    return same or [
        each
        for each in islice(comparable, _MOST_COMPARED)
        if _nearest(each.sample or "", by_numbers[_numbers(each.sample or "")], cutoff=0.75)
    ]


def _numbers(label: str) -> tuple[str, ...]:
    return tuple(re.findall(r"0*(\d+)", meaning(label)))


def _nearest(label: str, others: Iterable[str], cutoff: float) -> str | None:
    by_start = {meaning(other)[:80]: other for other in islice(others, _MOST_COMPARED)}
    found = get_close_matches(meaning(label)[:80], by_start, 1, cutoff)
    return by_start[found[0]] if found else None


def _described(lines: Sequence[Line], samples: Sequence[Annotation]) -> str:
    """The first few lines for a message, each with the nearest of the samples."""
    by_id = {each.sample or "": each for each in samples}
    by_outline = {outline(sample): sample for sample in by_id}
    described = []
    for line in lines[:_LINES_SHOWN]:
        nearest = by_outline.get(outline(line.sample)) or _nearest(line.sample, by_id, cutoff=0.3)
        if nearest is None:
            hint = ""
        elif meaning(nearest) == meaning(line.sample) and "dataset" in line.labels:
            hint = f" in {quoted(line.labels['dataset'])} (the data has it in {quoted(by_id[nearest].dataset or '')})"
        else:
            hint = f" (nearest: {quoted(nearest)})"
        described.append(f"line {line.number} has {quoted(line.sample)}{hint}")
    more = f" and {len(lines) - _LINES_SHOWN:,} more" if len(lines) > _LINES_SHOWN else ""
    return ", ".join(described) + more


def line_numbers(numbers: Sequence[int]) -> str:
    """For a message. `numbers` are ascending."""
    if len(numbers) > 2 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"lines {numbers[0]} to {numbers[-1]}"
    return f"{'line' if len(numbers) == 1 else 'lines'} {listed([str(number) for number in numbers])}"
