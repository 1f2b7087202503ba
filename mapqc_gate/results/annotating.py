"""From the tables back to the caller's AnnData, whose cells are matched by name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.data.tables import Tables
from mapqc_gate.inputs.labels import meaning
from mapqc_gate.models.findings import all_quoted, quoted, suggestion
from mapqc_gate.models.result import Input, Provenance

if TYPE_CHECKING:
    from anndata import AnnData

PREFIX = "mapqc"
_COPIED = ("mapqc_score", "distant_share", "state", "reason", "usable", "case_specific")
_ROUNDING = 1e-6  # the radius was measured in float32


def annotate(adata: AnnData, cells: pd.DataFrame, provenance: Provenance, run: Mapping[str, str], prefix: str) -> None:
    """Copy columns of `cells` to `obs`, and describe the run in `uns`, in place of an earlier run of this prefix."""
    stem = prefix.removesuffix("_")
    if not stem or "/" in stem:  # an h5ad file would take the slash for a group
        raise ValueError(f"prefix must be a name without a slash, such as 'scvi', and not {quoted(prefix)}.")
    names = {column: f"{stem}_{column.removeprefix('mapqc_')}" for column in _COPIED if column in cells}
    run_key = f"{stem}_run"
    earlier = adata.uns.get(run_key)
    ours = list(earlier["columns"]) if isinstance(earlier, Mapping) and "mapqc_gate" in earlier else []
    taken = [name for name in names.values() if name in adata.obs and name not in ours]
    taken += [run_key] if earlier is not None and not ours else []
    # Under our own prefix they are from mapqc, or from a release that recorded no run.
    if taken and stem != PREFIX:
        raise ValueError(f"The AnnData has {all_quoted(taken)} already, and not from `annotate`. Give another prefix.")

    values = aligned(adata, cells[list(names)], provenance.query).rename(columns=names)
    adata.obs = adata.obs.drop(columns=ours, errors="ignore").assign(
        **{name: values[name].values for name in values.columns}
    )
    adata.uns[run_key] = _without_none(
        {
            **run,
            "mapqc_gate": provenance.versions.get("mapqc-gate", ""),
            "columns": list(names.values()),
            "embedding": provenance.query.embedding,
            "query_sha256": provenance.query.content_sha256,
            "reference_sha256": provenance.reference.content_sha256,
            "policy_sha256": provenance.policy_sha256,
            "parameters": provenance.parameters.model_dump(exclude_none=True),
        }
    )


def _without_none(entries: Mapping[str, Any]) -> dict[str, Any]:
    """Older readers of h5ad files cannot read None."""
    return {key: value for key, value in entries.items() if value is not None}


def aligned(adata: AnnData, cells: pd.DataFrame, query: Input) -> pd.DataFrame:
    """A row for each cell of `adata`. One that is not in `cells` has False for a flag, and is missing otherwise."""
    source = _rows_in(cells.index, adata, query)
    table = cells.reset_index(drop=True).reindex(source).reset_index(drop=True)
    for flag in cells.select_dtypes(bool):
        table[flag] = cells[flag].to_numpy()[source] & (source >= 0)
    return table


def in_query(adata: AnnData, query: Input) -> NDArray[np.bool_]:
    """Every cell, unless the file is joint."""
    if query.columns.role not in adata.obs.columns or query.query_label is None:
        return np.ones(adata.n_obs, bool)
    roles = adata.obs[query.columns.role]
    spellings = [role for role in roles.unique() if meaning(str(role)) == meaning(query.query_label)]
    return np.asarray(roles.isin(spellings))


def _rows_in(scored: pd.Index, adata: AnnData, query: Input) -> NDArray[np.intp]:
    """Each cell's place in `scored`, or -1. In a joint file, a reference cell may share its name with a query cell."""
    rows, source = in_query(adata, query), np.full(adata.n_obs, -1)
    names = adata.obs_names[rows]
    if names.equals(scored):
        source[rows] = np.arange(len(scored))
    elif names.is_unique and scored.is_unique:
        source[rows] = scored.get_indexer(names)
    else:
        raise ValueError("Cell names repeat, so cells are matched by order. Pass the AnnData as it was when checked.")
    if (source < 0).all():
        raise ValueError("None of these cells is in the result. Pass the AnnData that was checked.")
    return source


def center_row(adata: AnnData, center: str, query: Input) -> int:
    rows = np.flatnonzero(in_query(adata, query) & (adata.obs_names == center))
    if len(rows) != 1:
        raise ValueError(f"The center {quoted(center)} must name one query cell of the AnnData, and names {len(rows)}.")
    return int(rows[0])


def coordinates(adata: AnnData, key: str) -> NDArray[np.float64]:
    """`key` is `X`, or one of `obsm`."""
    if key != "X" and key not in adata.obsm:
        known = list(adata.obsm)
        raise ValueError(f"{quoted(key)} is not in obsm. {suggestion(key, known)}The keys are: {all_quoted(known)}.")
    matrix = adata.X[:] if key == "X" else adata.obsm[key]
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float64)


def neighborhood_cells(adata: AnnData, center: str, tables: Tables, provenance: Provenance) -> NDArray[np.bool_]:
    """For each cell of `adata`, whether it lies within the neighborhood's radius."""
    if "radius" not in tables.neighborhoods:
        raise ValueError("This result does not record how far its neighborhoods reach. Run `check` again.")
    radius = tables.neighborhoods["radius"][tables.neighborhoods["center"] == center]
    if radius.empty:
        raise ValueError(f"{quoted(center)} is not the center of a neighborhood. `tables.neighborhoods` lists them.")
    query, row = provenance.query, center_row(adata, center, provenance.query)
    points = coordinates(adata, query.embedding or "X")
    inside = np.linalg.norm(points - points[row], axis=1) <= radius.iloc[0] * (1 + _ROUNDING)
    # Under the query's key, a reference with a key of its own has other coordinates.
    return np.asarray(inside if provenance.reference.embedding == query.embedding else inside & in_query(adata, query))
