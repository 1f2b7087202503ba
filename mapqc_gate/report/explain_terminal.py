"""What `explain` adds to the terminal's summary."""

from rich.console import Console, Group, RenderableType
from rich.text import Text

from mapqc_gate.models.explanation import Comparison, Explanation, SecondOpinion
from mapqc_gate.report import terminal
from mapqc_gate.report.text import plain

_GENES = 8


def show(explanation: Explanation, console: Console | None = None) -> None:
    parts: list[RenderableType] = ["", Text("Genes", "bold"), Text(plain(explanation.genes_note), "dim")]
    if explanation.comparisons:
        parts.append(terminal.grid(map(_comparison, explanation.comparisons)))
    parts += [
        "",
        Text.assemble(("Second opinions", "bold"), ("  medians; higher is better", "dim")),
        terminal.grid(map(_opinion, explanation.opinions)),
    ]
    terminal.print_lines(Group(*parts), console)


def _comparison(comparison: Comparison) -> tuple[Text, Text]:
    names = [f"{gene.name} ({', '.join(gene.marks)})" if gene.marks else gene.name for gene in comparison.genes]
    lines = [Text(plain(comparison.reading))]
    if names:
        lines.insert(0, Text(plain(", ".join(names[:_GENES])), "bold"))
    return Text.assemble(plain(comparison.group, 24), "\n", (comparison.status, "dim")), Text("\n").join(lines)


def _opinion(opinion: SecondOpinion) -> tuple[Text, Text]:
    if opinion.median is None:
        return Text(opinion.label), Text(plain(f"Not computed. {opinion.note}"), "dim")
    sides = (("controls", opinion.control), ("cases", opinion.case))
    medians = ", ".join(f"{side} {spread.percentiles[2]:z.2f}" for side, spread in sides if spread)
    return Text(opinion.label), Text.assemble(medians, ("  ({} to {})".format(*opinion.scale), "dim"))
