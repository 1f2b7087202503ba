"""Assertions for pipelines and their tests."""

from collections.abc import Iterable
from typing import Any, TypeVar, overload

from mapqc_gate.inputs.prepare import Data
from mapqc_gate.models.checks import Check, Status, Verdict
from mapqc_gate.models.findings import Severity
from mapqc_gate.models.result import Record
from mapqc_gate.report import text
from mapqc_gate.results.result import Result

__all__ = ["assert_passes"]

R = TypeVar("R", bound=Record)


@overload
def assert_passes(subject: R) -> R: ...
@overload
def assert_passes(subject: Data, **options: Any) -> Result: ...
def assert_passes(subject: "Record | Data", **options: Any) -> Record:
    """Raise `AssertionError`, with the reasons and the fixes, unless the verdict is `pass`. Returns the result.

    `subject` is a result, or else whatever `mapqc_gate.check` takes, with its keywords.
    """
    __tracebackhide__ = True
    if not isinstance(subject, Record):
        from mapqc_gate.api.check import check

        subject = check(subject, **options)
    elif options:
        raise TypeError(f"a result is judged already, so it takes no {', '.join(options)}")
    if subject.verdict is not Verdict.PASS:
        raise AssertionError(why_no_pass(subject))
    return subject


def blocking(record: Record) -> list[Check]:
    """The checks that stand between this result and a pass."""
    return [check for check in record.checks if check.blocks]


def why_no_pass(record: Record) -> str:
    headline = text.plain(f"Submission {record.name} is {record.verdict}: {record.summary}")
    return f"{headline}\n{reasons(record, blocking(record))}"


def reasons(record: Record, checks: Iterable[Check]) -> str:
    """What each check found and how to fix it. Every line starts with our own words, as a CI log needs."""
    lines = []
    for check in checks:
        status = "is inconclusive" if check.status is Status.INCONCLUSIVE else check.status
        head = f"{check.label} {status}"
        errors = [each for each in record.findings if each.check is check.name and each.severity is Severity.ERROR]
        for error in errors:
            place = f", line {error.line}" if error.line else ""
            lines += [f"{head}: {error.message} [{error.code}{place}]", f"  Fix: {error.fix}"]
        if not errors:
            lines.append(f"{head}: {check.message}")
            if check.value is not None and check.limit is not None:
                lines.append(f"  Measured: {text.measured(check)}; needed: {text.limit(check)}")
            if check.fix:
                lines.append(f"  Fix: {check.fix}")
    return "\n".join(map(text.plain, lines))
