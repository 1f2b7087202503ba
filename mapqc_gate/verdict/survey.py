"""Draws and scores neighborhoods, and gives each query cell the state that its nearest ones agree on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import stdtrit

from mapqc_gate.data.mapping import MappedQuery
from mapqc_gate.engine import centers, kmeans
from mapqc_gate.engine.arrays import Bools, Floats, Ints, evenly, ratio
from mapqc_gate.engine.neighborhoods import Neighborhood, SampleDistances, Sizing
from mapqc_gate.engine.search import Index
from mapqc_gate.engine.zscores import standardize
from mapqc_gate.models.policy import Scoring
from mapqc_gate.scoring import index_of, make_scorer, make_sizing, order_of
from mapqc_gate.verdict import constants

Progress: TypeAlias = Callable[[int, int], None]
"""Hears how many neighborhoods are done, and how many are planned so far."""

_LEFT_OUT_AT_ONCE = 12  # reference donors in one neighborhood, which bounds the work


@dataclass(frozen=True, eq=False)
class States:
    """What the neighborhoods say of each of some cells."""

    share: Floats
    """The share of its nearest neighborhoods in which its sample is distant; 1 if stranded, and NaN if none can say."""
    stranded: Bools
    crowded: Bools
    """Its nearest neighborhood held too few reference cells to be scored, though the cell lies among them."""
    neighborhood: Ints
    """The nearest."""

    @property
    def judged(self) -> Bools:
        return ~np.isnan(self.share)

    @property
    def distant(self) -> Bools:
        """Stranded cells included."""
        return self.share > 0.5


class Landmarks:
    """A sample of the reference's cells, to show how single query cells lie where whole samples cannot be compared.

    A cell's *spacing* is its distance to its tenth nearest landmark.
    """

    def __init__(self, mapping: MappedQuery, threads: int | None) -> None:
        reference, query = mapping.reference, mapping.query
        order = order_of(reference)
        chosen = np.zeros(len(reference), bool)
        chosen[order[evenly(len(order), constants.LANDMARKS)]] = True
        # A query may consist of a type so rare that an even sample misses it.
        probes = query.embedding[order_of(query)[evenly(len(query), constants.FIRST_ROUND)]]
        chosen[index_of(reference, threads).nearest(probes, 1)[0]] = True
        self.rows: Ints = order[chosen[order]]
        self.cells: Floats = reference.embedding[self.rows]

        index = Index.for_few_neighbors(self.cells, threads)
        own_spacing = index.nearest(self.cells, constants.NEIGHBORS + 1)[1][:, -1]
        nearest, distances = index.nearest(query.embedding, constants.NEIGHBORS)
        around = np.maximum(own_spacing[nearest].mean(axis=1), np.finfo(np.float32).tiny, dtype=np.float64)
        self.query_spacing_ratio: Floats = distances[:, -1] / around
        """Each query cell's spacing over that of its nearest landmarks: about 1 for a cell that lies among them."""
        self.query_gap: Floats = distances[:, 0]
        """Each query cell's distance to its nearest landmark."""


class _Surveyed(NamedTuple):
    """What is kept of a neighborhood once its distances are read."""

    neighborhood: Neighborhood
    calls: Floats
    """By sample, as `distant_samples` gives them."""
    dataset_gaps: tuple[float, float] | None


class Survey:
    """The neighborhoods of one mapping. Cell type labels play no part, so they cannot change a verdict."""

    def __init__(self, mapping: MappedQuery, scoring: Scoring, threads: int | None, *, scores: bool = True) -> None:
        """`scores` says that the cells' scores will be shown. Only then must every reference sample be measured."""
        self.mapping, self.scoring, self._threads, self._scores = mapping, scoring, threads, scores
        self.scorer = make_scorer(mapping, scoring, threads, keep_distances=True)
        self.landmarks = Landmarks(mapping, threads)
        self.k_min = _starting_sizes(mapping, scoring)
        """For each query sample, the size at which neighborhoods around its cells start."""
        self.neighborhoods: list[Neighborhood] = []
        self.dataset_gaps: list[tuple[float, float]] = []
        """By neighborhood: how far reference donors lie apart between datasets and within them, in cell distances."""

        reference, query = mapping.reference, mapping.query
        self._donor = np.concatenate([reference.donor, reference.donor.max() + 1 + query.donor])
        self._calls: list[Floats] = []
        self._order, self._weights = _center_weights(mapping)
        self._rng = np.random.default_rng(scoring.seed)

    def k_max(self, k_min: int) -> int:
        return self.scoring.k_max or max(k_min, min(10 * k_min, constants.LARGEST_K))

    def _sizing(self, k_min: int) -> Sizing:
        thin_above = max(10 * constants.PAPER_K_MIN, self.scoring.k_max or 0)
        sizing = make_sizing(self.scoring, k_min, self.k_max(k_min))
        return replace(sizing, thin_above=thin_above, thin_samples=not self._scores)

    def extend(self, total: int, progress: Progress | None) -> None:
        """Draw and score neighborhoods until there are `total`."""
        drawn = centers.draw(self._weights, total - len(self.neighborhoods), self._order, self._rng)
        self._weights[drawn] = 0
        done = iter(range(len(self.neighborhoods) + 1, total + 1))

        def read(neighborhood: Neighborhood) -> _Surveyed:
            if progress:
                progress(next(done), total)
            return self._read(neighborhood)

        k_min = self.k_min[self.mapping.query.sample[drawn]]
        groups = [(drawn[k_min == each], self._sizing(each)) for each in np.unique(k_min).tolist()]
        for neighborhood, calls, gaps in self.scorer.score(groups, read):
            self.neighborhoods.append(neighborhood)
            self._calls.append(calls)
            if gaps:
                self.dataset_gaps.append(gaps)

    def query_states(self) -> States:
        query = self.mapping.query
        sample = query.sample + self.scorer.codes.reference_samples
        return self._states(query.embedding, sample, self.landmarks.query_spacing_ratio)

    def reference_states(self) -> States:
        """Of the landmarks, each judged with its own donor left out of the reference."""
        reference, rows = self.mapping.reference, self.landmarks.rows
        return self._states(reference.embedding[rows], reference.sample[rows], np.ones(len(rows)))

    def _states(self, cells: Floats, sample: Ints, spacing_ratio: Floats) -> States:
        center_cells = self.mapping.query.embedding[[each.center for each in self.neighborhoods]]
        nearest, _ = Index(center_cells, self._threads).nearest(cells, constants.VOTES)
        calls = np.array(self._calls)[nearest, sample[:, None]]
        share = ratio(np.nansum(calls, axis=1), (~np.isnan(calls)).sum(axis=1))

        home = nearest[:, 0]
        lacks_reference = np.array([each.status.lacks_reference for each in self.neighborhoods])[home]
        # The worst mappings have no scores, and the score misses cells that are flung in different directions.
        mostly_off_the_edge = 2 * np.bincount(home, spacing_ratio > constants.OFF_THE_EDGE) > np.bincount(home)
        stranded = (lacks_reference & mostly_off_the_edge[home]) | (spacing_ratio > constants.REMOTE)
        share[stranded] = 1
        return States(share, stranded, lacks_reference & np.isnan(share), home)

    def _read(self, neighborhood: Neighborhood) -> _Surveyed:
        calls, gaps = np.full(len(self._donor), np.nan, np.float16), None
        if (distances := neighborhood.distances) is not None:
            donor, dataset = self._donor[neighborhood.samples], self.scorer.codes.dataset[neighborhood.samples]
            calls[neighborhood.samples] = distant_samples(distances, donor, dataset, self.scoring)
            if self.scoring.exclude_same_dataset:
                gaps = _dataset_gaps(distances, donor, dataset)
        return _Surveyed(replace(neighborhood, distances=None), calls, gaps)


def distant_samples(distances: SampleDistances, donor: Ints, dataset: Ints, scoring: Scoring) -> Floats:
    """For each sample of a neighborhood, 1 if it is distant, 0 if it is close, and NaN if that cannot be told.

    This is the paper's test, with the cut-off widened to a prediction interval for the baseline's number of donors.
    A reference sample is tested in a trial that leaves its donor out.
    """
    references = len(distances.between)
    is_reference = np.arange(len(donor)) < references
    reference_donors = np.unique(donor[:references])
    # The last axis has the trials. The first leaves nobody out.
    left_out = donor[:, None] == np.append(-1, reference_donors[evenly(len(reference_donors), _LEFT_OUT_AT_ONCE)])
    unrelated = (dataset[:references, None] != dataset) & (donor[:references, None] != donor)
    excess, spread, in_baseline = standardize(
        distances.between[:, :, None], unrelated[:, :, None], is_reference[:, None] & ~left_out, scoring.outlier_fence
    )

    donors = ((reference_donors[:, None] == donor[:references]) @ in_baseline).sum(axis=0)
    enough = donors >= min(constants.BASELINE_DONORS, scoring.min_reference_samples)
    donors = np.where(enough, donors, np.nan)
    cutoff = stdtrit(donors - 1, constants.CLOSE_QUANTILE) * np.sqrt(1 + 1 / donors) * spread
    # An energy distance from n cells is uncertain by about this much, however alike the reference's donors are.
    noise = distances.within / (2 * distances.cells)
    margin = excess - np.hypot(cutoff, noise[:, None])

    own_margin = margin[np.arange(len(donor)), left_out.argmax(axis=1)]
    tested = ~np.isnan(own_margin) & (~is_reference | left_out.any(axis=1))
    return np.where(tested, own_margin > 0, np.nan)


def _dataset_gaps(distances: SampleDistances, donor: Ints, dataset: Ints) -> tuple[float, float] | None:
    own = slice(len(distances.between))
    same_dataset = dataset[own, None] == dataset[own]
    within = same_dataset & (donor[own, None] != donor[own])
    cell_distance = distances.within[own].mean()
    if not within.any() or same_dataset.all() or cell_distance == 0:
        return None
    gaps = distances.between[:, own] / cell_distance
    return float(gaps[~same_dataset].mean()), float(gaps[within].mean())


def _starting_sizes(mapping: MappedQuery, scoring: Scoring) -> Ints:
    """A size at which each query sample can expect twice `min_cells`, and the third largest reference sample half."""
    query, reference = np.bincount(mapping.query.sample), np.sort(np.bincount(mapping.reference.sample))
    if scoring.k_min:
        return np.full(len(query), scoring.k_min)
    cells, smallest = len(mapping.reference) + len(mapping.query), constants.PAPER_K_MIN
    wanted = cells * scoring.min_cells * np.maximum(2 / query, 0.5 / reference[-constants.BASELINE_DONORS :][0])
    # A few distinct sizes, so that centers can be searched together.
    stepped = smallest * np.sqrt(2) ** np.round(2 * np.log2(np.maximum(wanted / smallest, 1)))
    # Past a tenth of all cells a neighborhood is no longer local.
    largest = min(max(cells // 10, smallest), scoring.k_max or constants.LARGEST_K // 2)
    return np.asarray(np.minimum(stepped.round(-1), largest), np.int64)


def _center_weights(mapping: MappedQuery) -> tuple[Ints, Floats]:
    """The query cells patch by patch, and weights that give each patch a like number of centers.

    Within a patch, small samples are favored, since only their own neighborhoods may be large enough to hold them.
    """
    query, order = mapping.query, order_of(mapping.query)
    means = kmeans.fit(query.embedding[order[evenly(len(order), constants.LANDMARKS)]], constants.PATCHES, steps=3)
    patch = np.empty(len(order), np.intp)
    patch[order] = kmeans.assign(query.embedding[order], means)

    weights = 1 / np.sqrt(np.bincount(query.sample))[query.sample]
    total = np.bincount(patch[order], weights[order])
    # A patch of a few outliers needs no full share.
    weights /= np.maximum(total, total.sum() / constants.FIRST_ROUND)[patch]
    return centers.by_group(order, patch), weights
