"""Figures for a notebook, in matplotlib. Each draws on one `ax`, or else on a new figure, and returns the figure."""

from mapqc_gate.plot.canvas import Figure
from mapqc_gate.plot.charts import boxplot, cell_types, coverage, limits, neighborhoods, samples, z_scores
from mapqc_gate.plot.maps import centers, embedding, neighborhood
from mapqc_gate.plot.rankings import ranking

__all__ = [
    "Figure",
    "boxplot",
    "cell_types",
    "centers",
    "coverage",
    "embedding",
    "limits",
    "neighborhood",
    "neighborhoods",
    "ranking",
    "samples",
    "z_scores",
]
