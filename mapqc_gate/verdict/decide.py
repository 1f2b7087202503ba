"""From checks to one verdict, with the policy's waivers applied."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mapqc_gate.models import codes
from mapqc_gate.models.checks import Check, CheckKind, CheckName, RuleName, Status, Verdict, deciding_check, verdict_of
from mapqc_gate.models.findings import Finding, Severity, listed, quoted
from mapqc_gate.models.policy import Policy, Waiver
from mapqc_gate.models.result import Record


class Decision(NamedTuple):
    checks: tuple[Check, ...]
    verdict: Verdict
    summary: str


def input_checks(findings: Sequence[Finding]) -> Iterator[Check]:
    """Any error fails one of these. The others are then skipped, since reading may have stopped before them."""
    errors = [finding for finding in findings if finding.severity is Severity.ERROR]
    for name in CheckName:
        if not name.on_input:
            continue
        own = [error for error in errors if (error.check if error.check.on_input else CheckName.DATA) is name]
        if own:
            more = f" (one of {len(errors)} errors)" if len(errors) > 1 else ""
            message = f"{own[0].message.removesuffix('.')}{more}."
            yield Check(name=name, status=Status.FAILED, message=message, fix=own[0].fix)
        elif errors:
            yield Check(name=name, status=Status.SKIPPED, message="No error so far; the input is invalid elsewhere.")
        else:
            yield Check(name=name, status=Status.PASSED, message=name.passed_message)


def decide(
    checks: Sequence[Check], policy: Policy, name: str, checksums: Sequence[str | None], *, has_earlier: bool
) -> Decision:
    """`name` and `checksums` are the submission's, which waivers are matched against."""
    reasons = waiver_reasons(policy, name, checksums)
    place: dict[str, int] = {name: index for index, name in enumerate(CheckName)}  # rules come last, as written
    final = {check.name: check for check in sorted(checks, key=lambda check: place.get(check.name, len(place)))}
    for check in list(final.values()):
        if not check.blocks:
            continue
        if check.name in reasons:
            final[check.name] = check.model_copy(update={"status": Status.WAIVED, "waiver": reasons[check.name]})
        elif check.name is CheckName.CASE_TEST and policy.case_test == "advisory":
            final[check.name] = check.model_copy(update={"status": Status.ADVISORY})

    verdict = verdict_of(final.values(), has_earlier=has_earlier)
    deciding = deciding_check(final.values(), has_earlier=has_earlier)
    case = final[CheckName.CASE_TEST]
    controls_apart = any(
        check.status is Status.FAILED and check.name.kind is CheckKind.MAPPING and _tests_mixing(check)
        for check in final.values()
    )
    if case.status is not Status.SKIPPED and controls_apart:
        message = "Not judged: while the controls do not mix, distant cases may only show the batch effect."
        final[case.name] = Check(name=case.name, status=Status.SKIPPED, message=message)
    summary = _passed(final) if deciding is None else _not_passed(deciding)
    if waived := [check.name for check in final.values() if check.status is Status.WAIVED]:
        summary += f" (waived: {listed(waived)})"
    return Decision(tuple(final.values()), verdict, summary + ".")


def with_checks(record: Record, more: Sequence[Check], policy: Policy) -> Record:
    """The record decided again with a consortium's own checks, which come last since its rules read the rest."""
    if not more:
        return record
    checksums = (record.provenance.query.sha256, record.provenance.query.content_sha256)
    decision = decide([*record.checks, *more], policy, record.name, checksums, has_earlier=record.kept is not None)
    earlier_remarks = (codes.UNTESTED.code, codes.UNUSED_WAIVER.code)
    findings = [finding for finding in record.findings if finding.code not in earlier_remarks]
    findings += remarks(decision, policy, record.name)
    return record.model_copy(update={**decision._asdict(), "findings": tuple(findings)})


def waiver_reasons(policy: Policy, name: str, checksums: Sequence[str | None]) -> dict[str, str]:
    """By check, for the waivers that cover this submission's data."""
    return {waiver.check: waiver.reason for waiver in _waivers(policy, name) if waiver.sha256 in checksums}


def remarks(decision: Decision, policy: Policy, name: str) -> Iterator[Finding]:
    """What only all the checks together can show."""
    status = {check.name: check.status for check in decision.checks}
    if decision.verdict is Verdict.INVALID:
        return
    if decision.verdict is Verdict.PASS and not _biology_tested(status):
        yield codes.UNTESTED(
            "Lost biology was not tested, which the policy accepts: a query of noise would pass too.",
            "Name the query's own embedding from before the mapping, with --embedding-before.",
        )
    for waiver in _waivers(policy, name):
        if status.get(waiver.check) is not Status.WAIVED:
            yield codes.UNUSED_WAIVER(
                f"The waiver of {waiver.check} had no effect: the check did not fail, or the data has changed.",
                "Remove the waiver from the policy, or set its sha256 to the result's provenance.query.content_sha256.",
            )


def _not_passed(deciding: Check) -> str:
    if deciding.name.kind is CheckKind.RULE:  # its message is the consortium's, and need not be a sentence
        return f"The consortium's rule {quoted(deciding.label)} is not met"
    return deciding.message.removesuffix(".")


def _tests_mixing(check: Check) -> bool:
    return check.name.consequence is Verdict.UNDER_INTEGRATED


def _waivers(policy: Policy, name: str) -> list[Waiver]:
    return [waiver for waiver in policy.waivers if waiver.submission == name and waiver.sha256 is not None]


def _biology_tested(status: Mapping[CheckName | RuleName, Status]) -> bool:
    shown = (CheckName.CASE_TEST, CheckName.STRUCTURE, CheckName.KNN_CORRELATION, CheckName.CLUSTER_PRESERVATION)
    return any(status.get(name, Status.SKIPPED) is not Status.SKIPPED for name in shown)


def _passed(checks: Mapping[CheckName | RuleName, Check]) -> str:
    control, case = checks[CheckName.CONTROL_TEST], checks[CheckName.CASE_TEST]
    summary = "No required check failed"
    if control.status is Status.PASSED:
        summary = f"The controls mix with the reference ({control.value:.1%} distant in the median donor)"
    if case.status is Status.PASSED:
        return f"{summary}, and {case.message.removesuffix('.')}"
    if case.status is Status.ADVISORY:
        return f"{summary}; the advisory case test did not show a difference"
    if not _biology_tested({name: check.status for name, check in checks.items()}):
        return f"{summary}; lost biology was not tested"
    return f"{summary}; there are no cases to test" if case.status is Status.SKIPPED else summary
