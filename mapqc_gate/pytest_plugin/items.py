"""A manifest as a file of tests, one for each check."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from mapqc_gate.models.checks import Check, CheckName, Status, Verdict
from mapqc_gate.models.result import Record
from mapqc_gate.pytest_plugin.submissions import Submissions
from mapqc_gate.report import text
from mapqc_gate.testing import blocking, headline, reasons


class ManifestFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        submissions = Submissions.of(self.config)
        limited = submissions.policy(self.path).second_opinions
        for name in CheckName.in_result(limited):
            item = CheckItem.from_parent(self, name=str(name))
            item.add_marker("mapqc")
            item.add_marker("mapqc_input" if name.on_input else "mapqc_mapping")
            yield item


class CheckItem(pytest.Item):
    def runtest(self) -> None:
        submissions = Submissions.of(self.config)
        result = submissions.result(self.path)
        check = next(check for check in result.checks if check.name == self.name)
        self.user_properties += _properties(result, check)
        if check.status is Status.PASSED:
            return
        if check.status is Status.WAIVED:
            pytest.xfail(text.plain(f"waived: {check.waiver} ({check.message})"))
        if check.status is Status.ADVISORY:
            pytest.xfail(text.plain(f"advisory: {check.message}"))
        if check.status is not Status.SKIPPED:
            pytest.fail(reasons(result, [check]), pytrace=False)
        causes = blocking(result)
        cause_is_run = any(cause.name in submissions.selected[self.path] for cause in causes)
        if result.verdict is not Verdict.PASS and not cause_is_run:
            # The tests that would fail were deselected, and a skip would leave the run green.
            pytest.fail(f"Not tested. {headline(result)}\n{reasons(result, causes)}", pytrace=False)
        raise pytest.skip.Exception(text.plain(check.message), _use_item_location=True)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, text.plain(f"{self.path.name}: {self.name}")


def _properties(result: Record, check: Check) -> list[tuple[str, object]]:
    low, high = check.interval or (None, None)
    figures = {"value": check.value, "interval_low": low, "interval_high": high, "limit": check.limit}
    known = {"verdict": str(result.verdict), "status": str(check.status), **figures}
    return [(f"mapqc_{name}", value) for name, value in known.items() if value is not None]
