"""Whether an embedding of an atlas is integrated, and which of several is best. Noise mixes best, and must lose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mapqc_gate.calibration.composition import Atlas, as_mapping
from mapqc_gate.data.mapping import Cells
from mapqc_gate.engine.arrays import Floats, Ints, evenly, ratio
from mapqc_gate.engine.neighborhoods import NeighborhoodStatus
from mapqc_gate.engine.search import Index
from mapqc_gate.models.audit import Integration, IntegrationStatus
from mapqc_gate.models.checks import Status
from mapqc_gate.models.findings import all_quoted
from mapqc_gate.models.policy import Limits
from mapqc_gate.scoring import order_of
from mapqc_gate.verdict import constants, control
from mapqc_gate.verdict.cell_types import label_agreement
from mapqc_gate.verdict.structure import KeptStructure
from mapqc_gate.verdict.survey import Survey

_PROBE_CELLS = 2000  # an ordinary sample, so that neighborhoods are as large as a submission's
_PURITY_SAMPLES = 40
_FEWEST_TESTED = 50  # cells of a type; the purity of fewer is uncertain by over 7 points
AS_MUCH_BIOLOGY = 0.05
"""An integration that is no further behind the best in any measure of kept biology is ranked by its mixing."""


@dataclass(frozen=True, eq=False)
class Mixing:
    """The baseline that a query would meet, from neighborhoods all over the atlas."""

    status: IntegrationStatus
    reason: str
    between: float | None
    within: float | None
    no_baseline: Floats
    """By cell type, the share of cells whose neighborhood has none."""

    @classmethod
    def of(cls, atlas: Atlas) -> "Mixing":
        cells = atlas.cells
        rows = order_of(cells)[evenly(len(cells), _PROBE_CELLS)]
        probe = Cells(cells.embedding[rows], np.zeros(len(rows), np.int32), cells.samples[:1].assign(dataset=""))
        survey = Survey(as_mapping(cells, probe), atlas.scoring, atlas.threads, scores=False)
        survey.extend(min(atlas.scoring.n_neighborhoods or constants.FIRST_ROUND, len(rows)), None)

        home = [survey.neighborhoods[each].status for each in survey.query_states().neighborhood]
        code, count = atlas.types.codes[rows], len(atlas.types.names)
        probed = np.bincount(code, minlength=count)
        lacking = np.bincount(code, [status.lacks_reference for status in home], count)
        no_baseline = ratio(lacking, np.where(probed >= atlas.scoring.min_cells, probed, 0))
        gaps = np.median(survey.dataset_gaps, axis=0).clip(0).tolist() if survey.dataset_gaps else [None, None]
        alone = home.count(NeighborhoodStatus.NO_DATASETS) / len(home)
        return cls(*_by_baseline(atlas, control.baseline(survey).status, alone), gaps[0], gaps[1], no_baseline)


def _by_baseline(atlas: Atlas, baseline: Status, alone: float) -> tuple[IntegrationStatus, str]:
    """`alone` is the share of cells with donors of only one dataset around them."""
    if baseline is Status.INCONCLUSIVE:
        return "under-integrated", (
            "Its datasets lie much further apart than the donors within each, so a query's batch effect would not "
            "stand out."
        )
    if alone > 0.5:  # datasets that share no neighborhood give the baseline check nothing to measure
        return "under-integrated", (
            f"Around {alone:.0%} of its cells there is no second dataset, so a query would have no baseline there."
        )
    # The baseline is local, so it passes datasets that fall into camps, and cannot judge those of one donor.
    pairs = atlas.types_in_datasets
    if (apart := pairs["cells"][pairs["offset"] > constants.APART].sum() / len(atlas.cells)) > 0.5:
        return "under-integrated", (
            f"{apart:.0%} of its cells lie over {constants.APART} SD from the same cell type in most other datasets."
        )
    if baseline is Status.PASSED:
        return "integrated", "Its datasets mix well enough to judge a query by."
    if len(atlas.datasets) == 1:
        return "untested", "It is one study, so it cannot show how much well integrated studies differ."
    if not atlas.scoring.exclude_same_dataset:
        return "untested", "Its integration was not tested, since the policy turns `exclude_same_dataset` off."
    return "untested", "Its integration could not be tested, which takes several datasets, and several donors in one."


@dataclass(frozen=True)
class KeptBiology:
    agreement: float | None
    kept: float | None
    merged_types: tuple[str, ...]
    lost: str | None
    """Why it is over-integrated, if it is."""


def biology(atlases: Sequence[Atlas], mixings: Sequence[Mixing], limits: Limits) -> list[KeptBiology]:
    """Of embeddings of the same cells. Each stands as the others' earlier embedding in the gate's test of structure."""
    all_cells = [atlas.cells for atlas in atlases]
    agreements = [label_agreement(atlas.cells, atlas.threads) for atlas in atlases]
    mixed_up = [agreement is not None and agreement < limits.structure for agreement in agreements]
    merged_types = _merged_types(all_cells, limits.kept_share)
    measured = []
    for own, cells in enumerate(all_cells):
        tests = []
        for other, earlier in enumerate(all_cells):
            if other == own or mixed_up[other]:
                continue
            test = KeptStructure.of(cells, earlier.embedding, cells.embedding)
            # Noise has clusters too. Of two embeddings that share none, it is the one in which donors differ less.
            unrelated = test.share is not None and test.share < limits.structure
            if not (unrelated and (mixings[other].between or 0) < (mixings[own].between or 0)):
                tests.append(test)
        kept = min((test.share for test in tests if test.share is not None), default=None)
        merged, lost = merged_types[own], None
        if mixed_up[own]:
            lost = f"Its cell types are mixed up (agreement {agreements[own]:z.2f}; 0 is chance)."
        elif cells.cell_type is not None and cells.cell_type.isin(merged).mean() > constants.MAIN_TYPES:
            lost = f"It merges cell types that another integration keeps apart: {all_quoted(merged, 5)}."
        elif kept is not None and kept < limits.structure:
            lost = f"It keeps only {kept:.0%} of the structure in another integration."
        elif any(test.merged > constants.MAIN_TYPES for test in tests):
            lost = "It lays cells onto each other that another integration keeps far apart."
        measured.append(KeptBiology(agreements[own], kept, tuple(merged), lost))
    return measured


def _merged_types(embeddings: Sequence[Cells], kept_share: float) -> list[list[str]]:
    """For each, the labels that keep less than this share of the best purity that any gives them."""
    labels = embeddings[0].cell_type
    if labels is None or len(embeddings) == 1:
        return [[] for _ in embeddings]
    purities = np.array([_purity(cells, labels, order_of(embeddings[0])) for cells in embeddings])
    best = purities.max(axis=0)
    return [list(labels.categories[(own < kept_share * best) & (best > 0.5)]) for own in purities]


def _purity(cells: Cells, labels: pd.Categorical, order: Ints) -> Floats:
    """By label, the share of cells whose nearest cell in their own sample has that label too; 0 for a rare label.

    Within a sample no batch effect helps to keep types apart. One `order` picks the same cells for every embedding.
    """
    codes, count = labels.codes, len(labels.categories)
    order = order[codes[order] >= 0]
    sample = cells.sample[order]
    samples = np.flatnonzero(np.bincount(sample) > 1)
    tested, pure = np.zeros(count), np.zeros(count)
    for each in samples[evenly(len(samples), _PURITY_SAMPLES)]:
        rows = order[sample == each]
        rows = rows[evenly(len(rows), constants.STRUCTURE_CELLS)]
        two = Index(cells.embedding[rows], 1).nearest(cells.embedding[rows], 2)[0]
        nearest = np.where(two[:, 0] == np.arange(len(rows)), two[:, 1], two[:, 0])  # a copy may come before itself
        tested += np.bincount(codes[rows], minlength=count)
        pure += np.bincount(codes[rows], codes[rows] == codes[rows[nearest]], count)
    return np.where(tested >= _FEWEST_TESTED, ratio(pure, tested), 0)


def ranked(integrations: Sequence[Integration]) -> list[Integration]:
    """By the biology that they keep, and among equals by how close their datasets lie."""
    usable = [each for each in integrations if not each.refused]
    agreement = max((each.label_agreement or 0 for each in usable), default=0)
    kept = max(map(_kept, usable), default=0)

    def rank(each: Integration) -> tuple[float, ...]:
        behind = max(agreement - (each.label_agreement or 0), kept - _kept(each))
        gap = np.inf if each.between_datasets is None else each.between_datasets - (each.within_datasets or 0)
        # The gap is that of the median neighborhood, which a few datasets that were left behind do not move.
        left_behind = sum((dataset.offset or 0) > constants.APART for dataset in each.datasets)
        fault = {"under-integrated": 1, "over-integrated": 2}.get(each.status, 0)
        return fault, len(each.merged_types), max(behind, AS_MUCH_BIOLOGY), left_behind, gap

    return sorted(integrations, key=rank)


def _kept(integration: Integration) -> float:
    """Where the others have no structure, it has lost none."""
    return 1 if integration.kept_structure is None else integration.kept_structure
