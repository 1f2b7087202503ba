"""Findings about a manifest's place among the others of its repository."""

from mapqc_gate.models.checks import CheckName
from mapqc_gate.models.findings import Code, Severity

NAME_SHARED = Code("name-shared", Severity.ERROR, CheckName.SCHEMA, "Two manifests under one policy have one name.")
