"""Which query cells are safe to analyse, and which of those show the disease."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mapqc_gate.data.mapping import Cells
from mapqc_gate.data.tables import Tables
from mapqc_gate.engine.arrays import Bools, Ints, evenly, map_threads, slices
from mapqc_gate.engine.search import Index
from mapqc_gate.models.checks import GroupStatus
from mapqc_gate.models.result import Group, Record
from mapqc_gate.scoring import order_of
from mapqc_gate.verdict.cell_types import CellTypes

_VOTERS_A_CONDITION = 2000
_NEIGHBORS = 30
_ODDS = 3  # among 30 neighbors, chance alone gives such odds to about one cell in 300
_CELLS_AT_ONCE = 100_000


def usable(query: Cells, types: CellTypes, groups: Sequence[Group], set_aside: Bools) -> Bools:
    """`set_aside` is by sample.

    Only whole cell types and samples are left out. Dropping single distant controls, while distant cases stay, would
    itself make the two differ.
    """
    sound = np.array([group.status in (GroupStatus.USABLE, GroupStatus.CASE_SPECIFIC) for group in groups])
    return np.asarray(sound[types.codes] & ~set_aside[query.sample])


def none_usable(record: Record, tables: Tables) -> tuple[Record, Tables]:
    """For a mapping that passed until the consortium's own checks were added."""
    groups = tuple(group.model_copy(update={"usable_cells": 0, "case_specific_cells": 0}) for group in record.groups)
    cells, points = tables.cells.assign(usable=False, case_specific=False), tables.map.assign(case_specific=False)
    return record.model_copy(update={"groups": groups}), replace(tables, cells=cells, map=points)


def case_specific(query: Cells, types: CellTypes, groups: Sequence[Group], chosen: Bools, threads: int | None) -> Bools:
    """Of the `chosen` cells, the cases that lie among other donors' cases, in a type where their disease is claimed."""
    specific = np.zeros(len(query), bool)
    order = order_of(query)
    order, comparisons = order[chosen[order]], []
    for code, group in enumerate(groups):
        if labels := [contrast.label for contrast in group.contrasts if contrast.retained]:
            rows = order[types.codes[order] == code]
            controls = rows[query.control[query.sample[rows]]]
            comparisons += [(rows[query.cases[label][query.sample[rows]]], controls) for label in labels]
    found = map_threads(lambda sides: _among_cases(query, *sides), comparisons, threads)
    for (cases, _), among_cases in zip(comparisons, found, strict=True):
        specific[cases] = among_cases
    return specific


def _among_cases(query: Cells, cases: Ints, controls: Ints) -> Bools:
    """Whether other donors' cases are denser around each case than controls are, each for their number."""
    if not len(cases) or not len(controls):
        return np.ones(len(cases), bool)
    donor = query.donor[query.sample[cases]]
    case_voters = evenly(len(cases), _VOTERS_A_CONDITION)
    control_voters = controls[evenly(len(controls), _VOTERS_A_CONDITION)]
    voter_donor = np.append(donor[case_voters], np.full(len(control_voters), -1))
    other_cases = len(case_voters) - np.bincount(donor[case_voters], minlength=donor.max() + 1)
    index = Index.for_few_neighbors(query.embedding[np.append(cases[case_voters], control_voters)], threads=1)

    among_cases = np.empty(len(cases), bool)
    for part in slices(len(cases), _CELLS_AT_ONCE):
        near = voter_donor[index.nearest(query.embedding[cases[part]], min(_NEIGHBORS, len(index) // 4 + 1))[0]]
        case_density = ((near >= 0) & (near != donor[part, None])).sum(axis=1) / other_cases[donor[part]].clip(1)
        control_density = (near < 0).sum(axis=1) / len(control_voters)
        among_cases[part] = case_density > _ODDS * control_density
    return among_cases
