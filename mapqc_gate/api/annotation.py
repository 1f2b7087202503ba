"""Copies cell scores into an AnnData."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.models.provenance import Input
from mapqc_gate.validation.labels import meaning

if TYPE_CHECKING:
    from anndata import AnnData

_COLUMNS = {
    "mapqc_score": "mapqc_score",
    "distant_share": "mapqc_distant_share",
    "state": "mapqc_state",
    "reason": "mapqc_reason",
}


def annotate(adata: AnnData, cells: pd.DataFrame, query: Input) -> None:
    if cells.empty:
        raise ValueError("This result has no scores, since its input was invalid.")
    rows = _query_rows(adata.obs, query)
    source = np.full(adata.n_obs, -1)
    source[rows] = _match(adata.obs_names[rows], cells.index)
    for column, name in _COLUMNS.items():
        values = cells[column]
        taken = pd.Series(values.array.take(source, allow_fill=True))
        adata.obs[name] = taken.array if isinstance(values.dtype, pd.CategoricalDtype) else taken.to_numpy()


def _query_rows(obs: pd.DataFrame, query: Input) -> NDArray[np.intp]:
    """In a joint file, a reference cell may share its name with a query cell."""
    if query.columns.role not in obs.columns or query.query_label is None:
        return np.arange(len(obs))
    roles = obs[query.columns.role]
    spellings = [role for role in roles.unique() if meaning(str(role)) == meaning(query.query_label)]
    return np.flatnonzero(roles.isin(spellings))


def _match(names: pd.Index, scored: pd.Index) -> NDArray[np.intp]:
    if names.equals(scored):
        return np.arange(len(scored))
    if names.is_unique and scored.is_unique:
        found = scored.get_indexer(names)
        if (found >= 0).any():
            return found
        raise ValueError("None of these cells is in the result. Pass the AnnData that was checked.")
    raise ValueError("Cell names repeat, so cells are matched by order. Pass the AnnData as it was when checked.")
