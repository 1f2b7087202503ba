"""Plots of cells on a UMAP or another layout."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from mapqc_gate.models.findings import all_quoted, counted, quoted
from mapqc_gate.plot.canvas import Scored, axes_for, cells_with, figure_of, label, legend, require
from mapqc_gate.report import figures, maps
from mapqc_gate.report.layout import COLOURS
from mapqc_gate.results import annotating
from mapqc_gate.results.result import Result

if TYPE_CHECKING:
    from anndata import AnnData

_UMAP = "X_umap"
_FONT = 8
_OF_A_SAMPLE = ("condition", "dataset", "donor", "control")


def embedding(
    scored: Scored,
    adata: AnnData | None = None,
    *,
    color: str | None = None,
    show: str = "query",
    basis: str = _UMAP,
    labels: bool = True,
    ax: Axes | None = None,
) -> Figure:
    """Query cells over the reference in grey, with their cell types named.

    Without `adata` it is the report's map, on which large data is thinned. With it, every cell is drawn at
    `obsm[basis]`. `color` is a column of `cells` or `obs`: by default `state`, or `mapqc_score` without a verdict.
    `show` is `query`, `control`, `case`, `case-specific` or a condition.
    """
    require(not scored.cells.empty, scored, "embedding")
    color = color or ("state" if isinstance(scored, Result) else "mapqc_score")
    if adata is None:
        points, axis = _stored_points(scored, color), "UMAP" if scored.provenance.projection == "UMAP" else "PC"
    else:
        points, axis = _points(scored, adata, color, basis), basis.removeprefix("X_").upper()
    shown = _chosen(points, show)
    ax = _background(points, axis, ax)
    _draw(ax, points, shown, color)
    ax.set_title(f"{label(show)} cells" if shown.any() else f"No {label(show)} cells", fontsize=11)
    if labels:
        _name_types(ax, points[shown], figures.notable_types(scored) if isinstance(scored, Result) else ())
    return figure_of(ax)


def centers(scored: Scored, adata: AnnData, *, basis: str = _UMAP, ax: Axes | None = None) -> Figure:
    """The center of each neighborhood, by whether it was kept and why not."""
    require(not scored.cells.empty, scored, "centers")
    points, table = _points(scored, adata, "sample", basis), scored.tables.neighborhoods
    in_query = (points["role"] != "reference").to_numpy()
    if adata.obs_names[in_query].has_duplicates:
        raise ValueError("Cell names repeat, so the centers cannot be found. Make them unique, and run it again.")
    status = table.set_index("center")["status"].cat.rename_categories({"pass": "kept"})
    points["value"] = status.reindex(adata.obs_names).to_numpy()
    ax = _background(points, basis.removeprefix("X_").upper(), ax)
    _draw(ax, points, points["value"].notna() & in_query, "neighborhood")
    ax.set_title("Centers of the neighborhoods", fontsize=11)
    return figure_of(ax)


def neighborhood(
    scored: Scored, adata: AnnData, center: str, *, color: str = "role", basis: str = _UMAP, ax: Axes | None = None
) -> Figure:
    """The cells of both sides in the neighborhood around `center`, which has a star. `color` is as in `embedding`."""
    inside = scored.neighborhood_cells(adata, center)
    points = _points(scored, adata, "sample" if color == "role" else color, basis)
    if color == "role":
        points["value"] = points["role"]
    ax = _background(points, basis.removeprefix("X_").upper(), ax)
    _draw(ax, points, pd.Series(inside), color)
    middle = points.iloc[annotating.center_row(adata, center, scored.provenance.query)]
    ax.plot(middle["x"], middle["y"], "*", markersize=14, color=COLOURS["ink"], markeredgecolor="white")
    ax.set_title(f"{counted(int(inside.sum()), 'cell')} around {label(center)}", fontsize=11)
    return figure_of(ax)


def _stored_points(scored: Scored, color: str) -> pd.DataFrame:
    points = scored.tables.map.copy()
    if "sample" in points:
        by_sample = scored.cells.drop_duplicates("sample").set_index("sample")
        for column in _OF_A_SAMPLE:
            points[column] = by_sample[column].reindex(points["sample"].astype(object)).array
    if color not in points:
        raise ValueError(f"The stored map has no column {quoted(color)}. Pass `adata`, to draw its cells instead.")
    return points.assign(value=points[color])


def _points(scored: Scored, adata: AnnData, color: str, basis: str) -> pd.DataFrame:
    xy = annotating.coordinates(adata, basis)
    points = cells_with(scored, adata, color)
    query_role = np.where(points["control"], "control", "case" if scored.cells["control"].any() else "query")
    return points.assign(x=xy[:, 0], y=xy[:, 1], role=np.where(points["sample"].isna(), "reference", query_role))


def _chosen(points: pd.DataFrame, show: str) -> pd.Series[bool]:
    choices = {"query": points["role"] != "reference", **{role: points["role"] == role for role in ("control", "case")}}
    if "case_specific" in points:
        choices["case-specific"] = points["case_specific"]
    conditions = list(points["condition"].dropna().unique()) if "condition" in points else []
    if show not in (*choices, *conditions):
        raise ValueError(f"`show` must be one of {all_quoted([*choices, *conditions])}, and not {quoted(show)}.")
    return choices[show] if show in choices else points["condition"] == show


def _background(points: pd.DataFrame, axis: str, ax: Axes | None) -> Axes:
    """Every cell in grey, so that plots of different cells have the same outline."""
    ax = axes_for(ax, 8, 5.5)
    ax.scatter(points["x"], points["y"], _size(len(points)), COLOURS["reference"], linewidths=0, rasterized=True)
    ax.set(xticks=[], yticks=[], xlabel=f"{label(axis)} 1", ylabel=f"{label(axis)} 2")
    ax.set_aspect("equal", adjustable="datalim")
    return ax


def _size(count: int) -> float:
    return float(np.clip(60_000 / max(count, 1), 0.5, 16))


def _draw(ax: Axes, points: pd.DataFrame, shown: pd.Series[bool], color: str) -> None:
    """Colours the `shown` points by their `value`, which is from the column `color`."""
    # Shuffled, so that no kind of cell looks commoner for being drawn last.
    rows = np.random.default_rng(0).permutation(np.flatnonzero(shown))
    values, (x, y) = points["value"], points[["x", "y"]].to_numpy()[rows].T
    size = min(_size(len(rows)), 4 * _size(len(points)) + 4)
    if color != "mapqc_score" and is_numeric_dtype(values) and not is_bool_dtype(values):
        dots = ax.scatter(x, y, size, values.astype(float).iloc[rows], linewidths=0, rasterized=True)
        ax.figure.colorbar(dots, ax=ax, label=label(color), shrink=0.6)
        return
    if color in ("mapqc_score", "state"):
        colouring = maps.colourings(pd.DataFrame({"role": points["role"], color: values})).get(
            color.removeprefix("mapqc_")
        )
    else:  # any other labels get their colours as cell types do
        # Those that are not shown count too, so that a label keeps its colour from one plot to the next.
        names = values.astype(str).where(values.notna())
        colouring = maps.colourings(pd.DataFrame({"role": points["role"], "cell_type": names})).get("cell type")
    key = colouring.key if colouring else {}
    codes = colouring.codes[rows] if colouring else np.full(len(rows), -1)
    ax.scatter(x, y, size, to_rgba_array([*key.values(), COLOURS["unscored"]])[codes], linewidths=0, rasterized=True)
    in_use = set(np.unique(codes))
    title = "MapQC score" if color == "mapqc_score" else color.replace("cell_type", "cell type")
    legend(ax, {name: colour for code, (name, colour) in enumerate(key.items()) if code in in_use}, title)


def _name_types(ax: Axes, points: pd.DataFrame, first: Collection[str]) -> None:
    ax.autoscale_view()
    ax.apply_aspect()
    data_units_a_pixel = np.ptp(ax.get_xlim()) / ax.bbox.width
    em = 1.2 * _FONT * ax.figure.dpi / 72 * data_units_a_pixel  # with room for the layout to shrink the axes
    plate = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    for each in maps.place_labels(points, (em, em), first):
        ax.text(each.x, each.y, label(each.text), size=_FONT, ha="center", va="center", bbox=plate)
