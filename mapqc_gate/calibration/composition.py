"""What an atlas holds: its cell types in each dataset, how far apart they lie, and which are too thin."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mapqc_gate.data.mapping import Cells, MappedQuery
from mapqc_gate.engine.arrays import Bools, Floats, Ints, evenly, group_means, squared_norms
from mapqc_gate.models.audit import AtlasType
from mapqc_gate.models.findings import counted
from mapqc_gate.models.policy import Scoring
from mapqc_gate.scoring import order_of
from mapqc_gate.verdict import constants
from mapqc_gate.verdict.cell_types import UNLABELLED, CellTypes, cell_types

_MOST_RESIDUALS = 100_000


@dataclass(frozen=True, eq=False)
class Atlas:
    cells: Cells
    scoring: Scoring
    """As a check against this atlas would use it."""
    threads: int | None

    @classmethod
    def of(cls, cells: Cells, scoring: Scoring, threads: int | None) -> "Atlas":
        if cells.samples["dataset"].nunique() == 1:
            scoring = scoring.model_copy(update={"exclude_same_dataset": False})
        return cls(cells, scoring, threads)

    @cached_property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(self.cells.samples["dataset"]))

    @cached_property
    def dataset(self) -> Ints:
        """By sample, its place in `datasets`."""
        return pd.factorize(self.cells.samples["dataset"])[0]

    @cached_property
    def sizes(self) -> Ints:
        """By sample."""
        return np.bincount(self.cells.sample)

    @cached_property
    def types(self) -> CellTypes:
        """Cells without a label are kept apart and not given one, so that the counts are the atlas's own."""
        labels = self.cells.cell_type
        if labels is None:
            return cell_types(as_mapping(self.cells, self.cells), self.threads)
        names = [*labels.categories, *([UNLABELLED] if labels.isna().any() else [])]
        return CellTypes("query labels", names, labels.codes.astype(np.intp) % len(names))

    @cached_property
    def is_type(self) -> Bools:
        """By name in `types`."""
        return np.array([name != UNLABELLED for name in self.types.names])

    @cached_property
    def covariance(self) -> Floats:
        """Of the cells within one type and sample: the spread that is nobody's batch effect."""
        rows = order_of(self.cells)
        rows = rows[self.is_type[self.types.codes[rows]]]
        rows = rows[evenly(len(rows), _MOST_RESIDUALS)]
        key = self.types.codes[rows] * len(self.sizes) + self.cells.sample[rows]
        groups, group = np.unique(key, return_inverse=True)
        cells = self.cells.embedding[rows]
        residuals = cells - group_means(cells, group)[group]
        return np.asarray(residuals.T @ residuals / max(len(rows) - len(groups), 1))

    @cached_property
    def types_in_datasets(self) -> pd.DataFrame:
        """For each `dataset` and `type` code that go together, the `cells` and their `offset` from the others."""
        count = len(self.types.names)
        keys, pair = np.unique(self.dataset[self.cells.sample] * count + self.types.codes, return_inverse=True)
        table = pd.DataFrame({"dataset": keys // count, "type": keys % count, "cells": np.bincount(pair)})
        means, offsets = group_means(self.cells.embedding, pair), np.full(len(table), np.nan)
        for _, own in table[(table["cells"] >= self.scoring.min_cells) & self.is_type[table["type"]]].groupby("type"):
            if len(own) > 1:
                offsets[own.index] = _offsets(self, means[own.index], own["cells"].to_numpy())
        return table.assign(offset=offsets)

    def spread_along(self, directions: Floats) -> Floats:
        """The cells' standard deviation along each row."""
        variances = ((directions @ self.covariance) * directions).sum(axis=1)
        return np.asarray(np.sqrt(np.maximum(variances, 1e-60) / np.maximum(squared_norms(directions), 1e-60)))


def as_mapping(reference: Cells, query: Cells) -> MappedQuery:
    return MappedQuery(reference, query, pd.RangeIndex(len(query)))


def _offsets(atlas: Atlas, means: Floats, cells: Ints) -> Floats:
    others = len(means) - 1
    shifts = means - [np.median(np.delete(means, row, axis=0), axis=0) for row in range(len(means))]
    # The means of few cells lie apart by chance.
    by_chance = np.trace(atlas.covariance) * (1 / cells + ((1 / cells).sum() - 1 / cells) / others**2)
    return np.asarray(np.sqrt(np.maximum(squared_norms(shifts) - by_chance, 0)) / atlas.spread_along(shifts))


def atlas_types(atlas: Atlas, no_baseline: Floats) -> list[AtlasType]:
    """`no_baseline` is each type's share of cells around which a query would find none, or NaN."""
    names, min_cells = atlas.types.names, atlas.scoring.min_cells
    keys, counts = np.unique(atlas.types.codes * len(atlas.sizes) + atlas.cells.sample, return_counts=True)
    code, sample = np.divmod(keys[counts >= min_cells], len(atlas.sizes))
    described = []
    for number, cells in enumerate(np.bincount(atlas.types.codes).tolist()):
        own = sample[code == number]
        donors, datasets = len(set(atlas.cells.donor[own])), len(set(atlas.dataset[own]))
        thin = _why_thin(atlas, donors, datasets, no_baseline[number])
        described.append(AtlasType(name=names[number], cells=cells, donors=donors, datasets=datasets, thin=thin))
    return described


def _why_thin(atlas: Atlas, donors: int, datasets: int, no_baseline: float) -> str | None:
    needed = min(constants.BASELINE_DONORS, atlas.scoring.min_reference_samples)
    if donors < needed:
        return f"{counted(donors, 'donor')} with {atlas.scoring.min_cells} of its cells; a baseline needs {needed}."
    if datasets == 1 and atlas.scoring.exclude_same_dataset:
        return "Its donors are all of one dataset; a baseline needs two."
    return "Too few donors of different datasets lie together in it." if no_baseline > 0.5 else None
