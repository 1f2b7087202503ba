"""How large each neighborhood must be, from the samples of its nearest cells."""

import numpy as np

from mapqc_gate.engine.arrays import Ints
from mapqc_gate.engine.method import Design, Sizing, Status

_NEVER = 1 << 40


def horizon(sizing: Sizing) -> int:
    """The last rank at which a sample can qualify, so that a grown neighborhood stays within `k_max`."""
    return max(sizing.k_min, int(sizing.k_max / (1 + sizing.margin)))


def grow(rank: Ints, margin: float) -> Ints:
    return np.asarray(np.ceil(rank + rank * margin), np.int64)  # rank * (1 + margin) would round differently


def largest(sizing: Sizing) -> int:
    return max(sizing.k_min, int(grow(np.array(horizon(sizing)), sizing.margin)))


def choose(by_sample: Ints, counts: Ints, design: Design, sizing: Sizing) -> tuple[Ints, Ints]:
    """Each neighborhood's status and size.

    `by_sample` has a row a neighborhood: its ranks from 0, stably sorted by sample. `counts` has each sample's cells.
    """
    last_needed = np.minimum(np.cumsum(counts, axis=1) - counts + sizing.min_cells, by_sample.shape[1]) - 1
    ranks = np.take_along_axis(by_sample, last_needed, axis=1) + 1
    ranks[(counts < sizing.min_cells) | (ranks > horizon(sizing))] = _NEVER
    reference, query = ranks[:, : design.reference_samples], ranks[:, design.reference_samples :].min(axis=1)
    paired = _rank_of_enough_pairs(reference, design.dataset, sizing.min_reference_samples)

    k = np.where(query <= sizing.k_min, sizing.k_min, grow(query, sizing.margin))
    if not sizing.exclude_same_dataset:
        k = np.where(paired > k, grow(paired, sizing.margin), k)
    elif sizing.k_min != sizing.k_max:
        k = np.maximum(k, grow(paired, sizing.margin))
    status = np.select(
        [query == _NEVER, (reference < _NEVER).sum(axis=1) < sizing.min_reference_samples, paired == _NEVER],
        [Status.NO_QUERY, Status.NO_REFERENCE, Status.NO_DATASETS],
        Status.PASS,
    )
    return status, np.where(status == Status.PASS, np.minimum(k, len(design.sample)), 0)


def _rank_of_enough_pairs(ranks: Ints, dataset: Ints, samples: int) -> Ints:
    """The rank at which the qualified samples form as many cross-dataset pairs as `samples` unrelated ones would."""
    rows = np.arange(len(ranks))
    found, pairs = np.full(len(ranks), _NEVER), np.zeros(len(ranks), np.int64)
    seen = np.zeros((len(ranks), dataset.max() + 1), np.int64)
    for earlier, sample in enumerate(np.argsort(ranks, axis=1).T):
        rank = ranks[rows, sample]
        waiting = (found == _NEVER) & (rank < _NEVER)
        if not waiting.any():
            break
        pairs += earlier - seen[rows, dataset[sample]]
        seen[rows, dataset[sample]] += 1
        found = np.where(waiting & (pairs >= samples * (samples - 1) // 2), rank, found)
    return found
