"""Findings on settings that someone may count on, but that do not apply: a policy nearby, or a waiver of any data."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from mapqc_gate.manifests import POLICY_NAME, policies_above
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Finding, InvalidInput, encodable
from mapqc_gate.models.policy import Policy

_POLICY_NAMES = (POLICY_NAME, POLICY_NAME.replace(".yaml", ".yml"), f"{POLICY_NAME}.txt")


def passed_over(data: object, given: object) -> Iterator[Finding]:
    """A policy in the input's folder or above it that is not the one in use. `data` and `given` are as passed."""
    if not isinstance(data, str | os.PathLike) or not os.path.lexists(data):
        return
    folder = Path(os.path.abspath(data)).parent  # noqa: PTH100  # unlike Path.absolute, it resolves `..`
    for nearby in policies_above(folder, _POLICY_NAMES):
        if given is not None and _same_policy(nearby, given):
            continue
        from_input = encodable(Path(os.path.relpath(nearby, folder)).as_posix())
        used = "the built-in limits apply" if given is None else "another policy was given"
        # A result holds no absolute paths, so the flag can be spelt out only for a policy below the working folder.
        path = encodable(nearby.relative_to(Path.cwd()).as_posix()) if nearby.is_relative_to(Path.cwd()) else "FILE"
        yield codes.POLICY_PASSED_OVER(
            f"The policy {from_input} lies with the input but was not used: {used}.",
            f"To be judged by it, add --policy {path}. The GitHub Action goes by the base commit's policy.",
        )
        return


def unpinned_waivers(policy: Policy, name: str, checksum: str | None) -> Iterator[Finding]:
    """`checksum` is the query's `content_sha256`, if it could be read."""
    checks = [str(waiver.check) for waiver in policy.waivers if waiver.submission == name and waiver.sha256 is None]
    if checks and checksum:
        yield codes.WAIVER_UNPINNED(
            f"The waiver of {' and '.join(checks)} does not count, since it does not say which data it is for.",
            f"If it was granted for this data, add `sha256: {checksum}` to it in the policy.",
        )


def _same_policy(nearby: Path, given: object) -> bool:
    from mapqc_gate.io.documents import policy_from, read_policy  # a check without a policy needs no yaml

    if isinstance(given, str | os.PathLike):
        with suppress(OSError):
            if nearby.samefile(given):
                return True
    with suppress(InvalidInput):
        if isinstance(given, Mapping):
            given = policy_from(given)
        return read_policy(nearby) == (read_policy(given) if isinstance(given, str | os.PathLike) else given)
    return False
