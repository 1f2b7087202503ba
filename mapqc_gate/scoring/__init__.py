"""Sets the engine up for a mapping."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from mapqc_gate.data.mapping import Cells, MappedQuery
from mapqc_gate.engine.arrays import Ints, canonical_order
from mapqc_gate.engine.neighborhoods import SampleCodes, Sizing
from mapqc_gate.engine.scorer import Scorer
from mapqc_gate.engine.search import Index
from mapqc_gate.models.policy import Scoring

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


def make_sizing(scoring: Scoring, k_min: int, k_max: int) -> Sizing:
    shared = scoring.model_dump(include={"min_cells", "min_reference_samples", "margin", "exclude_same_dataset"})
    return Sizing(k_min=k_min, k_max=k_max, **shared)
