"""Something that the user should know, under a stable code."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from itertools import islice

from mapqc_gate.models import Model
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


class InvalidInput(ValueError):
    """Input that cannot be used, with the findings that say why."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__(*findings)
        self.findings = findings

    def __str__(self) -> str:
        return "\n".join(f"{found.message} {found.fix} [{found.code}]" for found in self.findings)


class Findings(list[Finding]):
    """Gathers problems, so that all of them are reported at once."""

    @property
    def errors(self) -> list[Finding]:
        return [found for found in self if found.severity is Severity.ERROR]

    @contextmanager
    def gathering(self, key: str | None = None) -> Iterator[None]:
        """Carry on after a block that meets invalid input. Findings that blame no manifest key get `key`."""
        try:
            yield
        except InvalidInput as error:
            self.extend(found.model_copy(update={"key": found.key or key}) for found in error.findings)

    def raise_errors(self) -> None:
        if errors := self.errors:
            raise InvalidInput(*errors)


def encodable(text: str) -> str:
    """File names and YAML escapes can hold halves of characters, which no file can store."""
    return text.encode(errors="backslashreplace").decode()


def quoted(text: str) -> str:
    """A user's text for a message: short, on one line, and with invisible characters spelt out."""
    return repr(text if len(text) <= 80 else f"{text[:77]}...")


def listed(items: Collection[str], most: int = 12) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(islice(items, most)) + rest if items else "none"


def all_quoted(texts: Iterable[str], most: int = 12) -> str:
    return listed([quoted(text) for text in texts], most)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def suggestion(text: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, to put before a fix; empty if none is near."""
    by_lower = {word.lower()[:80]: word for word in known}
    nearest = get_close_matches(text.lower()[:80], by_lower, n=1)
    return f"Did you mean {quoted(by_lower[nearest[0]])}? " if nearest else ""
