"""What the templates of the HTML and PDF reports are given. It is plain data, for the sandbox's sake."""

from typing import Any

from mapqc_gate.models.checks import Status
from mapqc_gate.models.result import Branding, Contrast, Record
from mapqc_gate.report import text
from mapqc_gate.report.figures import heat
from mapqc_gate.report.figures.catalog import FIGURES
from mapqc_gate.report.figures.neighborhoods import kept_sizes
from mapqc_gate.tables import Tables


def context(record: Record, tables: Tables, branding: Branding) -> dict[str, Any]:
    causes = {finding.fix: f"{finding.message} " for finding in reversed(record.findings)}
    steps = [causes.get(fix, "") + fix for fix in text.next_steps(record)]  # a finding's fix leans on its message
    advice = [check.fix for check in record.checks if check.status is Status.ADVISORY and check.fix]
    return {
        "record": record,
        "branding": branding,
        "figures": {name: panels(record, tables) for name, panels in FIGURES.items()},
        "steps": steps + advice,
        "waived": text.waived(record),
        "findings": text.by_severity(record.findings),
        "samples": heat.in_order(record.samples),
        "case_excess": text.case_excess(record),
        "donors": any(sample.donor for sample in record.samples),
        "contrasts": _contrasts(record),
        "neighborhoods": {"drawn": len(tables.neighborhoods), **_sizes(tables)},
        "crowded": False,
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
    k = kept_sizes(tables.neighborhoods).tolist()
    return {"kept": len(k), "smallest": min(k, default=0), "largest": max(k, default=0)}
