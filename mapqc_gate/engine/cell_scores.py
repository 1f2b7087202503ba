"""The published score of each query cell, or the reason that it has none."""

from collections.abc import Sequence

import numpy as np

from mapqc_gate.engine.arrays import Floats, Ints, ratio, slices
from mapqc_gate.engine.neighborhoods import Neighborhood, NeighborhoodStatus, SampleCodes

REASONS = ("stranded", "no baseline", "sample too thin", "not sampled")
STRANDED, NO_BASELINE, TOO_THIN, NOT_SAMPLED = range(len(REASONS))
SCORED = -1


class CellScores:
    def __init__(self, codes: SampleCodes) -> None:
        self._codes, self._sample = codes, codes.sample[codes.reference_cells :]
        self._total = np.zeros(len(self._sample))
        self.neighborhoods: Ints = np.zeros(len(self._sample), np.int32)
        self.reason: Ints = np.full(len(self._sample), NOT_SAMPLED, np.int8)
        """A place in `REASONS`, or `SCORED`."""

    @property
    def score(self) -> Floats:
        return ratio(self._total, self.neighborhoods)

    def add(self, neighborhoods: Sequence[Neighborhood]) -> None:
        for part in slices(len(neighborhoods), 128):
            z = z_table(neighborhoods[part], self._codes)
            why = np.full(z.shape, TOO_THIN, np.int8)
            for row, each in zip(why, neighborhoods[part], strict=True):
                row[each.samples] = NO_BASELINE
                if each.status not in (NeighborhoodStatus.PASS, NeighborhoodStatus.NO_QUERY):
                    row[:] = STRANDED if each.status.lacks_reference else NO_BASELINE
            why[~np.isnan(z)] = SCORED
            cell, entry = _memberships(neighborhoods[part], self._sample, z.shape[1])
            reason = why.take(entry)
            np.minimum.at(self.reason, cell, reason)
            self._total += np.bincount(cell, np.nan_to_num(z).take(entry), len(self._sample))
            self.neighborhoods += np.bincount(cell[reason == SCORED], minlength=len(self._sample))


def z_table(neighborhoods: Sequence[Neighborhood], codes: SampleCodes) -> Floats:
    """Neighborhood x sample."""
    z = np.full((len(neighborhoods), len(codes.dataset)), np.nan)
    for row, each in zip(z, neighborhoods, strict=True):
        row[each.samples] = each.z
    return z


def _memberships(neighborhoods: Sequence[Neighborhood], sample: Ints, samples: int) -> tuple[Ints, Ints]:
    """Every query cell of every neighborhood, and its place in a flattened neighborhood x sample table."""
    cell = np.concatenate([each.cells for each in neighborhoods], dtype=np.intp)
    rows = np.repeat(np.arange(len(neighborhoods)) * samples, [len(each.cells) for each in neighborhoods])
    return cell, rows + sample.take(cell)
