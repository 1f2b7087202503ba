"""The reference: cells that cannot serve as a baseline are left out, if enough remain."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.inputs import coordinates, embedding
from mapqc_gate.inputs.groups import Grouping
from mapqc_gate.inputs.labels import as_rows, count_of, meaning, spelt_out
from mapqc_gate.inputs.samples import gather, with_counts
from mapqc_gate.inputs.selection import Needs, Selection, setting
from mapqc_gate.inputs.side import Side, assemble, grouped
from mapqc_gate.io.cells import Rows
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Code, Findings, InvalidInput, all_quoted, counted, quoted

_FEW = 0.1  # the share of cells that may be left out for a defect; more means that the wrong thing was named


def read_reference(
    selection: Selection, rows: Rows, needs: Needs, findings: Findings, query_samples: frozenset[str]
) -> Side | None:
    grouping = grouped(selection, rows, findings, query_samples)
    if needs.verdict or selection.source.control:
        rows = _without_cases(selection, rows, grouping, findings)
    for field in ("sample", "dataset"):
        with findings.gathering(f"columns.{field}"):
            rows = _without_unlabelled(selection, field, rows, grouping, findings)

    name, matrix, values, offset = selection.embedding, selection.matrix, None, None
    with findings.gathering("embedding"):
        if name is not None and matrix is not None and grouping.groups:
            if needs.verdict:
                embedding.require_latent(name, matrix)
            found = coordinates.read_centered(matrix, rows, zeros_are_missing=needs.verdict)
            if (damaged := found.damaged) is not None:
                del found
                defect = f"coordinates in {quoted(name)} that are missing (NaN or all zero), infinite or too large"
                fix = "Name an embedding that holds both the reference and the mapped query."
                _leave_out(int(damaged.sum()), len(damaged), defect, codes.COORDINATES_DAMAGED, fix, findings)
                grouping.keep_cells(~damaged)
                rows = _narrowed(rows, ~damaged)
                found = coordinates.read_centered(matrix, rows, zeros_are_missing=False)
            if needs.verdict:
                embedding.require_informative(name, "reference", found.values)
            values, offset = found.values, found.offset

    samples = gather(grouping.groups, "reference")
    if all(selection.has(field) for field in needs.fields(query=False)) and not findings.errors:
        check_size(((sample.dataset, sample.cells) for sample in samples), needs, findings)
    if values is None:
        return None
    with findings.gathering("columns.cell_type"):
        return Side(assemble(selection, rows, grouping, samples, None, values), rows, offset)
    return None


def _narrowed(rows: Rows, mask: NDArray[np.bool_]) -> Rows:
    kept = as_rows(mask)
    if isinstance(rows, slice) and isinstance(kept, slice):
        return slice(rows.start + kept.start, rows.start + kept.stop)
    return spelt_out(rows)[kept]


def _without_cases(selection: Selection, rows: Rows, grouping: Grouping, findings: Findings) -> Rows:
    control = {meaning(label) for label in selection.source.control}
    cases = [group for group in grouping.groups if group.condition and meaning(group.condition) not in control]
    if not cases:
        return rows
    cells, labels = sum(group.cells for group in cases), with_counts((group.condition, group.cells) for group in cases)
    fix = f"If any of these labels means control, add it to {setting('control')}."
    if cells == count_of(rows):
        declared = all_quoted(selection.source.control)
        message = f"No reference cell has a control label (given: {declared}). Its conditions are: {labels}."
        findings.append(codes.REFERENCE_TOO_SMALL(message, fix, key="control"))
        return rows
    message = f"Left out: {counted(cells, 'reference cell')} whose condition is not a control label: {labels}."
    findings.append(codes.REFERENCE_CASES_LEFT_OUT(message, fix, key="control"))
    left_out = {group.code for group in cases}
    return _narrowed(rows, grouping.keep([group for group in grouping.groups if group.code not in left_out]))


def _without_unlabelled(selection: Selection, field: str, rows: Rows, grouping: Grouping, findings: Findings) -> Rows:
    lacking = sum(group.cells for group in grouping.groups if getattr(group, field) is None)
    if not lacking or not selection.has(field):
        return rows
    defect = f"no {field} in {quoted(selection.column(field))}"
    fix = "Name a column that the reference has too, or add it before joining the two."
    _leave_out(lacking, count_of(rows), defect, codes.LABELS_MISSING, fix, findings)
    return _narrowed(rows, grouping.keep([group for group in grouping.groups if getattr(group, field) is not None]))


def _leave_out(cells: int, total: int, defect: str, error: Code, fix: str, findings: Findings) -> None:
    message = f"{cells:,} of {counted(total, 'reference cell')} have {defect}."
    if cells > _FEW * total:
        raise InvalidInput(error(message, fix))
    findings.append(codes.REFERENCE_CELLS_LEFT_OUT(f"{message} They are left out.", "Repair or remove them."))


def check_size(samples: Iterable[tuple[str, int]], needs: Needs, findings: Findings) -> None:
    """Whether samples, each given as its dataset and its number of cells, are enough for a baseline."""
    sizes = Counter(dataset for dataset, cells in samples if cells >= needs.min_cells)
    count, wanted = sizes.total(), needs.min_reference_samples
    pairs, wanted_pairs = (count**2 - sum(size**2 for size in sizes.values())) // 2, wanted * (wanted - 1) // 2
    large = f" of at least {needs.min_cells} cells" if needs.min_cells > 1 else ""
    has = f"The reference has {counted(count, 'control sample')}{large} in {counted(len(sizes), 'dataset')}"
    if count < wanted:
        message = f"{has}; a baseline needs {wanted} (`min_reference_samples`)."
        fix = "Use a reference with more samples, or name a finer sample column."
        findings.append(codes.REFERENCE_TOO_SMALL(message, fix, key="columns.sample"))
    elif needs.exclude_same_dataset and pairs < wanted_pairs:
        message = (
            f"{has}, which gives {counted(pairs, 'pair')} from different datasets; a baseline needs {wanted_pairs}."
        )
        fix = (
            "Add samples from other datasets, name a finer dataset column, or set `exclude_same_dataset: false` "
            "under `scoring` in the policy to compare samples within a dataset."
        )
        findings.append(codes.REFERENCE_TOO_SMALL(message, fix, key="columns.dataset"))
