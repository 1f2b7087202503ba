"""Scores without a verdict, with their tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.data.mapping import MappedQuery
from mapqc_gate.data.tables import Tables
from mapqc_gate.flags import Location
from mapqc_gate.models.result import Branding, Provenance
from mapqc_gate.models.scores import Evaluation, ScoresRecord
from mapqc_gate.report import storage, text
from mapqc_gate.results import annotating
from mapqc_gate.results.frames import scores_by
from mapqc_gate.scoring import tabulating

if TYPE_CHECKING:
    from anndata import AnnData


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    record: ScoresRecord
    """What `scores.json` holds."""
    z_scores: pd.DataFrame
    """A row a neighborhood, by its center's name, and a column for each sample of the reference and the query."""
    _tables: Tables
    _mapping: MappedQuery
    _branding: Branding
    _inputs: Sequence[Path]

    @cached_property
    def tables(self) -> Tables:
        """As a result's, less what a verdict adds. The map is made only now, since most callers want none."""
        return tabulating.with_map(self._tables, self._mapping)

    @property
    def cells(self) -> pd.DataFrame:
        """A row a query cell, by name: `mapqc_score` (NaN beside a `reason`), `n_neighborhoods`, and its labels."""
        return self._tables.cells

    @property
    def neighborhoods(self) -> pd.DataFrame:
        """A row a neighborhood, by its center's name."""
        return self._tables.neighborhoods.set_index("center")

    @property
    def provenance(self) -> Provenance:
        return self.record.provenance

    def evaluate(self) -> Evaluation:
        """The paper's summary of the scores."""
        return self.record.evaluation

    def by(self, column: str) -> pd.DataFrame:
        """For each label in a column of `cells`: its `cells`, those `scored`, their `median` and `above_cutoff`."""
        return scores_by(self.cells, column)

    def annotate(self, adata: AnnData, *, prefix: str = annotating.PREFIX) -> None:
        """Add `mapqc_score` and `mapqc_reason` to `adata.obs`, and the run to `adata.uns["mapqc_run"]`, in place."""
        run = {"name": self.record.name, "summary": self.record.summary}
        annotating.annotate(adata, self.cells, self.provenance, run, prefix)

    def neighborhood_cells(self, adata: AnnData, center: str) -> NDArray[np.bool_]:
        """For each cell of `adata`, whether it lies in the neighborhood around the query cell named `center`."""
        return annotating.neighborhood_cells(adata, center, self._tables, self.provenance)

    def save(self, folder: Location, *, overwrite: bool = False) -> None:
        """Write the scores and their report in place of any earlier result. It raises as `Result.save` does."""
        from mapqc_gate.report import scores_page
        from mapqc_gate.report.drawing import Drawing

        path, drawing = storage.folder_apart(folder, self._inputs), Drawing()
        covariates = [column for column in self.cells.columns if column.startswith("covariate_")]
        breakdowns = {column: self.by(column) for column in ("condition", "cell_type", "sample", *covariates)}
        with storage.encoding(self._tables, storage.SCORES_FILES) as tables:
            context = scores_page.context(self.record, self.tables, breakdowns, self._branding)
            page = {storage.HTML: drawing.html("scores.html", context).encode()}
            storage.write_scores(path, self.record, page | tables(), overwrite=overwrite)
        drawing.raise_problems()

    def __repr__(self) -> str:
        return f"<Scores {text.plain(self.record.name)}, with no verdict. {self.record.summary}>"
