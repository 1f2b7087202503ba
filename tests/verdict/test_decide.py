"""From checks to a verdict."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from mapqc_gate.models import codes
from mapqc_gate.models.checks import Check, CheckKind, CheckName, Status, verdict_of
from mapqc_gate.models.policy import Policy
from mapqc_gate.verdict.decide import decide, input_checks, remarks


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
        ({"control_donors": "failed"}, "inconclusive"),
        ({"control_donors": "failed", "case_test": "failed"}, "over-integrated"),
    ],
)
def test_precedence(statuses, verdict):
    assert decision(**statuses).verdict == verdict


@given(
    st.dictionaries(
        st.sampled_from([name for name in CheckName if name.kind is not CheckKind.SECOND_OPINION]),
        st.sampled_from([Status.FAILED, Status.INCONCLUSIVE]),
        min_size=1,
    )
)
def test_no_check_that_is_failed_or_open_ever_passes(statuses):
    assert decision(**{name.name.lower(): status for name, status in statuses.items()}).verdict != "pass"


@given(
    st.dictionaries(st.sampled_from([name.name.lower() for name in CheckName]), st.sampled_from(Status)), st.booleans()
)
def test_the_stored_checks_imply_the_verdict(statuses, has_earlier):
    found = decision(has_earlier=has_earlier, **statuses)
    assert verdict_of(found.checks, has_earlier=has_earlier) == found.verdict


def test_the_checks_of_a_version_1_result_imply_the_verdict_that_it_was_given():
    def released(coverage, control, lisi, case, structure, knn):
        if "failed" in (control, lisi):
            return "under-integrated"
        if "failed" in (structure, knn) or (case == "failed" and "inconclusive" not in (coverage, control, lisi)):
            return "over-integrated"
        return "inconclusive" if "inconclusive" in (coverage, control, lisi, case, structure, knn) else "pass"

    names = ["coverage", "control-test", "batch-lisi", "case-test", "structure", "knn-correlation"]
    for statuses in product(["passed", "inconclusive"], *[["passed", "inconclusive", "failed"]] * 5):
        checks = [Check(name=name, status=status, message="") for name, status in zip(names, statuses, strict=True)]
        assert verdict_of(checks, has_earlier=False) == released(*statuses)


def test_an_invalid_summary_counts_every_error():
    errors = [codes.NO_CELLS("No cells.", ""), codes.NO_CELLS("None.", ""), codes.REFERENCE_MISSING("No atlas.", "")]
    assert next(check.message for check in input_checks(errors) if check.blocks) == "No cells (one of 3 errors)."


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


@pytest.mark.parametrize("changes", [{"check": "data"}, {"check": "contol-test"}, {"reason": " "}])
def test_a_waiver_needs_a_reason_and_cannot_cover_bad_input(changes):
    with pytest.raises(ValidationError):
        Policy(version=1, **waiving(**changes))


def test_an_advisory_case_test_is_reported_and_does_not_decide():
    found = decision({"case_test": "advisory"}, case_test="failed")
    assert found.verdict == "pass"
    assert "advisory" in found.summary
