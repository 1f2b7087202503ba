"""Draws every report in memory, so that nothing on disk changes until all is ready."""

from collections.abc import Mapping
from html import escape
from typing import Any

from jinja2 import TemplateSyntaxError

from mapqc_gate.io.ownership import GENERATOR, seal
from mapqc_gate.models.result import Branding, Record
from mapqc_gate.report import ReportError, folder, markdown, multiqc, page, text
from mapqc_gate.report import pdf as printer
from mapqc_gate.report.templating import environment
from mapqc_gate.tables import Tables


class Drawing:
    """Files by name, and what kept any from being drawn as asked."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self._problems: list[str] = []

    def add_result(self, record: Record, tables: Tables, branding: Branding, *, pdf: bool) -> None:
        context = page.context(record, tables, branding)
        self.files[folder.MULTIQC] = multiqc.render(record).encode()
        self.files[folder.MARKDOWN] = seal(markdown.render(record)).encode()
        self.files[folder.HTML] = self.html("report.html", context).encode()
        if pdf:
            context |= {"print": True}
            try:
                self.files[folder.PDF] = printer.render(
                    self.html("report.html", context), lambda: self.html("report.html", context | {"crowded": True})
                )
            except ReportError as error:
                self._problems.append(f"{error} The other files were written; `mapqc-gate report --pdf` adds the PDF.")

    def html(self, template: str, context: Mapping[str, Any]) -> str:
        """A consortium's faulty template costs its look, and not the report."""
        if overrides := context["branding"].templates:
            try:
                html = environment(overrides).get_template(template).render(context)
                return html if GENERATOR in html else f"{html}\n{GENERATOR}"  # it shows the page to be ours
            except Exception as error:  # a template can raise anything
                cause = text.plain(f"{type(error).__name__}: {error}", 300)
                if isinstance(error, TemplateSyntaxError):
                    cause = text.plain(f"{error.name}, line {error.lineno}: {error.message}", 300)
                self._problems.append(f"The consortium's templates failed ({cause}), so the built-in ones were used.")
        return environment().get_template(template).render(context)

    def raise_problems(self) -> None:
        if self._problems:
            raise ReportError(" ".join(dict.fromkeys(self._problems)))


def notebook(record: Record, tables: Tables, branding: Branding) -> str:
    """The report in a frame, which keeps its styles and the notebook's apart."""
    html = Drawing().html("report.html", page.context(record, tables, branding) | {"embedded": True})
    style = "width:100%;height:680px;border:1px solid #d5dae1;resize:vertical"
    return (
        f'<iframe title="mapqc-gate report" sandbox="allow-scripts" style="{style}" srcdoc="{escape(html)}"></iframe>'
    )
