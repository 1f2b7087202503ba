"""A survey of one mapping, and its scores as the tables that the rules judge."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mapqc_gate.api.grouping import LANDMARKS, group_query
from mapqc_gate.api.scorers import make_scorer, make_sizing, order_of
from mapqc_gate.engine.arrays import Bools, Floats, Ints, evenly
from mapqc_gate.engine.cell_scores import STRANDED
from mapqc_gate.engine.centers import by_group
from mapqc_gate.engine.fitting import LARGEST_K, PAPER_K_MAX, PAPER_K_MIN, fitted_k_min
from mapqc_gate.engine.method import Design, Sizing
from mapqc_gate.engine.remote import remote
from mapqc_gate.engine.survey import Survey
from mapqc_gate.engine.tally import tally
from mapqc_gate.models.mapping import Mapping
from mapqc_gate.models.policy import Scoring
from mapqc_gate.models.tables import CUTOFF
from mapqc_gate.rules.contrasts import marks
from mapqc_gate.rules.measurements import Measurements


class Measuring:
    def __init__(self, mapping: Mapping, scoring: Scoring, threads: int | None) -> None:
        reference, query = mapping.reference, mapping.query
        self.mapping, self.scoring = mapping, scoring
        self.grouping = group_query(mapping, order_of(reference), order_of(query), threads)
        self.group: Ints = self.grouping.group.codes.astype(np.intp)
        self.control: Bools = query.samples["control"].to_numpy(bool)
        landmarks = reference.embedding[order_of(reference)[evenly(len(reference), LANDMARKS)]]
        self.remote = remote(landmarks, query.embedding, threads)
        scorer = make_scorer(mapping, scoring, threads)
        order = by_group(order_of(query), self.group)
        self.survey = Survey(scorer, _sizings(scorer.design, scoring), order, np.random.default_rng(scoring.seed))

    def extend(self, count: int, focus: Sequence[Bools], tick: Callable[[], None]) -> Measurements:
        """Add neighborhoods, mostly in the sample x group masks of `focus`, and measure again."""
        first = not self.survey.neighborhoods
        self.survey.add(count, self._weights(focus), tick)
        if first:
            self.scores = self.survey.in_full(max(PAPER_K_MAX, self.scoring.k_max or 0))
        self.tally = tally(self.survey, self.group, self.remote, partial(marks, control=self.control))
        self.scores.fill_from(self.survey.scores)
        self.crowded: Bools = (self.scores.reason == STRANDED) & ~self.tally.stranded_cells

        sample, cells = self.survey.sample, self._count(np.ones(len(self.group), bool))
        k_min = np.array([sizing.k_min for sizing in self.survey.sizings])
        samples = self.mapping.query.samples.assign(
            k_min=k_min,
            expected=cells.sum(axis=1) * k_min / len(self.survey.scorer.index),
            above_cutoff=np.bincount(sample, self.scores.score > CUTOFF),
            with_score=np.bincount(sample, self.scores.neighborhoods > 0),
        )
        return Measurements(
            samples=samples,
            groups=list(self.grouping.group.categories),
            min_cells=self.scoring.min_cells,
            cells=cells,
            centers=self._count(self.survey.drawn),
            judged=self._count(~np.isnan(self.tally.share)),
            stranded_cells=self._count(self.tally.stranded_cells),
            crowded_cells=int(self.crowded.sum()),
            weight=self.tally.weight,
            distant=self.tally.marked[0],
            standing_out=self.tally.marked[1:],
            stranded=self.tally.stranded,
        )

    def _weights(self, focus: Sequence[Bools]) -> Floats:
        """Every cell keeps some weight, so that every estimate stays fair."""
        cells = self._count(np.ones(len(self.group), bool))
        weights = (
            1 / cells.sum()
            + 1 / (cells.sum(axis=0) * cells.shape[1])
            + self.control[:, None] / cells[self.control].sum()
        )
        for mask in focus:
            weights = weights + 12 / len(focus) * mask / max(cells[mask].sum(), 1)
        return np.asarray(weights[self.survey.sample, self.group])

    def _count(self, chosen: Bools) -> Ints:
        shape = len(self.control), len(self.grouping.group.categories)
        strata = self.survey.sample[chosen] * shape[1] + self.group[chosen]
        return np.bincount(strata, minlength=shape[0] * shape[1]).reshape(shape)


def _sizings(design: Design, scoring: Scoring) -> list[Sizing]:
    sizings = []
    for fitted in fitted_k_min(design, scoring.min_cells).tolist():
        k_min = scoring.k_min or min(fitted, scoring.k_max or fitted)
        k_max = scoring.k_max or max(k_min, min(10 * k_min, LARGEST_K))
        # A small sample is compared with equally small draws of the reference's, or its noise would read as distance.
        enlarged = scoring.k_min is None and k_min > PAPER_K_MIN
        sizing = make_sizing(scoring, k_min, k_max)
        sizings.append(replace(sizing, thin_query_above=0, thin_reference_above=0 if enlarged else PAPER_K_MAX))
    return sizings
