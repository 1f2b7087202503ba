"""Draws the reports, as HTML from the templates and as PDF from that. It works in memory, and writes no file."""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from functools import cache
from html import escape
from io import StringIO
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import jinja2
import pandas as pd
from jinja2 import (
    ChoiceLoader,
    DictLoader,
    Environment,
    FileSystemBytecodeCache,
    FileSystemLoader,
    PrefixLoader,
    StrictUndefined,
    TemplateSyntaxError,
)
from jinja2.bccache import Bucket
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup
from pydantic import BaseModel

from mapqc_gate import __version__, resource
from mapqc_gate.data.tables import CUTOFF, Tables
from mapqc_gate.io.writing import GENERATOR, seal
from mapqc_gate.models.checks import Status
from mapqc_gate.models.findings import counted
from mapqc_gate.models.result import Branding, Contrast, Record
from mapqc_gate.report import ReportError, figures, layout, maps, markdown, methods, multiqc, ranking, storage, text


def _prose(message: str) -> Markup:
    """A message of ours, with its commands and keys set as code."""
    parts = text.CODE.split(text.visible(message))
    return Markup().join(
        Markup("<code>{}</code>").format(part) if place % 2 else part for place, part in enumerate(parts)
    )


_FILTERS = {
    "prose": _prose,
    "percent": text.percent,
    "count": text.count,
    "span": text.span,
    "fixed": lambda figure, digits=2: text.MISSING if figure is None else f"{figure:z.{digits}f}",
    "counted": counted,
    "design_table": text.design_table,
    "shorten": text.shorten,
    "value": text.value,
    "interval": text.interval,
    "measured": text.measured,
    "limit": text.limit,
    "fit": layout.fit,
    "text_width": layout.text_width,
}
_INSTALL_PANGO = (
    "`apt install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0` on Debian or Ubuntu, "
    "`brew install pango` on macOS, or `conda install -c conda-forge pango`"
)
_ANCHORS = {"start": ("left", "0"), "middle": ("center", "-50%"), "end": ("right", "-100%")}


class Drawing:
    """Files by name, and what kept any from being drawn as asked."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self._problems: list[str] = []

    def add_result(
        self, record: Record, tables: Tables, branding: Branding, *, pdf: bool, indexed: bool = False
    ) -> None:
        """`indexed` says that the folder above holds a run's index, to which the page then links."""
        context: dict[str, Any] = _report_context(record, tables, branding) | {"indexed": indexed}
        self.files[storage.MULTIQC] = multiqc.render(record).encode()
        self.files[storage.MARKDOWN] = seal(markdown.render(record)).encode()
        self.files[storage.HTML] = self.html("report.html", context).encode()
        if pdf:
            context |= {"print": True}
            for panels in context["figures"].values():
                panels[:] = [replace(panel, narrow=()) for panel in panels]
            try:
                self.files[storage.PDF] = render_pdf(
                    self.html("report.html", context), lambda: self.html("report.html", context | {"crowded": True})
                )
            except ReportError as error:
                self._problems.append(f"{error} The other files were written; `mapqc-gate report --pdf` adds the PDF.")

    def ranking_page(
        self, candidates: Sequence[ranking.Candidate], branding: Branding, unjudged: Sequence[str] = ()
    ) -> str:
        """The page that ranks results, which is a run's index and also what `compare` writes."""
        return self.html("compare.html", ranking.context(candidates, branding, unjudged))

    def html(self, template: str, context: Mapping[str, Any]) -> str:
        """If a consortium's template fails, the built-in ones draw the page and the problem is kept for later."""
        if overrides := context["branding"].templates:
            try:
                html = environment(overrides).get_template(template).render(context)
                return html if GENERATOR in html else f"{html}\n{GENERATOR}"  # marks the page as our output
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
    """The verdict, the next steps and the checks. The report lies folded below, in a frame that contains its styles."""
    context = _report_context(record, tables, branding) | {"embedded": True}
    report = Markup(escape(Drawing().html("report.html", context)))  # as `Markup`, it keeps its line breaks
    brief = {"report": report, "verdict": text.verdict(record), "notes": text.notes(record)}
    return environment().get_template("notebook.html").render(context | brief)


def _report_context(record: Record, tables: Tables, branding: Branding) -> dict[str, Any]:
    """What the templates of the HTML and PDF reports see. It is plain data, since they run in a sandbox."""
    # A finding's fix makes sense only after its message.
    causes = {finding.fix: f"{finding.message} " for finding in reversed(record.findings)}
    steps = [causes.get(fix, "") + fix for fix in text.next_steps(record)]
    advice = [check.fix for check in record.checks if check.status is Status.ADVISORY and check.fix]
    sizes = figures.kept_sizes(tables.neighborhoods).tolist()
    cell_map = maps.context(tables.map, record.provenance.projection, figures.notable_types(record))
    return {
        "record": record,
        "branding": branding,
        "figures": figures.of_result(record, tables) | {"embedding": cell_map["panels"]},
        "map": cell_map,
        "controls": _tallies(tables.cells, "control").get(True),
        "by_sample": _tallies(tables.cells, "sample"),
        "most": {"types": figures.MOST_TYPES, "samples": figures.MOST_SAMPLES},
        "steps": steps + advice,
        "selection": text.selection(record),
        "waived": text.waived(record),
        "findings": text.by_severity(record.findings),
        "samples": figures.ordered_samples(record.samples),
        "case_excess": text.best_contrast(record),
        "donors": any(sample.donor for sample in record.samples),
        "methods": methods.paragraph(record, tables),
        "contrasts": _contrasts(record),
        "neighborhoods": {
            "drawn": len(tables.neighborhoods),
            "kept": len(sizes),
            "smallest": min(sizes, default=0),
            "largest": max(sizes, default=0),
        },
        "crowded": False,
        "indexed": False,
    }


def _tallies(cells: pd.DataFrame, by: str) -> dict[Any, dict[Any, int]]:
    """For each value of a column, how many cells are of each kind."""
    if cells.empty:
        return {}
    kinds = {
        "scored": cells["mapqc_score"].notna(),
        "above_cutoff": cells["mapqc_score"] > CUTOFF,
        "judged": cells["state"].isin(["close", "distant", "stranded"]),
        "distant": cells["state"] == "distant",
        "stranded": cells["state"] == "stranded",
    }
    counts = pd.DataFrame({kind: chosen.array for kind, chosen in (kinds | {by: cells[by]}).items()})
    return counts.groupby(by, observed=True).sum().to_dict("index")


def _contrasts(record: Record) -> dict[str, list[Contrast]]:
    """For each case label, its cell types from the strongest evidence down."""
    by_label = defaultdict(list)
    for group in record.groups:
        for contrast in group.contrasts:
            by_label[contrast.label].append(contrast)
    return {
        label.label: sorted(
            by_label[label.label], key=lambda each: (each != label.best, not each.retained, -each.excess)
        )
        for label in record.case.labels
    }


def environment(overrides: Mapping[str, str] | None = None) -> Environment:
    """An override takes the place of the built-in template of its name, which stays there as `builtin/NAME`."""
    return _new_environment(overrides) if overrides else _builtin_environment()


@cache
def _builtin_environment() -> Environment:
    jinja = _new_environment({})
    jinja.bytecode_cache = _CompiledTemplates(str(resource("templates") / "__pycache__"))
    return jinja


class _CompiledTemplates(FileSystemBytecodeCache):
    """Kept as Python keeps compiled modules: beside the source, where that is allowed and possible."""

    def get_source_checksum(self, source: str) -> str:
        # What a template compiles to also depends on Jinja, and on the settings in this file.
        return super().get_source_checksum(f"{jinja2.__version__} {Path(__file__).stat().st_mtime_ns} {source}")

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):
                Path(self.directory).mkdir(exist_ok=True)
                super().dump_bytecode(bucket)


def _new_environment(overrides: Mapping[str, str]) -> Environment:
    builtin = FileSystemLoader(resource("templates"))
    jinja = _Sandbox(
        loader=ChoiceLoader([DictLoader(overrides), builtin, PrefixLoader({"builtin": builtin})]),
        autoescape=True,
        finalize=_finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,
    )
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    jinja.filters.update(_FILTERS)
    jinja.globals.update(colours=layout.COLOURS, cutoff=CUTOFF, missing=text.MISSING, version=__version__)
    jinja.globals.update(print=False, embedded=False)  # unless a page is drawn for a PDF, or for a notebook
    return jinja


def _finalize(value: object) -> object:
    """Applied to every value that a template prints."""
    if isinstance(value, float):
        return f"{value:.10g}"
    return text.visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


class _Sandbox(ImmutableSandboxedEnvironment):
    """Templates may come from a policy or a result folder, so they are not trusted."""

    _safe: dict[tuple[type, str, bool], bool] = {}

    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        """The answer depends on the kind of object alone, and a long table asks for it in every cell."""
        key = type(obj), attr, callable(value)
        if key not in self._safe:
            self._safe[key] = self._is_safe(obj, attr, value)
        return self._safe[key]

    def _is_safe(self, obj: Any, attr: str, value: Any) -> bool:
        # A model's fields are harmless, but its methods read files and unpickle.
        if isinstance(obj, BaseModel) and (callable(value) or attr.startswith("model_")):
            return False
        return super().is_safe_attribute(obj, attr, value)


# HTML to PDF, with WeasyPrint


def render_pdf(html: str, tighter: Callable[[], str] | None = None) -> bytes:
    """`tighter` gives the page to print instead, if the element `sign-off` does not fit on page one."""
    document = _lay_out(html)
    if tighter and any("sign-off" in page.anchors for page in document.pages[1:]):
        document = _lay_out(tighter())
    document.metadata.generator = "mapqc-gate"  # whatever the template says, since it shows the file to be ours
    return bytes(document.write_pdf())


def _lay_out(html: str) -> Any:
    """Only `data:` addresses are read, so no template or logo can pull a file or a web page into the PDF."""
    try:
        # Without Pango, WeasyPrint prints advice of its own before it raises.
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            import weasyprint
    except OSError as error:
        raise ReportError(
            f"No PDF was made, since the Pango library is missing. Install it with {_INSTALL_PANGO}."
        ) from error
    fetcher = weasyprint.URLFetcher(allowed_protocols={"data"})
    document = weasyprint.HTML(string=html, url_fetcher=fetcher)
    for frame in document.etree_element.iterfind(".//div[@class='frame']"):
        _lift_labels(frame)
    return document.render()


def _lift_labels(frame: Element) -> None:
    """Lay a panel's labels over it as HTML.

    WeasyPrint sets SVG text one letter at a time, which is slow, and garbles scripts such as Arabic and Devanagari.
    """
    panel = frame[0]
    width, height = float(panel.attrib["width"]), float(panel.attrib["height"])
    for label in panel.findall("{*}g[@class='label']"):
        x, y, angle = map(float, re.findall(r"-?[\d.]+", label.attrib["transform"]))
        words = label[-1]
        align, shift = _ANCHORS[words.attrib["text-anchor"]]
        style = (
            f"position:absolute;left:{x / width:%};top:{y / height:%};font-size:{words.get('font-size')}em;"
            f"width:30em;line-height:1;white-space:pre;text-align:{align};"
            f"transform-origin:0 0;transform:rotate({angle}deg) translate({shift},-0.85em)"
        )
        SubElement(frame, "div", style=style).text = words.text
        panel.remove(label)
