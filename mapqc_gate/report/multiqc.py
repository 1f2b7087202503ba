"""A row for MultiQC's report, as custom content. The rows of several results join into one table."""

import json
from html import escape

from mapqc_gate.models.result import Record
from mapqc_gate.report import text

_PERCENT = {"suffix": "%", "min": 0, "max": 100, "format": "{:,.1f}"}
_HEADERS = {
    "verdict": {"title": "Verdict", "description": "The gate's verdict on the mapping", "scale": False},
    "control_share": {"title": "Control share", "description": "Distant share of the median control donor", **_PERCENT},
    "control_limit": {"title": "Control limit", "description": "The control share must be below this", **_PERCENT},
    "case_excess": {"title": "Separation", "description": "Of cases from controls, where it is surest", **_PERCENT},
    "case_limit": {"title": "Case limit", "description": "A disease is claimed above this separation", **_PERCENT},
    "kept": {"title": "Kept", "description": "Of the cases' separation before the mapping", **_PERCENT},
    "cells": {"title": "Query cells", "description": "Cells in the query", "format": "{:,.0f}"},
}


def render(record: Record) -> str:
    case = text.best_contrast(record)
    shares = {
        "control_share": record.control.distant_share,
        "control_limit": record.control.limit,
        "case_excess": case.excess if case else None,
        "case_limit": record.case.limit if case else None,
        "kept": record.kept.difference if record.kept else None,
    }
    row: dict[str, object] = {"verdict": text.verdict(record), "cells": record.provenance.query.cells}
    row |= {key: round(100 * share, 4) for key, share in shares.items() if share is not None}
    content = {
        "id": "mapqc_gate",
        "section_name": "Reference mapping",
        "description": "Verdicts of mapqc-gate on mappings of single-cell data onto a reference atlas.",
        "plot_type": "table",
        "pconfig": {"id": "mapqc_gate_table", "title": "mapqc-gate: verdicts", "col1_header": "Submission"},
        "headers": _HEADERS,
        # MultiQC puts a sample's name into its page as it is.
        "data": {escape(text.plain(record.name)): {key: value for key, value in row.items() if value is not None}},
    }
    return json.dumps(content, indent=2, allow_nan=False) + "\n"
