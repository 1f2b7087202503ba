"""The groups that a query is judged in: its own cell types, the reference's, or clusters."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from mapqc_gate.engine.arrays import Floats, Ints, evenly
from mapqc_gate.mapping import Cells, MappedQuery
from mapqc_gate.scoring import order_of
from mapqc_gate.verdict import labels

LANDMARKS = 50_000
"""The most cells of a side that label transfer and the other searches for near neighbors look among."""
_UNLABELLED = "(no label)"


@dataclass(frozen=True)
class Grouping:
    kind: Literal["query labels", "transferred labels", "clusters"]
    group: "pd.Categorical[Any]"
    uncertainty: Floats | None = None


def group_query(mapping: MappedQuery, threads: int | None) -> Grouping:
    reference, query, own = mapping.reference, mapping.query, mapping.query.cell_type
    if own is None and reference.cell_type is None:
        found = labels.cluster(query.embedding[order_of(query)[evenly(len(query), 10_000)]], query.embedding)
        return Grouping("clusters", _named(found, [f"cluster {number + 1}" for number in range(found.max() + 1)]))

    theirs = [_UNLABELLED] if reference.cell_type is None else list(reference.cell_type.categories)
    names = sorted({*theirs, *([] if own is None else own.categories)})
    codes = np.full(len(query), -1) if own is None else own.set_categories(names).codes.astype(np.intp)
    missing = codes < 0
    winners: Ints = np.zeros(missing.sum(), np.intp)
    uncertainty = None
    if missing.any() and reference.cell_type is not None:
        uncertainty = np.full(len(query), np.nan)
        winners, uncertainty[missing] = labels.transfer(
            *_labelled(reference, LANDMARKS), query.embedding[missing], threads
        )
    codes[missing] = pd.Index(names).get_indexer(pd.Index(theirs))[winners]
    return Grouping("transferred labels" if own is None else "query labels", _named(codes, names), uncertainty)


def agreement(cells: Cells, threads: int | None) -> float | None:
    return None if cells.cell_type is None else labels.agreement(*_labelled(cells, 20_000), threads)


def _labelled(cells: Cells, most: int) -> tuple[Floats, Ints]:
    """The coordinates and label codes of an even sample of the labelled cells."""
    assert cells.cell_type is not None
    codes, order = cells.cell_type.codes, order_of(cells)
    rows = order[codes[order] >= 0]
    rows = rows[evenly(len(rows), most)]
    return cells.embedding[rows], codes[rows].astype(np.intp)


def _named(codes: Ints, names: list[str]) -> "pd.Categorical[Any]":
    return pd.Categorical.from_codes(codes, pd.Index(names)).remove_unused_categories()
