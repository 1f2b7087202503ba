"""Thousands of marks as one small PNG, which keeps pages light and PDFs quick."""

from base64 import b64encode
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mapqc_gate.report.figures.layout import COLOURS

_DENSITY = 2
"""Image pixels to a CSS pixel."""
_SHAPES = {"distant": "triangle", "case": "triangle", "stranded": "cross", "unscored": "ring"}
_BACKGROUND = ("reference", "unscored")


def png(pixels: NDArray[Any], palette: Sequence[str]) -> str:
    """A data address for an image whose pixels are places in the palette."""
    image = Image.fromarray(pixels.astype(np.uint8))
    image.putpalette(bytes.fromhex("".join(colour[1:] for colour in palette)))
    image.save(buffer := BytesIO(), "PNG", compress_level=3)
    return f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"


def scatter(x: NDArray[Any], y: NDArray[Any], kinds: NDArray[Any], width: int, height: int, *, marks: int) -> str:
    """Each kind has its colour and its shape. Marks overlap in shuffled order, so that no kind looks commoner.

    Their size follows `marks`, the number in the whole figure.
    """
    names = list(COLOURS)
    columns, rows = width * _DENSITY, height * _DENSITY
    x, y = (np.rint(values * _DENSITY).astype(np.intp) for values in (x, y))
    depth = np.random.default_rng(0).permutation(len(x)) + len(_BACKGROUND)
    radius = 3 if marks > 4000 else 4
    canvas = np.zeros(rows * columns, np.int64)
    for colour, kind in enumerate(names, start=1):
        chosen = np.flatnonzero(kinds == kind)
        down, across = _stamp(_SHAPES.get(kind, "dot"), radius)
        at = (y[chosen, None] + down).clip(0, rows - 1) * columns + (x[chosen, None] + across).clip(0, columns - 1)
        layer = np.full(len(chosen), _BACKGROUND.index(kind)) if kind in _BACKGROUND else depth[chosen]
        np.maximum.at(canvas, at.ravel(), np.repeat(layer << 8 | colour, len(down)))
    return png(canvas.reshape(rows, columns) & 255, ["#ffffff", *COLOURS.values()])


def _stamp(shape: str, radius: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    down, across = np.mgrid[-radius : radius + 1, -radius : radius + 1]
    distance = np.hypot(down, across)
    inked = {
        "dot": distance < radius - 0.25,
        "ring": (distance < radius) & (distance > radius - 1.5),
        "triangle": 2 * abs(across) <= down + radius,
        "cross": abs(abs(across) - abs(down) - 0.5) < 1,
    }[shape]
    return down[inked], across[inked]
