"""All the rules that read scores, applied to one set of measurements."""

from dataclasses import dataclass

from mapqc_gate.models import codes
from mapqc_gate.models.checks import GroupStatus, Status
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.policy import Limits
from mapqc_gate.models.result import CaseTest, ControlTest, Group
from mapqc_gate.verdict import breakdown
from mapqc_gate.verdict.case import case_test
from mapqc_gate.verdict.control import control_test
from mapqc_gate.verdict.control_samples import control_samples
from mapqc_gate.verdict.coverage import coverage
from mapqc_gate.verdict.measurements import Measurements, listed
from mapqc_gate.verdict.outcome import Outcome


@dataclass(frozen=True)
class Assessment:
    control: ControlTest
    case: CaseTest
    groups: tuple[Group, ...]
    outcomes: tuple[Outcome, ...]
    findings: tuple[Finding, ...]


def assess(found: Measurements, limits: Limits) -> Assessment:
    control, mixing = control_test(found, limits)
    case, contrasts, difference = case_test(found, limits)
    groups = breakdown.groups(found, contrasts, limits)
    outcomes = (coverage(found, limits), mixing, control_samples(found, limits), difference)
    findings = [finding for outcome in outcomes for finding in outcome.findings]
    aside = [group.name for group in groups if group.status is GroupStatus.SET_ASIDE]
    if aside and mixing.check.status is not Status.FAILED:
        findings.append(
            codes.SET_ASIDE(
                f"Set aside, since their controls do not mix with the reference: {listed(aside, 8)}.",
                "Draw no conclusions about these cell types from this mapping.",
            )
        )
    return Assessment(control, case, groups, outcomes, tuple(findings))
