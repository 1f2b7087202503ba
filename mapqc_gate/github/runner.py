"""What the Actions runner tells us (the run's context, the inputs), and what we tell it (commands, outputs)."""

import json
import os
import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal, NamedTuple, Self

from mapqc_gate.github import ActionError
from mapqc_gate.models.checks import Verdict

AnnotationLevel = Literal["error", "warning", "notice"]

ANNOTATIONS_A_LEVEL = 10
ANNOTATION_LENGTH = 4096
SUMMARY_BYTES = 1024 * 1024
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


@dataclass(frozen=True, kw_only=True)
class Context:
    workspace: Path
    folder: Path
    """Where the action keeps its own files, outside the checkout."""
    event_name: str
    event: dict[str, Any]
    repository: str
    sha: str
    ref: str
    run_id: str
    server_url: str
    api_url: str

    @classmethod
    def from_environment(cls) -> Self:
        env = os.environ
        return cls(
            workspace=Path(env["GITHUB_WORKSPACE"]).resolve(),
            folder=Path(env["MAPQC_FOLDER"]),
            event_name=env["GITHUB_EVENT_NAME"],
            event=json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes()),
            repository=env["GITHUB_REPOSITORY"],
            sha=env["GITHUB_SHA"],
            ref=env["GITHUB_REF"],
            run_id=env["GITHUB_RUN_ID"],
            server_url=env["GITHUB_SERVER_URL"],
            api_url=env["GITHUB_API_URL"],
        )

    @property
    def results(self) -> Path:
        return self.folder / "results"

    @property
    def head_sha(self) -> str:
        """The commit whose statuses people see. On a pull request, `sha` is only a test merge."""
        if pull := self.event.get("pull_request"):
            return str(pull["head"]["sha"])
        return str(self.event.get("workflow_run", {}).get("head_sha", self.sha))

    @property
    def run_url(self) -> str:
        """The run that checked the submissions, and holds their reports."""
        run_id = self.event.get("workflow_run", {}).get("id", self.run_id)
        return f"{self.server_url}/{self.repository}/actions/runs/{run_id}"

    @property
    def expects_read_only_token(self) -> bool:
        if not (pull := self.event.get("pull_request")):
            return False
        origin = pull["head"]["repo"] or {}  # null once a fork is deleted
        return origin.get("full_name") != self.repository or pull.get("user", {}).get("login") == "dependabot[bot]"


def text_input(name: str) -> str:
    """`action.yml` hands the action's inputs over as `MAPQC_*` variables."""
    return os.environ[f"MAPQC_{name.upper().replace('-', '_')}"].strip()


def matching_input(name: str, pattern: str, expected: str) -> str:
    value = text_input(name)
    if not re.fullmatch(pattern, value):
        raise ActionError(f"The input `{name}` is {value!r}; it must be {expected}.")
    return value


def boolean_input(name: str) -> bool:
    return matching_input(name, "(?i)true|false", "true or false").lower() == "true"


def path_input(name: str) -> str:
    value = PurePosixPath(text_input(name))
    if value.is_absolute() or ".." in value.parts:
        raise ActionError(f"The input `{name}` is {value}; it must be a path from the top of the repository.")
    return str(value)


def token_input() -> str:
    """Not through `matching_input`, whose message would show the token."""
    token = text_input("token")
    if not re.fullmatch("[!-~]+", token):
        raise ActionError("The input `token` is empty or is not a token. Leave it out to use the job's own.")
    return token


def part_input() -> tuple[int, int]:
    """This job's number, from 1, and how many there are."""
    number, total = map(int, matching_input("part", r"[1-9]\d*/[1-9]\d*", "two numbers, such as 2/4").split("/"))
    if number > total:
        raise ActionError(f"The input `part` is {number}/{total}; the first number must not exceed the second.")
    return number, total


def fail_on_input() -> frozenset[Verdict]:
    words = text_input("fail-on").replace(",", " ").split()
    if words == ["never"]:
        return frozenset()
    allowed = set(Verdict) - {Verdict.PASS}
    if not words or not set(words) <= allowed:
        choices = ", ".join(sorted(allowed))
        raise ActionError(f"The input `fail-on` is {' '.join(words)!r}; it must be `never`, or some of: {choices}.")
    return frozenset(map(Verdict, words))


class Annotation(NamedTuple):
    level: AnnotationLevel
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
