"""Advice is written with the command line's flags. Whoever calls the Python API gets keywords in their place."""

import dataclasses
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from pydantic import BaseModel

from mapqc_gate.flags import FLAGS, option_name
from mapqc_gate.models.findings import InvalidInput

_KEYWORDS = {option_name(each): each for each in (*FLAGS, "reference", "policy", "expression", "layer", "seed")}
_OPTION = "|".join(sorted(_KEYWORDS, key=len, reverse=True))
_MENTION = re.compile(
    rf"""
    `[\w.]+`\ \(or\ (?P<beside_key>{_OPTION})\)            # a manifest's key, with its flag
    | (?<![\w-])(?P<option>{_OPTION})(?![\w-])(?:\ FILE\b)?
    | `[^`]*` | (?<!\w)'(?:[^'\\]|\\.)*' | "(?:[^"\\]|\\.)*"  # a shell command or a user's own text, which stays
    """,
    re.VERBOSE,
)
_ADVICE = ("message", "fix", "summary", "note", "genes_note", "before_note")
_HOLD_ADVICE = ("findings", "checks", "explanation", "opinions", "results", "record", "audit", "integrations")
"""The fields of what the API returns. No other is searched, since the rest are figures and users' labels."""

P = ParamSpec("P")
T = TypeVar("T")


def for_python(function: Callable[P, T]) -> Callable[P, T]:
    """The function, with keywords in the advice that it returns or raises."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            returned: T = reworded(function(*args, **kwargs))
        except InvalidInput as error:
            error.args = error.findings = reworded(error.findings)
            raise
        return returned

    call.__module__ = "mapqc_gate"  # where pickle finds it
    return call


def with_keywords(advice: str) -> str:
    def keyword(mention: re.Match[str]) -> str:
        option = mention["beside_key"] or mention["option"]
        return f"`{_KEYWORDS[option]}=`" if option else mention[0]

    return _MENTION.sub(keyword, advice)


def reworded(value: Any) -> Any:
    """A copy of a result, or of a part of one, with keywords in its advice. Doing it again changes nothing."""
    if type(value) in (tuple, list):
        return type(value)(map(reworded, value))
    if isinstance(value, dict):
        return {key: reworded(each) for key, each in value.items()}
    if not isinstance(value, BaseModel) and not dataclasses.is_dataclass(value):
        return value
    fields = {name: held for name, held in vars(value).items() if held is not None}
    changes = {name: with_keywords(held) for name, held in fields.items() if name in _ADVICE and isinstance(held, str)}
    changes |= {name: reworded(held) for name, held in fields.items() if name in _HOLD_ADVICE}
    if not changes:
        return value
    return value.model_copy(update=changes) if isinstance(value, BaseModel) else dataclasses.replace(value, **changes)  # type: ignore[type-var]
