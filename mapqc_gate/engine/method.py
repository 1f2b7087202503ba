"""What the steps of the method take and give."""

import math
from dataclasses import dataclass
from enum import IntEnum

from mapqc_gate.engine.arrays import Floats, Ints


@dataclass(frozen=True)
class Design:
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
    thin_reference_above: float = math.inf
    """In a neighborhood larger than this, distances are measured on some of the reference's samples and cells."""
    thin_query_above: float = math.inf


class Status(IntEnum):
    PASS = 0
    NO_QUERY = 1
    NO_REFERENCE = 2
    NO_DATASETS = 3
    NO_BASELINE = 4

    @property
    def lacks_reference(self) -> bool:
        return self in (Status.NO_REFERENCE, Status.NO_DATASETS)


STATUS_LABELS = (
    "pass",
    "not enough query cells",
    "not enough reference samples",
    "not enough reference samples from different studies",
    "no baseline",
)


@dataclass(frozen=True, slots=True)
class Neighborhood:
    center: int
    """A query cell, counted from the query's first."""
    status: Status
    k: int
    cells: Ints
    """Its query cells; for one that was dropped before it had a size, those among its first `k_min` ranks."""
    samples: Ints
    """The samples that take part, ascending."""
    z: Floats
    """Their z-scores; NaN for one without partners."""
