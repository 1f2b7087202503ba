"""Which rows of a joint file are the query's."""

from dataclasses import dataclass

import numpy as np

from mapqc_gate.inputs.labels import as_rows, count_of, labels_in_use, meaning, tidy
from mapqc_gate.inputs.samples import with_counts
from mapqc_gate.inputs.selection import Selection, setting
from mapqc_gate.io.cells import CellData, Rows
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, InvalidInput, all_quoted, counted, quoted, suggestion
from mapqc_gate.models.manifest import Source


@dataclass(frozen=True, eq=False)
class Roles:
    query: Rows | None
    reference: Rows | None
    """Either is None if it has no cells."""


def split(selection: Selection, findings: Findings, *, need_query: bool) -> Roles:
    """Every label but the query's means reference."""
    role, label, column = selection.labels["role"], selection.source.query_label, quoted(selection.column("role"))
    names, counts = [*map(tidy, role.names), None], role.counts().tolist()
    used = [(code, name, count) for code, (name, count) in enumerate(zip(names, counts, strict=True)) if count]
    if unlabelled := sum(count for _, name, count in used if name is None):
        message = f"The role column {column} is empty for {counted(unlabelled, 'cell')}."
        fix = "Mark every cell as query or reference."
        raise InvalidInput(codes.LABELS_MISSING(message, fix, key="columns.role"))

    chosen = {code for code, name, _ in used if name and label is not None and meaning(name) == meaning(label)}
    if label is None or (need_query and not chosen):
        problem = "No query label is given for" if label is None else f"No cell has the label {quoted(label)} in"
        message = f"{problem} the role column {column}. Its labels are: {with_counts(found[1:] for found in used)}."
        nearest = suggestion(label or "query", [name for name in names if name])
        fix = f"{nearest}Give the query cells' label with {setting('query_label')}."
        raise InvalidInput(codes.QUERY_NOT_FOUND(message, fix, key="query_label"))

    others = sorted({meaning(name) for code, name, _ in used if name and code not in chosen})
    if len(others) > 1:
        message = f"All of these labels in the role column {column} count as reference: {all_quoted(others)}."
        findings.append(codes.REFERENCE_ROLES(message, "Remove the cells of any other query.", key="columns.role"))
    is_query = role.codes == min(chosen) if len(chosen) == 1 else np.isin(role.codes, list(chosen))
    query, reference = as_rows(is_query), as_rows(~is_query)
    return Roles(query if count_of(query) else None, reference if count_of(reference) else None)


def query_samples(data: CellData, source: Source) -> frozenset[str]:
    """The sample ids on the query's rows."""
    named = {field: getattr(source.columns, field) for field in ("sample", "role")}
    labels = {field: found for field, name in named.items() if name and (found := data.labels(name)) is not None}
    if "sample" not in labels:
        return frozenset()
    sample = labels["sample"]
    if "role" in labels:
        rows = split(Selection(source, data.cells, labels, None, None, None), Findings(), need_query=True).query
        sample = sample[slice(0, 0) if rows is None else rows]
    return frozenset(labels_in_use(sample))
