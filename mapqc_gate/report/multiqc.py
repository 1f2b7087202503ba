"""A row for MultiQC's report, as custom content. The rows of several results join into one table."""

import json
from hashlib import sha256
from html import escape

from mapqc_gate.models.result import Record
from mapqc_gate.report import text

_PERCENT = {"suffix": "%", "min": 0, "max": 100, "format": "{:,.1f}"}
_HEADERS = {
    "name": {"title": "Submission", "description": "The result's name", "scale": False},
    "embedding": {"title": "Embedding", "description": "The embedding that was judged", "scale": False},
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
    # MultiQC puts text into its page as it is.
    labels = {"name": record.name, "embedding": record.provenance.query.embedding}
    row |= {key: escape(text.plain(label)) for key, label in labels.items() if label}
    row |= {key: round(100 * share, 4) for key, share in shares.items() if share is not None}
    # A name cannot head the row: MultiQC cuts it at `.counts`, `_qual` and the like, and merges rows that share one.
    row_id = f"result-{sha256(record.model_dump_json().encode()).hexdigest()[:8]}"
    content = {
        "id": "mapqc_gate",
        "section_name": "Reference mapping",
        "description": "Verdicts of mapqc-gate on mappings of single-cell data onto a reference atlas.",
        "plot_type": "table",
        "pconfig": {
            "id": "mapqc_gate_table",
            "title": "mapqc-gate: verdicts",
            "col1_header": "Result",
            "defaultsort": [{"column": "name", "direction": "asc"}],
            "parse_numeric": False,  # a name such as 001 stays as it is
        },
        "headers": _HEADERS,
        "data": {row_id: {key: value for key, value in row.items() if value is not None}},
    }
    return json.dumps(content, indent=2, allow_nan=False) + "\n"
