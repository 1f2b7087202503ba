"""The control and case figures against their limits."""

from typing import Any

from mapqc_gate.models.result import Record
from mapqc_gate.report.figures.layout import HALF, Panel, chunks, linear_axis
from mapqc_gate.report.text import case_excess

_ROW, _MARGINS, _MOST_ROWS = 46, 68, 14


def control(record: Record) -> list[Panel]:
    test = record.control
    if test.distant_share is None:
        return []
    samples = [sample for sample in record.samples if sample.control and sample.distant_share is not None]
    rows = [_row("All controls", test.distant_share, test.interval, [sample.distant_share for sample in samples])]
    datasets = [dataset for dataset in record.datasets if dataset.control_share is not None]
    for dataset in datasets if len(datasets) > 1 else ():
        shares = [sample.distant_share for sample in samples if sample.dataset == dataset.name]
        rows.append(_row(dataset.name, dataset.control_share, dataset.interval, shares))
    return _panels("Control test", "Distant share of control cells", "control", rows, test.limit)


def case(record: Record) -> list[Panel]:
    rows = [
        _row(f"{label.label}, in {label.best.group}", label.best.excess, label.best.interval, [])
        for label in record.case.labels
        if label.best and case_excess(record)
    ]
    return _panels("Case test", "Excess of cases over controls", "case", rows, record.case.limit)


def _row(label: str, value: float | None, interval: tuple[float, float] | None, dots: list[Any]) -> dict[str, Any]:
    return {"label": label, "value": value, "interval": interval or (value, value), "dots": dots}


def _panels(title: str, measure: str, kind: str, rows: list[dict[str, Any]], limit: float) -> list[Panel]:
    values = [value for row in rows for value in (row["value"], *row["interval"], *row["dots"])]
    shared = {"axis": linear_axis([min(2 * limit, 1), *values], 18, HALF - 18), "limit": limit, "step": _ROW}
    shared |= {"measure": measure, "kind": kind}
    return [
        Panel("limits", title, HALF, _MARGINS + _ROW * len(part), {"rows": part, **shared})
        for part in chunks(rows, _MOST_ROWS)
    ]
