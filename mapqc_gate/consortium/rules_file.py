"""A policy's file of rules, read without running any of it."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from mapqc_gate.io.files import cause, locate
from mapqc_gate.models import codes
from mapqc_gate.models.checks import RuleName
from mapqc_gate.models.findings import Finding, InvalidInput, all_quoted, encodable, quoted, suggestion
from mapqc_gate.models.policy import Policy

ARGUMENT = "mapqc_result"
"""Named as the pytest fixture is, so that the same file runs under pytest."""
MOST_RULES = 50
_MOST_BYTES = 1024 * 1024
_LONGEST_TITLE = 100
_FORM = f"Write each rule as a plain function with an assert: `def test_has_title({ARGUMENT}):`."

Function = ast.FunctionDef | ast.AsyncFunctionDef


class RuleError(Exception):
    """A rule broke when it was run, so there is no verdict."""


@dataclass(frozen=True)
class Rule:
    function: str
    title: str | None

    @property
    def name(self) -> RuleName:
        return RuleName.of(self.function)


@dataclass(frozen=True)
class RulesFile:
    name: str
    rules: tuple[Rule, ...]
    sources: dict[str, bytes]
    """The content of this file and of those beside it that it imports, by file name. Only these are run."""

    @property
    def sha256(self) -> str:
        checksums = {name: sha256(content).hexdigest() for name, content in sorted(self.sources.items())}
        if len(checksums) == 1:
            return checksums[self.name]
        return sha256("".join(f"{checksum}  {name}\n" for name, checksum in checksums.items()).encode()).hexdigest()


def rules_path(policy: Policy, folder: Path) -> Path | None:
    return None if policy.rules is None else locate(policy.rules, folder, None)


def read_rules(policy: Policy, folder: Path) -> RulesFile | None:
    """None if the policy names no rules. Raises `InvalidInput` if they, or its waivers of them, cannot be used."""
    path = rules_path(policy, folder)
    found = None if path is None else _read(path)
    names = [rule.name for rule in found.rules] if found else []
    waived = [waiver.check for waiver in policy.waivers if isinstance(waiver.check, RuleName)]
    if unknown := [name for name in waived if name not in names]:
        message = f"The policy waives {all_quoted(dict.fromkeys(unknown))}, and has no such rule."
        raise InvalidInput(
            codes.WAIVER_UNKNOWN(message, f"{suggestion(unknown[0], names)}Its rules are: {all_quoted(names)}.")
        )
    return found


def imported_files(path: Path) -> list[str]:
    """The names of the files that this one would import if they lay beside it. No names if it cannot be read."""
    try:
        tree = _parse(path)[1]
    except InvalidInput:
        return []
    modules = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and node.module]
    return [f"{module.partition('.')[0]}.py" for module in modules]


def _read(path: Path) -> RulesFile:
    content, tree = _parse(path)
    rules = [node for node in tree.body if isinstance(node, Function) and node.name.startswith("test_")]
    problems = [_unusable(path, problem, fix, node.lineno) for node, problem, fix in _mistakes(tree, rules)]
    if not rules and not problems:
        problems.append(_unusable(path, "it holds no rule", _FORM))
    if len(rules) > MOST_RULES:
        problems.append(_unusable(path, f"it holds more than {MOST_RULES} rules", "Put several asserts in one rule."))
    if problems:
        raise InvalidInput(*problems)

    sources, wanted = {path.name: content}, imported_files(path)
    while wanted:
        other = path.with_name(wanted.pop())
        if other.name not in sources and other.is_file():
            sources[other.name] = _parse(other)[0]
            wanted += imported_files(other)
    return RulesFile(path.name, tuple(Rule(rule.name, _title(rule)) for rule in rules), sources)


def _parse(path: Path) -> tuple[bytes, ast.Module]:
    try:
        if path.exists() and (not path.is_file() or path.stat().st_size > _MOST_BYTES):
            raise OSError("it is not a file of up to 1 MB")
        content = path.read_bytes()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # `assert (condition, "message")` always holds, and Python only warns of it.
            warnings.filterwarnings("error", "assertion is always true")
            compile(content, path.name, "exec", dont_inherit=True, optimize=0)
            return content, ast.parse(content)
    except OSError as error:
        fix = "Correct `rules` in the policy. Its path starts from the policy's folder."
        raise InvalidInput(_unusable(path, f"it cannot be read: {cause(error)}", fix)) from error
    except SyntaxError as error:
        raise InvalidInput(_unusable(path, error.msg.rstrip("?"), "Correct the Python.", error.lineno)) from error


def _mistakes(tree: ast.Module, rules: list[Function]) -> Iterator[tuple[ast.stmt, str, str]]:
    """What would keep a rule from being run, or from ever failing: the place, the problem and the fix."""
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for node in ast.walk(tree):
        if isinstance(node, Function) and node not in rules and node.name not in used:
            if node.name.startswith("test_"):
                yield node, f"{node.name} would never be run", "Move it out of its class or block."
            elif ARGUMENT in _arguments(node) and node in tree.body:
                yield node, f"{node.name} would never be run", "Start a rule's name with test_."
    seen = set()
    for rule in rules:
        if rule.name in seen:
            yield rule, f"{rule.name} is defined twice", "Give each rule a name of its own."
        elif isinstance(rule, ast.AsyncFunctionDef) or rule.decorator_list:
            yield rule, f"{rule.name} is async or has a decorator", _FORM
        elif _arguments(rule) != [ARGUMENT]:
            yield rule, f"{rule.name} must take {ARGUMENT} and nothing else", _FORM
        elif not any(map(_can_fail, ast.walk(rule))):
            yield rule, f"{rule.name} asserts nothing", _FORM
        seen.add(rule.name)


def _arguments(function: Function) -> list[str]:
    return [argument.arg for argument in (*function.args.posonlyargs, *function.args.args, *function.args.kwonlyargs)]


def _can_fail(node: ast.AST) -> bool:
    """A call on a line of its own may be to a helper that asserts."""
    return isinstance(node, ast.Assert | ast.Raise) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call))


def _title(rule: Function) -> str | None:
    first_line = (ast.get_docstring(rule) or "").partition("\n")[0]
    return encodable(first_line.strip().removesuffix("."))[:_LONGEST_TITLE] or None


def _unusable(path: Path, problem: str, fix: str, line: int | None = None) -> Finding:
    place = f"{quoted(path.name)}, line {line}" if line else quoted(path.name)
    return codes.RULES_UNUSABLE(encodable(f"The policy's rules in {place}: {problem}."), fix)
