"""Whether a stored result agrees with itself. That needs no data; only `verify` can tell that it is the right one."""

from collections import Counter
from collections.abc import Iterator
from math import isclose
from statistics import median

from pydantic import ValidationError

from mapqc_gate.models.checks import Check, CheckKind, CheckName, Status, Verdict, verdict_of
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.result import Record

_VERSION_1_CHECKS = (
    *(name for name in CheckName if name.on_input),
    CheckName.COVERAGE,
    CheckName.CONTROL_TEST,
    CheckName.CONTROL_SAMPLES,
    CheckName.CASE_TEST,
    CheckName.STRUCTURE,
)
_NEVER_SKIPPED = (CheckName.COVERAGE, CheckName.CONTROL_TEST)


def contradiction(record: Record) -> str | None:
    """The first one, as a clause. No result that the gate wrote has any."""
    return next(_contradictions(record), None)


def _contradictions(record: Record) -> Iterator[str]:
    """Each step relies on those before it having found nothing."""
    times = Counter(check.name for check in record.checks)
    for name in (*_expected_checks(record), *times):
        if times[name] != 1:
            yield f"the check {name} is {'repeated' if times[name] else 'missing'}"
    if record.provenance.rules_sha256 and not any(name.kind is CheckKind.RULE for name in times):
        yield "the checks of the policy's rules are missing"
    implied = verdict_of(record.checks, has_earlier=record.kept is not None)
    if record.verdict is not implied:
        yield f"its verdict is {record.verdict}, but its checks give {implied}"
    for check in record.checks:
        if not _status_is_possible(check, record):
            yield f"the check {check.name} cannot be {check.status} here"
        if not _status_fits_figures(check):
            yield f"the check {check.name} is {check.status}, with {check.value:g} against a limit of {check.limit:g}"

    checks = {check.name: check for check in record.checks}
    if not _control_test_fits(checks[CheckName.CONTROL_TEST], record):
        yield "the control test does not agree with the figures under `control`, or with the limit"
    if not _case_test_fits(checks[CheckName.CASE_TEST], record):
        yield "the case test does not agree with the labels under `case`"
    if any(covariate.confounded for covariate in record.covariates):
        covariates = checks.get(CheckName.COVARIATES)
        if covariates is None or covariates.status in (Status.PASSED, Status.SKIPPED):
            yield "the cases are confounded with a covariate, and no check says so"


def _expected_checks(record: Record) -> list[CheckName]:
    if record.version == 1:
        return list(_VERSION_1_CHECKS)
    asking = {key: value for key, value in record.provenance.settings.items() if key in ("require", "second_opinions")}
    try:
        return CheckName.in_result(Policy.model_validate({"version": 1, **asking}).asked_checks)
    except ValidationError:  # a later release may have more keys there
        return CheckName.in_result()


def _status_is_possible(check: Check, record: Record) -> bool:
    if record.verdict is not Verdict.INVALID and check.name.on_input:
        return check.status is Status.PASSED
    match check.status:
        case Status.WAIVED:
            return bool(check.waiver)
        case Status.ADVISORY:
            return check.name is CheckName.CASE_TEST and record.provenance.settings.get("case_test") != "required"
        case Status.SKIPPED:
            return check.value is None and (record.verdict is Verdict.INVALID or check.name not in _NEVER_SKIPPED)
    return True


def _status_fits_figures(check: Check) -> bool:
    # The case test's figure is only one of its grounds.
    if check.value is None or check.limit is None or check.value == check.limit or check.name is CheckName.CASE_TEST:
        return True
    within = (check.value > check.limit) == check.higher_is_better
    return check.status is not (Status.FAILED if within else Status.PASSED)


def _control_test_fits(check: Check, record: Record) -> bool:
    control, share = record.control, record.control.distant_share
    if check.status is Status.SKIPPED:
        return True
    if check.value != share or not check.limit == control.limit == record.provenance.limits.control_share:
        return False
    if share is None:
        return check.status is not Status.PASSED
    if control.donors and not isclose(share, median(donor.distant_share for donor in control.donors)):
        return False
    return not check.higher_is_better


def _case_test_fits(check: Check, record: Record) -> bool:
    labels = record.case.labels
    if check.status is Status.SKIPPED:  # with cases, only because the controls do not mix
        return not labels or any(each.status is Status.FAILED for each in record.checks)
    if check.status is not Status.PASSED:
        return True
    lost = [label for label in labels if label.status == "not-retained"]
    return len(lost) < len(labels) and not (record.kept is not None and any(label.replicated for label in lost))
