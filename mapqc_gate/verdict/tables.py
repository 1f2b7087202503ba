"""The tables of a result."""

from typing import Literal

import numpy as np
import pandas as pd

from mapqc_gate.engine.arrays import Floats, evenly
from mapqc_gate.engine.scorer import CellScores, z_table
from mapqc_gate.mapping import MappedQuery
from mapqc_gate.scoring import cell_table, neighborhood_table, order_of
from mapqc_gate.tables import Tables
from mapqc_gate.verdict.cell_types import CellTypes
from mapqc_gate.verdict.survey import States, Survey

_POINTS_A_SIDE = 10_000


def tables(survey: Survey, cells: pd.DataFrame) -> Tables:
    mapping, codes = survey.mapping, survey.scorer.codes
    neighborhoods = neighborhood_table(survey.neighborhoods, codes, mapping.names)
    neighborhoods.insert(1, "cell_type", cells["cell_type"].array[[each.center for each in survey.neighborhoods]])
    z = z_table(survey.neighborhoods, codes)[:, codes.reference_samples :]
    row, sample = np.nonzero(~np.isnan(z))
    names = pd.Categorical(mapping.query.samples["name"])
    z_scores = pd.DataFrame({"neighborhood": row, "sample": names[sample], "z": z[row, sample]})
    return Tables(cells, neighborhoods, z_scores, _map(mapping, cells))


def projection(mapping: MappedQuery) -> Literal["UMAP", "PCA"]:
    return "PCA" if mapping.reference.umap is None or mapping.query.umap is None else "UMAP"


def cells(survey: Survey, states: States, types: CellTypes) -> pd.DataFrame:
    query, scores = survey.mapping.query, CellScores(survey.scorer.codes)
    scores.add(survey.neighborhoods)
    table = cell_table(scores, survey.mapping.names)
    crowded = (table["reason"] == "stranded").to_numpy() & ~states.stranded
    table["reason"] = table["reason"].cat.add_categories("crowded").mask(crowded, "crowded")
    table["distant_share"] = states.share
    state = np.select([states.stranded, states.distant, states.judged], [2, 0, 1], default=3)
    table["state"] = pd.Categorical.from_codes(state, pd.Index(["distant", "close", "stranded", "unscored"]))
    for column, source in (("sample", "name"), ("dataset", "dataset"), ("condition", "condition")):
        table[column] = pd.Categorical(query.samples[source])[query.sample]
    table["control"] = query.control[query.sample]
    table["cell_type"] = types.labels
    if types.uncertainty is not None:
        table["label_uncertainty"] = types.uncertainty
    return table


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
