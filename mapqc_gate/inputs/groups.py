"""Cells that agree in sample, dataset, condition and donor. All work on text is done on these few groups."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.inputs.labels import count_of, spellings, tidy
from mapqc_gate.io.cells import Labels, Rows, require_within
from mapqc_gate.io.limits import MAX_LABELS

FIELDS = ("sample", "dataset", "condition", "donor")


@dataclass(slots=True)
class Group:
    code: int
    cells: int
    sample: str | None
    dataset: str | None
    condition: str | None
    donor: str | None


@dataclass(eq=False)
class Grouping:
    codes: NDArray[np.intp]
    """Each cell's group."""
    size: int
    groups: list[Group]
    """Those that are in use."""

    def keep(self, groups: list[Group]) -> NDArray[np.bool_]:
        """Drop the other groups. Returns which cells stay."""
        kept = np.zeros(self.size, bool)
        kept[[group.code for group in groups]] = True
        mask = kept.take(self.codes)
        self.codes, self.groups = self.codes[mask], groups
        return mask

    def keep_cells(self, mask: NDArray[np.bool_]) -> None:
        self.codes = self.codes[mask]
        counts = np.bincount(self.codes, minlength=self.size)
        for group in self.groups:
            group.cells = int(counts[group.code])
        self.groups = [group for group in self.groups if group.cells]

    def unify_spellings(self) -> None:
        datasets = spellings((group.dataset, group.cells) for group in self.groups)
        conditions = spellings((group.condition, group.cells) for group in self.groups)
        for group in self.groups:
            group.dataset, group.condition = datasets[group.dataset], conditions[group.condition]


def group_cells(labels: dict[str, Labels], rows: Rows) -> Grouping:
    columns = {field: labels[field][rows] for field in FIELDS if field in labels}
    count = count_of(rows)
    codes, size, member = np.zeros(count, np.intp), 1, np.zeros(1, np.intp)
    for column in columns.values():
        # Most columns have one value for each sample, and then split no group.
        if size > 1 and np.array_equal(column.codes[member].take(codes), column.codes):
            continue
        if size == 1:
            np.add(column.codes, 1, out=codes, dtype=np.intp)
            size = len(column.names) + 1
        else:
            codes, distinct = pd.factorize(codes * (len(column.names) + 1) + column.codes)
            size = len(distinct)
            what = "The number of combinations of sample, dataset, condition and donor"
            require_within(size, MAX_LABELS, what, "Name columns that describe samples, not single cells.")
        member = np.zeros(size, np.intp)
        member[codes] = np.arange(count)

    counts = np.bincount(codes, minlength=size)
    used = np.flatnonzero(counts)
    texts = [_texts(columns[field], member[used]) if field in columns else [None] * len(used) for field in FIELDS]
    return Grouping(
        codes, size, [Group(*row) for row in zip(used.tolist(), counts[used].tolist(), *texts, strict=True)]
    )


def _texts(column: Labels, cells: NDArray[np.intp]) -> list[str | None]:
    return [tidy(column.names[code]) if code >= 0 else None for code in column.codes[cells].tolist()]
