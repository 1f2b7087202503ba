"""The published score of each query cell, or the reason that it has none."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints, ratio
from mapqc_gate.engine.method import Design, Neighborhood, Status

REASONS = ("stranded", "no baseline", "sample too thin", "not sampled")
STRANDED, NO_BASELINE, TOO_THIN, NOT_SAMPLED = range(len(REASONS))
SCORED = -1


@dataclass(frozen=True)
class CellScores:
    score: Floats
    neighborhoods: Ints
    reason: Ints
    """A place in `REASONS`, or `SCORED`."""


def z_by_sample(neighborhood: Neighborhood, design: Design) -> Floats:
    z = np.full(len(design.dataset), np.nan)
    z[neighborhood.samples] = neighborhood.z
    return z


def cell_scores(neighborhoods: Sequence[Neighborhood], design: Design) -> CellScores:
    sample = design.sample[design.reference_cells :]
    total, count = np.zeros(len(sample)), np.zeros(len(sample), np.int32)
    reason = np.full(len(sample), NOT_SAMPLED, np.int8)
    for neighborhood in neighborhoods:
        cells = neighborhood.cells.astype(np.intp)
        if neighborhood.status is Status.PASS:
            z = z_by_sample(neighborhood, design)[sample[cells]]
            scored = ~np.isnan(z)
            total[cells[scored]] += z[scored]
            count[cells[scored]] += 1
            cells = cells[~scored]
            why = np.where(np.isin(sample[cells], neighborhood.samples, kind="table"), NO_BASELINE, TOO_THIN)
        elif neighborhood.status.lacks_reference:
            why = np.array(STRANDED)
        else:
            why = np.array(NO_BASELINE if neighborhood.status is Status.NO_BASELINE else TOO_THIN)
        reason[cells] = np.minimum(reason[cells], why)
    reason[count > 0] = SCORED
    return CellScores(ratio(total, count), count, reason)
