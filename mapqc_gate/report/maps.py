"""The map of cells, drawn from `Tables.map` alone."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.data.tables import CUTOFF
from mapqc_gate.report import layout, text
from mapqc_gate.report.layout import COLOURS, HALF, Panel

_SCORE_STEPS = {
    "up to 0": (0, "#3d7fb8"),
    f"0 to {CUTOFF:g}": (CUTOFF, "#a6cee8"),
    f"{CUTOFF:g} to 5": (5, "#f5ae58"),
    "5 to 10": (10, "#d4562b"),
    "over 10": (np.inf, "#6b1a2a"),
}
"""The upper end and the colour of each. Blue is up to the paper's cut-off."""
_PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6a3d9a", "#b5bd22", "#8c564b", "#e4267f"),
    *("#17335f", "#f7b6a0", "#1d5c2e", "#b9a2e8", "#3fd6c6", "#9c1b1b", "#f0d722", "#7fd162", "#7a6a12", "#4d5bf0"),
)
"""For types and samples. It repeats, since no eye tells more colours apart; labels and picking do."""
_STATES = ("close", "distant", "stranded")
_FONT = 11
_GRID = 1000
"""The page's script gets coordinates as whole numbers up to this."""
_CANVAS_WIDTHS = (300, 480, 680)
"""More labels fit on a wider screen, so they are placed for each of these."""

_LONGEST_LABEL = 16
"""In ems."""
_FEWEST_POINTS = 5
_PATCH = 3
"""The side of the squares in which points are counted, in ems."""
_LINE = 1.35
"""The height of a label, in ems."""


@dataclass(frozen=True)
class MapLabel:
    name: str
    text: str
    """The name, shortened to fit and without control characters."""
    x: float
    y: float
    """The center of the text."""


@dataclass(frozen=True)
class Colouring:
    key: dict[str, str]
    """The colour of each value, in the legend's order."""
    codes: NDArray[np.intp]
    """Each point's place in the key, or -1 if it has no value."""


def colourings(points: pd.DataFrame) -> dict[str, Colouring]:
    """By `cell type`, `state`, `score` and `sample`, as far as the table has them."""
    in_query, found = points["role"] != "reference", {}
    if _has(points, "cell_type"):
        # The query's types come first, where the colours differ most.
        types = [*_commonest(points["cell_type"][in_query]), *_commonest(points["cell_type"])]
        found["cell type"] = _colouring(points["cell_type"], _distinct(list(dict.fromkeys(types))))
    if _has(points, "state"):
        others = dict.fromkeys(sorted(set(_commonest(points["state"])) - set(_STATES)), COLOURS["unscored"])
        found["state"] = _colouring(points["state"], {state: COLOURS[state] for state in _STATES} | others)
    if _has(points, "mapqc_score"):
        ends = [-np.inf, *(end for end, _ in _SCORE_STEPS.values())]
        steps = pd.cut(points["mapqc_score"].astype(float), ends, labels=list(_SCORE_STEPS)).cat.add_categories("none")
        key = {step: colour for step, (_, colour) in _SCORE_STEPS.items()} | {"none": COLOURS["unscored"]}
        found["score"] = _colouring(steps.fillna("none").where(in_query), key)
    if "sample" in points and (samples := points["sample"].where(in_query)).notna().any():
        found["sample"] = _colouring(samples, _distinct(sorted(_commonest(samples))))
    return found


def _has(points: pd.DataFrame, column: str) -> bool:
    return column in points and bool(points[column].notna().any())


def _commonest(values: "pd.Series[Any]") -> list[str]:
    return list(layout.commonest_first(values))


def _colouring(values: "pd.Series[Any]", key: dict[str, str]) -> Colouring:
    codes, distinct = pd.factorize(values)
    return Colouring(key, np.append(pd.Index(list(key)).get_indexer(distinct.astype(object)), -1)[codes])


def _distinct(names: list[str]) -> dict[str, str]:
    return dict(zip(names, cycle(_PALETTE)))


def place_labels(points: pd.DataFrame, em: tuple[float, float], first: Collection[str] = ()) -> list[MapLabel]:
    """Labels for the `cell_type`s of points with `x` and `y`, each on its densest patch, and none over another.

    `em` is the font's size in the units of x and of y. Types are placed from the commonest down, after those in
    `first`. A label far from its cells would mislead, so a type gets none if it has only a few stray points, or if
    there is no room on or beside its patch.
    """
    points = _finite(points)
    if "cell_type" not in points or points.empty:
        return []
    xy = np.column_stack([points["x"], points["y"]]).astype(float) / em
    left, right = xy[:, 0].min(), xy[:, 0].max()
    column, row = np.floor(xy / _PATCH).T
    square = pd.factorize(column * (np.ptp(row) + 1) + row, sort=True)[0]
    crowding = np.bincount(square)
    types = points.groupby("cell_type", observed=True).indices
    labels: list[MapLabel] = []
    taken: list[tuple[float, float, float]] = []
    for name in sorted(types, key=lambda name: (name not in first, -len(types[name]), name)):
        if len(types[name]) < min(_FEWEST_POINTS, len(points) / 100):
            continue
        words = layout.fit(name, _LONGEST_LABEL, 1)
        half = layout.text_width(words, 1) / 2
        x, middle = _best_patch(np.asarray(types[name]), xy, square, crowding)
        # A label at the edge moves inwards, unless the whole map is narrower than it.
        x = min(max(x, left + half), right - half) if right - left > 2 * half else x
        for y in (middle, middle + _LINE, middle - _LINE):
            if all(abs(x - x2) > half + half2 or abs(y - y2) > 0.99 * _LINE for x2, y2, half2 in taken):
                taken.append((x, y, half))
                labels.append(MapLabel(str(name), words, x * em[0], y * em[1]))
                break
    return labels


def _best_patch(
    own: NDArray[np.intp], xy: NDArray[np.float64], square: NDArray[np.intp], crowding: NDArray[np.intp]
) -> tuple[float, float]:
    """Where the points `own` are both dense and little mixed with others. Their median can fall between islands."""
    same = np.bincount(square[own])
    x, y = xy[own[square[own] == (same * same / crowding[: len(same)]).argmax()]].mean(axis=0).tolist()
    return x, y


def _finite(points: pd.DataFrame) -> pd.DataFrame:
    if points.empty:
        return points
    finite = np.isfinite(points["x"].to_numpy(float)) & np.isfinite(points["y"].to_numpy(float))
    return points if finite.all() else points[finite]


def _fitted(points: pd.DataFrame, width: float, height: float) -> pd.DataFrame:
    """The points in a box of this size, with a margin, and y running downwards as in an image."""
    xy, size = points[["x", "y"]].to_numpy(float), np.array([width, height])
    low, high = xy.min(axis=0), xy.max(axis=0)
    zoom = ((size - 0.06 * width) / np.maximum(high - low, 1e-12)).min()
    x, y = ((xy - (low + high) / 2) * [zoom, -zoom] + size / 2).T
    return points.assign(x=x, y=y)


def _subsets(points: pd.DataFrame) -> dict[str, NDArray[np.bool_]]:
    """The sets of cells that can be shown by themselves. None is empty."""
    reference, control, case = ((points["role"] == role).to_numpy() for role in ("reference", "control", "case"))
    subsets = {"query": ~reference, "control": control, "case": case}
    if "case_specific" in points:
        subsets["case-specific"] = points["case_specific"].isin([True]).to_numpy()
    if _has(points[reference], "cell_type"):
        subsets["reference"] = reference
    return {name: chosen for name, chosen in subsets.items() if chosen.any()}


def panels(points: pd.DataFrame, projection: str | None, first: Collection[str] = ()) -> list[Panel]:
    """Still pictures of query cells over the reference, for print and for a page without scripts."""
    left, top, width, height = 20, 24, HALF - 22, 330
    if (points := _finite(points)).empty:
        return []
    points = _fitted(points, width, height)
    by, subsets = colourings(points), _subsets(points)
    views = [("Cell types", "query", "cell type")]
    if "case-specific" in subsets:
        views.append(("Case-specific cells", "case-specific", "cell type"))
    else:
        views.append(("MapQC score", "query", "score"))
    views += [("Control cells", "control", "state"), ("Case cells", "case", "state")]

    in_reference = (points["role"] == "reference").to_numpy()
    x, y = points["x"].to_numpy(), points["y"].to_numpy()
    drawn = []
    for title, subset, colour_by in views:
        if subset not in subsets or colour_by not in by:
            continue
        chosen, key = subsets[subset], by[colour_by].key
        # A state has a shape beside its colour.
        marks = {value: value if value in _STATES else colour for value, colour in key.items()}
        marks = {value: "unscored" if mark == COLOURS["unscored"] else mark for value, mark in marks.items()}
        shown = chosen | in_reference
        kinds = ["reference", "unscored", *marks.values()]
        kind = np.where(chosen, by[colour_by].codes + 2, 0)[shown]
        labels = place_labels(points[chosen], (_FONT, _FONT), first)
        legend = {"reference": "reference"} | ({} if colour_by == "cell type" else marks)
        data = {
            "image": layout.scatter(x[shown], y[shown], kind, kinds, width, height, marks=int(subsets["query"].sum())),
            "box": (left, top, width, height),
            # Where the colours say something else, a few labels are enough to find one's way, and hide less.
            "labels": labels if colour_by == "cell type" else labels[:8],
            "outlines": key if colour_by == "cell type" else {},
            "legend": list(legend.items()),
            "axis": "UMAP" if projection == "UMAP" else "PC",
        }
        drawn.append(Panel("map", title, HALF, top + height + 60, data))
    return drawn


def script_data(points: pd.DataFrame, first: Collection[str] = ()) -> dict[str, Any] | None:
    """What `map.js` draws from. Its size follows the points in the table, and not the cells of the data."""
    if (points := _finite(points)).empty:
        return None
    spans = np.ptp(points[["x", "y"]].to_numpy(float), axis=0).clip(1e-12)
    height = round(_GRID * float(np.clip(spans[1] / spans[0], 0.6, 1)))
    # Shuffled, so that no kind of cell looks commoner for being drawn last.
    points = _fitted(points, _GRID, height).sample(frac=1, random_state=0)
    subsets, by = _subsets(points), colourings(points)
    if not by or "query" not in subsets:
        return None
    return {
        "size": [_GRID, height],
        "x": points["x"].round().astype(int).tolist(),
        "y": points["y"].round().astype(int).tolist(),
        "subsets": {name: np.where(chosen, b"1", b"0").tobytes().decode() for name, chosen in subsets.items()},
        "colourings": {
            name: {
                "values": [text.visible(value) for value in each.key],
                "colours": list(each.key.values()),
                "codes": each.codes.tolist(),
            }
            for name, each in by.items()
        },
        "labels": {name: _script_labels(points[chosen], first) for name, chosen in subsets.items()},
        "font": _FONT,
        "colours": COLOURS,
    }


def _script_labels(points: pd.DataFrame, first: Collection[str]) -> list[tuple[int, list[tuple[str, str, int, int]]]]:
    """For each width of the canvas."""
    placed = []
    for width in _CANVAS_WIDTHS:
        em = _FONT * _GRID / width
        labels = place_labels(points, (em, em), first)
        placed.append((width, [(text.visible(each.name), each.text, round(each.x), round(each.y)) for each in labels]))
    return placed


def context(points: pd.DataFrame, projection: str | None, first: Collection[str] = ()) -> dict[str, Any]:
    """What `sections/map.html` sees as `map`. Types in `first` are labelled before the others."""
    return {
        "panels": panels(points, projection, first),
        "data": script_data(points, first),
        "projection": projection,
        "query_points": 0 if points.empty else int((points["role"] != "reference").sum()),
    }
