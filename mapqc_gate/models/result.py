"""The `result.json` file."""

from enum import StrEnum
from typing import Literal

from mapqc_gate.models.base import Model
from mapqc_gate.models.checks import Check
from mapqc_gate.models.evidence import CaseTest, ControlTest, Dataset, Group, Sample
from mapqc_gate.models.explanation import Explanation
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.provenance import Provenance


class Verdict(StrEnum):
    PASS = "pass"
    UNDER_INTEGRATED = "under-integrated"
    OVER_INTEGRATED = "over-integrated"
    INVALID = "invalid"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_code(self) -> int:
        return {Verdict.PASS: 0, Verdict.INVALID: 2, Verdict.INCONCLUSIVE: 3}.get(self, 1)


class Record(Model):
    """A verdict with its evidence."""

    version: Literal[1] = 1
    name: str
    """The manifest's or the data's file name, less its ending."""
    title: str | None = None
    verdict: Verdict
    summary: str
    """One sentence. It names any waiver that the verdict rests on."""
    control: ControlTest
    case: CaseTest
    groups: tuple[Group, ...] = ()
    samples: tuple[Sample, ...] = ()
    datasets: tuple[Dataset, ...] = ()
    checks: tuple[Check, ...]
    findings: tuple[Finding, ...] = ()
    explanation: Explanation | None = None
    provenance: Provenance
