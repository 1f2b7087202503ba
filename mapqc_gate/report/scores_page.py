"""What the page of scores without a verdict shows."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from mapqc_gate.data.tables import Tables
from mapqc_gate.models.result import Branding
from mapqc_gate.models.scores import ScoresRecord
from mapqc_gate.report import figures, maps, text


def context(
    record: ScoresRecord, tables: Tables, breakdowns: Mapping[str, pd.DataFrame], branding: Branding
) -> dict[str, Any]:
    """`breakdowns` has the scores by each column of the cell table that gets a section."""
    cells, neighborhoods = tables.cells, tables.neighborhoods
    # A consortium's own pages expect a verdict, so only its styles apply.
    styles = {name: source for name, source in branding.templates.items() if name.endswith(".css")}
    return {
        "record": record,
        "branding": branding.model_copy(update={"templates": styles}),
        "findings": text.by_severity(record.findings),
        "breakdowns": {column: _rows(table) for column, table in breakdowns.items() if not table.empty},
        "scored_share": float(cells["mapqc_score"].notna().mean()),
        "has_controls": bool(cells["control"].any()),
        "map": maps.context(tables.map, record.provenance.projection),
        "figures": {
            "coverage": figures.coverage(cells if cells["control"].any() else cells.drop(columns="control")),
            "neighborhoods": figures.neighborhood_outcomes(neighborhoods) + figures.neighborhood_sizes(neighborhoods),
        },
    }


def _rows(table: pd.DataFrame) -> dict[Any, dict[Any, Any]]:
    """From the largest share above the cut-off down, with None for what is missing."""
    ranked = table.sort_values("above_cutoff", ascending=False, kind="stable")
    return ranked.astype(object).where(ranked.notna(), None).to_dict("index")
