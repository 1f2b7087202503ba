"""The report's figures, one at a time. Each shows itself in a notebook and can be saved."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from mapqc_gate.io.writing import is_our_pdf, is_sealed, require_replaceable, seal, write_atomically
from mapqc_gate.report import text
from mapqc_gate.report.drawing import environment, render_pdf
from mapqc_gate.report.figures import FIGURES
from mapqc_gate.report.layout import WIDE, Panel

if TYPE_CHECKING:
    from mapqc_gate.result import Result

__all__ = ["Figure", "cell_types", "coverage", "embedding", "limits", "neighborhoods", "samples", "z_scores"]
_GAP = 16


@dataclass(frozen=True)
class Figure:
    svg: str = field(repr=False)
    width: int
    height: int
    _page: str = field(repr=False)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write an `.svg` file, or a `.pdf` file, which needs Pango.

        Raises `FileExistsError` for a file that is not our own, unedited output, unless `overwrite` is set.
        """
        ending = Path(path).suffix.lower()
        if ending not in (".svg", ".pdf"):
            raise ValueError(f"A figure is saved as .svg or .pdf, and '{Path(path).name}' is neither.")
        require_replaceable(Path(path), is_sealed if ending == ".svg" else is_our_pdf, overwrite=overwrite)
        content = self.svg.encode() if ending == ".svg" else render_pdf(self._page)
        with write_atomically(path) as temporary:
            temporary.write_bytes(content)

    def _repr_svg_(self) -> str:
        return self.svg


def limits(result: Result) -> Figure:
    """The control test and the case test against their limits, with intervals."""
    return _figure("limits", result)


def cell_types(result: Result) -> Figure:
    """MapQC scores in each cell type, controls beside cases."""
    return _figure("cell_types", result)


def samples(result: Result) -> Figure:
    """A heat map of each sample's distant share in each cell type."""
    return _figure("samples", result)


def embedding(result: Result) -> Figure:
    """Query cells over the reference, marked as close, distant, stranded or unscored."""
    return _figure("embedding", result)


def coverage(result: Result) -> Figure:
    """How many cells have a score, and why the others have none."""
    return _figure("coverage", result)


def neighborhoods(result: Result) -> Figure:
    """Why neighborhoods were dropped, and the sizes of those that were kept."""
    return _figure("neighborhoods", result)


def z_scores(result: Result) -> Figure:
    """Each query sample's z-score in each neighborhood."""
    return _figure("z_scores", result)


def _figure(name: str, result: Result) -> Figure:
    panels = FIGURES[name](result.record, result.tables)
    if not panels:
        raise ValueError(f"This result has nothing to show in plot.{name}. {text.plain(result.summary)}")
    placed = _arrange(panels)
    width = max(x + panel.width for x, _, panel in placed) + _GAP
    height = max(y + panel.height for _, y, panel in placed) + _GAP
    template = environment(result.branding.templates).get_template("figures/file.svg")
    svg, page = (
        template.render(placed=placed, width=width, height=height, print=printed).strip() for printed in (False, True)
    )
    return Figure(seal(svg), width, height, page)


def _arrange(panels: Sequence[Panel]) -> list[tuple[int, int, Panel]]:
    """In rows, as on the page."""
    placed = []
    x = y = bottom = _GAP
    for panel in panels:
        if x + panel.width > WIDE + _GAP:
            x, y = _GAP, bottom + _GAP
        placed.append((x, y, panel))
        x, bottom = x + panel.width + _GAP, max(bottom, y + panel.height)
    return placed
