"""The step that finds which submissions need a verdict, and fetches the policy that judges them."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from mapqc_gate.github import ActionError, inputs, runner
from mapqc_gate.github.base_policy import export_named, export_policy, named_paths, policy_paths
from mapqc_gate.github.commits import find_commits
from mapqc_gate.github.context import Context
from mapqc_gate.github.git import Repository
from mapqc_gate.github.snapshot import Changes, Snapshot, is_outside
from mapqc_gate.io.documents import read_manifest, read_policy
from mapqc_gate.io.download import cache_folder, is_address
from mapqc_gate.manifests import is_manifest
from mapqc_gate.models.findings import InvalidInput


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Paths start from the top of the repository."""

    manifests: list[str]
    selected: list[str]
    """Those that this job judges."""
    policy: str
    policy_changed: bool
    policy_problem: str | None
    """Why the changed policy could not be used once merged."""

    def base_policy(self, context: Context) -> Path:
        return context.folder / "base" / self.policy

    def save(self, context: Context) -> None:
        (context.folder / "plan.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, context: Context) -> Self:
        return cls(**json.loads((context.folder / "plan.json").read_text()))


def run(context: Context) -> int:
    path, scope, (part, parts) = inputs.path("policy"), inputs.path("submissions"), inputs.part()
    repository = Repository(context.workspace, context.server_url, inputs.token())
    commits = find_commits(context, repository)
    head, base = Snapshot(repository, commits.head), Snapshot(repository, commits.base)
    if not head.under(scope) and not base.under(scope):
        raise ActionError(f"The input `submissions` is {scope}, but the repository has no such folder.")

    changes = Changes(base, head)
    policy = export_policy(base, path, context.folder / "base")
    governing = [path, *(policy_paths(policy, path) if policy else ())]
    policy_changed = any(changes.reach(base.sources(named)) for named in governing)
    manifests = selected = sorted(filter(is_manifest, head.under(scope)))
    if commits.proposed and not policy_changed:
        selected = [manifest for manifest in manifests if _touched(head, manifest, changes)]
    plan = Plan(
        manifests=manifests,
        selected=selected[part - 1 :: parts],
        policy=path,
        policy_changed=policy_changed,
        policy_problem=_problem(head, path, context.folder / "proposed") if policy_changed else None,
    )
    if selected and not plan.base_policy(context).is_file():
        raise ActionError(
            f"The base commit {base.commit} has no {path}, and a change may not bring the policy that judges it. "
            "Put the policy on the base branch first, or correct the input `policy`."
        )

    outputs = {"count": str(len(plan.selected)), "part": str(part)}
    if policy and plan.selected:
        export_named(base, policy, path, context.folder / "base", changes)
        if (reference := policy.reference) and is_address(reference.data):
            outputs |= {"reference-sha256": reference.sha256, "reference-path": str(cache_folder() / reference.sha256)}
    plan.save(context)
    runner.set_outputs(outputs)
    print(f"Judging {len(plan.selected)} of {len(manifests)} submissions by the policy of commit {base.commit}.")
    return 0


def _touched(head: Snapshot, manifest: str, changes: Changes) -> bool:
    if changes.reach(head.sources(manifest)):
        return True
    with suppress(InvalidInput):  # one that was unreadable already is no fault of this change
        submission = read_manifest(head.repository.root / manifest).submission
        paths = named_paths(manifest, submission.data, submission.sample_sheet)
        sources = {source for path in paths for source in head.sources(path)}
        # A path that leaves the repository may come back into it, at a file that changed.
        return changes.reach(sources) or any(map(is_outside, sources))
    return False


def _problem(head: Snapshot, path: str, folder: Path) -> str | None:
    head.export(path, folder / path)
    try:
        read_policy(folder / path)
    except InvalidInput as error:
        return f"{error.findings[0].message} {error.findings[0].fix}"
    return None
