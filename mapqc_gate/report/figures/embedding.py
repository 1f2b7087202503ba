"""The map: control cells and case cells, each over the reference."""

import numpy as np
import pandas as pd

from mapqc_gate.models.result import Record
from mapqc_gate.report.figures.layout import HALF, Panel
from mapqc_gate.report.figures.raster import scatter

_KINDS = ("reference", "close", "distant", "stranded", "unscored")
_LEFT, _TOP, _WIDTH, _HEIGHT, _PADDING = 20, 24, HALF - 22, 330, 8


def cells(record: Record, points: pd.DataFrame) -> list[Panel]:
    if points.empty:
        return []
    points = points[np.isfinite(points[["x", "y"]].to_numpy()).all(axis=1)]
    if points.empty:
        return []
    xy = points[["x", "y"]].to_numpy(float)
    low, high = xy.min(axis=0), xy.max(axis=0)
    size = np.array([_WIDTH, _HEIGHT])
    zoom = ((size - 2 * _PADDING) / np.maximum(high - low, 1e-12)).min()
    x, y = ((xy - (low + high) / 2) * [zoom, -zoom] + size / 2).T
    role = points["role"].to_numpy(object)
    kinds = np.where(role == "reference", role, points["state"].to_numpy(object))
    axis = "UMAP" if record.provenance.projection == "UMAP" else "PC"
    shared = {"box": (_LEFT, _TOP, _WIDTH, _HEIGHT), "kinds": _KINDS, "axis": axis}
    made = []
    for side, title in (("control", "Control cells"), ("case", "Case cells")):
        if (role == side).any():
            shown = (role == side) | (role == "reference")
            image = scatter(x[shown], y[shown], kinds[shown], _WIDTH, _HEIGHT, marks=int((role != "reference").sum()))
            made.append(Panel("map", title, HALF, _TOP + _HEIGHT + 44, {"image": image, **shared}))
    return made
