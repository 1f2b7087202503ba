"""A result's figures as plain DataFrames, and summaries of the published score."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.data.tables import CUTOFF, Tables
from mapqc_gate.models import Model, Share
from mapqc_gate.models.checks import Check
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.result import (
    CaseLabel,
    Contrast,
    ControlDonor,
    CovariateValue,
    Dataset,
    DesignRow,
    Group,
    Record,
    Sample,
)
from mapqc_gate.models.scores import Evaluation


@dataclass(frozen=True, repr=False)
class Frames:
    """The columns are the fields of `result.json`, with `low` and `high` for an interval. Each call makes a new one."""

    _record: Record

    @property
    def checks(self) -> pd.DataFrame:
        return frame(Check, self._record.checks).set_index("name")

    @property
    def findings(self) -> pd.DataFrame:
        return frame(Finding, self._record.findings)

    @property
    def design(self) -> pd.DataFrame:
        return frame(DesignRow, self._record.design)

    @property
    def cell_types(self) -> pd.DataFrame:
        return frame(Group, self._record.groups, nested="contrasts").set_index("name")

    @property
    def samples(self) -> pd.DataFrame:
        return frame(Sample, self._record.samples, nested="by_group").set_index("name")

    @property
    def samples_by_cell_type(self) -> pd.DataFrame:
        """Each sample's distant share in each cell type where it has enough judged cells."""
        samples, types = self._record.samples, [group.name for group in self._record.groups]
        return pd.DataFrame([each.by_group for each in samples], [each.name for each in samples], types, dtype=float)

    @property
    def datasets(self) -> pd.DataFrame:
        return frame(Dataset, self._record.datasets).set_index("name")

    @property
    def control_donors(self) -> pd.DataFrame:
        return frame(ControlDonor, self._record.control.donors).set_index("name")

    @property
    def cases(self) -> pd.DataFrame:
        return frame(CaseLabel, self._record.case.labels, nested="best").set_index("label")

    @property
    def contrasts(self) -> pd.DataFrame:
        """A row for each case label in each cell type."""
        table = frame(Contrast, [contrast for group in self._record.groups for contrast in group.contrasts])
        table = table.rename(columns={"group": "cell_type"})
        return table if self._record.version == 1 else table.drop(columns=["bar", "case_share"])

    @property
    def covariates(self) -> pd.DataFrame:
        """A row for each value of each covariate."""
        covariates = self._record.covariates
        table = frame(CovariateValue, [value for covariate in covariates for value in covariate.values])
        table.insert(0, "covariate", [covariate.name for covariate in covariates for _ in covariate.values])
        return table

    def __repr__(self) -> str:
        return f"<Frames: {', '.join(name for name, kind in vars(Frames).items() if isinstance(kind, property))}>"


def frame(model: type[Model], rows: Iterable[Model], nested: str = "") -> pd.DataFrame:
    """It has its columns even without rows. The `nested` field has a frame of its own, and is left out."""
    fields = {name: field for name, field in model.model_fields.items() if name != nested}
    table = pd.DataFrame([row.model_dump(mode="json", exclude={nested}) for row in rows], columns=list(fields))
    # A column in which nothing was measured is one of numbers all the same.
    numbers = [name for name, field in fields.items() if field.annotation in (float | None, Share | None)]
    table = table.astype(dict.fromkeys(numbers, float))
    if "interval" in table:
        place, intervals = list(fields).index("interval"), [pair or (None, None) for pair in table.pop("interval")]
        table.insert(place, "low", pd.Series([low for low, _ in intervals], dtype=float))
        table.insert(place + 1, "high", pd.Series([high for _, high in intervals], dtype=float))
    return table


def scores_by(cells: pd.DataFrame, column: str) -> pd.DataFrame:
    """For each label: its `cells`, how many are `scored`, their `median` score, and their share `above_cutoff`."""
    score, labels = cells["mapqc_score"].reset_index(drop=True), cells[column].reset_index(drop=True)
    grouped = score.groupby(labels, observed=True)
    table = pd.DataFrame({"cells": grouped.size(), "scored": grouped.count(), "median": grouped.median()})
    return table.assign(above_cutoff=(score > CUTOFF).groupby(labels, observed=True).sum() / table["scored"])


def evaluate(tables: Tables) -> Evaluation:
    cells, condition = tables.cells, pd.Categorical(tables.cells["condition"])
    score, sampled = cells["mapqc_score"].to_numpy(), (cells["reason"] != "not sampled").to_numpy()
    scored, above = ~np.isnan(score), score > CUTOFF
    return Evaluation(
        neighborhoods_kept=(tables.neighborhoods["status"] == "pass").mean(),
        cells_sampled=sampled.mean(),
        sampled_cells_scored=_share(scored[sampled]),
        above_cutoff=_share(above[scored]),
        control_above_cutoff=_share(above[scored & cells["control"].to_numpy(bool)]),
        above_cutoff_by_condition={
            str(label): _share(above[scored & (condition == label)]) for label in condition.categories
        },
    )


def _share(flags: NDArray[np.bool_]) -> float | None:
    return float(flags.mean()) if len(flags) else None
