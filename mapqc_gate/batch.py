"""Checking a manifest that is one of many in a repository."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mapqc_gate.api import judge
from mapqc_gate.inputs.prepare import ReferenceCache, prepare
from mapqc_gate.io.documents import read_policy
from mapqc_gate.models.codes import NAME_SHARED
from mapqc_gate.models.findings import InvalidInput
from mapqc_gate.models.policy import Policy
from mapqc_gate.result import Result


def check_submission(
    manifest: Path,
    policy: Path | None,
    *,
    root: Path | None = None,
    namesakes: Sequence[str] = (),
    cache: ReferenceCache | None = None,
) -> Result:
    """A manifest with `namesakes` is invalid, since it would get their waivers."""
    prepared = prepare(manifest, policy=policy, root=root, cache=cache)
    if namesakes:
        finding = NAME_SHARED(
            f"The name {prepared.name!r} is also that of {', '.join(namesakes[:5])}.",
            "Rename the manifest: waivers, statuses and result folders go by its file name, whatever its folder.",
        )
        prepared = replace(prepared, findings=(finding, *prepared.findings), mapping=None)
    return judge(prepared)


def policy_or_defaults(path: Path | None) -> Policy:
    """For looking ahead. If the policy cannot be read, checking a submission against it says why."""
    with suppress(InvalidInput):
        if path:
            return read_policy(path)
    return Policy(version=1)
