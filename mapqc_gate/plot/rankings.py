"""Several embeddings in one plot."""

import matplotlib.figure
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from mapqc_gate.api.compare import Ranking
from mapqc_gate.plot import canvas
from mapqc_gate.report import layout, trade_off
from mapqc_gate.report.ranking import points


def ranking(ranked: Ranking, *, ax: Axes | None = None) -> matplotlib.figure.Figure:
    """Batch removed against biology kept, for what `compare` returned. The best embeddings lie at the top right."""
    shown = points(ranked.places)
    if not shown:
        raise ValueError("No embedding has both figures. The `summary` column of the table says why.")
    ax = canvas.axes_for(ax, 6.5, 4.2)
    x, y = trade_off.axes(shown, (0, 1000), (0, 1000))  # in thousandths of the plot
    if (limit := trade_off.shared_limit(shown)) is not None:
        ax.axvspan(limit, 1, color=layout.COLOURS["allowed"])
        ax.axvline(limit, color=layout.COLOURS["ink"], linestyle="--", linewidth=1)
    for verdict, (colour, shape) in trade_off.MARKS.items():
        if own := [(point.batch_removed, point.biology_kept) for point in shown if point.verdict is verdict]:
            across, up = zip(*own, strict=True)
            ax.scatter(across, up, 60, colour, marker=shape, edgecolors="white", label=verdict, clip_on=False, zorder=4)
    for point, height in trade_off.name_heights(shown, y, 1000 / trade_off.MOST_POINTS):
        ax.annotate(
            canvas.label(point.name),
            (point.batch_removed, point.biology_kept),
            (1.1, height / 1000),
            textcoords="axes fraction",
            va="center",
            fontsize=9,
            arrowprops={"arrowstyle": "-", "color": trade_off.MARKS[point.verdict][0], "relpos": (0, 0.5)},
            annotation_clip=False,
        )
    ax.set(xlim=(x.low, 1), ylim=(y.low, 1), xlabel="Batch removed", ylabel="Biology kept")
    for axis, ticks in ((ax.xaxis, x.ticks), (ax.yaxis, y.ticks)):
        axis.set_ticks(ticks)
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1.02), ncols=2, frameon=False, fontsize=8)
    return canvas.figure_of(ax)
