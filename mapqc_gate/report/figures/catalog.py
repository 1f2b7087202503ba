"""Every figure of a result, by the name that templates and `mapqc_gate.plot` know it by."""

from collections.abc import Callable

from mapqc_gate.models.result import Record
from mapqc_gate.report.figures import cell_types, embedding, heat, limits, neighborhoods
from mapqc_gate.report.figures.layout import Panel
from mapqc_gate.tables import Tables

FIGURES: dict[str, Callable[[Record, Tables], list[Panel]]] = {
    "limits": lambda record, _: limits.control(record) + limits.case(record),
    "cell_types": lambda record, tables: cell_types.scores(record, tables.cells),
    "samples": lambda record, _: heat.samples(record),
    "embedding": lambda record, tables: embedding.cells(record, tables.map),
    "coverage": lambda _, tables: neighborhoods.coverage(tables.cells),
    "neighborhoods": lambda _, tables: (
        neighborhoods.outcomes(tables.neighborhoods) + neighborhoods.sizes(tables.neighborhoods)
    ),
    "z_scores": neighborhoods.z_scores,
}
"""A figure has no panels where there is nothing to show."""
