"""Speaking to the Actions runner: workflow commands, outputs and the job summary."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from typing import Literal, NamedTuple

ANNOTATIONS_A_LEVEL = 10
ANNOTATION_LENGTH = 4096
SUMMARY_BYTES = 1024 * 1024
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


class Annotation(NamedTuple):
    level: Literal["error", "warning", "notice"]
    message: str
    title: str = "mapqc-gate"
    file: str | None = None
    line: int | None = None


def annotate(note: Annotation) -> None:
    given = {"title": note.title, "file": note.file, "line": note.line}
    properties = ",".join(f"{key}={str(value).translate(_IN_PROPERTY)}" for key, value in given.items() if value)
    print(f"::{note.level} {properties}::{note.message[:ANNOTATION_LENGTH].translate(_IN_MESSAGE)}", flush=True)


@contextmanager
def commands_stopped() -> Iterator[None]:
    """Inside, the runner takes nothing that is printed as a command."""
    resume = secrets.token_hex(16)
    print(f"::stop-commands::{resume}", flush=True)
    try:
        with redirect_stderr(sys.stdout):  # the runner reads the two streams in no fixed order
            yield
    finally:
        print(f"\n::{resume}::", flush=True)


def set_outputs(outputs: dict[str, str]) -> None:
    end = secrets.token_hex(16)
    _append("GITHUB_OUTPUT", "".join(f"{name}<<{end}\n{value}\n{end}\n" for name, value in outputs.items()))


def write_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)


def _append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8", errors="replace") as file:
        file.write(text)
