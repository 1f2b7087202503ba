"""From checks to a verdict."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from mapqc_gate.models.checks import Check, CheckKind, CheckName, Status
from mapqc_gate.models.policy import Policy
from mapqc_gate.verdict.decide import decide, remarks


def decision(policy=None, name="lab-a", has_earlier=False, **statuses):
    checks = [
        Check(name=check, status=statuses.get(check.name.lower(), "passed"), message="Found.", value=0.05)
        for check in CheckName
    ]
    return decide(checks, Policy(version=1, **policy or {}), name, ["a" * 64], has_earlier=has_earlier)


@pytest.mark.parametrize(
    ("statuses", "verdict"),
    [
        ({}, "pass"),
        ({"case_test": "skipped", "structure": "skipped"}, "pass"),
        ({"data": "failed", "control_test": "failed"}, "invalid"),
        ({"control_test": "failed", "case_test": "failed", "structure": "failed"}, "under-integrated"),
        ({"kbet": "failed"}, "under-integrated"),
        ({"case_test": "failed"}, "over-integrated"),
        ({"knn_correlation": "failed"}, "over-integrated"),
        ({"structure": "failed", "control_test": "inconclusive"}, "over-integrated"),
        ({"case_test": "failed", "control_test": "inconclusive"}, "inconclusive"),
        ({"case_test": "failed", "control_test": "inconclusive", "has_earlier": True}, "over-integrated"),
        ({"placement": "failed", "control_test": "inconclusive"}, "over-integrated"),
        ({"spread": "failed", "control_test": "failed"}, "over-integrated"),
        ({"baseline": "inconclusive", "control_test": "failed"}, "under-integrated"),
        ({"case_test": "failed", "coverage": "inconclusive"}, "inconclusive"),
    ],
)
def test_precedence(statuses, verdict):
    assert decision(**statuses).verdict == verdict


@given(
    st.dictionaries(
        st.sampled_from([name for name in CheckName if name.kind is CheckKind.MAPPING]),
        st.sampled_from([Status.FAILED, Status.INCONCLUSIVE]),
        min_size=1,
    )
)
def test_no_check_that_is_failed_or_open_ever_passes(statuses):
    assert decision(**{name.name.lower(): status for name, status in statuses.items()}).verdict != "pass"


def waiving(**changes):
    return {
        "waivers": [{"submission": "lab-a", "check": "control-test", "reason": "Known.", "sha256": "a" * 64, **changes}]
    }


@pytest.mark.parametrize(
    ("policy", "verdict"),
    [
        (waiving(), "pass"),
        (waiving(sha256=None), "under-integrated"),
        (waiving(sha256="b" * 64), "under-integrated"),
        (waiving(submission="lab-b"), "under-integrated"),
        (waiving(check="case-test"), "under-integrated"),
    ],
)
def test_a_waiver_holds_for_one_check_of_one_submission(policy, verdict):
    assert decision(policy, control_test="failed").verdict == verdict


def test_waiving_the_control_test_leaves_the_case_test_in_force():
    assert decision(waiving(), control_test="failed", case_test="failed").verdict == "over-integrated"


def test_a_waiver_without_effect_is_pointed_out():
    findings = remarks(decision(waiving()), Policy(version=1, **waiving()), "lab-a")
    assert [finding.code for finding in findings] == ["waiver-unused"]


@pytest.mark.parametrize("changes", [{"check": "data"}, {"reason": " "}])
def test_a_waiver_needs_a_reason_and_cannot_cover_bad_input(changes):
    with pytest.raises(ValidationError):
        Policy(version=1, **waiving(**changes))


def test_an_advisory_case_test_is_reported_and_does_not_decide():
    found = decision({"case_test": "advisory"}, case_test="failed")
    assert found.verdict == "pass"
    assert "advisory" in found.summary
