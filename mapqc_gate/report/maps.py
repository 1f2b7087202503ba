"""The map of cells, drawn from `Tables.map` alone."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.report import layout

_LONGEST_LABEL = 16
"""In ems."""
_LINE = 1.25
"""The height of a label, in ems."""


@dataclass(frozen=True)
class Label:
    name: str
    text: str
    """The name, shortened to fit and without control characters."""
    x: float
    y: float
    """The center of the text."""


def place_labels(points: pd.DataFrame, em: tuple[float, float], first: Collection[str] = ()) -> list[Label]:
    """Labels for the `cell_type`s of points with `x` and `y`, each on its densest patch, and none over another.

    `em` is the font's size in the units of x and of y. Types are placed from the commonest down, after those in
    `first`. One that finds no room on or beside its patch gets no label, since a label far away would mislead.
    """
    points = points[np.isfinite(points[["x", "y"]].to_numpy(float)).all(axis=1)]
    if "cell_type" not in points or points.empty:
        return []
    xy = points[["x", "y"]].to_numpy(float) / em
    left, right = xy[:, 0].min(), xy[:, 0].max()
    types = points.groupby("cell_type", observed=True).indices
    labels: list[Label] = []
    taken: list[tuple[float, float, float]] = []
    for name in sorted(types, key=lambda name: (name not in first, -len(types[name]), name)):
        words = layout.fit(name, _LONGEST_LABEL, 1)
        half = layout.text_width(words, 1) / 2
        x, middle = _densest(xy[types[name]])
        # A label at the edge moves inwards, unless the whole map is narrower than it.
        x = min(max(x, left + half), right - half) if right - left > 2 * half else x
        for y in (middle, middle + _LINE, middle - _LINE):
            if all(abs(x - x2) > half + half2 or abs(y - y2) > 0.99 * _LINE for x2, y2, half2 in taken):
                taken.append((x, y, half))
                labels.append(Label(str(name), words, x * em[0], y * em[1]))
                break
    return labels


def _densest(xy: NDArray[np.float64]) -> tuple[float, float]:
    """The point with the most others within two ems. A type's mean or median can fall between its islands."""
    some = xy[:: len(xy) // 300 + 1]
    neighbors = (np.linalg.norm(some[:, None] - some, axis=2) < 2).sum(axis=1)
    x, y = some[neighbors.argmax()].tolist()
    return x, y
