"""Something that the user should know, under a stable code."""

from dataclasses import dataclass
from enum import StrEnum

from mapqc_gate.models.base import Model
from mapqc_gate.models.checks import CheckName


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


class Finding(Model):
    code: str
    severity: Severity
    message: str
    fix: str
    check: CheckName
    """The check that it belongs to."""
    key: str | None = None
    """The manifest key at fault, such as `columns.sample`."""
    line: int | None = None
    """That key's line in the manifest."""


@dataclass(frozen=True)
class Code:
    """One kind of finding. The table of codes in the docs is generated from these."""

    code: str
    severity: Severity
    check: CheckName
    meaning: str

    def __call__(self, message: str, fix: str, *, key: str | None = None) -> Finding:
        return Finding(code=self.code, severity=self.severity, check=self.check, message=message, fix=fix, key=key)
