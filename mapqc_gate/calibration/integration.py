"""Whether an embedding of an atlas is integrated, and which of several is best. Noise mixes best, and must lose."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mapqc_gate.calibration.composition import Atlas, as_mapping
from mapqc_gate.engine.arrays import Floats, evenly, ratio
from mapqc_gate.engine.neighborhoods import NeighborhoodStatus
from mapqc_gate.engine.search import Index
from mapqc_gate.mapping import Cells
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
_MERGED_PURITY = 2 / 3  # of the best. Of two types that lie on each other, the smaller keeps at most half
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
        survey = Survey(as_mapping(cells, probe), atlas.scoring, atlas.threads)
        survey.extend(min(constants.FIRST_ROUND, len(rows)), None)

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
    if baseline is Status.PASSED:
        return "integrated", "Its datasets mix well enough to judge a query by."
    if len(atlas.datasets) == 1:
        return "untested", "It is one study, so it cannot show how much well integrated studies differ."
    if not atlas.scoring.exclude_same_dataset:
        return "untested", "Its integration was not tested, since the policy turns `exclude_same_dataset` off."
    return "untested", "Its integration could not be tested, which takes several datasets, and several donors in one."


@dataclass(frozen=True)
class Biology:
    agreement: float | None
    kept: float | None
    merged_types: tuple[str, ...]
    lost: str | None
    """Why it is over-integrated, if it is."""


def biology(atlases: Sequence[Atlas], limits: Limits) -> list[Biology]:
    """Of embeddings of the same cells. Each stands as the others' earlier embedding in the gate's test of structure."""
    purities = np.array([_purity(atlas.cells, atlases[0].cells) for atlas in atlases]) if atlases[1:] else None
    measured = []
    for number, atlas in enumerate(atlases):
        cells = atlas.cells
        others = [
            KeptStructure.of(cells, each.cells.embedding, cells.embedding) for each in atlases if each is not atlas
        ]
        kept = min((each.share for each in others if each.share is not None), default=None)
        agreement, merged, merged_share, lost = label_agreement(cells, atlas.threads), list[str](), 0.0, None
        if purities is not None and cells.cell_type is not None:
            best = purities.max(axis=0)
            merged = list(cells.cell_type.categories[(purities[number] < _MERGED_PURITY * best) & (best > 0.5)])
            merged_share = cells.cell_type.isin(merged).mean()
        if agreement is not None and agreement < limits.structure:
            lost = f"Its cell types are mixed up (agreement {agreement:z.2f}; 0 is chance)."
        elif merged_share > constants.MAIN_TYPES:
            lost = f"It merges cell types that another integration keeps apart: {all_quoted(merged, 5)}."
        elif kept is not None and kept < limits.structure:
            lost = f"It keeps only {kept:.0%} of the structure in another integration."
        elif any(each.merged > constants.MAIN_TYPES for each in others):
            lost = "It lays cells onto each other that another integration keeps far apart."
        measured.append(Biology(agreement, kept, tuple(merged), lost))
    return measured


def _purity(cells: Cells, first: Cells) -> Floats:
    """By label, the share of cells whose nearest cell in their own sample has that label too; 0 for a rare label.

    Within a sample no batch effect helps to keep types apart. `first` picks the same cells for every embedding.
    """
    if cells.cell_type is None:
        return np.empty(0)
    codes, count, order = cells.cell_type.codes, len(cells.cell_type.categories), order_of(first)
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
    kept = max((each.kept_structure or 0 for each in usable), default=0)

    def rank(each: Integration) -> tuple[float, ...]:
        behind = max(agreement - (each.label_agreement or 0), kept - (each.kept_structure or 0))
        gap = np.inf if each.between_datasets is None else each.between_datasets - (each.within_datasets or 0)
        return each.refused, each.status == "over-integrated", len(each.merged_types), max(behind, AS_MUCH_BIOLOGY), gap

    return sorted(integrations, key=rank)
