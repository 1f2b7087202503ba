"""Findings about how a result is presented."""

from mapqc_gate.models.checks import CheckName
from mapqc_gate.models.findings import Code, Severity

BRANDING_UNUSABLE = Code(
    "branding-unusable", Severity.WARNING, CheckName.SCHEMA, "The consortium's logo or templates could not be read."
)
