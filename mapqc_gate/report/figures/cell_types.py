"""MapQC scores in each cell type, controls beside cases."""

import numpy as np
import pandas as pd

from mapqc_gate.models.result import Record
from mapqc_gate.report.figures.layout import WIDE, Panel, chunks, score_axis, text_width

_ROW, _MARGINS, _MOST_ROWS = 24, 74, 40
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


def scores(record: Record, cells: pd.DataFrame) -> list[Panel]:
    if cells.empty or not record.groups:
        return []
    scored = cells.loc[np.isfinite(cells["mapqc_score"].to_numpy()), ["cell_type", "control", "mapqc_score"]]
    boxes = {
        key: np.quantile(values.to_numpy(), _QUANTILES).tolist()
        for key, values in scored.reset_index(drop=True).groupby(["cell_type", "control"], observed=True)["mapqc_score"]
    }
    if not boxes:
        return []
    rows = [
        {"group": group, "control": boxes.get((group.name, True)), "case": boxes.get((group.name, False))}
        for group in record.groups
    ]
    left = min(250, max(text_width(group.name, 12) for group in record.groups)) + 16
    low, high = min(box[0] for box in boxes.values()), max(box[-1] for box in boxes.values())
    shared = {"axis": score_axis(low, high, left, WIDE - 116), "step": _ROW, "cases": bool(record.case.labels)}
    return [
        Panel("cell-types", "MapQC scores by cell type", WIDE, _MARGINS + _ROW * len(part), {"rows": part, **shared})
        for part in chunks(rows, _MOST_ROWS)
    ]
