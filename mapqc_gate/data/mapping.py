"""A validated mapping in memory: what validation hands to scoring."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Cells:
    """The reference or the query. Its arrays may be views of the caller's data, so nothing writes to them."""

    embedding: NDArray[np.float32]
    """Finite and C-contiguous, a row a cell."""
    sample: NDArray[np.int32]
    """Each cell's row in `samples`."""
    samples: pd.DataFrame
    """A row for each sample with cells, sorted by dataset and name.

    Text columns `name`, `dataset`, `donor` and `condition` (the last two None where not given), and boolean `control`.
    """
    cell_type: pd.Categorical | None = None
    """Sorted text categories, all in use. Missing where a cell has no label; None if no cell has one."""
    umap: NDArray[np.float32] | None = None
    """Two columns, for plots; only where one layout holds both sides."""
    covariates: Mapping[str, pd.Categorical] = field(default_factory=dict)
    """By column name, with sorted text categories."""

    def __len__(self) -> int:
        return len(self.sample)

    @cached_property
    def control(self) -> NDArray[np.bool_]:
        """By sample."""
        return self.samples["control"].to_numpy(bool)

    @cached_property
    def cases(self) -> dict[str, NDArray[np.bool_]]:
        """For each case label, in order, which samples have it."""
        condition = self.samples["condition"].to_numpy(object)
        return {label: (condition == label) & ~self.control for label in sorted(set(condition[~self.control]))}

    @cached_property
    def donor(self) -> NDArray[np.intp]:
        """By sample, a code from 0 for its donor. A sample without one stands for a donor of its own."""
        keys = [row if donor is None else donor for row, donor in enumerate(self.samples["donor"])]
        return pd.factorize(np.array(keys, object))[0]

    def of_samples(self, kept: NDArray[np.bool_]) -> "Cells":
        """The cells of some of the samples."""
        return self.of_rows(np.flatnonzero(kept[self.sample]))

    def of_rows(self, rows: NDArray[np.integer]) -> "Cells":
        kept = np.bincount(self.sample[rows], minlength=len(self.samples)) > 0
        types = None if self.cell_type is None else self.cell_type[rows].remove_unused_categories()
        return Cells(
            embedding=self.embedding[rows],
            sample=(np.cumsum(kept, dtype=np.int32) - 1)[self.sample[rows]],
            samples=self.samples[kept].reset_index(drop=True),
            cell_type=types if types is not None and len(types.categories) else None,
            umap=None if self.umap is None else self.umap[rows],
            covariates={name: values[rows] for name, values in self.covariates.items()},
        )


@dataclass(frozen=True, eq=False)
class MappedQuery:
    reference: Cells
    query: Cells
    """Every query cell, in the input's row order."""
    names: pd.Index
    """The query cells' names, which may repeat."""
    before: NDArray[np.float32] | None = None
    """The query's embedding from before the mapping, where one was named, derived or packed."""
