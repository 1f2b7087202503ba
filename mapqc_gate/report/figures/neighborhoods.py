"""Diagnostics: which cells were scored, how large neighborhoods grew, why some were dropped, and their z-scores."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.models.result import Record
from mapqc_gate.report.figures.layout import (
    HALF,
    SLANT,
    WIDE,
    Axis,
    Panel,
    linear_axis,
    round_step,
    score_axis,
    text_width,
)
from mapqc_gate.report.figures.raster import scatter
from mapqc_gate.tables import Tables

_BAR, _BINS = 36, 24
_MOST_SCORES = 12_000
_LEFT, _TOP, _WIDTH, _HEIGHT = 50, 28, WIDE - 54, 230


def coverage(cells: pd.DataFrame) -> list[Panel]:
    made = []
    for control, kind in ((True, "control"), (False, "case")):
        if not cells.empty and (side := cells["control"].to_numpy() == control).any():
            reasons = _counts(cells["reason"].array[side & cells["mapqc_score"].isna().to_numpy()])
            counts = {"scored": int(side.sum()) - sum(reasons.values()), **reasons}
            made.append(_bars(f"Coverage of {kind} cells", counts, kind))
    return made


def outcomes(neighborhoods: pd.DataFrame) -> list[Panel]:
    if neighborhoods.empty:
        return []
    dropped = _counts(neighborhoods["status"])
    return [_bars("Neighborhoods kept and dropped", {"kept": dropped.pop("pass", 0), **dropped}, "muted")]


def kept_sizes(neighborhoods: pd.DataFrame) -> NDArray[np.int64]:
    if neighborhoods.empty:
        return np.empty(0, np.int64)
    return np.asarray(neighborhoods["k"][neighborhoods["status"] == "pass"].dropna(), np.int64)


def sizes(neighborhoods: pd.DataFrame) -> list[Panel]:
    k = kept_sizes(neighborhoods)
    if not k.size:
        return []
    step = round_step(max(k.max(), _BINS), _BINS)
    counts = np.bincount((k // step).astype(int)).tolist()
    data = {
        "bins": [(place * step, (place + 1) * step, count) for place, count in enumerate(counts) if count],
        "x": linear_axis([len(counts) * step], 50, HALF - 24, 4),
        "y": linear_axis([max(3, *counts)], 130, 32, 3),
    }
    return [Panel("histogram", "Sizes of the kept neighborhoods", HALF, 170, data)]


def z_scores(record: Record, tables: Tables) -> list[Panel]:
    """A column for each neighborhood, grouped by the cell type of its center. Of very many, an even selection."""
    if tables.z_scores.empty:
        return []
    scores = tables.z_scores[np.isfinite(tables.z_scores["z"].to_numpy())]
    if scores.empty:
        return []
    rows = scores["neighborhood"].to_numpy()
    types = tables.neighborhoods["cell_type"].astype(object).fillna("").to_numpy(str)
    kept = np.unique(rows)
    shown = kept[np.argsort(types[kept], kind="stable")][:: math.ceil(len(scores) / _MOST_SCORES)]
    column = pd.Index(shown).get_indexer(rows)
    scores, column = scores[column >= 0], column[column >= 0]
    z = scores["z"].to_numpy(float)
    low, high = np.quantile(z, [0.02, 0.998])
    axis = score_axis(low, high, _TOP + _HEIGHT - 4, _TOP + 4)
    across = Axis(0, len(shown), _LEFT, _LEFT + _WIDTH)
    control = scores["sample"].isin([sample.name for sample in record.samples if sample.control]).to_numpy()
    x, y = (column + 0.5) / len(shown) * _WIDTH, np.array([axis.at(value) for value in z.tolist()]) - _TOP
    names, starts, counts = (found.tolist() for found in np.unique(types[shown], return_index=True, return_counts=True))
    data = {
        "image": scatter(x, y, np.where(control, "control", "case"), _WIDTH, _HEIGHT, marks=len(x)),
        "box": (_LEFT, _TOP, _WIDTH, _HEIGHT),
        "axis": axis,
        "bands": [(name, across.at(at), across.at(at + n)) for name, at, n in zip(names, starts, counts, strict=True)],
        "shown": len(shown),
        "kept": len(kept),
        "cases": not control.all(),
    }
    footroom = round(min(120, max(text_width(name, 10) for name in names)) * SLANT) + 32
    return [Panel("z-scores", "Samples' z-scores in each neighborhood", WIDE, _TOP + _HEIGHT + footroom, data)]


def _counts(labels: Any) -> dict[str, int]:
    """Commonest first."""
    found = [(str(label), int(count)) for label, count in pd.Series(labels).value_counts().items() if count]
    return dict(sorted(found, key=lambda item: (-item[1], item[0])))


def _bars(title: str, counts: Mapping[str, int], kind: str) -> Panel:
    data = {"counts": list(counts.items()), "total": sum(counts.values()), "kind": kind, "step": _BAR}
    return Panel("bars", title, HALF, 30 + _BAR * len(counts), data)
