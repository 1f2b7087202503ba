"""The groups that a query is judged in: its own cell types, the reference's, or clusters."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from mapqc_gate.engine import labels
from mapqc_gate.engine.arrays import Floats, Ints, evenly
from mapqc_gate.models.mapping import Cells, Mapping

LANDMARKS = 50_000
"""The most cells of a side that label transfer and the other searches for near neighbors look among."""
_UNLABELLED = "(no label)"


@dataclass(frozen=True)
class Grouping:
    kind: Literal["query labels", "transferred labels", "clusters"]
    group: pd.Categorical
    uncertainty: Floats | None = None


def group_query(mapping: Mapping, reference_order: Ints, query_order: Ints, threads: int | None) -> Grouping:
    reference, query = mapping.reference, mapping.query
    kind: Literal["query labels", "transferred labels"] = (
        "transferred labels" if query.cell_type is None else "query labels"
    )
    if query.cell_type is None and reference.cell_type is None:
        codes = labels.cluster(query.embedding[query_order[evenly(len(query), 10_000)]], query.embedding)
        names = pd.Index([f"cluster {number + 1}" for number in range(codes.max() + 1)])
        return Grouping("clusters", pd.Categorical.from_codes(codes, names).remove_unused_categories())

    own = (
        pd.Categorical.from_codes(np.full(len(query), -1), pd.Index([], object))
        if query.cell_type is None
        else query.cell_type
    )
    missing = own.codes < 0
    if not missing.any():
        return Grouping(kind, own)
    theirs = pd.Index([_UNLABELLED]) if reference.cell_type is None else reference.cell_type.categories
    winners, uncertainty = np.zeros(missing.sum(), np.intp), None
    if reference.cell_type is not None:
        uncertainty = np.full(len(query), np.nan)
        embedding, codes = labelled(reference, reference_order)
        winners, uncertainty[missing] = labels.transfer(embedding, codes, query.embedding[missing], threads)
    names = pd.Index(sorted({*own.categories, *theirs}))
    codes = np.empty(len(query), np.intp)
    codes[~missing] = names.get_indexer(own.categories)[own.codes[~missing]]
    codes[missing] = names.get_indexer(theirs)[winners]
    return Grouping(kind, pd.Categorical.from_codes(codes, names).remove_unused_categories(), uncertainty)


def agreement(cells: Cells, order: Ints, threads: int | None) -> float | None:
    return None if cells.cell_type is None else labels.agreement(*labelled(cells, order, 20_000), threads)


def labelled(cells: Cells, order: Ints, most: int = LANDMARKS) -> tuple[Floats, Ints]:
    """The coordinates and label codes of an even sample of the labelled cells."""
    assert cells.cell_type is not None
    codes = cells.cell_type.codes
    rows = order[codes[order] >= 0]
    rows = rows[evenly(len(rows), most)]
    return cells.embedding[rows], codes[rows].astype(np.intp)
