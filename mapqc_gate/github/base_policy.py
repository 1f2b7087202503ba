"""A copy of the policy, and of all that it points to, which the pull request had no hand in."""

import posixpath
from contextlib import suppress
from pathlib import Path

from mapqc_gate.github.snapshot import Changes, Snapshot, is_outside
from mapqc_gate.io.documents import read_policy
from mapqc_gate.io.download import is_address
from mapqc_gate.models.findings import InvalidInput
from mapqc_gate.models.policy import Policy


def named_paths(document: str, *written: str | None) -> list[str]:
    """What a policy or a manifest names, as paths from the top of the repository."""
    folder = posixpath.dirname(document)
    return [posixpath.join(folder, path.replace("\\", "/")) for path in written if path and not is_address(path)]


def export_policy(base: Snapshot, path: str, folder: Path) -> Policy | None:
    """None if the commit has no policy that can be read."""
    base.export(path, folder / path)
    with suppress(InvalidInput):
        return read_policy(folder / path)
    return None


def policy_paths(policy: Policy, path: str) -> list[str]:
    reference = (policy.reference.sample_sheet, policy.reference.data) if policy.reference else ()
    return named_paths(path, policy.consortium.logo, policy.consortium.templates, *reference)


def export_named(base: Snapshot, policy: Policy, path: str, folder: Path, changes: Changes) -> None:
    """The reference alone may come from the checkout, where Git LFS or an earlier step put it: a checksum pins it."""
    reference = named_paths(path, policy.reference.data) if policy.reference else []
    for named in policy_paths(policy, path):
        place = posixpath.normpath(named)
        if is_outside(place) or (folder / place).is_file():
            continue
        if named in reference and not changes.reach(base.sources(named)):
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            (folder / place).symlink_to(base.repository.root / place)
        else:
            base.export(named, folder / place)
