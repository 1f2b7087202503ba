"""Findings about a mapping that could be scored."""

from mapqc_gate.models.checks import CheckName
from mapqc_gate.models.findings import Code, Severity

_WARNING, _INFO = Severity.WARNING, Severity.INFO

SMALL_CONTROL = Code(
    "small-control-sample", _INFO, CheckName.COVERAGE, "A control sample is too small to need scoring."
)
CROWDED = Code(
    "crowded-reference",
    _INFO,
    CheckName.COVERAGE,
    "The query outnumbers the reference, so some cells were judged in wider neighborhoods.",
)
STRANDED = Code("stranded-controls", _WARNING, CheckName.CONTROL_TEST, "Control cells have no reference near them.")
SET_ASIDE = Code("cell-type-set-aside", _WARNING, CheckName.CONTROL_TEST, "The controls of a cell type do not mix.")
DISTANT_SAMPLE = Code(
    "distant-control-sample", _WARNING, CheckName.CONTROL_SAMPLES, "Most cells of a control sample are distant."
)
NO_OWN_CONTROLS = Code(
    "dataset-without-controls",
    _WARNING,
    CheckName.CONTROL_SAMPLES,
    "A dataset of the query has no controls of its own.",
)
NOT_RETAINED = Code(
    "case-not-retained", _WARNING, CheckName.CASE_TEST, "One case label shows no difference, though another does."
)
UNREPLICATED = Code("case-unreplicated", _WARNING, CheckName.CASE_TEST, "A case label has one sample or one donor.")
EVERYWHERE = Code(
    "case-differs-everywhere",
    _WARNING,
    CheckName.CASE_TEST,
    "The cases differ in every cell type, as they also would after separate handling.",
)
UNTESTED = Code(
    "lost-biology-untested", _WARNING, CheckName.STRUCTURE, "Nothing in the query could show a loss of biology."
)
UNUSED_WAIVER = Code("waiver-unused", _INFO, CheckName.SCHEMA, "A waiver for this submission had no effect.")
