"""Neighborhood sizes that fit the data."""

import numpy as np

from mapqc_gate.engine.arrays import Ints
from mapqc_gate.engine.neighborhoods import SampleCodes

PAPER_K_MIN = 500
PAPER_K_MAX = 5000
LARGEST_K = 200_000
HEADROOM = 2
"""A sample can expect this many times the cells that it needs."""
_BASELINE_SAMPLES = 3


def fitted_k_min(design: SampleCodes, min_cells: int) -> Ints:
    """For each query sample, a size at which it, and a few reference samples, can expect enough cells."""
    cells = np.bincount(design.sample)
    reference, query = np.sort(cells[: design.reference_samples]), cells[design.reference_samples :]
    share = min_cells * np.maximum(HEADROOM / query, 0.5 / reference[-_BASELINE_SAMPLES:][0])
    wanted = np.maximum(share * len(design.sample), PAPER_K_MIN)
    # A few distinct sizes, so that centers can be searched together.
    stepped = PAPER_K_MIN * np.sqrt(2) ** np.round(2 * np.log2(wanted / PAPER_K_MIN))
    # Past a tenth of all cells a neighborhood is no longer local.
    largest = np.clip(len(design.sample) // 10, PAPER_K_MIN, LARGEST_K // 2)
    return np.asarray(np.minimum(stepped.round(-1), largest), np.int64)
