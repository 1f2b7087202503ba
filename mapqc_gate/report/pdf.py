"""HTML to PDF, with WeasyPrint."""

import re
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from typing import Any
from xml.etree.ElementTree import Element, SubElement

from mapqc_gate.report import ReportError

_INSTALL = (
    "`apt install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0` on Debian or Ubuntu, "
    "`brew install pango` on macOS, or `conda install -c conda-forge pango`"
)
_ANCHORS = {"start": ("left", "0"), "middle": ("center", "-50%"), "end": ("right", "-100%")}


def render(html: str, tighter: Callable[[], str] | None = None) -> bytes:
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
            f"No PDF was made, since the Pango library is missing. Install it with {_INSTALL}."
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
