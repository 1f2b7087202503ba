"""Which verdicts differ between two runs, and what else does that could be the reason."""

from collections.abc import Iterator, Mapping
from typing import Literal

from mapqc_gate.models import Model
from mapqc_gate.models.checks import Check, CheckName, Status, Verdict
from mapqc_gate.models.findings import counted
from mapqc_gate.models.policy import Scoring
from mapqc_gate.models.result import Input, Provenance, Record
from mapqc_gate.report import markdown, text

Run = Mapping[str, Record | None]
"""A run's results, by submission. None where the tool failed."""
CauseKind = Literal["data", "policy", "reference", "version"]

_NO_VERDICT = "no verdict"
# What was found in an input, as opposed to how it was to be read.
_FOUND = {"file", "sha256", "content_sha256", "cells", "dimensions", "samples", "datasets", "sample_sheet"}


class Cause(Model):
    kind: CauseKind
    what: str


class Change(Model):
    """One submission in both runs, or in one."""

    name: str
    old: Verdict | None = None
    new: Verdict | None = None
    """None where the run lacks it, or the tool failed on it."""
    causes: tuple[Cause, ...] = ()
    """All that differs in what the two were computed from. Not each of them need have moved the verdict."""
    checks: tuple[str, ...] = ()
    """Those whose status differs."""
    summary: str | None = None
    """Of the new result."""


class Diff(Model):
    version: Literal[1] = 1
    changed: tuple[Change, ...]
    added: tuple[Change, ...]
    removed: tuple[Change, ...]
    unchanged: tuple[Change, ...]

    @property
    def headline(self) -> str:
        compared = len(self.changed) + len(self.unchanged)
        parts = [f"{len(self.changed):,} of {counted(compared, 'verdict')} changed"]
        if not compared:
            parts = ["No submission is in both runs"]
        parts += [f"{len(each):,} {word}" for word, each in (("added", self.added), ("removed", self.removed)) if each]
        return ", ".join(parts)


def between(old: Run, new: Run) -> Diff:
    in_both = [_change(name, old[name], new[name]) for name in sorted(old.keys() & new.keys())]
    return Diff(
        changed=tuple(change for change in in_both if change.old != change.new),
        added=tuple(_change(name, None, new[name]) for name in sorted(new.keys() - old.keys())),
        removed=tuple(_change(name, old[name], None) for name in sorted(old.keys() - new.keys())),
        unchanged=tuple(change for change in in_both if change.old == change.new),
    )


def _change(name: str, old: Record | None, new: Record | None) -> Change:
    change = Change(
        name=name,
        old=None if old is None else old.verdict,
        new=None if new is None else new.verdict,
        summary=None if new is None else new.summary,
    )
    if old is None or new is None:
        return change
    return change.model_copy(update={"causes": tuple(_causes(old, new)), "checks": tuple(_changed_checks(old, new))})


def _changed_checks(old: Record, new: Record) -> Iterator[str]:
    """Checks that were skipped for invalid input, or that one side lacks and the other passed, would only be noise."""
    before, after = _checks(old), _checks(new)
    invalid = Verdict.INVALID in (old.verdict, new.verdict)
    for name in after | before:
        statuses = [checks[name].status if name in checks else None for checks in (before, after)]
        uneventful = set(statuses) <= {Status.PASSED, Status.SKIPPED, None} and (invalid or None in statuses)
        if statuses[0] != statuses[1] and not uneventful:
            yield f"{name}: {_status(before.get(name))} -> {_status(after.get(name))}"


def _checks(record: Record) -> dict[str, Check]:
    return {check.name: check for check in record.checks}


def _status(check: Check | None) -> str:
    if check is None:
        return "absent"
    return check.status if check.value is None else f"{check.status} ({text.value(check)})"


def _causes(old: Record, new: Record) -> Iterator[Cause]:
    before, after = old.provenance, new.provenance
    if _failed(old, CheckName.SCHEMA) or _failed(new, CheckName.SCHEMA):
        # Such a result records the defaults in place of what it could not read.
        kind: CauseKind = "data" if before.policy_sha256 == after.policy_sha256 else "policy"
        if _failed(old, CheckName.SCHEMA) != _failed(new, CheckName.SCHEMA):
            when = "are" if _failed(new, CheckName.SCHEMA) else "were"
            yield Cause(kind=kind, what=f"the settings {when} incomplete or not well formed")
    else:
        yield from (Cause(kind="data", what=what) for what in _input_changes(before.query, after.query, is_query=True))
        yield from (Cause(kind="reference", what=what) for what in _input_changes(before.reference, after.reference))
        yield from (Cause(kind="policy", what=what) for what in _policy_changes(old, new))
    if _release(old) != _release(new):
        yield Cause(kind="version", what=f"{_release(old)} -> {_release(new)}")


def _failed(record: Record, name: CheckName) -> bool:
    return any(check.name == name and check.status is Status.FAILED for check in record.checks)


def _release(record: Record) -> str:
    return f"mapqc-gate {record.provenance.versions.get('mapqc-gate', 'unknown')} (result version {record.version})"


def _input_changes(old: Input, new: Input, *, is_query: bool = False) -> Iterator[str]:
    if (old.content_sha256 is None) != (new.content_sha256 is None):
        yield "it could not be read before" if new.content_sha256 else "it could not be read"
        return
    if old.content_sha256 != new.content_sha256:
        sizes = [
            f"{getattr(old, key):,} -> {getattr(new, key):,} {key}"
            for key in ("cells", "samples", "datasets", "dimensions")
            if getattr(old, key) != getattr(new, key) and None not in (getattr(old, key), getattr(new, key))
        ]
        yield "other coordinates or labels" + (f" ({', '.join(sizes)})" if sizes else "")
    elif is_query and old.sha256 and new.sha256 and old.sha256 != new.sha256:
        # The content's checksum leaves out the earlier embedding and the expression.
        yield "another file, with the same mapped coordinates and labels"
    yield from _differing(old.model_dump(mode="json", exclude=_FOUND), new.model_dump(mode="json", exclude=_FOUND))


def _policy_changes(old: Record, new: Record) -> list[str]:
    before, after = old.provenance, new.provenance
    same_file = before.policy_sha256 == after.policy_sha256
    found = list(_differing({"scoring.seed": before.parameters.seed}, {"scoring.seed": after.parameters.seed}))
    if not same_file:  # otherwise only a default can differ, which belongs to the version
        found += _differing(_numbers(before), _numbers(after))
    if old.version == new.version:  # version 1 did not record these
        found += _differing(before.settings, after.settings)
    if before.rules_sha256 != after.rules_sha256:
        event = "changed" if before.rules and after.rules else "is new" if after.rules else "is gone"
        found.append(f"the file of rules, {after.rules or before.rules}, {event}")
    found += _waiver_changes(old, new)
    # A new reference changes the policy's file too, and is named as such.
    if not same_file and not found and before.reference == after.reference:
        found.append(f"another policy ({before.policy or 'none'} -> {after.policy or 'none'}), with the same limits")
    return found


def _numbers(provenance: Provenance) -> dict[str, object]:
    """The limits and parameters as the policy set them. Those that the data settled are left at their defaults."""
    asked = Scoring().model_dump() | provenance.parameters.model_dump(exclude=set(provenance.derived))
    scoring = {key: "derived" if value is None else value for key, value in asked.items() if key != "seed"}
    return {"limits": dict(provenance.limits), "scoring": scoring}


def _waiver_changes(old: Record, new: Record) -> Iterator[str]:
    before = _checks(old)
    for check in new.checks:
        earlier = before.get(check.name)
        if check.status is Status.WAIVED and (earlier is None or earlier.status is not Status.WAIVED):
            yield f"a waiver now covers {check.name}: {check.waiver}"
        elif check.blocks and earlier is not None and earlier.status is Status.WAIVED:
            yield f"the waiver of {check.name} is gone, or does not cover this data"


def _differing(old: Mapping[str, object], new: Mapping[str, object], prefix: str = "") -> Iterator[str]:
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict | None) and isinstance(after, dict | None):
            yield from _differing(before or {}, after or {}, f"{prefix}{key}.")
        elif before != after:
            yield f"{prefix}{key}: {_shown(before)} -> {_shown(after)}"


def _shown(value: object) -> str:
    if isinstance(value, list):
        value = ", ".join(map(str, value)) or None
    return "none" if value is None else str(value)


def _details(change: Change) -> list[tuple[str, str]]:
    """The lines under a changed verdict, each with its heading."""
    lines: list[tuple[str, str]] = [(cause.kind, cause.what) for cause in change.causes]
    if change.old is None or change.new is None:
        lines.append(("failure", f"the {'old' if change.old is None else 'new'} run did not finish judging it"))
    elif not lines:
        lines.append(("unknown", "the results record the same inputs; `mapqc-gate verify` shows which one they give"))
    lines += [("check", check) for check in change.checks]
    return [*lines, ("now", change.summary)] if change.summary else lines


def _others(diff: Diff) -> list[tuple[str, list[str]]]:
    """The submissions whose verdict did not change, under each heading that has any."""
    groups = (("Added", diff.added), ("Removed", diff.removed), ("Unchanged", diff.unchanged))
    return [
        (heading, [f"{change.name} ({change.new or change.old or _NO_VERDICT})" for change in changes])
        for heading, changes in groups
        if changes
    ]


def as_text(diff: Diff) -> str:
    lines = []
    for change in diff.changed:
        lines.append(f"Changed: {change.name}, {change.old or _NO_VERDICT} -> {change.new or _NO_VERDICT}")
        lines += [*(f"  {heading:<10} {line}" for heading, line in _details(change)), ""]
    lines += [f"{heading}: {', '.join(names)}" for heading, names in _others(diff)]
    return "\n".join(map(text.plain, [*lines, f"{diff.headline}."]))


def as_markdown(diff: Diff, limit: int = markdown.COMMENT_LIMIT) -> str:
    """For a reviewer, in at most `limit` bytes of UTF-8."""

    def escaped(line: str) -> str:
        return markdown.escape(line.replace(" -> ", " to "))

    blocks = [f"### {diff.headline}\n"]
    for change in diff.changed:
        head = f"\n#### From {change.old or _NO_VERDICT} to {change.new or _NO_VERDICT}: {escaped(change.name)}\n\n"
        details = (f"- **{heading.capitalize()}:** {escaped(line)}\n" for heading, line in _details(change))
        blocks.append(head + "".join(details))
    blocks += [f"\n**{heading}:** {', '.join(map(escaped, names))}\n" for heading, names in _others(diff)]
    return markdown.fit(blocks, limit)
