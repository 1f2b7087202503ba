"""What figures are made of: panels, axes, colours, fitted labels and raster images. Lengths are CSS pixels."""

import math
import unicodedata
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from io import BytesIO
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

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
_PIXEL_DENSITY = 2
"""Image pixels to a CSS pixel."""
_SHAPES = {"distant": "triangle", "case": "triangle", "stranded": "cross", "unscored": "ring"}
_BACKGROUND = ("reference", "unscored")
"""The kinds of mark that lie under all others, lowest first."""

T = TypeVar("T")


@dataclass(frozen=True)
class Panel:
    """One SVG image, small enough for a printed page."""

    template: str
    title: str
    width: int
    height: int
    data: dict[str, Any]
    """What `templates/figures/<template>.svg` sees as `d`."""
    narrow: Sequence["Panel"] = ()
    """On a wide figure's first panel: the whole figure again, laid out for a phone."""


def at_both_widths(draw: Callable[[int], list[Panel]]) -> list[Panel]:
    """A wide figure that carries its narrow form, since shrinking it to a phone would make its text unreadable."""
    panels = draw(WIDE)
    return [replace(panels[0], narrow=draw(HALF)), *panels[1:]] if panels else []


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
        low, high, here = self.low, self.high, min(max(value, self.low), self.high)
        if self.compressed:
            low, high, here = math.asinh(low / 2), math.asinh(high / 2), math.asinh(here / 2)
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


def commonest_first(labels: "pd.Series[Any]") -> dict[str, int]:
    counts = [(str(label), int(count)) for label, count in labels.value_counts().items() if count]
    return dict(sorted(counts, key=lambda item: (-item[1], item[0])))


def text_width(text: str, size: float) -> float:
    """A generous guess, since the reader's fonts are not known."""
    return size * math.fsum(map(_ems, text))  # `sum` rounds differently from Python 3.12 on


def fit(label: object, room: float, size: float = 12) -> str:
    """The label, shortened to fit. It is cut in the middle, since names often differ only at one end."""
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


@cache
def _ems(letter: str) -> float:
    if letter in "MWmw@%" or unicodedata.east_asian_width(letter) in "WF":
        return 1
    if letter in " .,:;'|!()[]/-fijlrt":
        return 0.34
    if letter.isupper():
        return 0.74
    return 0.57 if letter.isascii() else 0.66


def png(pixels: NDArray[np.integer], palette: Sequence[str]) -> str:
    """A `data:` address for an image whose pixels are indices into the palette."""
    image = Image.fromarray(pixels.astype(np.uint8))
    image.putpalette(bytes.fromhex("".join(colour.removeprefix("#") for colour in palette)))
    buffer = BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"


def scatter(
    x: NDArray[np.floating],
    y: NDArray[np.floating],
    kind: NDArray[np.intp],
    kinds: Sequence[str],
    width: int,
    height: int,
    *,
    marks: int,
) -> str:
    """Thousands of marks as one PNG, which keeps pages light and PDFs quick.

    `kind` is each mark's place in `kinds`: keys of `COLOURS`, with their own shapes, or colours. Marks overlap in
    shuffled order, so that no kind looks commoner than it is. Their size follows `marks`, the whole figure's number.
    """
    names = sorted({kinds[place] for place in np.flatnonzero(np.bincount(kind)).tolist()})
    palette = ["#ffffff", *(COLOURS.get(name, name) for name in names)]
    columns, rows = width * _PIXEL_DENSITY, height * _PIXEL_DENSITY
    column, row = (np.rint(values * _PIXEL_DENSITY).astype(np.intp) for values in (x, y))
    shuffled_layers = np.random.default_rng(0).permutation(len(x)) + len(_BACKGROUND)
    radius = 3 if marks > 4000 else 4
    # A pixel holds the layer above a byte for the colour, so its maximum gives the colour of the mark on top.
    canvas = np.zeros(rows * columns, np.int32)
    for colour, name in enumerate(names, start=1):
        chosen = np.flatnonzero(np.equal(kinds, name)[kind])
        down, across = _mark_pixels(_SHAPES.get(name, "dot"), radius)
        pixel_rows = (row[chosen, None] + down).clip(0, rows - 1)
        pixel_columns = (column[chosen, None] + across).clip(0, columns - 1)
        layer = np.full(len(chosen), _BACKGROUND.index(name)) if name in _BACKGROUND else shuffled_layers[chosen]
        pixels = (pixel_rows * columns + pixel_columns).ravel()
        np.maximum.at(canvas, pixels, np.repeat((layer << 8 | colour).astype(np.int32), len(down)))
    return png(canvas.reshape(rows, columns) & 0xFF, palette)


def _mark_pixels(shape: str, radius: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The pixels that a mark covers, as offsets from its center."""
    down, across = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    distance = np.hypot(down, across)
    inked = {
        "dot": distance < radius - 0.25,
        "ring": (distance < radius) & (distance > radius - 1.5),
        "triangle": 2 * abs(across) <= down + radius,
        "cross": abs(abs(across) - abs(down) - 0.5) < 1,
    }[shape]
    return down[inked], across[inked]
