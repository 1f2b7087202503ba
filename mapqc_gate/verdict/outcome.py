"""What one rule says."""

from collections.abc import Sequence
from dataclasses import dataclass

from mapqc_gate.models.checks import Check
from mapqc_gate.models.findings import Finding
from mapqc_gate.verdict.measurements import Array

MORE_NEIGHBORHOODS = (
    "Raise scoring.max_neighborhoods in the policy (or scoring.n_neighborhoods, if it is set) to narrow the interval. "
    "A figure that lies right at its limit takes a better mapping, or more samples, to settle."
)


@dataclass(frozen=True)
class Outcome:
    check: Check
    findings: Sequence[Finding] = ()
    focus: Sequence[Array] = ()
    """Sample x group weights of the cells where more neighborhoods would help to settle it."""
