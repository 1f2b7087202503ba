"""Heat maps of distant shares, with a column for each cell type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mapqc_gate.models.result import Record, Sample
from mapqc_gate.report.figures.layout import SLANT, WIDE, Panel, chunks, text_width
from mapqc_gate.report.figures.raster import png

# Darker at every step, so the order holds without colour.
_RAMP = ("#fdf3d8", "#fbe3a8", "#f9cb7c", "#f5ae58", "#ee8d3e", "#df6a2f", "#c44a2b", "#a1312c", "#7a1f2b", "#501326")
_DARK = 5
"""The step at which shares reach a half. Where numbers do not fit, a dot marks it and those after it."""
_TALLEST, _MOST_COLUMNS = 1010, 40
"""What a printed page holds under a heading."""
_FEW_COLUMNS = 16
_MOST_NUMBERS, _NUMBER_WIDTH = 600, 20


@dataclass(frozen=True)
class Row:
    label: str
    note: str
    kind: str
    overall: float | None
    shares: Mapping[str, float | None]


def in_order(samples: Sequence[Sample]) -> list[Sample]:
    """Controls, then each case label, with a donor's samples together."""
    return sorted(
        samples, key=lambda sample: (not sample.control, sample.condition, sample.dataset, sample.donor or "")
    )


def samples(record: Record) -> list[Panel]:
    rows = [
        Row(
            sample.name,
            sample.condition,
            "control" if sample.control else "case",
            sample.distant_share,
            sample.by_group,
        )
        for sample in in_order(record.samples)
    ]
    return panels("Distant share of each sample in each cell type", rows, [group.name for group in record.groups])


def panels(title: str, rows: Sequence[Row], groups: Sequence[str]) -> list[Panel]:
    groups = [group for group in groups if any(row.shares.get(group) is not None for row in rows)]
    if not groups:
        return []
    most_name, most_note, most_heading = (190, 90, 190) if len(groups) <= _FEW_COLUMNS else (130, 56, 140)
    names = min(most_name, max(text_width(row.label, 11) for row in rows))
    notes = min(most_note, max(text_width(row.note, 10) for row in rows))
    left = round(names + notes + 32)
    headroom = min(most_heading, max(text_width(group, 11) for group in [*groups, "All cells"]))
    room = WIDE - left - headroom / 2
    runs = chunks(groups, min(_MOST_COLUMNS, int(room // 12) - 1))
    across = int(min(56, room // (max(map(len, runs)) + 1)))
    numbered = across >= _NUMBER_WIDTH and len(rows) * len(groups) <= _MOST_NUMBERS
    down = 20 if numbered and len(rows) <= 32 else 13
    top = round(headroom * SLANT) + 16
    shared = {"left": left, "top": top, "across": across, "down": down, "ramp": _RAMP, "dark": _DARK}
    shared |= {"name_room": names, "note_room": notes, "headroom": headroom}
    made = []
    for part in chunks(rows, (_TALLEST - top) // down):
        for run in runs:
            shares = [[row.overall, *map(row.shares.get, run)] for row in part]
            image = None if numbered else _image(shares, across, down)
            data = {"rows": part, "columns": ["All cells", *run], "shares": shares, "image": image, **shared}
            made.append(Panel("heat", title, WIDE, top + down * len(part) + 52, data))
    return made


def _image(shares: list[list[float | None]], across: int, down: int) -> str:
    steps = np.minimum(np.array(shares, float) * len(_RAMP), len(_RAMP) - 1)
    colours = np.nan_to_num(steps + 1).astype(np.uint8)
    tile = np.ones((down, across), np.uint8)
    tile[-1] = tile[:, -1] = 0
    dotted = tile.copy()
    dotted[down // 2 - 1 : down // 2 + 1, across // 2 - 1 : across // 2 + 1] = 0
    dark = colours > _DARK
    return png(np.kron(colours * ~dark, tile) + np.kron(colours * dark, dotted), ["#ffffff", *_RAMP])
