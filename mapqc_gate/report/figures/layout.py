"""Panels, axes, colours and the room that a label takes. Lengths are CSS pixels."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from mapqc_gate.report.text import visible

WIDE, HALF = 780, 380
SLANT = 0.87
"""The height of a label set at 60 degrees, for each unit of its length."""
COLOURS = {
    # Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
    "control": "#0072b2",
    "case": "#e69f00",
    "close": "#56b4e9",
    "distant": "#d55e00",
    "stranded": "#1c2430",
    "unscored": "#9aa3af",
    "reference": "#dfe3e8",
    "ink": "#1c2430",
    "muted": "#586273",
    "grid": "#e4e8ed",
    "allowed": "#e3f3ec",
}

T = TypeVar("T")


@dataclass(frozen=True)
class Panel:
    """One SVG image, small enough for a printed page."""

    template: str
    title: str
    width: int
    height: int
    data: dict[str, Any]


@dataclass(frozen=True)
class Axis:
    """Turns values into positions. Those beyond its ends are drawn at the ends."""

    low: float
    high: float
    start: float
    end: float
    ticks: tuple[float, ...] = ()
    compressed: bool = False
    """Linear near 0 and logarithmic far from it, since z-scores run into the hundreds."""

    def at(self, value: float) -> float:
        ends = self.low, self.high, min(max(value, self.low), self.high)
        low, high, here = (math.asinh(end / 2) for end in ends) if self.compressed else ends
        return round(self.start + (here - low) / (high - low) * (self.end - self.start), 1)


def round_step(span: float, steps: int = 5) -> float:
    """1, 2 or 5 times a power of ten, of which at most `steps` cover the span."""
    power = 10.0 ** math.floor(math.log10(span / steps))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor * steps >= span)


def linear_axis(values: Sequence[float], start: float, end: float, steps: int = 5) -> Axis:
    """An axis with round ends that holds 0 and every value."""
    low, high = min(0, *values), max(0, *values)
    step = round_step(high - low or 1, steps)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    ticks = tuple(round(index * step, 9) for index in range(first, max(last, first + 1) + 1))
    return Axis(ticks[0], ticks[-1], start, end, ticks)


def score_axis(low: float, high: float, start: float, end: float) -> Axis:
    """An axis for z-scores and MapQC scores."""
    marks = (-100, -50, -20, -10, -5, -2, 0, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
    low = max((mark for mark in marks if mark <= min(low, -2)), default=marks[0])
    high = min((mark for mark in marks if mark >= max(high, 5)), default=marks[-1])
    return Axis(low, high, start, end, tuple(mark for mark in marks if low <= mark <= high), compressed=True)


def chunks(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """Equal runs of at most `most` items."""
    count = math.ceil(len(items) / most)
    return [items[len(items) * part // count : len(items) * (part + 1) // count] for part in range(count)]


def text_width(text: str, size: float) -> float:
    """A generous guess, since the reader's fonts are not known."""
    return size * sum(map(_ems, text))


def fit(label: object, room: float, size: float = 12) -> str:
    """The label, less as much of its middle as it must lose: names often differ only at one end."""
    text = visible(label)
    if text_width(text, size) <= room:
        return text
    half = (room - size) / 2
    return f"{_start(text, half, size)}\N{HORIZONTAL ELLIPSIS}{_start(text[::-1], half, size)[::-1]}"


def _start(text: str, room: float, size: float) -> str:
    for count, letter in enumerate(text):
        room -= size * _ems(letter)
        if room < 0:
            return text[:count]
    return text


def _ems(letter: str) -> float:
    if letter in "MWmw@%" or unicodedata.east_asian_width(letter) in "WF":
        return 1
    if letter in " .,:;'|!()[]/-fijlrt":
        return 0.34
    return 0.74 if letter.isupper() else 0.57 if letter.isascii() else 0.66
