"""The paper's method, with no verdict."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from mapqc_gate.engine.arrays import Floats, Ints, canonical_order, one_blas_thread
from mapqc_gate.engine.centers import by_group, draw, group_weights
from mapqc_gate.engine.neighborhoods import STATUS_LABELS, Neighborhood, SampleCodes, Sizing
from mapqc_gate.engine.scorer import REASONS, CellScores, Scorer, z_table
from mapqc_gate.engine.search import Index
from mapqc_gate.flags import Flags
from mapqc_gate.inputs.prepare import Data, prepare_for_scoring
from mapqc_gate.mapping import Cells, MappedQuery
from mapqc_gate.models.policy import Metric, Scoring


@dataclass(frozen=True, eq=False)
class Scores:
    cells: pd.DataFrame
    """A row a query cell, by name: `mapqc_score` (NaN beside a `reason`) and `n_neighborhoods`."""
    neighborhoods: pd.DataFrame
    """A row a neighborhood, by its center's name: `k`, `status`, `reference_samples` and `query_samples`."""
    z_scores: pd.DataFrame
    """The same rows, and a column for each sample of the reference and the query."""


@one_blas_thread()
def score(
    data: Data,
    *,
    reference: Data | None = None,
    n_neighborhoods: int = 500,
    centers: Sequence[str] | None = None,
    k_min: int = 500,
    k_max: int | None = None,
    min_cells: int = 10,
    min_reference_samples: int = 3,
    metric: Metric = "energy",
    exclude_same_dataset: bool = True,
    margin: float = 0.1,
    outlier_fence: float = 3.5,
    seed: int = 0,
    threads: int | None = None,
    **flags: Unpack[Flags],
) -> Scores:
    """MapQC scores for the query's cells. `k_max` defaults to ten times `k_min`. Bad data raises `ValueError`."""
    k_max = 10 * k_min if k_max is None else k_max
    scoring = Scoring(
        seed=seed,
        n_neighborhoods=n_neighborhoods,
        k_min=k_min,
        k_max=k_max,
        min_cells=min_cells,
        min_reference_samples=min_reference_samples,
        metric=metric,
        exclude_same_dataset=exclude_same_dataset,
        margin=margin,
        outlier_fence=outlier_fence,
    )
    mapping = prepare_for_scoring(
        data,
        reference=reference,
        exclude_same_dataset=exclude_same_dataset,
        min_reference_samples=min_reference_samples,
        **flags,
    )
    rows = _draw_centers(mapping, n_neighborhoods, seed) if centers is None else _named_centers(mapping.names, centers)
    scorer = make_scorer(mapping, scoring, threads)
    neighborhoods = scorer.score(rows, make_sizing(scoring, k_min, k_max))
    table = neighborhood_table(neighborhoods, scorer.codes, mapping.names).set_index("center")
    samples = pd.concat([mapping.reference.samples, mapping.query.samples])
    repeated = samples["name"].duplicated(keep=False)
    names = samples["name"].mask(repeated, samples["name"] + " (" + samples["dataset"] + ")")
    scores = CellScores(scorer.codes)
    scores.add(neighborhoods)
    return Scores(
        cells=cell_table(scores, mapping.names),
        neighborhoods=table,
        z_scores=pd.DataFrame(z_table(neighborhoods, scorer.codes), table.index, pd.Index(names, name="sample")),
    )


def cell_table(scores: CellScores, names: pd.Index) -> pd.DataFrame:
    reason = pd.Categorical.from_codes(scores.reason, pd.Index(REASONS))
    columns = {"mapqc_score": scores.score, "reason": reason, "n_neighborhoods": scores.neighborhoods}
    return pd.DataFrame(columns, names.rename("cell"))


def neighborhood_table(neighborhoods: Sequence[Neighborhood], codes: SampleCodes, names: pd.Index) -> pd.DataFrame:
    references = np.array([each.samples.searchsorted(codes.reference_samples) for each in neighborhoods])
    return pd.DataFrame(
        {
            "center": names[[each.center for each in neighborhoods]],
            "k": pd.array([each.k or None for each in neighborhoods], "Int64"),
            "status": pd.Categorical.from_codes([int(each.status) for each in neighborhoods], pd.Index(STATUS_LABELS)),
            "reference_samples": references,
            "query_samples": np.array([len(each.samples) for each in neighborhoods]) - references,
        }
    )


def _draw_centers(mapping: MappedQuery, count: int, seed: int) -> Ints:
    query, reference = mapping.query, mapping.reference
    order = order_of(query)
    weights: Floats = np.ones(len(query))
    if query.cell_type is not None:
        # Group 0 is the unlabelled cells, and the last is the reference's types that the query lacks.
        labels = query.cell_type.categories
        group = query.cell_type.codes.astype(np.intp) + 1
        in_reference = group  # a reference without labels is taken to have the query's composition
        if reference.cell_type is not None:
            shared = labels.get_indexer(reference.cell_type.categories)
            group_of_label = np.where(shared < 0, len(labels), shared) + 1
            in_reference = np.append(group_of_label, 0)[reference.cell_type.codes]  # no label has the code -1
        order, weights = by_group(order, group), group_weights(group, in_reference)
    return draw(weights, count, order, np.random.default_rng(seed))


def _named_centers(names: pd.Index, centers: Sequence[str]) -> Ints:
    wanted = pd.Index(centers)
    if wanted.empty or wanted.has_duplicates:
        raise ValueError("centers must name at least one query cell, and each cell once")
    rows = np.flatnonzero(names.isin(wanted))
    found = names[rows]
    if found.has_duplicates:
        raise ValueError(f"The center {found[found.duplicated()][0]!r} names several query cells. Make names unique.")
    if len(found) < len(wanted):
        raise ValueError(f"The center {wanted.difference(found)[0]!r} is not the name of a query cell.")
    return rows[found.get_indexer(wanted)]


# A reference that stays loaded between submissions is indexed and sorted once.
_indexes: WeakKeyDictionary[Cells, Index] = WeakKeyDictionary()
_orders: WeakKeyDictionary[Cells, Ints] = WeakKeyDictionary()


def order_of(cells: Cells) -> Ints:
    """The rows in an order that follows from the coordinates, so that samples of them do not depend on row order."""
    if cells not in _orders:
        _orders[cells] = canonical_order(cells.embedding, cells.sample)
    return _orders[cells]


def index_of(reference: Cells, threads: int | None) -> Index:
    if reference not in _indexes:
        _indexes[reference] = Index(reference.embedding, threads, reference.sample)
    return _indexes[reference]


def make_scorer(mapping: MappedQuery, scoring: Scoring, threads: int | None, *, keep_distances: bool = False) -> Scorer:
    reference, query = mapping.reference, mapping.query
    datasets = np.concatenate([reference.samples["dataset"], query.samples["dataset"]])
    dataset = pd.factorize(datasets)[0] if scoring.exclude_same_dataset else np.arange(len(datasets))
    sample = np.concatenate([reference.sample, query.sample + len(reference.samples)])
    # Small integers sort by radix, many times faster.
    codes = SampleCodes(
        sample.astype(np.min_scalar_type(len(dataset))), dataset, len(reference.samples), len(reference)
    )
    index = Index(query.embedding, threads, sample[len(reference) :]).after(index_of(reference, threads))
    return Scorer(index, codes, scoring.metric == "energy", scoring.outlier_fence, keep_distances)


def make_sizing(scoring: Scoring, k_min: int, k_max: int, thin_above: float = math.inf) -> Sizing:
    shared = scoring.model_dump(include={"min_cells", "min_reference_samples", "margin", "exclude_same_dataset"})
    return Sizing(k_min=k_min, k_max=k_max, thin_above=thin_above, **shared)
