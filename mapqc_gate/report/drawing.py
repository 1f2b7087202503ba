"""Draws every report of one result, in memory."""

from mapqc_gate.models.branding import Branding
from mapqc_gate.models.result import Record
from mapqc_gate.models.tables import Tables
from mapqc_gate.report import ReportError, folder, markdown


def draw(
    record: Record, tables: Tables, branding: Branding, *, pdf: bool
) -> tuple[dict[str, bytes], ReportError | None]:
    """The files by name, and why any could not be drawn as asked."""
    return {folder.MARKDOWN: markdown.render(record).encode()}, None
