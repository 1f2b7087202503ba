"""A survey of one mapping, and its scores as the tables that the rules judge."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mapqc_gate.engine.arrays import Bools, Floats, Ints, evenly
from mapqc_gate.engine.centers import spread
from mapqc_gate.engine.neighborhoods import SampleCodes, Sizing
from mapqc_gate.mapping import MappedQuery
from mapqc_gate.models.policy import Scoring
from mapqc_gate.scoring import make_scorer, make_sizing, order_of
from mapqc_gate.tables import CUTOFF
from mapqc_gate.verdict.contrasts import marks
from mapqc_gate.verdict.fitting import LARGEST_K, PAPER_K_MAX, PAPER_K_MIN, fitted_k_min
from mapqc_gate.verdict.grouping import LANDMARKS, group_query
from mapqc_gate.verdict.measurements import Measurements
from mapqc_gate.verdict.surroundings import Surroundings
from mapqc_gate.verdict.survey import Survey
from mapqc_gate.verdict.tally import tally


class Measuring:
    def __init__(self, mapping: MappedQuery, scoring: Scoring, threads: int | None) -> None:
        reference, query = mapping.reference, mapping.query
        self.mapping, self.scoring = mapping, scoring
        self.grouping = group_query(mapping, threads)
        self.group: Ints = self.grouping.group.codes.astype(np.intp)
        self.control: Bools = query.samples["control"].to_numpy(bool)
        landmarks = reference.embedding[order_of(reference)[evenly(len(reference), LANDMARKS)]]
        scorer = make_scorer(mapping, scoring, threads)
        self.survey = Survey(
            scorer,
            _sizings(scorer.codes, scoring),
            self.group,
            Surroundings(landmarks, query.embedding, threads),
            spread(query.embedding, order_of(query), self.group),
            unthinned=max(PAPER_K_MAX, scoring.k_max or 0),
            rng=np.random.default_rng(scoring.seed),
        )
        self.cells = self._count(np.ones(len(query), bool))

    def extend(self, count: int, focus: Sequence[Floats], tick: Callable[[], None]) -> Measurements:
        """Add neighborhoods, mostly where the sample x group tables of `focus` have weight, and measure again."""
        survey, scores = self.survey, self.survey.published
        survey.add(count, self._weights(focus), tick)
        self.tally = tally(survey, partial(marks, control=self.control))
        samples = self.mapping.query.samples.assign(
            k_min=survey.k_min,
            expected=self.cells.sum(axis=1) * survey.k_min / len(survey.scorer.index),
            above_cutoff=np.bincount(survey.sample, scores.score > CUTOFF),
            with_score=np.bincount(survey.sample, scores.neighborhoods > 0),
        )
        return Measurements(
            samples=samples,
            groups=list(self.grouping.group.categories),
            min_cells=self.scoring.min_cells,
            cells=self.cells,
            centers=self._count(self.survey.drawn),
            judged=self._count(~np.isnan(self.tally.share)),
            stranded_cells=self._count(self.tally.stranded_cells),
            crowded_controls=int(self._count(self.tally.crowded_cells)[self.control].sum()),
            weight=self.tally.weight,
            distant=self.tally.marked[0],
            standing_out=self.tally.marked[1:],
            stranded=self.tally.stranded,
        )

    def _weights(self, focus: Sequence[Floats]) -> Floats:
        """Some weight goes to every group alike, so that every estimate stays fair."""
        by_group = self.cells.sum(axis=0)
        general = [1 / by_group, self.cells[self.control].sum(axis=0) / by_group]
        weights = np.zeros(self.cells.shape)
        for tables, effort in ((general, 1), (focus, 3)):
            for table in tables:
                weights += effort / len(tables) * table / (table * self.cells).sum()
        return np.asarray(weights[self.survey.sample, self.group])

    def _count(self, chosen: Bools) -> Ints:
        shape = len(self.control), len(self.grouping.group.categories)
        strata = self.survey.sample[chosen] * shape[1] + self.group[chosen]
        return np.bincount(strata, minlength=shape[0] * shape[1]).reshape(shape)


def _sizings(design: SampleCodes, scoring: Scoring) -> list[Sizing]:
    sizings = []
    for fitted in fitted_k_min(design, scoring.min_cells).tolist():
        k_min = scoring.k_min or min(fitted, scoring.k_max or fitted)
        k_max = scoring.k_max or max(k_min, min(10 * k_min, LARGEST_K))
        # A small sample is compared with equally small draws of the reference's, or its noise would read as distance.
        enlarged = scoring.k_min is None and k_min > PAPER_K_MIN
        sizing = make_sizing(scoring, k_min, k_max)
        sizings.append(replace(sizing, thin_query_above=0, thin_reference_above=0 if enlarged else PAPER_K_MAX))
    return sizings
