"""The action's inputs, which `action.yml` hands over as `MAPQC_*` variables."""

import os
import re
from pathlib import PurePosixPath

from mapqc_gate.github import ActionError
from mapqc_gate.models.checks import Verdict

_NOT_PASS = frozenset(Verdict) - {Verdict.PASS}


def text(name: str) -> str:
    return os.environ[f"MAPQC_{name.upper().replace('-', '_')}"].strip()


def matching(name: str, pattern: str, expected: str) -> str:
    if not re.fullmatch(pattern, value := text(name)):
        raise ActionError(f"The input `{name}` is {value!r}; it must be {expected}.")
    return value


def boolean(name: str) -> bool:
    return matching(name, "(?i)true|false", "true or false").lower() == "true"


def path(name: str) -> str:
    value = PurePosixPath(text(name))
    if value.is_absolute() or ".." in value.parts:
        raise ActionError(f"The input `{name}` is {value}; it must be a path from the top of the repository.")
    return str(value)


def token() -> str:
    if not re.fullmatch("[!-~]+", value := text("token")):
        raise ActionError("The input `token` is empty or is not a token. Leave it out to use the job's own.")
    return value


def part() -> tuple[int, int]:
    """This job's number, from 1, and how many there are."""
    number, total = map(int, matching("part", r"[1-9]\d*/[1-9]\d*", "two numbers, such as 2/4").split("/"))
    if number > total:
        raise ActionError(f"The input `part` is {number}/{total}; the first number must not exceed the second.")
    return number, total


def fail_on() -> frozenset[Verdict]:
    words = text("fail-on").replace(",", " ").split()
    if words == ["never"]:
        return frozenset()
    if not words or not set(words) <= _NOT_PASS:
        choices = ", ".join(sorted(_NOT_PASS))
        raise ActionError(f"The input `fail-on` is {' '.join(words)!r}; it must be `never`, or some of: {choices}.")
    return frozenset(map(Verdict, words))
