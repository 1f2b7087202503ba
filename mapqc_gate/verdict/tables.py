"""The tables of a result."""

from typing import Literal

import numpy as np
import pandas as pd

from mapqc_gate.engine.arrays import Floats, Ints, evenly
from mapqc_gate.engine.scorer import CellScores, z_table
from mapqc_gate.mapping import Cells, MappedQuery
from mapqc_gate.scoring import cell_table, neighborhood_table, order_of
from mapqc_gate.tables import Tables
from mapqc_gate.verdict.cell_types import CellTypes
from mapqc_gate.verdict.survey import States, Survey

_POINTS_A_SIDE = 10_000
_POINTS_A_LABEL = 40  # so that a rare cell type or a small sample can be found on the map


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
    table["state"] = pd.Categorical.from_codes(state, pd.Index(["distant", "close", "stranded", "unjudged"]))
    samples = query.samples.rename(columns={"name": "sample"})
    samples["donor"] = samples["donor"].where(samples["donor"].notna(), samples["sample"])
    for column in ("sample", "dataset", "donor", "condition"):
        table[column] = pd.Categorical(samples[column])[query.sample]
    table["control"] = query.control[query.sample]
    table["cell_type"] = types.labels
    if types.uncertainty is not None:
        table["label_uncertainty"] = types.uncertainty
    return table


def _map(mapping: MappedQuery, cells: pd.DataFrame) -> pd.DataFrame:
    sides = mapping.reference, mapping.query
    to_find = [cells["cell_type"].cat.codes.to_numpy(), mapping.query.sample]
    rows = [_points(mapping.reference, []), _points(mapping.query, to_find)]
    layouts = [side.umap[chosen] for side, chosen in zip(sides, rows, strict=True) if side.umap is not None]
    if projection(mapping) == "UMAP":
        points: Floats = np.concatenate(layouts)
    else:
        points = _principal_plane(
            np.concatenate([side.embedding[chosen] for side, chosen in zip(sides, rows, strict=True)])
        )
    shown = cells.iloc[rows[1]].reset_index(drop=True)
    role = np.concatenate([np.zeros(len(rows[0]), int), np.where(shown["control"], 1, 2)])
    # The reference's rows come first, and lack what only the query has.
    table = shown[["state", "sample", "mapqc_score"]].reindex(range(-len(rows[0]), len(shown))).reset_index(drop=True)
    table.insert(0, "x", points[:, 0])
    table.insert(1, "y", points[:, 1])
    table.insert(2, "role", pd.Categorical.from_codes(role, pd.Index(["reference", "control", "case"])))
    known = mapping.reference.cell_type
    theirs = np.full(len(rows[0]), None) if known is None else np.asarray(known[rows[0]], object)
    table["cell_type"] = pd.Categorical(np.append(theirs, np.asarray(shown["cell_type"], object)))
    table["case_specific"] = np.append(np.zeros(len(rows[0]), bool), shown["case_specific"])
    return table


def _points(side: Cells, columns: list[Ints]) -> Ints:
    """An even sample of the rows, with the first few that have each code in each of the columns."""
    order = order_of(side)
    chosen = np.zeros(len(order), bool)
    chosen[evenly(len(order), _POINTS_A_SIDE)] = True
    for column in columns:
        code = column[order]
        fewest = min(_POINTS_A_LABEL, _POINTS_A_SIDE // (int(code.max()) + 1))
        lacking = np.flatnonzero((np.bincount(code, chosen) < fewest)[code])
        chosen[lacking[pd.Series(lacking).groupby(code[lacking]).cumcount() < fewest]] = True
    return np.asarray(order[chosen])


def _principal_plane(points: Floats) -> Floats:
    centered = points - points.mean(axis=0, dtype=np.float64)
    axes = np.linalg.eigh(centered.T @ centered).eigenvectors[:, ::-1][:, :2]
    return np.asarray(np.pad(centered @ axes, ((0, 0), (0, 2 - axes.shape[1]))), np.float32)
