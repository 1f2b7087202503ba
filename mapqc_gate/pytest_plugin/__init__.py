"""The pytest plugin: a test for each check of each `*.mapqc.yaml`, and fixtures for a consortium's own rules.

Every pytest run in the environment loads this module, so it imports `submissions` only on meeting one.
"""

from __future__ import annotations

from collections.abc import Generator
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import pytest

from mapqc_gate import manifests

if TYPE_CHECKING:
    from mapqc_gate.pytest_plugin.submissions import Submissions
    from mapqc_gate.results.result import Result

MARKERS = {
    "mapqc": "a check of a mapqc-gate submission",
    "mapqc_input": "a check of a submission's manifest, data, reference or controls",
    "mapqc_mapping": "a check of how a submission is mapped",
    "mapqc_rule": "a minimum or rule of the policy's, or a test that takes mapqc_result or mapqc_manifest",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("mapqc", "mapqc-gate")
    policy = "the policy (default: the mapqc-policy.yaml in a manifest's folder or above it)"
    group.addoption("--mapqc-policy", metavar="FILE", help=policy)
    group.addoption("--mapqc-out", metavar="FOLDER", help="write each submission's result and report to a subfolder")
    group.addoption("--mapqc-force", action="store_true", help="replace files there that are not mapqc-gate's own")
    parser.addini("mapqc_policy", policy)


def pytest_configure(config: pytest.Config) -> None:
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    if config.getoption("mapqc_out") == "":
        raise pytest.UsageError("--mapqc-out must not be empty")
    if config.getoption("mapqc_policy") is not None:
        _submissions(config)  # a wrong path is reported at once
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Summary(config), "mapqc-summary")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    found = manifests.examine(file_path)
    if not found:
        return None
    from mapqc_gate.pytest_plugin.submissions import ManifestFile

    # As with `mapqc-gate check`, naming a misnamed manifest is enough to have it judged.
    obstacle = None if parent.session.isinitpath(file_path) else found[file_path]
    _submissions(parent.config).collected[file_path] = obstacle
    return ManifestFile.from_parent(parent, path=file_path)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """pytest passes over a link that leads nowhere, though it may stand for a manifest or a folder of them."""
    report = yield
    if isinstance(collector, pytest.Directory) and report.passed:
        for link in filter(manifests.is_dead_link, sorted(collector.path.iterdir())):
            concerns_us = manifests.is_manifest(link) or manifests.policies_above(collector.path)
            if concerns_us and not collector.ihook.pytest_ignore_collect(collection_path=link, config=collector.config):
                node = pytest_collect_file(link, collector)
                if node:
                    report.result.append(node)
    return report


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "mapqc_manifest" in metafunc.fixturenames:
        submissions = _submissions(metafunc.config)
        cases = [
            pytest.param(path, id=submissions.name(path), marks=pytest.mark.mapqc_rule)
            for path in submissions.for_rules(metafunc.definition.path)
        ]
        nothing = pytest.param(None, id="none", marks=pytest.mark.skip(reason="no *.mapqc.yaml was found"))
        metafunc.parametrize("mapqc_manifest", cases or [nothing], indirect=True)


@pytest.fixture
def mapqc_manifest(request: pytest.FixtureRequest) -> Path:
    """The path of a submission's manifest. A test that takes it runs once for each submission."""
    return Path(request.param)


@pytest.fixture
def mapqc_result(request: pytest.FixtureRequest, mapqc_manifest: Path) -> Result:
    """A submission's result. A test that takes it runs once for each submission."""
    from mapqc_gate.report.text import plain

    submissions = _submissions(request.config)
    result = submissions.valid_result(mapqc_manifest)
    if check := submissions.waived_rule(mapqc_manifest, request.path, request.function.__name__):
        pytest.xfail(plain(f"waived: {check.waiver}"))
    return result


@pytest.fixture
def mapqc_results(request: pytest.FixtureRequest) -> dict[str, Result]:
    """Every submission's result by name, for rules that compare them."""
    submissions = _submissions(request.config)
    return {submissions.job(path).key: submissions.valid_result(path) for path in submissions.for_rules(request.path)}


def _submissions(config: pytest.Config) -> Submissions:
    from mapqc_gate.pytest_plugin.submissions import Submissions

    return Submissions.of(config)


class SummaryRow(TypedDict):
    """Plain values, so that xdist can send them."""

    key: str
    policy: str
    record: str


def out_folder(config: pytest.Config) -> Path | None:
    out = config.getoption("mapqc_out")
    return config.invocation_params.dir / Path(out).expanduser() if out else None


class Summary:
    """The table of verdicts that ends a run, and the index of its reports."""

    def __init__(self, config: pytest.Config) -> None:
        self.out = out_folder(config)
        self.overwrite: bool = config.getoption("mapqc_force")
        self.rows: dict[str, SummaryRow] = {}
        self.problem = ""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.rows |= {row["key"]: row for row in getattr(report, "mapqc", ())}

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self.out or not self.rows:
            return
        from mapqc_gate.io.writing import NotOurs, locked
        from mapqc_gate.report.storage import is_unfinished, results_below
        from mapqc_gate.results.result import ReportError, Result, save_index

        # A lone result needs an index too where earlier ones lie beside it, to tell it from those.
        if len(results_below(self.out)) > 1 or is_unfinished(self.out):
            try:
                with locked(self.out):
                    results = {key: Result.load(self.out / key) for key in sorted(self.rows)}
                    save_index(results, self.out, overwrite=self.overwrite)
            except NotOurs as error:
                self.problem, session.exitstatus = error.advice("--mapqc-force"), pytest.ExitCode.INTERRUPTED
            except ReportError as error:
                self.problem, session.exitstatus = str(error), session.exitstatus or pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self.rows:
            return
        from rich.console import Console

        from mapqc_gate.models.result import Record
        from mapqc_gate.report import terminal, text

        rows = [self.rows[key] for key in sorted(self.rows)]
        policies = [row["policy"] for row in rows]
        one_policy = len(set(policies)) == 1
        console = Console(file=(table := StringIO()), force_terminal=terminalreporter.hasmarkup)
        records = [Record.model_validate_json(row["record"]) for row in rows]
        terminal.show_table(records, console, notes=() if one_policy else policies)
        terminalreporter.section("mapqc-gate")
        terminalreporter.write(table.getvalue())
        if one_policy:
            terminalreporter.line(text.plain(f"Policy: {policies[0]}"))
        if self.out:
            terminalreporter.line(text.plain(f"Reports: {self.out} {self.problem}".strip()))
