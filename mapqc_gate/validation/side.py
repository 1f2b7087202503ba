"""One side of a mapping, once it has been read and found sound."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.models.cell_data import Rows
from mapqc_gate.models.findings import Findings
from mapqc_gate.models.mapping import Cells
from mapqc_gate.validation import fingerprints
from mapqc_gate.validation.coordinates import Offset
from mapqc_gate.validation.groups import Grouping, group_cells
from mapqc_gate.validation.labels import cell_types
from mapqc_gate.validation.samples import Sample, sample_of_cells, table
from mapqc_gate.validation.selection import Selection
from mapqc_gate.validation.sheet import fill


@dataclass(frozen=True, eq=False)
class Side:
    cells: Cells
    rows: Rows
    """Where its cells are in the data."""
    offset: Offset

    @cached_property
    def fingerprint(self) -> fingerprints.Fingerprint:
        return fingerprints.take(self.cells)


def grouped(selection: Selection, rows: Rows, findings: Findings, query_samples: frozenset[str]) -> Grouping:
    grouping = group_cells(selection.labels, rows)
    if selection.sheet is not None:
        fill(grouping.groups, selection.sheet, findings, query_samples)
    grouping.unify_spellings()
    return grouping


def assemble(
    selection: Selection,
    rows: Rows,
    grouping: Grouping,
    samples: list[Sample],
    control: set[str] | None,
    embedding: NDArray[np.float32],
) -> Cells:
    labels = selection.labels.get("cell_type")
    types = None if labels is None else cell_types(labels[rows], selection.column("cell_type"))
    return Cells(embedding, sample_of_cells(samples, grouping), table(samples, control), types)
