"""Findings about the query's expression. None is an error, since the verdict does not rest on expression."""

from mapqc_gate.models.checks import CheckName
from mapqc_gate.models.findings import Code, Severity

EXPRESSION_ABSENT = Code(
    "expression-absent", Severity.INFO, CheckName.DATA, "`explain` found no expression, so it compared no genes."
)
EXPRESSION_UNREADABLE = Code(
    "expression-unreadable", Severity.WARNING, CheckName.DATA, "The expression file or layer is missing or damaged."
)
EXPRESSION_UNMATCHED = Code(
    "expression-unmatched",
    Severity.WARNING,
    CheckName.DATA,
    "The expression file's cell names do not match the query's, one to one.",
)
EXPRESSION_VALUES = Code(
    "expression-values", Severity.WARNING, CheckName.DATA, "The expression is neither counts nor log-normalised."
)
GENE_SYMBOLS_ABSENT = Code(
    "gene-symbols-absent",
    Severity.WARNING,
    CheckName.DATA,
    "No gene has a familiar symbol, so the signs of an artifact that go by name could not be looked for.",
)
ARTIFACT_SUSPECTED = Code(
    "artifact-suspected",
    Severity.WARNING,
    CheckName.CASE_TEST,
    "The distant cells of a case-specific cell type are of poor quality, or many of their genes may be artifacts.",
)
