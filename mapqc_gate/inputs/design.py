"""The design of the study: which labels are controls and which are cases, checked and read back to the user."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from mapqc_gate.flags import FLAGS
from mapqc_gate.inputs.labels import meaning, meanings, with_counts
from mapqc_gate.inputs.lookalikes import is_control_like, resemblance
from mapqc_gate.inputs.reading import RawCells, column_name
from mapqc_gate.inputs.samples import Annotation
from mapqc_gate.inputs.sheets import Line
from mapqc_gate.io.cells import MAX_QUERY_SAMPLES, require_within
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, all_quoted, counted, listed, quoted, suggestion
from mapqc_gate.models.result import DesignRow, Reading

_CONTROL, _CASE = FLAGS["control"].setting, FLAGS["case"].setting


def reading_of(label: str, control: Collection[str], case: Collection[str] | None) -> Reading:
    """How a query's condition is read. `case` is None where the case labels are not declared."""
    if meaning(label) in meanings(control):
        return "control"
    if case is not None:
        return "case" if meaning(label) in meanings(case) else "unclear"
    return "case" if resemblance(label, control) is None else "unclear"


def read_back(query: RawCells | None, reference: RawCells | None) -> tuple[DesignRow, ...]:
    """A row for each condition of each side, controls first."""
    if any(raw and _count_conditions(raw) > MAX_QUERY_SAMPLES for raw in (query, reference)):
        return ()  # the column describes single cells
    rows = []
    if query is not None:
        for label, annotations in _by_condition(query.annotations).items():
            reading = "unclear" if label is None else reading_of(label, query.declared.control, query.case)
            rows.append(_row(query, reading, label, annotations))
    if reference is not None:
        kept, left_out = _by_condition(reference.annotations), _by_condition(reference.left_out)
        rows += [_row(reference, "control", label, annotations) for label, annotations in kept.items()]
        rows += [_row(reference, "left out", label, annotations) for label, annotations in left_out.items()]
    return tuple(sorted(rows, key=lambda row: (row.side, row.read_as != "control", row.read_as, row.label or "")))


def _count_conditions(raw: RawCells) -> int:
    return len({each.condition for each in (*raw.annotations, *raw.left_out)})


def _by_condition(annotations: Iterable[Annotation]) -> dict[str | None, list[Annotation]]:
    by_condition = defaultdict(list)
    for each in annotations:
        by_condition[each.condition].append(each)
    return by_condition


def _row(raw: RawCells, reading: Reading, label: str | None, annotations: Sequence[Annotation]) -> DesignRow:
    samples = {(each.dataset, each.sample) for each in annotations}
    with_donor = {(each.dataset, each.sample) for each in annotations if each.donor is not None}
    donors = {(each.dataset, each.donor) for each in annotations if each.donor is not None}
    return DesignRow(
        side=raw.role,
        label=label,
        read_as=reading,
        donors=len(donors) + len(samples - with_donor) if donors else None,
        samples=len(samples) if "sample" in raw.fields else None,
        cells=sum(each.cells for each in annotations),
    )


def check_conditions(query: RawCells, findings: Findings) -> None:
    """Raises `InvalidInput` if there are more of them than there can be samples."""
    fix = "Name a column that describes samples, not single cells."
    require_within(_count_conditions(query), MAX_QUERY_SAMPLES, "The number of the query's conditions", fix)
    control, case = query.declared.control, query.case
    cells = {
        label: sum(each.cells for each in annotations)
        for label, annotations in _by_condition(query.annotations).items()
        if label is not None
    }
    present, column = meanings(cells), quoted(column_name(query.declared, "condition"))
    found = f" The labels in {column} are: {with_counts(cells.items())}." if cells else ""
    if not control or (cells and not meanings(control) & present):
        problem = (
            f"No query cell has the control label {all_quoted(control)}." if control else "No control label is given."
        )
        fix = (
            f"{suggestion(control[0], cells) if control else ''}Give the label of the control samples with {_CONTROL}. "
            "A query needs samples in the reference's state, such as healthy ones, to be judged. "
            "If it has none, `mapqc-gate score` gives its scores and a report, without a verdict."
        )
        findings.append(codes.CONTROLS_MISSING(problem + found, fix, key="control"))
    elif unclear := {label: count for label, count in cells.items() if reading_of(label, control, case) == "unclear"}:
        _report_unclear(unclear, control, case, findings)

    if both := [label for label in case or () if meaning(label) in meanings(control)]:
        message = f"{all_quoted(both)} is given both as a control label and as a case label."
        findings.append(codes.CONDITION_UNCLEAR(message, "Give each label as one of the two.", key="case"))
    if cells and (absent := [label for label in case or () if meaning(label) not in present]):
        fix = (
            f"{suggestion(absent[0], cells)}Check that the file is whole and that {column} is the right column. "
            f"If these cases were removed on purpose, remove their label from {_CASE}."
        )
        message = f"No query cell has the case label {all_quoted(absent)}.{found}"
        findings.append(codes.CASES_MISSING(message, fix, key="case"))


def _report_unclear(
    unclear: Mapping[str, int], control: Collection[str], case: Collection[str] | None, findings: Findings
) -> None:
    if case is None:
        looks = [
            f"{quoted(label)} ({counted(cells, 'cell')}) looks like {resemblance(label, control)}"
            for label, cells in sorted(unclear.items())
        ]
        message = f"A label that is not given as a control would be judged as a disease, but {listed(looks)}."
    else:
        message = f"These conditions are given neither as a control nor as a case: {with_counts(unclear.items())}."
    fix = (
        f"If it means control, add it to {_CONTROL}. If it is a case, list it with all other case labels in {_CASE}. "
        "Otherwise correct the label, or remove these cells."
    )
    findings.append(codes.CONDITION_UNCLEAR(message, fix, key="control" if case is None else "case"))


def has_only_controls(query: RawCells) -> bool:
    """True if the query has no cases, and nobody has said that it should have none."""
    controls = meanings(query.declared.control)
    return query.case is None and all(
        each.condition and meaning(each.condition) in controls for each in query.annotations
    )


def check_other_columns(query: RawCells, others: Mapping[str, Collection[str]], findings: Findings) -> None:
    """For a query of only controls. `others` are its labels in the other columns that are named like a condition."""
    control = query.declared.control
    for column, labels in others.items():
        cases = [label for label in labels if reading_of(label, control, None) == "case"]
        if cases and any(is_control_like(label) or meaning(label) in meanings(control) for label in labels):
            message = (
                f"Every query cell is a control in {quoted(column_name(query.declared, 'condition'))}, "
                f"but the column {quoted(column)} has both controls and cases: {all_quoted(labels)}."
            )
            fix = (
                f"Name that column with {FLAGS['condition'].setting}. If all of these samples are controls, give each "
                "of its labels as a control, or write `case: []` in the manifest."
            )
            findings.append(codes.CASES_MISSING(message, fix, key="columns.condition"))


def check_unused_lines(query: RawCells, lines: Sequence[Line], findings: Findings) -> None:
    """`lines` are those of the sheet that match no sample."""
    control = query.declared.control
    cases = [
        line
        for line in lines
        if "condition" in line.labels and reading_of(line.labels["condition"], control, None) == "case"
    ]
    if cases and has_only_controls(query):
        message = f"The query has no cases, but its sample sheet has: {all_quoted(line.sample for line in cases)}."
        fix = (
            "Check that the data is whole. If they were left out on purpose, remove their rows, or write `case: []` in "
            "the manifest."
        )
        findings.append(codes.CASES_MISSING(message, fix, key="sample_sheet"))


def check_control_labels(query: RawCells, reference: RawCells, findings: Findings) -> None:
    control = query.declared.control
    seen = meanings(each.condition for raw in (query, reference) for each in raw.annotations if each.condition)
    unused = [label for label in control if meaning(label) not in seen]
    if 0 < len(unused) < len(control):
        message = f"No sample has the control label {all_quoted(unused)}."
        findings.append(codes.CONTROL_LABEL_UNUSED(message, "Check its spelling, or remove it.", key="control"))
