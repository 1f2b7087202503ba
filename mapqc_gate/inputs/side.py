"""One side of a mapping, once it has been read and found sound."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.inputs import fingerprints
from mapqc_gate.inputs.coordinates import Offset
from mapqc_gate.inputs.groups import Grouping, group_cells
from mapqc_gate.inputs.labels import cell_types
from mapqc_gate.inputs.samples import Sample, sample_of_cells, table
from mapqc_gate.inputs.selection import Selection
from mapqc_gate.inputs.sheet import fill
from mapqc_gate.io.cells import Rows
from mapqc_gate.mapping import Cells
from mapqc_gate.models.findings import Findings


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
