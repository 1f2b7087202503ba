"""Results on a terminal. Users' text goes in as `Text`, so rich never reads it as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from mapqc_gate.models.checks import Check, Status, Verdict
from mapqc_gate.models.explanation import Comparison, Explanation, SecondOpinion
from mapqc_gate.models.findings import Finding, Severity
from mapqc_gate.models.result import DesignRow, Record
from mapqc_gate.report import text
from mapqc_gate.report.text import plain

_STYLES: dict[str, str] = {
    Verdict.PASS: "green",
    Verdict.UNDER_INTEGRATED: "red",
    Verdict.OVER_INTEGRATED: "red",
    Verdict.INVALID: "magenta",
    Verdict.INCONCLUSIVE: "yellow",
    Status.PASSED: "green",
    Status.FAILED: "red",
    Status.WAIVED: "yellow",
    Status.ADVISORY: "yellow",
    Status.SKIPPED: "dim",
    Severity.ERROR: "red",
    Severity.WARNING: "yellow",
    Severity.INFO: "blue",
}
_WIDEST = 110
_LONGEST_LABEL = 28
_GENES_SHOWN = 8


def show(record: Record, console: Console | None = None) -> None:
    """The design, checks and findings, then the verdict and the next step, where the eye lands."""
    parts: list[RenderableType] = [_design(record.design), ""] if record.design else []
    parts += [_checks(record.checks), ""]
    if record.findings:
        parts += [_findings(record.findings), ""]
    headline = Text.assemble(_verdict(record), "  ", (plain(record.name), "bold"))
    parts += [headline, Text(plain(record.summary))]
    if notes := text.notes(record):
        parts += ["", _grid((Text(label, "bold"), Text(plain(note))) for label, note in notes)]
    print_lines(Group(*parts), console)


def show_explanation(explanation: Explanation, console: Console | None = None) -> None:
    """The genes and the second opinions that `explain` adds."""
    parts: list[RenderableType] = ["", Text("Genes", "bold"), Text(plain(explanation.genes_note), "dim")]
    if explanation.comparisons:
        parts.append(_grid(map(_comparison, explanation.comparisons)))
    parts += [
        "",
        Text.assemble(("Second opinions", "bold"), ("  medians; higher is better", "dim")),
        _grid(map(_opinion, explanation.opinions)),
    ]
    print_lines(Group(*parts), console)


def show_findings(findings: Iterable[Finding], console: Console | None = None) -> None:
    """Each finding with its fix, errors first."""
    print_lines(_findings(findings), console)


def show_design(design: Sequence[DesignRow], console: Console | None = None) -> None:
    print_lines(_design(design), console)


def show_table(records: Sequence[Record], console: Console | None = None, notes: Sequence[str] = ()) -> None:
    """A line for each result, in the order given. `notes`, one a result, fill a last column."""
    table = headed_table()
    table.add_column("Name", overflow="fold")
    table.add_column("Verdict", min_width=16)
    for heading in text.HEADLINE:
        table.add_column(heading, justify="right")
    if notes:
        table.add_column("", overflow="fold")
    for row, record in enumerate(records):
        cells: list[RenderableType] = [
            Text(plain(record.name)),
            Text(text.verdict(record), f"bold {_STYLES[record.verdict]}"),
            *text.headline_figures(record),
        ]
        if notes:
            cells.append(Text(plain(notes[row])))
        table.add_row(*cells)
    print_lines(Group(table, "", Text(text.tally(records), "bold")), console)


def _verdict(record: Record) -> Text:
    return Text(f" {text.verdict(record)} ", f"bold reverse {_STYLES[record.verdict]}")


def _design(design: Sequence[DesignRow]) -> Table:
    table = headed_table()
    for place, heading in enumerate(text.DESIGN_HEADINGS):
        table.add_column(heading, justify="left" if place < 3 else "right", overflow="fold")
    for row in text.design_table(design):
        table.add_row(*(Text(plain(field, 60)) for field in row))
    return table


def _checks(checks: Sequence[Check]) -> Table:
    """A check that passed shows only its figures, or its message if it is a mapping check without any."""
    rows = []
    for check in checks:
        lines = []
        if check.value is not None:
            limit = f"  limit: {text.limit(check)}" if check.limit is not None else ""
            lines.append(Text.assemble(text.measured(check), (limit, "dim")))
        if check.status is not Status.PASSED or (not lines and not check.name.on_input):
            lines.append(Text(plain(check.message), "dim" if check.status is Status.SKIPPED else ""))
        status = Text(f"{text.MARKS[check.status]} {check.status}", _STYLES[check.status])
        label = plain(check.label)
        if len(label) > _LONGEST_LABEL:  # a rule's own words, which would leave its message no room
            label, lines = "Consortium's rule", [Text(label, "bold"), *lines]
        rows.append((status, Text(label), Text("\n").join(lines)))
    return _grid(rows)


def _findings(findings: Iterable[Finding]) -> Table:
    rows = []
    for finding in text.by_severity(findings):
        place = f", line {finding.line}" if finding.line else ""
        message = Text.assemble(plain(finding.message), (f" [{plain(finding.code)}{place}]", "dim"))
        rows.append((Text(finding.severity, f"bold {_STYLES[finding.severity]}"), message))
        if finding.fix:
            rows.append((Text("fix", "dim", justify="right"), Text(plain(finding.fix))))
    return _grid(rows)


def _comparison(comparison: Comparison) -> tuple[Text, Text]:
    names = [f"{gene.name} ({', '.join(gene.marks)})" if gene.marks else gene.name for gene in comparison.genes]
    lines = [Text(plain(comparison.reading))]
    if names:
        lines.insert(0, Text(plain(", ".join(names[:_GENES_SHOWN])), "bold"))
    return Text.assemble(plain(comparison.group, 24), "\n", (comparison.status, "dim")), Text("\n").join(lines)


def _opinion(opinion: SecondOpinion) -> tuple[Text, Text]:
    if opinion.median is None:
        return Text(opinion.label), Text(plain(f"Not computed. {opinion.note}"), "dim")
    sides = (("controls", opinion.control), ("cases", opinion.case))
    medians = ", ".join(f"{side} {spread.percentiles[2]:z.2f}" for side, spread in sides if spread)
    return Text(opinion.label), Text.assemble(medians, ("  ({} to {})".format(*opinion.scale), "dim"))


def headed_table() -> Table:
    return Table(box=None, pad_edge=False, header_style="dim")


def _grid(rows: Iterable[Sequence[Text]]) -> Table:
    """Columns of which only the last wraps."""
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*row)
    for column in table.columns:
        column.overflow = "fold"
        column.no_wrap = column is not table.columns[-1]
    return table


def print_lines(content: RenderableType, console: Console | None = None) -> None:
    console = console or Console()
    options = console.options.update_width(min(console.width, _WIDEST))
    for line in console.render_lines(content, options, pad=False):
        shown = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        shown.rstrip()
        # Wrapping can bring a label to the start of a line, where a CI runner would take `::` for a command.
        guard = "| " if shown.plain.lstrip().startswith("::") else ""
        console.print(Text(guard) + shown, soft_wrap=True)
