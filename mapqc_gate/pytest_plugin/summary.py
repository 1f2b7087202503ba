"""The table of verdicts that ends a run, and the index of its reports."""

from __future__ import annotations

from io import StringIO
from pathlib import Path
from typing import TypedDict

import pytest


class SummaryRow(TypedDict):
    """Plain values, so that xdist can send them."""

    key: str
    policy: str
    record: str


def out_folder(config: pytest.Config) -> Path | None:
    out = config.getoption("mapqc_out")
    return config.invocation_params.dir / Path(out).expanduser() if out else None


class Summary:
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
        from mapqc_gate.report.folder import is_unfinished, results_below
        from mapqc_gate.result import ReportError, Result, save_index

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
