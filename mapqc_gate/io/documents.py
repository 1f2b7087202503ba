"""Manifests and policies, from YAML to models. A bad one raises `InvalidInput` with all its problems."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from mapqc_gate.flags import Location
from mapqc_gate.io.files import cause, is_address, locate
from mapqc_gate.manifests import POLICY_NAME
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Code, Finding, InvalidInput, encodable, listed, quoted, suggestion
from mapqc_gate.models.manifest import Columns, Source, Submission
from mapqc_gate.models.policy import Limits, Policy, Require, Scoring

Document = TypeVar("Document", Policy, Submission)
KeyPath: TypeAlias = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""
MAX_DOCUMENT_BYTES = 256 * 1024  # a manifest or a policy
MAX_NESTING = 20
_NOTHING = ("", "~", "null")
_MOST_PROBLEMS = 50
_DECIMAL_COMMA = re.compile(r"0,\d+|\d+,\d{1,2}")  # not 1,000, which could be either


@dataclass(frozen=True)
class Manifest:
    submission: Submission
    lines: dict[str, int]
    """The line of each key, such as `columns.sample`."""


class YamlTree:
    """YAML as plain text, lists and mappings, with the line of each key. Raises `yaml.YAMLError` on anything else."""

    def __init__(self, content: bytes) -> None:
        self.lines: dict[KeyPath, int] = {}
        self.repeats: list[tuple[KeyPath, int]] = []
        self._budget = 2 * MAX_DOCUMENT_BYTES  # aliases could otherwise multiply a small file without end
        depth = 0
        for event in yaml.parse(content, yaml.BaseLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > MAX_NESTING:
                raise _problem(f"it is nested more than {MAX_NESTING} deep", event)
            if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
                raise _problem("tags, which start with `!`, are not allowed", event)
        root = yaml.compose(content, yaml.BaseLoader)
        self.value = None if root is None else self._convert(root, ())

    def _convert(self, node: yaml.Node, place: KeyPath) -> Any:
        self._budget -= 1 + len(node.value)
        if self._budget < 0 or len(place) > MAX_NESTING:
            raise _problem("its aliases make it too large", node)
        if isinstance(node, yaml.ScalarNode):
            return encodable(node.value)
        if isinstance(node, yaml.SequenceNode):
            self.lines.update({(*place, i): item.start_mark.line + 1 for i, item in enumerate(node.value)})
            return [self._convert(item, (*place, i)) for i, item in enumerate(node.value)]
        mapping = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _problem("a key must be plain text", key)
            name, line = self._convert(key, place), key.start_mark.line + 1
            if (*place, name) in self.lines:
                self.repeats.append(((*place, name), line))
                continue
            self.lines[*place, name] = line
            empty = isinstance(value, yaml.ScalarNode) and value.style is None and value.value in _NOTHING
            mapping[name] = None if empty else self._convert(value, (*place, name))
        return mapping


def _problem(text: str, where: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=where.start_mark)


def read_manifest(path: str | PathLike[str]) -> Manifest:
    submission, tree = _parse(_read(Path(path)), Path(path).name, Submission)
    return Manifest(submission, {_dotted(place): line for place, line in tree.lines.items()})


def read_policy(path: str | PathLike[str]) -> Policy:
    return parse_policy(_read(Path(path)), Path(path).name)


def parse_policy(content: bytes, name: str = POLICY_NAME) -> Policy:
    return _parse(content, name, Policy)[0]


def policy_from(settings: Mapping[str, object]) -> Policy:
    """A policy given in Python, read as its file would be. It is not stored, so it may leave its version out."""
    content = json.dumps({"version": 1, **settings}, ensure_ascii=False, default=_as_written)
    return _parse(encodable(content).encode(), "policy", Policy, has_lines=False)[0]


def _as_written(value: Any) -> object:
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays
        return value.tolist()
    raise TypeError(f"`policy` can hold text, numbers, paths, lists and dicts, not {type(value).__name__}.")


def files_read(inputs: Iterable[Location | None], policy: Location | None) -> list[Path]:
    """These inputs and the policy, with the files that they name."""
    paths = [Path(data) for data in inputs if data]
    for path in list(paths):
        if path.suffix.lower() in (".yaml", ".yml"):
            with suppress(InvalidInput):  # judging it will say what is wrong
                paths += _named_by(read_manifest(path).submission, path.parent)
    if policy:
        paths.append(Path(policy))
        with suppress(InvalidInput):
            if reference := read_policy(policy).reference:
                paths += _named_by(reference, Path(policy).parent)
    return paths


def _named_by(source: Source, folder: Path) -> list[Path]:
    return [locate(name, folder, None) for name in (source.data, source.sample_sheet) if name and not is_address(name)]


def _read(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise OSError("it is not a file")
        with path.open("rb") as file:
            return file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        message = f"{quoted(path.name)} cannot be read: {cause(error)}."
        raise InvalidInput(codes.DOCUMENT_UNREADABLE(message, "Check the path.")) from error


def _parse(content: bytes, name: str, model: type[Document], *, has_lines: bool = True) -> tuple[Document, YamlTree]:
    is_manifest = issubclass(model, Submission)
    tree = _tree(content, name, is_manifest)
    if not has_lines:
        tree.lines.clear()

    def finding(code: Code, place: KeyPath, problem: str, fix: str, line: int | None = None) -> Finding:
        line = line or next((tree.lines[place[:n]] for n in range(len(place), 0, -1) if place[:n] in tree.lines), None)
        found = code(f"{quoted(name)}{f', line {line}' if line else ''}: {problem}.", fix)
        return found.model_copy(update={"key": _dotted(place), "line": line}) if is_manifest else found

    findings = [
        finding(codes.KEY_DUPLICATE, place, f"the key {quoted(_dotted(place))} is given twice", "Keep one.", line)
        for place, line in tree.repeats[:_MOST_PROBLEMS]
    ]
    try:
        document = model.model_validate(_as_meant(tree.value, model))
    except ValidationError as error:
        findings += [finding(*_explain(problem, model)) for problem in error.errors()[:_MOST_PROBLEMS]]
    if findings:
        raise InvalidInput(*sorted(findings, key=lambda found: found.line or 0))
    return document, tree


def _tree(content: bytes, name: str, is_manifest: bool) -> YamlTree:
    line, fix = None, "Write it as `key: value` lines; `mapqc-gate init` writes one to start from."
    try:
        if len(content) > MAX_DOCUMENT_BYTES:
            problem = f"it is larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes"
        elif isinstance((tree := YamlTree(content)).value, dict):
            return tree
        else:
            problem = "it holds no keys"
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        problem = f"on line {line}, {(error.problem or '')[:200]}"
        fix = "Use plain spaces, not tabs or non-breaking ones, and put single quotes around a value with punctuation."
    except (yaml.YAMLError, ValueError, OverflowError):
        problem, fix = "it is not UTF-8 text", "Save it as plain text with the UTF-8 encoding."
    found = codes.DOCUMENT_UNREADABLE(f"{quoted(name)} cannot be read as YAML: {problem}.", fix)
    raise InvalidInput(found.model_copy(update={"line": line if is_manifest else None}))


def _dotted(place: KeyPath) -> str:
    return ".".join(map(str, place))[:200]


def _model_in(annotation: Any) -> type[BaseModel] | None:
    options = (annotation, *get_args(annotation))
    return next((kind for kind in options if isinstance(kind, type) and issubclass(kind, BaseModel)), None)


def _as_meant(value: Any, annotation: Any) -> Any:
    """Allow for how people type: a key left empty is absent, one item needs no list, and 0,15 is a number."""
    if get_origin(annotation) is tuple:
        return [_as_meant(item, get_args(annotation)[0]) for item in (value if isinstance(value, list) else [value])]
    if isinstance(value, dict) and (model := _model_in(annotation)):
        fields = model.model_fields
        return {
            key: _as_meant(item, fields[key].annotation) if key in fields else item
            for key, item in value.items()
            if item is not None or key not in fields
        }
    if isinstance(value, dict) and get_origin(annotation) is dict:
        return {key: _as_meant(item, get_args(annotation)[1]) for key, item in value.items()}
    if float in (annotation, *get_args(annotation)) and isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value):
        return value.replace(",", ".")
    return 1 if get_args(annotation) == (1,) and value in ("1", "1.0") else value


def _explain(error: ErrorDetails, model: type[BaseModel]) -> tuple[Code, KeyPath, str, str]:
    place = (
        tuple(part for part in error["loc"] if part != "[key]") if error["type"] == "literal_error" else error["loc"]
    )
    key = quoted(_dotted(place))
    if error["type"] == "extra_forbidden":
        return codes.KEY_UNKNOWN, place, f"the key {key} is unknown", _known_keys(place, model)
    if error["type"] == "missing":
        fix = "Add the line `version: 1`." if place == ("version",) else "Add it, with a value."
        return codes.KEY_MISSING, place, f"the key {key} is missing or empty", fix
    given = f" is {quoted(error['input'])}, which" if isinstance(error["input"], str) else ""
    if place == ("version",):
        fix = "This release reads `version: 1`. Upgrade mapqc-gate if the file is from a later one."
    elif error["type"] == "string_pattern_mismatch":
        fix = "Give the 64 characters that `sha256sum FILE` prints." if place[-1] == "sha256" else "Give some text."
    elif error["type"] in ("model_type", "dict_type"):
        fix = "Put its own `key: value` lines below it, indented."
    else:
        fix = error["msg"].replace("Input should", "It should").removeprefix("Value error, ") + "."
        fix = fix[0].upper() + fix[1:] + (" Write a share of 15% as 0.15." if place[:1] == ("limits",) else "")
    return codes.VALUE_INVALID, place, f"{key}{given} is not valid", fix


def _known_keys(place: KeyPath, document: type[BaseModel]) -> str:
    model, key = document, str(place[-1])
    for part in place[:-1]:
        model = (isinstance(part, str) and _model_in(model.model_fields[part].annotation)) or model
    if document is Submission and key in {*Policy.model_fields, *Scoring.model_fields, *Limits.model_fields}:
        return "Remove it: only the policy can set a parameter, threshold, seed or reference."
    for section, inner in (("columns", Columns), ("require", Require), ("scoring", Scoring), ("limits", Limits)):
        if section in model.model_fields and key in inner.model_fields:
            return f"Indent it under `{section}:`."
    return f"{suggestion(key, model.model_fields)}The keys allowed here are {listed(model.model_fields, 20)}."
