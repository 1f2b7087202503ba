"""What a neighborhood is, and how large each must be, from the samples of its nearest cells."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints


@dataclass(frozen=True)
class SampleCodes:
    """Who each cell belongs to. Cells and samples are numbered with the reference's first."""

    sample: Ints
    """Each cell's sample."""
    dataset: Ints
    """Each sample's dataset. Where same-dataset pairs are kept, every sample has its own."""
    reference_samples: int
    reference_cells: int


@dataclass(frozen=True)
class Sizing:
    k_min: int
    k_max: int
    min_cells: int
    min_reference_samples: int
    margin: float
    exclude_same_dataset: bool
    thin_above: float = math.inf
    """In a neighborhood larger than this, distances are measured on some of the samples and cells."""
    thin_samples: bool = False
    """Whether a smaller one, too, measures only some reference samples if it has many. It keeps all of their cells."""


class NeighborhoodStatus(IntEnum):
    PASS = 0
    NO_QUERY = 1
    NO_REFERENCE = 2
    NO_DATASETS = 3
    NO_BASELINE = 4

    @property
    def lacks_reference(self) -> bool:
        return self in (NeighborhoodStatus.NO_REFERENCE, NeighborhoodStatus.NO_DATASETS)


STATUS_LABELS = (
    "pass",
    "not enough query cells",
    "not enough reference samples",
    "not enough reference samples from different studies",
    "no baseline",
)


@dataclass(frozen=True, slots=True)
class SampleDistances:
    """Between the samples that take part in a neighborhood. The reference's come first."""

    between: Floats
    """Reference sample x sample."""
    within: Floats
    """For each sample, the mean distance between two of its cells."""
    cells: Ints
    """For each sample, the number of cells that were measured."""


@dataclass(frozen=True, slots=True)
class Neighborhood:
    center: int
    """A query cell, counted from the query's first."""
    status: NeighborhoodStatus
    k: int
    radius: float
    """The distance from the center to its farthest cell, of either side."""
    cells: Ints
    """Its query cells; for one that was dropped before it had a size, those among its first `k_min` ranks."""
    samples: Ints
    """The samples that take part, ascending."""
    z: Floats
    """Their z-scores; NaN for one without partners."""
    distances: SampleDistances | None
    """None unless the scorer keeps them, and the neighborhood got a size."""


_NEVER = 1 << 40
"""The rank of a sample that does not qualify: it has fewer than `min_cells` cells within the horizon."""


def _horizon(sizing: Sizing) -> int:
    """The last rank at which a sample can qualify, so that a grown neighborhood stays within `k_max`."""
    return max(sizing.k_min, int(sizing.k_max / (1 + sizing.margin)))


def _grow(rank: Ints, margin: float) -> Ints:
    return np.asarray(np.ceil(rank + rank * margin), np.int64)  # rank * (1 + margin) would round differently


def largest_size(sizing: Sizing) -> int:
    return max(sizing.k_min, int(_grow(np.array(_horizon(sizing)), sizing.margin)))


def choose_sizes(by_sample: Ints, counts: Ints, codes: SampleCodes, sizing: Sizing) -> tuple[Ints, Ints]:
    """Each neighborhood's status and size.

    `by_sample` has a row a neighborhood: its ranks from 0, stably sorted by sample. `counts` has each sample's cells.
    """
    last_needed = np.minimum(np.cumsum(counts, axis=1) - counts + sizing.min_cells, by_sample.shape[1]) - 1
    ranks = np.take_along_axis(by_sample, last_needed, axis=1) + 1
    ranks[(counts < sizing.min_cells) | (ranks > _horizon(sizing))] = _NEVER
    reference, query = ranks[:, : codes.reference_samples], ranks[:, codes.reference_samples :].min(axis=1)
    paired = _rank_of_enough_pairs(reference, codes.dataset, sizing.min_reference_samples)

    k = np.where(query <= sizing.k_min, sizing.k_min, _grow(query, sizing.margin))
    if not sizing.exclude_same_dataset:
        k = np.where(paired > k, _grow(paired, sizing.margin), k)
    elif sizing.k_min != sizing.k_max:
        k = np.maximum(k, _grow(paired, sizing.margin))
    status = np.select(
        [query == _NEVER, (reference < _NEVER).sum(axis=1) < sizing.min_reference_samples, paired == _NEVER],
        [NeighborhoodStatus.NO_QUERY, NeighborhoodStatus.NO_REFERENCE, NeighborhoodStatus.NO_DATASETS],
        NeighborhoodStatus.PASS,
    )
    return status, np.where(status == NeighborhoodStatus.PASS, np.minimum(k, len(codes.sample)), 0)


def _rank_of_enough_pairs(ranks: Ints, dataset: Ints, samples: int) -> Ints:
    """The rank at which the qualified samples form as many cross-dataset pairs as `samples` unrelated ones would."""
    rows = np.arange(len(ranks))
    enough_at, pairs = np.full(len(ranks), _NEVER), np.zeros(len(ranks), np.int64)
    seen = np.zeros((len(ranks), dataset.max() + 1), np.int64)
    for earlier, sample in enumerate(np.argsort(ranks, axis=1).T):
        rank = ranks[rows, sample]
        waiting = (enough_at == _NEVER) & (rank < _NEVER)
        if not waiting.any():
            break
        pairs += earlier - seen[rows, dataset[sample]]
        seen[rows, dataset[sample]] += 1
        enough_at = np.where(waiting & (pairs >= samples * (samples - 1) // 2), rank, enough_at)
    return enough_at
