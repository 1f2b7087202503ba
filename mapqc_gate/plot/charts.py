"""Plots of scores, shares and counts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator, PercentFormatter

from mapqc_gate.data.tables import CUTOFF
from mapqc_gate.models.findings import all_quoted, counted, quoted
from mapqc_gate.plot.canvas import Scored, axes_for, cells_with, figure_of, label, legend, require
from mapqc_gate.report import figures, layout, text
from mapqc_gate.report.layout import COLOURS
from mapqc_gate.results.result import Result
from mapqc_gate.results.scores import Scores

if TYPE_CHECKING:
    from anndata import AnnData

_CASE_COLOURS = (COLOURS["case"], "#cc79a7", "#009e73", COLOURS["distant"], "#8c6d31", "#7b4ea3")
_MOST_BOXES = 1000
_SCORE_TICKS = (CUTOFF, 0, -2, 10, -10, 100, -100, 1000, -1000, 10_000, -10_000, 5, -5, 30, -30, 1, -1)


def limits(result: Result, *, ax: Axes | None = None) -> Figure:
    """The control test and the case test against their limits, with intervals."""
    control, case = result.control, result.case
    rows = []
    if control.distant_share is not None and control.interval is not None:
        rows.append(("Controls: distant share", "control", control.distant_share, control.interval, control.limit))
    measure = "excess" if result.version == 1 else "separation"
    for best in (each.best for each in case.labels if each.best and text.best_contrast(result)):
        name = f"{label(best.label)}: {measure}\nin {label(best.group)}"
        rows.append((name, "case", best.excess, best.interval, case.limit))
    require(bool(rows), result, "limits")
    ax = axes_for(ax, 7, 1.2 + 0.6 * len(rows))
    for row, (_, kind, value, interval, limit) in enumerate(rows):
        allowed = (0, limit) if kind == "control" else (limit, 1)
        ax.fill_between(allowed, row - 0.35, row + 0.35, color=COLOURS["allowed"])
        ax.vlines(limit, row - 0.35, row + 0.35, COLOURS["ink"], "dashed", linewidth=1)
        ax.plot(interval, (row, row), color=COLOURS[kind])
        ax.plot(value, row, "o", color=COLOURS[kind])
    _name_rows(ax, [name for name, *_ in rows])
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("Estimate and interval. The shaded side meets the limit.")
    return figure_of(ax)


def boxplot(
    scored: Scored,
    by: str,
    adata: AnnData | None = None,
    *,
    order: Sequence[str] | None = None,
    min_cells: int = 10,
    ax: Axes | None = None,
) -> Figure:
    """MapQC scores for each label in a column of `cells` or of `adata.obs`, with a box for each condition.

    `order` picks and orders the labels. A box needs `min_cells` scored cells. Whiskers are the 5th and 95th percentile.
    """
    require(not scored.cells.empty, scored, "boxplot")
    cells = cells_with(scored, adata, by).dropna(subset=["mapqc_score", "value"])
    labels, side = cells["value"].astype("category").cat.remove_unused_categories(), _sides(cells)
    names = [str(name) for name in labels.cat.categories]
    if unknown := [name for name in order or () if name not in names]:
        raise ValueError(f"No scored cell has {all_quoted(unknown)} in {quoted(by)}.")
    grouped = cells["mapqc_score"].groupby([labels.cat.rename_categories(names), side], observed=True)
    names = list(order or names)
    sizes = grouped.size()
    sizes = sizes[(sizes >= min_cells) & sizes.index.get_level_values(0).isin(names)]
    require(not sizes.empty, scored, f"boxplot: no box has {counted(min_cells, 'scored cell')}")
    if len(sizes) > _MOST_BOXES:
        raise ValueError(f"{quoted(by)} gives {len(sizes):,} boxes, and {_MOST_BOXES:,} fit. Pick some with `order`.")

    colours = _side_colours(side)
    in_row = {name: [each for each in colours if (name, each) in sizes.index] for name in names}
    in_row = {name: sides for name, sides in in_row.items() if sides}
    step = 0.8 / max(map(len, in_row.values()))
    ax = axes_for(ax, 7.5, 1.2 + len(in_row) * (0.1 + 0.13 / step))
    for row, (name, sides) in enumerate(in_row.items()):
        for place, each in enumerate(sides):
            quantiles = grouped.get_group((name, each)).quantile([0.05, 0.25, 0.5, 0.75, 0.95])
            ax.bxp(
                [dict(zip(("whislo", "q1", "med", "q3", "whishi"), quantiles, strict=True))],
                [row + (place - (len(sides) - 1) / 2) * step],
                widths=0.8 * step,
                orientation="horizontal",
                patch_artist=True,
                showfliers=False,
                showcaps=False,
                manage_ticks=False,
                boxprops={"facecolor": colours[each], "edgecolor": colours[each]},
                whiskerprops={"color": colours[each]},
                medianprops={"color": COLOURS["ink"]},
            )
    _name_rows(ax, [label(name) for name in in_row])
    _score_axis(ax, "MapQC score")
    legend(ax, colours)
    return figure_of(ax)


def cell_types(scored: Scored, *, ax: Axes | None = None) -> Figure:
    """MapQC scores in each cell type, controls beside cases."""
    return boxplot(scored, "cell_type", min_cells=1, ax=ax)


def samples(result: Result, *, ax: Axes | None = None) -> Figure:
    """A heat map of each sample's distant share in each cell type. It is grey where too few cells were judged.

    Of very many samples or types, it shows those that the report does.
    """
    rows = figures.shown_samples(result.samples)
    shares = pd.DataFrame([sample.by_group for sample in rows], columns=figures.types_with_shares(result), dtype=float)
    require(not shares.empty, result, "samples")
    ax = axes_for(ax, 4.5 + 0.35 * shares.shape[1], 2.5 + 0.25 * len(shares))
    image = ax.imshow(shares, "YlOrRd", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    ax.set_facecolor(COLOURS["reference"])
    ax.set_xticks(range(shares.shape[1]), map(label, shares), rotation=45, ha="right", rotation_mode="anchor")
    _name_rows(ax, [f"{label(sample.name)} ({label(sample.condition)})" for sample in rows])
    ax.figure.colorbar(image, ax=ax, label="Distant share", format=PercentFormatter(1))
    return figure_of(ax)


def coverage(scored: Scored, *, ax: Axes | None = None) -> Figure:
    """How many cells have a score, and why the others have none."""
    cells = scored.cells.reset_index(drop=True)
    require(not cells.empty, scored, "coverage")
    side, outcome = _sides(cells), cells["reason"].astype(object).fillna("scored")
    colours = _side_colours(side)
    counts = pd.crosstab(outcome, side).loc[list(layout.commonest_first(outcome)), list(colours)]
    return _bars(counts, colours, "Query cells", ax)


def neighborhoods(scored: Scored, *, ax: Axes | None = None) -> Figure:
    """Why neighborhoods were dropped, and the sizes of those that were kept."""
    table = scored.tables.neighborhoods
    require(not table.empty, scored, "neighborhoods")
    counts = pd.DataFrame({"all": layout.commonest_first(table["status"])})
    if (sizes := figures.kept_sizes(table)).size:
        counts = counts.rename({"pass": f"kept, with {sizes.min():,} to {sizes.max():,} cells"})
    return _bars(counts, {"all": COLOURS["muted"]}, "Neighborhoods", ax)


def z_scores(scored: Scored, *, ax: Axes | None = None) -> Figure:
    """Each sample's z-score in each neighborhood, by the cell type of its center. `Scores` show the reference's too."""
    z, table = scored.tables.z_scores, scored.tables.neighborhoods
    require(not z.empty, scored, "z_scores")
    first_cells = scored.cells.drop_duplicates("sample").set_index("sample")
    side = _sides(first_cells).reindex(z["sample"])
    types = table["cell_type"].astype(object).fillna("no cell type").iloc[z["neighborhood"].unique()]
    types = types.sort_values(kind="stable")
    # Each type gets a band of the same height, which its neighborhoods share.
    by_type = types.groupby(types)
    height = by_type.ngroup() + 0.8 * ((by_type.cumcount() + 0.5) / by_type.transform("size") - 0.5)

    ax = axes_for(ax, 8, 2.5 + 0.4 * by_type.ngroups)
    colours = _side_colours(side)
    if isinstance(scored, Scores):
        theirs = scored.z_scores.iloc[height.index, : scored.provenance.reference.samples]
        colours = {"reference": COLOURS["unscored"]} | colours
        ax.scatter(theirs, np.repeat(height, theirs.shape[1]), 6, colours["reference"], linewidths=0, rasterized=True)
    marks = side.astype(object).map(colours).tolist()
    ax.scatter(z["z"], height[z["neighborhood"]], 6, marks, linewidths=0, rasterized=True)
    _name_rows(ax, [label(name) for name in types.unique()])
    _score_axis(ax, "z-score of a sample in a neighborhood")
    legend(ax, colours)
    return figure_of(ax)


def _sides(cells: pd.DataFrame) -> pd.Series[str]:
    """`controls`, or else the cell's condition, or `query` if it has none."""
    return cells["condition"].astype(object).fillna("query").mask(cells["control"], "controls")


def _side_colours(sides: pd.Series[str]) -> dict[str, str]:
    names = set(sides.unique())
    controls = {"controls": COLOURS["control"]} if "controls" in names else {}
    return controls | dict(zip(sorted(names - {"controls"}), cycle(_CASE_COLOURS), strict=False))


def _name_rows(ax: Axes, names: Sequence[str]) -> None:
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.5, -0.5)


def _score_axis(ax: Axes, name: str) -> None:
    """Compressed away from 0, since z-scores run into the hundreds."""
    ax.axvline(CUTOFF, color=COLOURS["ink"], linestyle="dashed", linewidth=1)
    ax.set_xscale("asinh", linear_width=CUTOFF)
    ax.autoscale_view(scaley=False)
    # A tick is left out where it would run into one that comes before it.
    places = (ax.transScale + ax.transLimits).transform([(tick, 0) for tick in _SCORE_TICKS])[:, 0]
    ticks: dict[float, float] = {}
    for tick, place in zip(_SCORE_TICKS, places, strict=True):
        if all(abs(place - other) > 0.11 for other in ticks.values()):
            ticks[tick] = place
    ax.xaxis.set_major_locator(FixedLocator(sorted(ticks)))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlabel(f"{name} (dashed: the paper's cut-off)")


def _bars(counts: pd.DataFrame, colours: Mapping[str, str], name: str, ax: Axes | None) -> Figure:
    """A bar for each row, in which its columns are stacked."""
    ax = axes_for(ax, 7.5, 1.2 + 0.4 * len(counts))
    ends = counts.cumsum(axis=1)
    for column, colour in colours.items():
        bars = ax.barh(range(len(counts)), counts[column], left=ends[column] - counts[column], color=colour)
    ax.bar_label(bars, [f"{total:,}" for total in counts.sum(axis=1)], padding=3)
    _name_rows(ax, list(counts.index))
    ax.set(xlabel=name, xlim=(0, 1.15 * ends.to_numpy().max()))
    if len(colours) > 1:
        legend(ax, colours)
    return figure_of(ax)
