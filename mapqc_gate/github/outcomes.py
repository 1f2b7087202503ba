"""What became of each submission, and reading that back from uploaded files."""

from pathlib import Path
from typing import NamedTuple

from mapqc_gate.github import FAILED, ActionError
from mapqc_gate.manifests import as_folder_name
from mapqc_gate.models.result import Record
from mapqc_gate.report import FolderError
from mapqc_gate.report.folder import RECORD, read_record

FAILURE_FILE = "failure.txt"
"""Lies in a submission's folder in place of a result when the tool failed on it."""
MOST_RESULTS = 900
MOST_BYTES = 200_000_000


class Outcome(NamedTuple):
    key: str
    """Names the submission's result folder and its status."""
    record: Record | None
    """None if the tool failed."""
    manifest: str | None = None

    @property
    def verdict(self) -> str:
        return self.record.verdict if self.record else "error"

    @property
    def exit_code(self) -> int:
        return self.record.verdict.exit_code if self.record else FAILED


def read_outcomes(folder: Path) -> list[Outcome]:
    """The files may come from a fork, so they supply only names and records, never a commit, a number or a link."""
    files = sorted([*folder.rglob(RECORD), *folder.rglob(FAILURE_FILE)])
    if len(files) > MOST_RESULTS or sum(file.lstat().st_size for file in files) > MOST_BYTES:
        raise ActionError(f"The artifacts hold more than {MOST_RESULTS} results or {MOST_BYTES // 10**6} MB of them.")
    outcomes = [Outcome(as_folder_name(file.parent.name), _record(file)) for file in files]
    # Two results under one name would share a status, so the worse one stands.
    worst = {outcome.key.casefold(): outcome for outcome in sorted(outcomes, key=lambda outcome: outcome.exit_code)}
    return sorted(worst.values(), key=lambda outcome: outcome.key)


def _record(file: Path) -> Record | None:
    try:
        return read_record(file.parent) if file.name == RECORD and not file.is_symlink() else None
    except FolderError:
        return None
