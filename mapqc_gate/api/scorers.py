"""From a mapping's tables to the engine's arrays."""

from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from mapqc_gate.engine.method import Design, Sizing
from mapqc_gate.engine.scorer import Scorer
from mapqc_gate.engine.search import Index
from mapqc_gate.models.mapping import Cells, Mapping
from mapqc_gate.models.policy import Scoring

# A reference that stays loaded between submissions is indexed once.
_indexes: WeakKeyDictionary[Cells, Index] = WeakKeyDictionary()


def make_scorer(mapping: Mapping, scoring: Scoring, threads: int | None, thin_above: int | None = None) -> Scorer:
    reference, query = mapping.reference, mapping.query
    datasets = np.concatenate([reference.samples["dataset"], query.samples["dataset"]])
    dataset = pd.factorize(datasets)[0] if scoring.exclude_same_dataset else np.arange(len(datasets))
    sample = np.concatenate([reference.sample, query.sample + len(reference.samples)])
    # Small integers sort by radix, many times faster.
    design = Design(sample.astype(np.min_scalar_type(len(dataset))), dataset, len(reference.samples), len(reference))
    if reference not in _indexes:
        _indexes[reference] = Index(reference.embedding, threads, reference.sample)
    index = Index(query.embedding, threads, sample[len(reference) :]).after(_indexes[reference])
    return Scorer(index, design, scoring.metric == "energy", scoring.outlier_fence, thin_above)


def make_sizing(scoring: Scoring, k_min: int, k_max: int) -> Sizing:
    return Sizing(
        k_min, k_max, scoring.min_cells, scoring.min_reference_samples, scoring.margin, scoring.exclude_same_dataset
    )
