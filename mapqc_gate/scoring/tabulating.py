"""The tables that a verdict and plain scores have in common."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from mapqc_gate.data.mapping import Cells, MappedQuery
from mapqc_gate.data.tables import Tables
from mapqc_gate.engine.arrays import Floats, Ints, evenly
from mapqc_gate.engine.neighborhoods import STATUS_LABELS, Neighborhood, SampleCodes
from mapqc_gate.engine.scorer import REASONS, CellScores, z_table
from mapqc_gate.scoring import order_of

_POINTS_A_SIDE = 10_000
_POINTS_A_LABEL = 40  # so that a rare cell type or a small sample can be found on the map
_ROLES = ("reference", "control", "case", "query")


def cell_table(mapping: MappedQuery, neighborhoods: Sequence[Neighborhood], codes: SampleCodes) -> pd.DataFrame:
    """Each query cell's score, and the labels of its sample."""
    query, scores = mapping.query, CellScores(codes)
    scores.add(neighborhoods)
    reason = pd.Categorical.from_codes(scores.reason, pd.Index(REASONS))
    columns = {"mapqc_score": scores.score, "reason": reason, "n_neighborhoods": scores.neighborhoods}
    table = pd.DataFrame(columns, mapping.names.rename("cell"))
    samples = query.samples.rename(columns={"name": "sample"})
    samples["donor"] = samples["donor"].where(samples["donor"].notna(), samples["sample"])
    for column in ("sample", "dataset", "donor", "condition"):
        table[column] = pd.Categorical(samples[column])[query.sample]
    table["control"] = query.control[query.sample]
    for name, values in query.covariates.items():
        table[f"covariate_{name}"] = values
    return table


def tables(
    mapping: MappedQuery, neighborhoods: Sequence[Neighborhood], codes: SampleCodes, cells: pd.DataFrame
) -> Tables:
    """All but the map. `cells` is `cell_table` with `cell_type`, and with what a verdict adds."""
    centers = [each.center for each in neighborhoods]
    references = np.array([each.samples.searchsorted(codes.reference_samples) for each in neighborhoods])
    described = {
        "center": mapping.names[centers],
        "cell_type": cells["cell_type"].array[centers],
        "k": pd.array([each.k or None for each in neighborhoods], "Int64"),
        "status": pd.Categorical.from_codes([int(each.status) for each in neighborhoods], pd.Index(STATUS_LABELS)),
        "reference_samples": references,
        "query_samples": np.array([len(each.samples) for each in neighborhoods]) - references,
        "radius": [each.radius for each in neighborhoods],
    }
    z = z_table(neighborhoods, codes)[:, codes.reference_samples :]
    row, sample = np.nonzero(~np.isnan(z))
    names = pd.Categorical(mapping.query.samples["name"])
    z_scores = pd.DataFrame({"neighborhood": row, "sample": names[sample], "z": z[row, sample]})
    return Tables(cells, pd.DataFrame(described), z_scores)


def projection(mapping: MappedQuery) -> Literal["UMAP", "PCA"]:
    return "PCA" if mapping.reference.umap is None or mapping.query.umap is None else "UMAP"


def for_map(mapping: MappedQuery) -> MappedQuery:
    """With only as much of the reference as a map shows, so that the rest need not stay in memory."""
    return replace(mapping, reference=mapping.reference.of_rows(evenly(len(mapping.reference), _POINTS_A_SIDE)))


def with_map(tables: Tables, mapping: MappedQuery) -> Tables:
    return replace(tables, map=_map(mapping, tables.cells))


def _map(mapping: MappedQuery, cells: pd.DataFrame) -> pd.DataFrame:
    sides = mapping.reference, mapping.query
    type_codes = cells["cell_type"].cat.codes.to_numpy(np.intp) + 1  # 0 for a cell without one
    rows = [_points(mapping.reference, []), _points(mapping.query, [type_codes, mapping.query.sample])]
    layouts = [side.umap[chosen] for side, chosen in zip(sides, rows, strict=True) if side.umap is not None]
    if projection(mapping) == "UMAP":
        points: Floats = np.concatenate(layouts)
    else:
        points = _principal_plane(
            np.concatenate([side.embedding[chosen] for side, chosen in zip(sides, rows, strict=True)])
        )
    shown = cells.iloc[rows[1]].reset_index(drop=True)
    # Without controls, no cell is a case.
    query_role = np.where(shown["control"], "control", "case" if mapping.query.control.any() else "query")
    # The reference's rows come first, and lack what only the query has.
    own = [column for column in ("state", "sample", "mapqc_score") if column in shown]
    table = shown[own].reindex(range(-len(rows[0]), len(shown))).reset_index(drop=True)
    # In float64, as they are read back, so that the map is drawn alike from a result and from its folder.
    table.insert(0, "x", points[:, 0].astype(np.float64))
    table.insert(1, "y", points[:, 1].astype(np.float64))
    role = pd.Categorical(np.append(np.full(len(rows[0]), "reference"), query_role), _ROLES)
    table.insert(2, "role", pd.Series(role.remove_unused_categories()))
    known = mapping.reference.cell_type
    theirs = np.full(len(rows[0]), None) if known is None else np.asarray(known[rows[0]], object)
    table["cell_type"] = pd.Categorical(np.append(theirs, np.asarray(shown["cell_type"], object)))
    if "case_specific" in shown:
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
    # Linear algebra libraries differ in which way an axis points.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return np.asarray(np.pad(centered @ axes, ((0, 0), (0, 2 - axes.shape[1]))), np.float32)
