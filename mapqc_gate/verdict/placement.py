"""Whether the query lies as it should beside the reference: as widely spread, type on type, and within reach."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from mapqc_gate.data.mapping import Cells, MappedQuery
from mapqc_gate.engine import kmeans
from mapqc_gate.engine.arrays import Bools, Floats, Ints, evenly, squared_norms
from mapqc_gate.models.checks import Check, CheckName, Status
from mapqc_gate.models.findings import listed
from mapqc_gate.scoring import order_of
from mapqc_gate.verdict import constants
from mapqc_gate.verdict.structure import shifts_between
from mapqc_gate.verdict.survey import Landmarks


@dataclass(frozen=True)
class RelativeSpread:
    """The spread of the control cells over that of the reference's."""

    local: float
    """Within k-means patches of the reference: the median over control cells."""
    overall: float

    @classmethod
    def of(cls, query: Cells, landmarks: Landmarks) -> "RelativeSpread | None":
        controls = _control_cells(query)
        ours, theirs = query.embedding[controls].astype(np.float64), landmarks.cells.astype(np.float64)
        means = kmeans.fit(theirs, min(constants.PATCHES, len(theirs) // 100 + 1), steps=3)
        our_patch, their_patch = kmeans.assign(ours, means), kmeans.assign(theirs, means)
        local = np.full(len(ours), np.nan)
        for patch in range(len(means)):
            in_ours, in_theirs = our_patch == patch, their_patch == patch
            if min(in_ours.sum(), in_theirs.sum()) >= constants.NEIGHBORS:
                local[in_ours] = _spread(ours[in_ours]) / max(_spread(theirs[in_theirs]), 1e-30)
        if np.isnan(local).all():
            return None
        return cls(float(np.nanmedian(local)), _spread(ours) / _spread(theirs))

    @property
    def rescaled(self) -> bool:
        """Whether the whole query is too large or too small, and not each of its types alone."""
        too_large = min(self.local, self.overall) > constants.RESCALED
        too_small = max(self.local, self.overall) < 1 / constants.RESCALED
        return too_large or (too_small and self.overall < constants.RESCALED**2 * self.local)


def _spread(cells: Floats) -> float:
    return float(np.sqrt(cells.var(axis=0, ddof=1).sum()))


def _control_cells(query: Cells) -> Ints:
    order = order_of(query)
    rows = order[query.control[query.sample[order]]]
    return np.asarray(rows[evenly(len(rows), constants.LANDMARKS)])


def spread_check(spread: RelativeSpread | None, control_test: Check) -> Check:
    name = CheckName.SPREAD
    if spread is None:
        return Check(name=name, status=Status.SKIPPED, message="Too few control cells lie together to measure it.")
    if spread.rescaled and control_test.status is Status.FAILED:
        return Check(name=name, status=Status.SKIPPED, message="Not judged: the whole query is on another scale.")
    status, fix = Status.PASSED, None
    message = f"Control cells spread {spread.local:.0%} as widely as the reference cells around them."
    if spread.local < constants.COLLAPSED:
        status, message = Status.FAILED, f"The query has collapsed. {message}"
        fix = (
            "Give the mapped cells themselves, not smoothed, imputed or averaged ones. If they are, map again with "
            "weaker correction, and check that the model found most of its input genes."
        )
    return Check(name=name, status=status, message=message, fix=fix, value=spread.local, limit=constants.COLLAPSED)


class Misplaced(NamedTuple):
    on: str
    """The reference's type that it lies on."""
    merged: bool
    """Whether the query's own cells of that type lie there too."""


def misplaced_types(mapping: MappedQuery, landmarks: Landmarks) -> dict[str, Misplaced] | None:
    """The query's types whose controls lie on another type of the reference.

    None if the two sides share no names. Numbers are passed over, since each side may number its own clusters.
    """
    query, reference = mapping.query, mapping.reference
    if query.cell_type is None or reference.cell_type is None:
        return None
    controls = _control_cells(query)
    ours = _cells_by_type(query.embedding[controls], query.cell_type[controls])
    theirs = _cells_by_type(landmarks.cells, reference.cell_type[landmarks.rows])
    place = {name.casefold(): number for number, name in enumerate(theirs)}
    shared = [name for name in ours if name.casefold() in place and not re.fullmatch(r"(?i)(cluster|c)?[\W\d_]+", name)]
    if not shared:
        return None

    groups = list(theirs.values())
    medians = np.array([np.median(cells, axis=0) for cells in groups])
    our_medians = {place[name.casefold()]: np.median(ours[name], axis=0) for name in shared}
    misplaced = {}
    for name in shared:
        median = np.median(ours[name], axis=0)
        distances = np.linalg.norm(medians - median, axis=1)
        own, nearest = place[name.casefold()], int(distances.argmin())
        if distances[own] > 2 * distances[nearest]:
            both = np.concatenate([groups[own], groups[nearest]])
            side = np.repeat([0, 1], [len(groups[own]), len(groups[nearest])])
            # Annotators disagree on types that overlap.
            if shifts_between(both, side)[0, 1] > constants.APART / 2:
                our_gap = np.linalg.norm(our_medians[nearest] - median) if nearest in our_medians else np.inf
                their_gap = np.linalg.norm(medians[nearest] - medians[own])
                misplaced[name] = Misplaced(list(theirs)[nearest], merged=bool(our_gap < their_gap / 4))
    return misplaced


def _cells_by_type(cells: Floats, labels: pd.Categorical) -> dict[str, Floats]:
    by_type = {name: cells[labels.codes == code].astype(np.float64) for code, name in enumerate(labels.categories)}
    return {name: own for name, own in by_type.items() if len(own) >= constants.NEIGHBORS}


def placement(query: Cells, misplaced: dict[str, Misplaced] | None, control_test: Check) -> Check:
    name = CheckName.PLACEMENT
    if misplaced is None or query.cell_type is None:
        return Check(name=name, status=Status.SKIPPED, message="Not tested: the two sides share no cell type names.")
    is_misplaced = query.cell_type.isin(list(misplaced))
    share = float(max(is_misplaced.mean(), is_misplaced[query.control[query.sample]].mean()))
    moves = listed([f"{own} on {other.on}" for own, other in misplaced.items()])
    status, fix = Status.PASSED, None
    message = "The query's cell types lie on the reference's of the same name" + (
        f", but for {moves}." if misplaced else "."
    )
    if share > constants.MAIN_TYPES:
        status, message = Status.FAILED, f"Cell types lie on other types of the reference: {moves}."
        fix = (
            "Check these labels against marker genes. If they are right, map again with weaker correction, and "
            "without labels that could pull a type onto another."
        )
        # A shift of the query can push one type onto another, but it cannot make two meet or change places.
        pairs = {(own.casefold(), other.on.casefold()) for own, other in misplaced.items()}
        swapped = any((other, own) in pairs for own, other in pairs)
        merged = any(other.merged for other in misplaced.values())
        if control_test.status is not Status.PASSED and not swapped and not merged:
            status, fix = Status.INCONCLUSIVE, "Settle the control test first: a batch effect may have moved them."
    figures = {"value": share, "limit": constants.MAIN_TYPES, "higher_is_better": False}
    return Check.model_validate({"name": name, "status": status, "message": message, "fix": fix, **figures})


def cases_mapped(query: Cells, landmarks: Landmarks) -> Check:
    """A disease can move every cell, but not further from the whole reference than the reference is wide."""
    name = CheckName.CASES_MAPPED
    if query.control.all():
        return Check(name=name, status=Status.SKIPPED, message="Not applicable: the query has no cases.")
    radii = np.sqrt(squared_norms(landmarks.cells - np.median(landmarks.cells, axis=0)))
    beyond: Bools = landmarks.query_gap > 2 * np.quantile(radii, 0.95)
    by_sample = query.samples.assign(beyond=np.bincount(query.sample, beyond), cells=np.bincount(query.sample))
    by_label = by_sample[~query.control].groupby("condition")[["beyond", "cells"]].sum()
    if far := list(by_label.index[by_label["beyond"] > constants.NEARLY_ALL * by_label["cells"]]):
        message = f"Nearly every cell of {listed(far)} lies further from the reference than the reference is wide."
        fix = "Check that the cases were normalised and mapped together with the controls, with the same genes."
        return Check(name=name, status=Status.FAILED, message=message, fix=fix)
    return Check(name=name, status=Status.PASSED, message="The cases lie within reach of the reference.")
