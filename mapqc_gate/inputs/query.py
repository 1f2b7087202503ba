"""The query: every cell must be usable, since leaving one out could hide a fault."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.inputs import coordinates, embedding
from mapqc_gate.inputs.groups import Group
from mapqc_gate.inputs.labels import meaning
from mapqc_gate.inputs.samples import Sample, gather, sample_of_cells, with_counts
from mapqc_gate.inputs.selection import Needs, Selection, setting
from mapqc_gate.inputs.side import Side, assemble, grouped
from mapqc_gate.io.cells import CellData, Rows
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, InvalidInput, all_quoted, counted, listed, quoted, suggestion


def read_query(
    selection: Selection, rows: Rows, reference: Side | None, needs: Needs, findings: Findings
) -> Side | None:
    """None if its coordinates or samples cannot be had; other errors leave a side that can be checked further."""
    grouping = grouped(selection, rows, findings, frozenset())
    if reference is not None:
        known = {meaning(name): name for name in reference.cells.samples["dataset"].tolist()}
        for group in grouping.groups:
            group.dataset = group.dataset and known.get(meaning(group.dataset), group.dataset)
    samples = gather(grouping.groups, "query")
    control = {meaning(label) for label in selection.source.control}
    for field in dict.fromkeys([*needs.fields(query=True), "dataset"]):
        _check_complete(selection, field, grouping.groups, findings)
    if needs.verdict:
        _check_controls(selection, grouping.groups, control, findings)
        _check_samples([sample for sample in samples if sample.id], control, findings)

    name, matrix = selection.embedding, selection.matrix
    if name is None or matrix is None:
        return None
    with findings.gathering("embedding"):
        if needs.verdict:
            embedding.require_latent(name, matrix)
        if reference is not None and reference.cells.embedding.shape[1] == matrix.shape[1]:
            found = coordinates.read(matrix, rows, reference.offset, zeros_are_missing=needs.verdict)
        else:
            found = coordinates.read_centered(matrix, rows, zeros_are_missing=needs.verdict)
        if found.damaged is not None:
            raise _damaged(name, [sample.name for sample in samples], sample_of_cells(samples, grouping), found.damaged)
        if needs.verdict:
            embedding.require_informative(name, "query", found.values)
        with findings.gathering("columns.cell_type"):
            return Side(assemble(selection, rows, grouping, samples, control, found.values), rows, found.offset)
    return None


def read_before(data: CellData, name: str, query: Side) -> NDArray[np.float32]:
    """The query's embedding from before the mapping."""
    found = coordinates.read_centered(embedding.find(data, name), query.rows, zeros_are_missing=False)
    if found.damaged is not None:
        raise _damaged(name, query.cells.samples["name"].tolist(), query.cells.sample, found.damaged)
    return found.values


def _damaged(name: str, samples: list[str], sample: NDArray[np.int32], damaged: NDArray[np.bool_]) -> InvalidInput:
    counts = np.bincount(sample[damaged], minlength=len(samples)).tolist()
    message = (
        f"In {quoted(name)}, {sum(counts):,} of {counted(len(sample), 'query cell')} have coordinates that are missing "
        f"(NaN or all zero), infinite or too large. By sample: {with_counts(zip(samples, counts, strict=True))}."
    )
    if damaged.all():
        fix = "Name an embedding that holds the mapped query. Joining two files leaves gaps where only one has a key."
    else:
        fix = "Map these cells again, or remove them if they failed quality control."
    return InvalidInput(codes.COORDINATES_DAMAGED(message, fix))


def _check_complete(selection: Selection, field: str, groups: list[Group], findings: Findings) -> None:
    lacking = [group for group in groups if getattr(group, field) is None]
    if not lacking or not selection.has(field):
        return
    cells, column = counted(sum(group.cells for group in lacking), "query cell"), quoted(selection.column(field))
    message = f"The {field} column {column} is empty or `nan` for {cells}."
    fix = "Add it to the query's `obs` before joining it to the reference"
    if field != "sample":
        message += f" By sample: {with_counts((group.sample, group.cells) for group in lacking)}."
        fix += f", or give a row for each of these samples in a sample sheet, with {setting('sample_sheet')}"
    findings.append(codes.LABELS_MISSING(message, f"{fix}.", key=f"columns.{field}"))


def _check_controls(selection: Selection, groups: list[Group], control: set[str], findings: Findings) -> None:
    found = sorted({group.condition for group in groups if group.condition is not None})
    if control and (not found or any(meaning(label) in control for label in found)):
        return
    declared = selection.source.control
    message = (
        f"No query cell has the control label {all_quoted(declared)}." if control else "No control label is given."
    )
    if found:
        labels = with_counts((group.condition, group.cells) for group in groups if group.condition is not None)
        message += f" The labels in {quoted(selection.column('condition'))} are: {labels}."
    fix = (
        f"{suggestion(declared[0], found) if declared else ''}Give the label of the control samples with "
        f"{setting('control')}. A query needs samples in the reference's state, such as healthy ones, to be judged."
    )
    findings.append(codes.CONTROLS_MISSING(message, fix, key="control"))


def _check_samples(samples: list[Sample], control: Collection[str], findings: Findings) -> None:
    mixed = [
        f"{quoted(sample.name)} ({all_quoted(labels, 4)})"
        for sample in samples
        if len(labels := sample.values("condition")) > 1 and any(meaning(label) not in control for label in labels)
    ]
    if mixed:
        message = f"A sample is a control or one kind of case, but these hold several conditions: {listed(mixed)}."
        fix = "Name a finer sample column, or correct the condition of these cells."
        findings.append(codes.SAMPLE_MIXED(message, fix, key="columns.sample"))
    if pooled := [sample.name for sample in samples if len(sample.values("donor")) > 1]:
        message = f"These samples hold cells of several donors, and count as their main donor's: {all_quoted(pooled)}."
        fix = "If they are pooled libraries, name a sample column that tells their donors apart."
        findings.append(codes.SAMPLE_POOLED(message, fix, key="columns.donor"))
