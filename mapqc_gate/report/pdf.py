"""HTML to PDF, with WeasyPrint."""

from contextlib import redirect_stderr, redirect_stdout
from io import StringIO

from mapqc_gate.report import ReportError

_INSTALL = (
    "`apt install libpango-1.0-0 libpangoft2-1.0-0 libharfbuzz-subset0` on Debian or Ubuntu, "
    "`brew install pango` on macOS, or `conda install -c conda-forge pango`"
)


def render(html: str) -> bytes:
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
    return bytes(weasyprint.HTML(string=html, url_fetcher=fetcher).write_pdf())
