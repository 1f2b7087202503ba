"""The tables of a result."""

from typing import Literal

import numpy as np
import pandas as pd

from mapqc_gate.engine.arrays import Floats, evenly
from mapqc_gate.mapping import MappedQuery
from mapqc_gate.scoring import cell_table, neighborhood_table, order_of
from mapqc_gate.tables import Tables
from mapqc_gate.verdict.measuring import Measuring

_POINTS_A_SIDE = 10_000


def tables(measuring: Measuring) -> Tables:
    mapping, survey = measuring.mapping, measuring.survey
    cells = _cells(measuring)
    neighborhoods = neighborhood_table(survey.neighborhoods, survey.scorer.codes, mapping.names)
    neighborhoods.insert(
        1, "cell_type", pd.Series(measuring.grouping.group[[each.center for each in survey.neighborhoods]])
    )
    z = survey.z(survey.neighborhoods)
    row, sample = np.nonzero(~np.isnan(z))
    names = pd.Categorical(mapping.query.samples["name"])
    z_scores = pd.DataFrame({"neighborhood": row, "sample": names[sample], "z": z[row, sample]})
    return Tables(cells, neighborhoods, z_scores, _map(mapping, cells))


def projection(mapping: MappedQuery) -> Literal["UMAP", "PCA"]:
    return "PCA" if mapping.reference.umap is None or mapping.query.umap is None else "UMAP"


def _cells(measuring: Measuring) -> pd.DataFrame:
    query, tally = measuring.mapping.query, measuring.tally
    cells = cell_table(measuring.survey.published, measuring.mapping.names)
    crowded = (cells["reason"] == "stranded").to_numpy() & tally.crowded_cells
    cells["reason"] = cells["reason"].cat.add_categories("crowded").mask(crowded, "crowded")
    state = np.select([tally.stranded_cells, tally.share > 0.5, tally.share <= 0.5], [2, 0, 1], 3)
    cells["distant_share"] = tally.share
    cells["state"] = pd.Categorical.from_codes(state, pd.Index(["distant", "close", "stranded", "unscored"]))
    for column, source in (("sample", "name"), ("dataset", "dataset"), ("condition", "condition")):
        cells[column] = pd.Categorical(query.samples[source])[query.sample]
    cells["control"] = measuring.control[query.sample]
    cells["cell_type"] = measuring.grouping.group
    if measuring.grouping.uncertainty is not None:
        cells["label_uncertainty"] = measuring.grouping.uncertainty
    return cells


def _map(mapping: MappedQuery, cells: pd.DataFrame) -> pd.DataFrame:
    sides = mapping.reference, mapping.query
    rows = [order_of(side)[evenly(len(side), _POINTS_A_SIDE)] for side in sides]
    layouts = [side.umap[chosen] for side, chosen in zip(sides, rows, strict=True) if side.umap is not None]
    if projection(mapping) == "UMAP":
        points: Floats = np.concatenate(layouts)
    else:
        points = _principal_plane(
            np.concatenate([side.embedding[chosen] for side, chosen in zip(sides, rows, strict=True)])
        )
    shown = cells.iloc[rows[1]]
    role = np.concatenate([np.zeros(len(rows[0]), int), np.where(shown["control"], 1, 2)])
    state = np.concatenate([np.full(len(rows[0]), -1), shown["state"].cat.codes])
    return pd.DataFrame(
        {
            "x": points[:, 0],
            "y": points[:, 1],
            "role": pd.Categorical.from_codes(role, pd.Index(["reference", "control", "case"])),
            "state": pd.Categorical.from_codes(state, cells["state"].cat.categories),
        }
    )


def _principal_plane(points: Floats) -> Floats:
    centered = points - points.mean(axis=0, dtype=np.float64)
    axes = np.linalg.eigh(centered.T @ centered).eigenvectors[:, ::-1][:, :2]
    return np.asarray(np.pad(centered @ axes, ((0, 0), (0, 2 - axes.shape[1]))), np.float32)
