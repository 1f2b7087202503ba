"""The figure of batch removed against biology kept: a point a mapping, with its name beside the plot."""

from collections.abc import Sequence
from dataclasses import dataclass

from mapqc_gate.models.checks import Verdict
from mapqc_gate.report import layout
from mapqc_gate.report.layout import Axis, Panel

MOST_POINTS = 16
"""More names would not fit beside the plot."""
MARKS = {
    Verdict.PASS: ("#009e73", "o"),
    Verdict.INCONCLUSIVE: ("#e69f00", "s"),
    Verdict.UNDER_INTEGRATED: ("#d55e00", "<"),
    Verdict.OVER_INTEGRATED: ("#8e4b9e", "v"),
}
"""Each verdict's colour and, in matplotlib's notation, its shape, which points towards what is lacking."""


@dataclass(frozen=True)
class Point:
    name: str
    verdict: Verdict
    batch_removed: float
    biology_kept: float
    batch_limit: float
    """The least `batch_removed` that passes."""


def shared_limit(points: Sequence[Point]) -> float | None:
    limits = {point.batch_limit for point in points}
    return limits.pop() if len(limits) == 1 else None


def axes(points: Sequence[Point], x: tuple[float, float], y: tuple[float, float]) -> tuple[Axis, Axis]:
    """Each runs from a round share below every point and limit up to 1, between the given positions."""
    removed = [share for point in points for share in (point.batch_removed, point.batch_limit)]
    return _up_to_one(removed, *x), _up_to_one([point.biology_kept for point in points], *y)


def name_heights(points: Sequence[Point], axis: Axis, line: float) -> list[tuple[Point, float]]:
    """Where each name goes: level with its point, or as near as leaves a `line` between names. Highest first."""
    ordered = sorted(points, key=lambda point: (-point.biology_kept, -point.batch_removed))
    span, heights = abs(axis.end - axis.start), list[float]()
    for number, point in enumerate(ordered):
        level = abs(axis.end - axis.at(point.biology_kept))
        lowest = span - line * (len(ordered) - 1 - number)
        heights.append(min(max(level, heights[-1] + line if heights else 0), lowest))
    down = 1 if axis.start > axis.end else -1
    return [(point, axis.end + down * height) for point, height in zip(ordered, heights, strict=True)]


def panels(points: Sequence[Point]) -> list[Panel]:
    def draw(width: int) -> list[Panel]:
        name_room = min(0.33 * width, max(layout.text_width(point.name, 12) for point in points))
        x, y = axes(points, (58, width - name_room - 34), (280, 24))
        data = {
            "x": x,
            "y": y,
            "limit": shared_limit(points),
            "names": name_heights(points, y, 16),
            "name_room": name_room,
            "marks": {verdict: mark for verdict, mark in MARKS.items() if any(p.verdict is verdict for p in points)},
        }
        return [Panel("trade-off", "Batch removed against biology kept", width, 372, data)]

    return layout.at_both_widths(draw) if len(points) > 1 else []


def _up_to_one(shares: Sequence[float], start: float, end: float) -> Axis:
    """It spans at least a fifth, so that differences too small to matter look small."""
    lost = layout.linear_axis([0.2, *(1 - share for share in shares)], start, end, 5)
    return Axis(1 - lost.high, 1, start, end, tuple(round(1 - tick, 9) for tick in reversed(lost.ticks)))
