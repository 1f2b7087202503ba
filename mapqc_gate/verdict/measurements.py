"""What the rules judge: small tables by query sample and group."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.models.checks import Status

Array: TypeAlias = NDArray[Any]
_T_99 = 2.861  # Student's t for a 99% interval from 20 folds
_UNSEEN = 2.0  # a state that n neighborhoods all missed may still hold about this many in n of the cells


class Estimate(NamedTuple):
    value: float
    margin: float

    @classmethod
    def of(cls, replicates: Array, centers: int, cells: int) -> "Estimate":
        """From the estimate and its jackknife replicates, where `centers` of these `cells` have been drawn."""
        value, others = replicates[0], replicates[1:]
        if np.isnan(others).any():  # one fold holds all that is known
            return cls(float(value), float(centers < cells))
        unseen = _UNSEEN / max(centers, 1) * (1 - centers / cells)
        return cls(float(value), float(max(_T_99 * others.std() * np.sqrt(len(others) - 1), unseen)))

    def interval(self, floor: float = 0.0) -> tuple[float, float]:
        return max(self.value - self.margin, floor), min(self.value + self.margin, 1.0)

    def below(self, limit: float) -> Status:
        """Whether the whole interval lies below the limit, above it, or neither."""
        if self.value + self.margin <= limit:
            return Status.PASSED
        return Status.FAILED if self.value - self.margin > limit else Status.INCONCLUSIVE


@dataclass(frozen=True)
class Measurements:
    """Tables are sample x group. Of the replicates, the first is the estimate and the rest give its interval."""

    samples: pd.DataFrame
    """As `Cells.samples`, with `k_min`, `expected` (its cells in an average neighborhood), `above_cutoff` and
    `with_score` (cells with a published score above 2, and with any)."""
    groups: list[str]
    min_cells: int
    cells: Array
    centers: Array
    judged: Array
    """Cells that are scored or stranded."""
    stranded_cells: Array
    crowded_controls: int
    weight: Array
    """By replicate: the cells that the judged ones stand for."""
    distant: Array
    """By replicate: the distant part of that weight."""
    standing_out: Array
    """By bar and replicate: the part that stands out from the controls."""
    stranded: Array
    """The stranded part of the estimate's weight."""

    @cached_property
    def control(self) -> Array:
        return self.samples["control"].to_numpy(bool)

    @cached_property
    def names(self) -> Array:
        return self.samples["name"].to_numpy(object)

    @cached_property
    def sample_shares(self) -> Array:
        """Replicate x sample."""
        return divide(self.distant.sum(axis=2), self.weight.sum(axis=2))

    @cached_property
    def control_shares(self) -> Array:
        """Replicate x group."""
        return divide(self.distant[:, self.control].sum(axis=1), self.weight[:, self.control].sum(axis=1))

    def pooled(self, samples: Array, part: Array | None = None) -> Array:
        """By replicate, the distant share (or another part's) of these samples, each weighing as all its cells."""
        shares = (self.sample_shares if part is None else divide(part.sum(axis=1), self.weight[:1].sum(axis=2)))[
            :, samples
        ]
        cells = self.cells[samples].sum(axis=1) * ~np.isnan(shares)
        return divide((np.nan_to_num(shares) * cells).sum(axis=1), cells.sum(axis=1))

    def estimate(self, samples: Array) -> Estimate | None:
        replicates = self.pooled(samples)
        if np.isnan(replicates[0]):
            return None
        return Estimate.of(replicates, self.centers[samples].sum(), self.cells[samples].sum())

    def above_cutoff(self, samples: Array) -> float | None:
        chosen = self.samples[samples]
        return share(divide(np.array(chosen["above_cutoff"].sum()), np.array(chosen["with_score"].sum())))

    def aim_at(self, samples: Array) -> Array:
        """Sample x group weights for centers on these samples' own cells."""
        weights = np.zeros(self.cells.shape)
        weights[samples] = 1
        return weights

    def aim_around(self, samples: Array) -> Array:
        """Weights for centers in the groups where these samples have cells: any sample's cells there will do."""
        return np.broadcast_to(self.cells[samples].sum(axis=0) / self.cells.sum(axis=0), self.cells.shape)


def divide(top: Array, bottom: Array) -> Array:
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))


def share(value: Any) -> float | None:
    return None if np.isnan(value) else min(max(float(value), 0.0), 1.0)


def listed(names: Any, most: int = 4) -> str:
    """Such as `a, b and 3 more`."""
    shown = [str(name) for name in names]
    if len(shown) > most + 1:
        shown[most:] = [f"{len(shown) - most} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
