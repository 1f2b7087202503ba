"""What each figure shows, as panels that the SVG templates in `templates/figures/` draw.

A figure has no panels where there is nothing to show.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.data.tables import Tables
from mapqc_gate.models.checks import GroupStatus
from mapqc_gate.models.result import Group, Interval, Record, Sample
from mapqc_gate.report import layout, text
from mapqc_gate.report.layout import HALF, SLANT, WIDE, Axis, Panel, chunks, text_width

MOST_TYPES, MOST_SAMPLES = 80, 200
"""In one figure, which nobody would read over more pages. The tables have them all."""


def of_result(record: Record, tables: Tables) -> dict[str, list[Panel]]:
    """Every figure but the map, by the name that templates know it by."""
    return {
        "limits": control_test(record) + case_test(record),
        "states": states(tables.cells),
        "cell_types": cell_type_scores(record, tables.cells),
        "samples": sample_heat_map(record),
        "coverage": coverage(tables.cells),
        "neighborhoods": neighborhood_outcomes(tables.neighborhoods) + neighborhood_sizes(tables.neighborhoods),
        "z_scores": z_scores(record, tables),
    }


def notable_types(record: Record) -> set[str]:
    """Those that a reader looks for on the map."""
    return {group.name for group in record.groups if group.status in (GroupStatus.CASE_SPECIFIC, GroupStatus.SET_ASIDE)}


def shown_types(groups: Sequence[Group]) -> list[Group]:
    """In their own order. Of too many, those that call for attention and then the largest."""
    urgency = {GroupStatus.SET_ASIDE: 3, GroupStatus.CASE_SPECIFIC: 2, GroupStatus.DOUBTFUL: 1}
    ranked = sorted(groups, key=lambda group: (-urgency.get(group.status, 0), -group.control_cells - group.case_cells))
    chosen = {group.name for group in ranked[:MOST_TYPES]}
    return [group for group in groups if group.name in chosen]


def shown_samples(samples: Sequence[Sample]) -> list[Sample]:
    """In the order of the table. Of too many, the most distant controls and as many of the most distant cases."""
    ranked = sorted(samples, key=lambda sample: 1 if sample.distant_share is None else -sample.distant_share)
    pairs = zip_longest((each for each in ranked if each.control), (each for each in ranked if not each.control))
    chosen = set([sample.name for pair in pairs for sample in pair if sample][:MOST_SAMPLES])
    return ordered_samples([sample for sample in samples if sample.name in chosen])


def types_with_shares(record: Record) -> list[str]:
    """The columns of the samples' heat map."""
    known = {name for sample in shown_samples(record.samples) for name in sample.by_group}
    return [group.name for group in shown_types([group for group in record.groups if group.name in known])]


# The two tests against their limits


@dataclass(frozen=True)
class _Estimate:
    label: str
    value: float
    interval: Interval
    dots: Sequence[float] = ()
    """The values of single donors."""


def control_test(record: Record) -> list[Panel]:
    """A row for all controls, one for each dataset if there are several, and one for the reference's own donors."""
    test = record.control
    if test.distant_share is None or test.interval is None:
        return []
    rows = [
        _Estimate("Control donors", test.distant_share, test.interval, [each.distant_share for each in test.donors])
    ]
    by_dataset = [
        _Estimate(dataset.name, dataset.control_share, dataset.interval)
        for dataset in record.datasets
        if dataset.control_share is not None and dataset.interval is not None
    ]
    if len(by_dataset) > 1:
        rows += by_dataset
    if (usual := test.reference_share) is not None:
        rows.append(_Estimate("Reference donors, left out in turn", usual, (usual, usual), test.reference_donors))
    return _limit_panels("Control test", "Distant share", "control", rows, test.limit)


def case_test(record: Record) -> list[Panel]:
    """A row for each case label, in the cell type with its strongest evidence."""
    if not text.best_contrast(record):
        return []
    rows = [
        _Estimate(f"{label.label}, in {label.best.group}", label.best.excess, label.best.interval)
        for label in record.case.labels
        if label.best
    ]
    measure = "Excess of cases over controls" if record.version == 1 else "Separation of cases from controls"
    return _limit_panels("Case test", measure, "case", rows, record.case.limit)


def _limit_panels(title: str, measure: str, kind: str, rows: Sequence[_Estimate], limit: float) -> list[Panel]:
    row_height, margins, most_rows = 46, 68, 14
    values = [value for row in rows for value in (row.value, *row.interval, *row.dots)]
    axis = layout.linear_axis([min(2 * limit, 1), *values], 18, HALF - 18)
    shared = {"axis": axis, "limit": limit, "step": row_height, "measure": measure, "kind": kind}
    return [
        Panel("limits", title, HALF, margins + row_height * len(part), {"rows": part, **shared})
        for part in chunks(rows, most_rows)
    ]


# Scores by cell type


def cell_type_scores(record: Record, cells: pd.DataFrame) -> list[Panel]:
    """Box plots of the MapQC score, controls beside cases."""
    margins, most_rows = 74, 40
    if cells.empty or not record.groups:
        return []
    groups = shown_types(record.groups)
    shown = np.isfinite(cells["mapqc_score"]) & cells["cell_type"].isin([group.name for group in groups])
    scored = cells.loc[shown.to_numpy(), ["cell_type", "control", "mapqc_score"]]
    grouped = scored.reset_index(drop=True).groupby(["cell_type", "control"], observed=True)["mapqc_score"]
    boxes = {key: np.quantile(scores.to_numpy(), (0.05, 0.25, 0.5, 0.75, 0.95)).tolist() for key, scores in grouped}
    if not boxes:
        return []
    rows = [
        {"group": group, "control": boxes.get((group.name, True)), "case": boxes.get((group.name, False))}
        for group in groups
    ]
    left = min(250, max(text_width(group.name, 12) for group in groups)) + 16
    low, high = min(box[0] for box in boxes.values()), max(box[-1] for box in boxes.values())

    def draw(width: int) -> list[Panel]:
        stacked = width < WIDE  # each name stands above its boxes
        step, ends = (42, (16, width - 16)) if stacked else (24, (left, width - 116))
        shared = {"axis": layout.score_axis(low, high, *ends), "step": step, "stacked": stacked}
        shared["cases"] = bool(record.case.labels)
        return [
            Panel(
                "cell-types", "MapQC scores by cell type", width, margins + step * len(part), {"rows": part, **shared}
            )
            for part in chunks(rows, most_rows)
        ]

    return layout.at_both_widths(draw)


# Heat maps of distant shares, with a column for each cell type

# Darker at every step, so the order holds without colour.
_RAMP = ("#fdf3d8", "#fbe3a8", "#f9cb7c", "#f5ae58", "#ee8d3e", "#df6a2f", "#c44a2b", "#a1312c", "#7a1f2b", "#501326")
_DARK_STEP = 5
"""The step at which shares reach a half. Where numbers do not fit, a dot marks it and those after it."""
_PAGE_HEIGHT = 1000
"""What a printed page holds under a heading."""


@dataclass(frozen=True)
class HeatRow:
    label: str
    note: str
    kind: str
    """`control` or `case`."""
    overall: float | None
    shares: Mapping[str, float | None]


def ordered_samples(samples: Sequence[Sample]) -> list[Sample]:
    """Controls, then each case label, with a donor's samples together."""
    return sorted(
        samples, key=lambda sample: (not sample.control, sample.condition, sample.dataset, sample.donor or "")
    )


def sample_heat_map(record: Record) -> list[Panel]:
    rows = [
        HeatRow(
            sample.name,
            sample.condition,
            "control" if sample.control else "case",
            sample.distant_share,
            sample.by_group,
        )
        for sample in shown_samples(record.samples)
    ]
    return heat_map("Distant share of each sample in each cell type", rows, types_with_shares(record))


def heat_map(title: str, rows: Sequence[HeatRow], groups: Sequence[str]) -> list[Panel]:
    """A large map is cut into panels that each fit a page, and shows colours without numbers."""
    groups = [group for group in groups if any(row.shares.get(group) is not None for row in rows)]
    return layout.at_both_widths(lambda width: _heat_panels(title, rows, groups, width)) if groups else []


def _heat_panels(title: str, rows: Sequence[HeatRow], groups: Sequence[str], width: int) -> list[Panel]:
    # Labels get less room where there are many columns, and least on a phone.
    most_name, most_note, most_heading = (190, 90, 190) if len(groups) <= 16 else (130, 56, 140)
    few, least_width = len(rows) * len(groups) <= 600, 12
    if width < WIDE:
        most_name, most_note, most_heading, least_width = 110, 0, 130, 20 if few else 12
    name_room = min(most_name, max(text_width(row.label, 11) for row in rows))
    note_room = min(most_note, max(text_width(row.note, 10) for row in rows))
    headroom = min(most_heading, max(text_width(group, 11) for group in [*groups, "All cells"]))
    left, top = round(name_room + note_room + 32), round(headroom * SLANT) + 16

    room = width - left - headroom / 2
    column_sets = chunks(groups, min(40, int(room // least_width) - 1))
    column_width = int(min(56, room // (max(map(len, column_sets)) + 1)))
    numbered = column_width >= 20 and few
    row_height = 20 if numbered and len(rows) <= 32 else 13
    shared = {
        "left": left,
        "top": top,
        "across": column_width,
        "down": row_height,
        "ramp": _RAMP,
        "dark": _DARK_STEP,
        "name_room": name_room,
        "note_room": note_room,
        "headroom": headroom,
    }
    panels = []
    for part in chunks(rows, (_PAGE_HEIGHT - top) // row_height):
        for columns in column_sets:
            shares = [[row.overall, *map(row.shares.get, columns)] for row in part]
            image = None if numbered else _heat_image(shares, column_width, row_height)
            data = {"rows": part, "columns": ["All cells", *columns], "shares": shares, "image": image, **shared}
            panels.append(Panel("heat", title, width, top + row_height * len(part) + 62, data))
    return panels


def _heat_image(shares: list[list[float | None]], width: int, height: int) -> str:
    """A box of `width` by `height` for each share. Colour 0 is white: a missing share, a gap or a dot."""
    steps = np.minimum(np.array(shares, float) * len(_RAMP), len(_RAMP) - 1)
    colours = np.nan_to_num(steps + 1).astype(np.uint8)
    box = np.ones((height, width), np.uint8)
    box[-1] = box[:, -1] = 0
    dotted_box = box.copy()
    dotted_box[height // 2 - 1 : height // 2 + 1, width // 2 - 1 : width // 2 + 1] = 0
    dark = colours > _DARK_STEP
    pixels = np.kron(np.where(dark, 0, colours), box) + np.kron(np.where(dark, colours, 0), dotted_box)
    return layout.png(pixels, ["#ffffff", *_RAMP])


# Diagnostics of the neighborhoods


def _sides(cells: pd.DataFrame) -> dict[str, NDArray[np.bool_]]:
    """Which cells are controls and which are cases; all are `query` where there are no conditions."""
    if "control" not in cells:
        return {} if cells.empty else {"query": np.ones(len(cells), bool)}
    control = cells["control"].to_numpy(bool)
    return {kind: side for kind, side in (("control", control), ("case", ~control)) if side.any()}


def states(cells: pd.DataFrame) -> list[Panel]:
    """How many cells have each state."""
    return [
        _bars(f"States of {kind} cells", layout.commonest_first(cells["state"][side]), "unscored")
        for kind, side in _sides(cells).items()
    ]


def coverage(cells: pd.DataFrame) -> list[Panel]:
    """How many cells have a score, and why the others have none."""
    panels = []
    for kind, side in _sides(cells).items():
        reasons = layout.commonest_first(cells["reason"][side & cells["mapqc_score"].isna().to_numpy()])
        counts = {"scored": int(side.sum()) - sum(reasons.values())}
        counts |= {f"no score: {reason}": count for reason, count in reasons.items()}
        panels.append(_bars(f"MapQC scores of {kind} cells", counts, "case" if kind == "case" else "control"))
    return panels


def neighborhood_outcomes(neighborhoods: pd.DataFrame) -> list[Panel]:
    if neighborhoods.empty:
        return []
    dropped = layout.commonest_first(neighborhoods["status"])
    kept = dropped.pop("pass", 0)
    return [_bars("Neighborhoods kept and dropped", {"kept": kept, **dropped}, "muted")]


def kept_sizes(neighborhoods: pd.DataFrame) -> NDArray[np.int64]:
    if neighborhoods.empty:
        return np.empty(0, np.int64)
    return np.asarray(neighborhoods["k"][neighborhoods["status"] == "pass"].dropna(), np.int64)


def neighborhood_sizes(neighborhoods: pd.DataFrame) -> list[Panel]:
    most_bins = 24
    sizes = kept_sizes(neighborhoods)
    if not sizes.size:
        return []
    step = layout.round_step(max(sizes.max(), most_bins), most_bins)
    counts = np.bincount((sizes // step).astype(int)).tolist()
    data = {
        "bins": [(place * step, (place + 1) * step, count) for place, count in enumerate(counts) if count],
        "x": layout.linear_axis([len(counts) * step], 50, HALF - 24, 4),
        "y": layout.linear_axis([max(3, *counts)], 130, 32, 3),
    }
    return [Panel("histogram", "Sizes of the kept neighborhoods", HALF, 170, data)]


def z_scores(record: Record, tables: Tables) -> list[Panel]:
    """A column for each neighborhood, grouped by the cell type of its center. Of very many, an even selection."""
    return layout.at_both_widths(lambda width: _z_score_panels(record, tables, width))


def _z_score_panels(record: Record, tables: Tables, panel_width: int) -> list[Panel]:
    left, top, width, height, most_scores = 50, 44, panel_width - 54, 230, 12_000
    if tables.z_scores.empty:
        return []
    scores = tables.z_scores[np.isfinite(tables.z_scores["z"].to_numpy())]
    if scores.empty:
        return []
    neighborhood = scores["neighborhood"].to_numpy()
    types = tables.neighborhoods["cell_type"].astype(object).fillna("").to_numpy(str)
    kept = np.unique(neighborhood)
    by_type = kept[np.argsort(types[kept], kind="stable")]
    shown = by_type[:: math.ceil(len(scores) / most_scores)]
    column = pd.Index(shown).get_indexer(neighborhood)
    scores, column = scores[column >= 0], column[column >= 0]

    z = scores["z"].to_numpy(float)
    low, high = np.quantile(z, [0.02, 0.998])
    y_axis = layout.score_axis(low, high, top + height - 4, top + 4)
    x_axis = Axis(0, len(shown), left, left + width)
    x = (column + 0.5) / len(shown) * width
    y = np.array([y_axis.at(value) for value in z.tolist()]) - top
    control = scores["sample"].isin([sample.name for sample in record.samples if sample.control]).to_numpy()
    names, starts, counts = (part.tolist() for part in np.unique(types[shown], return_index=True, return_counts=True))
    bands = [
        (name, x_axis.at(start), x_axis.at(start + count))
        for name, start, count in zip(names, starts, counts, strict=True)
    ]
    data = {
        "image": layout.scatter(x, y, control.astype(np.intp), ("case", "control"), width, height, marks=len(x)),
        "box": (left, top, width, height),
        "axis": y_axis,
        "bands": bands,
        "shown": len(shown),
        "kept": len(kept),
        "cases": not control.all(),
    }
    footroom = round(min(120, max(text_width(name, 10) for name in names)) * SLANT) + 32
    return [Panel("z-scores", "Samples' z-scores in each neighborhood", panel_width, top + height + footroom, data)]


def _bars(title: str, counts: Mapping[str, int], kind: str) -> Panel:
    row_height = 36
    data = {"counts": list(counts.items()), "total": sum(counts.values()), "kind": kind, "step": row_height}
    return Panel("bars", title, HALF, 30 + row_height * len(counts), data)
