"""What the templates of the HTML and PDF reports are given. It is plain data, for the sandbox's sake."""

from typing import Any

from mapqc_gate.models.branding import Branding
from mapqc_gate.models.checks import Status
from mapqc_gate.models.evidence import Contrast
from mapqc_gate.models.result import Record
from mapqc_gate.models.tables import Tables
from mapqc_gate.report import text
from mapqc_gate.report.figures import heat
from mapqc_gate.report.figures.catalog import FIGURES
from mapqc_gate.report.figures.layout import text_width

_FIRST_PAGE = 1500
"""Running text that page one of the PDF has room for beside nine checks, in ems."""
_EXTRA_CHECK = 40


def context(record: Record, tables: Tables, branding: Branding) -> dict[str, Any]:
    steps = text.next_steps(record)
    advice = [check.fix for check in record.checks if check.status is Status.ADVISORY and check.fix]
    return {
        "record": record,
        "branding": branding,
        "figures": {name: panels(record, tables) for name, panels in FIGURES.items()},
        "steps": steps + advice,
        "waived": text.waived(record),
        "findings": text.by_severity(record.findings),
        "samples": heat.in_order(record.samples),
        "contrasts": _contrasts(record),
        "neighborhoods": {"drawn": len(tables.neighborhoods), **_sizes(tables)},
        "crowded": _crowded(record, steps + advice),
        "print": False,
        "embedded": False,
    }


def _contrasts(record: Record) -> dict[str, list[Contrast]]:
    """For each case label, its cell types from the strongest evidence down."""
    found = [contrast for group in record.groups for contrast in group.contrasts]
    found.sort(key=lambda contrast: (not contrast.retained, -contrast.excess))
    return {
        label.label: sorted((one for one in found if one.label == label.label), key=lambda one: one != label.best)
        for label in record.case.labels
    }


def _sizes(tables: Tables) -> dict[str, int]:
    k = tables.neighborhoods["k"].dropna() if len(tables.neighborhoods) else ()
    return {"kept": len(k), "smallest": int(min(k, default=0)), "largest": int(max(k, default=0))}


def _crowded(record: Record, steps: list[str]) -> bool:
    """Whether page one must leave the checks' messages to page two, to keep the sign-off on it."""
    passages = [record.summary, record.title or "", record.name, *steps, *record.provenance.overrides]
    passages += [check.waiver or "" for check in record.checks]
    # A message is set in a column half the width of the page, and the last line of any passage is part empty.
    length = sum(text_width(passage, 1) + 30 for passage in passages if passage)
    length += sum(2 * text_width(check.message, 1) + _EXTRA_CHECK for check in record.checks)
    return length > _FIRST_PAGE
