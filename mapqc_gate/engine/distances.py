"""Mean distances between the samples of one neighborhood."""

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints, squared_norms

_TILE = 1 << 16
_FEWEST_ROWS = 64


def mean_distances(cells: Floats, sizes: Ints, references: int) -> Floats:
    """Mean distance between two different cells, for each pair of samples.

    `cells` is sorted by sample, the `references` reference samples first, and lies near the origin. Entries for two
    different query samples are not computed.
    """
    total, dimensions = cells.shape
    left = np.ones((total, dimensions + 2), cells.dtype)
    left[:, :dimensions], left[:, dimensions] = cells, squared_norms(cells)
    right = np.ones((total, dimensions + 2), cells.dtype)
    right[:, :dimensions], right[:, dimensions + 1] = -2 * cells, left[:, dimensions]

    samples = np.arange(len(sizes))
    owner, ends = np.repeat(samples, sizes), np.cumsum(sizes)
    reference_cells = int(ends[references - 1])
    # Each tile of rows meets only the columns from its own onwards: the other half is its mirror image.
    partial = np.zeros((len(sizes), total), cells.dtype)
    top = 0
    while top < total:
        stop = total if top < reference_cells else int(ends[owner[top]])
        bottom = min(top + max(_FEWEST_ROWS, _TILE // (stop - top)), total if total**2 <= _TILE else stop)
        if top < reference_cells and total**2 > _TILE:
            bottom = min(bottom, reference_cells)
        tile = left[top:bottom] @ right[top:stop].T
        np.sqrt(np.abs(tile, out=tile), out=tile)
        tile.ravel()[:: stop - top + 1] = 0
        present = slice(owner[top], owner[bottom - 1] + 1)
        by_sample = (owner[top:bottom] == samples[present, None]).astype(cells.dtype) @ tile
        by_sample[:, : bottom - top] /= 2
        partial[present, top:stop] += by_sample
        top = bottom
    sums = np.add.reduceat(partial, ends - sizes, axis=1, dtype=np.float64)
    return np.asarray((sums + sums.T) / (sizes[:, None] * sizes - np.diag(sizes)))
