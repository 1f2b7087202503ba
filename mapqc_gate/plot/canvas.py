"""What every plot needs: a figure to draw on, safe labels, and the cells' columns."""

from __future__ import annotations

import hashlib
import textwrap
from collections.abc import Mapping
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import matplotlib.figure
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from PIL import Image, PngImagePlugin

from mapqc_gate.io.writing import is_our_pdf, is_sealed, require_replaceable, seal, write_atomically
from mapqc_gate.models.findings import all_quoted, quoted, suggestion
from mapqc_gate.report import layout, text
from mapqc_gate.results import annotating
from mapqc_gate.results.result import Result
from mapqc_gate.results.scores import Scores

if TYPE_CHECKING:
    from anndata import AnnData

Scored: TypeAlias = Result | Scores
_CREATOR = "mapqc-gate"
_DPI = 200
_LONGEST_LABEL = 28
"""In ems."""
_MOST_KEYS = 24
_LABELS = ("sample", "dataset", "donor", "condition", "cell_type")
"""Columns of the cell table that give way to their namesakes in `obs`, which the run may not have used."""


class Figure(matplotlib.figure.Figure):
    """A matplotlib figure with a `save` that, unlike `savefig`, replaces no file of the user's."""

    @property
    def svg(self) -> str:
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": _CREATOR}):
            return seal(self._rendered("svg", Date=None).decode())

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a `.png`, `.svg` or `.pdf` file.

        Raises `FileExistsError` for a file that is not our own, unedited output, unless `overwrite` is set.
        """
        formats = {
            ".png": (self._png, _is_our_png),
            ".svg": (lambda: self.svg.encode(), is_sealed),
            ".pdf": (lambda: self._rendered("pdf", Creator=_CREATOR, CreationDate=None), _is_our_pdf),
        }
        if (ending := Path(path).suffix.lower()) not in formats:
            raise ValueError(f"A figure is saved as .png, .svg or .pdf, and '{Path(path).name}' is none of them.")
        render, proof = formats[ending]
        require_replaceable(Path(path), proof, overwrite=overwrite)
        with write_atomically(path) as temporary:
            temporary.write_bytes(render())

    def _rendered(self, kind: str, dpi: float = _DPI, **metadata: str | None) -> bytes:
        self.savefig(file := BytesIO(), format=kind, dpi=dpi, metadata=metadata)
        return file.getvalue()

    def _png(self) -> bytes:
        image, note = Image.open(BytesIO(self._rendered("png"))), PngImagePlugin.PngInfo()
        note.add_text(_CREATOR, _checksum(image))
        image.save(file := BytesIO(), "png", pnginfo=note, dpi=(_DPI, _DPI))
        return file.getvalue()

    def _repr_mimebundle_(self, **_: object) -> dict[str, bytes]:
        pyplot.close(self)  # or a notebook would show it again at the end of the cell
        return {"image/png": self._rendered("png", self.dpi)}


def _checksum(image: Image.Image) -> str:
    return hashlib.sha256(image.tobytes()).hexdigest()


def _is_our_png(path: Path) -> bool:
    with Image.open(path) as image:
        return _CREATOR in image.info and image.info[_CREATOR] == _checksum(image)


def _is_our_pdf(path: Path) -> bool:
    """By the same signs as for a report, which is also what version 0.1.0 wrote a figure as."""
    content = path.read_bytes()
    whole = content.count(b"%%EOF") == 1 and content.rstrip().endswith(b"%%EOF")
    return (whole and b"/Creator (mapqc-gate)" in content and b"/Producer (Matplotlib" in content) or is_our_pdf(path)


def axes_for(ax: Axes | None, width: float, height: float) -> Axes:
    """The caller's, or those of a new figure of this size in inches."""
    if ax is None:
        size = min(width, 40), min(height, 40)  # however many labels there are, it must fit in memory
        ax = pyplot.figure(FigureClass=Figure, figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(False)  # scanpy's style turns it on
    return ax


def figure_of(ax: Axes) -> matplotlib.figure.Figure:
    return cast("matplotlib.figure.Figure", ax.get_figure(root=True))


def label(words: object) -> str:
    """A user's text, which matplotlib would read as a formula between two dollar signs."""
    return layout.fit(words, _LONGEST_LABEL, 1).replace("$", r"\$")


def legend(ax: Axes, colours: Mapping[str, Any], title: str | None = None) -> None:
    """Beside the plot. Of many entries, the first."""
    shown = list(colours.items())[:_MOST_KEYS]
    handles = [Line2D([], [], linestyle="", marker="o", color=colour) for _, colour in shown]
    names = [textwrap.fill(label(name), 30, break_long_words=False) for name, _ in shown]
    if rest := len(colours) - len(shown):
        handles.append(Line2D([], [], linestyle=""))
        names.append(f"and {rest:,} more")
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "alignment": "left"}
    ax.legend(handles, names, title=title and label(title), frameon=False, fontsize=8, title_fontsize=9, **place)


def require(shown: bool, scored: Scored, name: str) -> None:
    if not shown:
        summary = scored.summary if isinstance(scored, Result) else scored.record.summary
        raise ValueError(f"This result has nothing to show in plot.{name}. {text.plain(summary)}")


def cells_with(scored: Scored, adata: AnnData | None, column: str) -> pd.DataFrame:
    """The cell table, or with `adata` a row for each of its cells. `value` holds the wanted column."""
    cells, obs = scored.cells, pd.DataFrame() if adata is None else adata.obs
    known = [*(name for name in cells.columns if name not in _LABELS or cells[name].notna().any()), *map(str, obs)]
    if column not in known:
        fix = "For a column of obs, pass `adata`." if adata is None else f"The columns are: {all_quoted(known, 40)}."
        raise ValueError(f"There is no column {quoted(column)}. {suggestion(column, known)}{fix}")
    table = cells.reset_index(drop=True) if adata is None else annotating.aligned(adata, cells, scored.provenance.query)
    from_obs = column in obs and (column in _LABELS or column not in cells)
    return table.assign(value=(obs if from_obs else table)[column].array)
