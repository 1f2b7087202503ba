"""The step that finds which submissions need a verdict, and fetches the policy that judges them.

That policy, and all that it points to, is copied from a commit that the pull request had no hand in.
"""

import json
import posixpath
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from mapqc_gate import manifests
from mapqc_gate.consortium.rules_file import imported_files, read_rules, rules_path
from mapqc_gate.github import ActionError, runner
from mapqc_gate.github.git import Changes, NotInLfs, Repository, Snapshot, is_outside
from mapqc_gate.github.runner import Context
from mapqc_gate.io.documents import read_manifest, read_policy
from mapqc_gate.io.download import cache_folder, require_allowed
from mapqc_gate.io.files import is_address
from mapqc_gate.manifests import Obstacle
from mapqc_gate.models.checks import RuleName
from mapqc_gate.models.findings import InvalidInput
from mapqc_gate.models.policy import Consortium, Policy
from mapqc_gate.report.text import plain

_RULES_OUTSIDE = "The policy's `rules` file lies outside the repository. Commit it, and give its path from the policy."


class Commits(NamedTuple):
    head: str
    """What is checked out."""
    base: str
    """Where the policy comes from: a commit that the author of `head` could not change unreviewed."""
    proposed: bool
    """Whether `head` asks to be merged into `base`, so that only what it changes needs a verdict."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Paths start from the top of the repository."""

    found: dict[str, Obstacle | None]
    """Every manifest, and all that may hide one."""
    selected: list[str]
    """Those that this job judges."""
    policy: str
    policy_changed: bool
    policy_problem: str | None
    """Why the changed policy could not be used once merged."""
    rules_changed: bool = False
    preview: bool = False
    """Whether the submissions are judged by the proposed policy too, to show which verdicts it would change."""
    preview_problem: str | None = None
    """Why they cannot be."""
    unfetched: dict[str, str] = field(default_factory=dict)
    """The manifests whose data Git LFS failed to serve, and what it said."""

    def preview_policy(self, context: Context) -> Path:
        return context.folder / "preview" / self.policy

    def base_policy(self, context: Context) -> Path:
        return context.folder / "base" / self.policy

    def save(self, context: Context) -> None:
        (context.folder / "plan.json").write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, context: Context) -> Self:
        stored = json.loads((context.folder / "plan.json").read_text())
        stored["found"] = {path: Obstacle(word) if word else None for path, word in stored["found"].items()}
        return cls(**stored)


def run(context: Context) -> int:
    path, scope, (part, parts) = runner.path_input("policy"), runner.path_input("submissions"), runner.part_input()
    only_select = runner.text_input("mode") == "select"
    repository = Repository(context.workspace, context.server_url, runner.token_input())
    commits = _find_commits(context, repository)
    head, base = Snapshot(repository, commits.head), Snapshot(repository, commits.base)
    if not head.under(scope) and not base.under(scope):
        raise ActionError(f"The input `submissions` is {scope}, but the repository has no such folder.")

    changes = Changes(base, head)
    policy = _export_policy(base, path, context.folder / "base")
    rules = _export_rules(base, policy, path, context.folder / "base") if policy else []
    rules_touched = any(changes.touch(base.sources(file)) for file in rules)
    governing = [path, *(_policy_paths(policy, path) if policy else ())]
    policy_changed = rules_touched or any(changes.touch(base.sources(named)) for named in governing)
    found = _find(head, scope)
    for manifest in filter(manifests.is_manifest, found):
        head.fetch_large_files(manifest)
    selected = list(found)
    if commits.proposed and not policy_changed:
        selected = [manifest for manifest in found if _is_changed(head, manifest, changes)]
    plan = Plan(
        found=found,
        selected=selected[part - 1 :: parts],
        policy=path,
        policy_changed=policy_changed,
        policy_problem=_policy_problem(head, path, context.folder / "proposed") if policy_changed else None,
    )
    if selected and not plan.base_policy(context).is_file():
        raise ActionError(
            f"The base commit {base.commit} has no {path}, and a change may not bring the policy that judges it. "
            "Put the policy on the base branch first, or correct the input `policy`."
        )

    if policy and plan.selected:
        # After `select`, the workflow checks out another commit, so nothing may point into the checkout.
        _export_named(base, policy, path, context.folder / "base", None if only_select else head, changes)
    if policy and plan.selected and commits.proposed and policy_changed and not plan.policy_problem and not only_select:
        plan = _with_preview(plan, context, head, policy, changes, rules_touched)
    plan = replace(plan, unfetched=_fetch_data(head, plan.selected))
    if only_select and plan.unfetched:
        raise ActionError(next(iter(plan.unfetched.values())))
    outputs = {"count": str(len(plan.selected)), "part": str(part), "policy-path": str(plan.base_policy(context))}
    reference = policy.reference if policy and plan.selected else None
    if only_select:
        outputs["count"] = "0"
        for manifest in found.keys() - set(plan.selected):
            (context.workspace / manifest).unlink(missing_ok=True)
    elif reference and is_address(reference.data) and _has_trusted_cache(context):
        outputs |= {"reference-sha256": reference.sha256, "reference-path": str(cache_folder() / reference.sha256)}
    plan.save(context)
    runner.set_outputs(outputs)
    print(f"{len(plan.selected)} of {len(found)} submissions need a verdict, by the policy of commit {base.commit}.")
    return 0


def _find(head: Snapshot, scope: str) -> dict[str, Obstacle | None]:
    """What the commit holds, whatever an earlier step has added to the checkout or left out of it."""
    root = head.repository.root
    found: dict[str, Obstacle | None] = {path: None for path in head.under(scope) if manifests.is_manifest(path)}
    if (root / scope).is_dir():
        for path, obstacle in manifests.find(root / scope, root=root).items():
            name = path.relative_to(root).as_posix()
            if head.tracks(name):
                found[name] = obstacle
    return dict(sorted(found.items()))


def _is_changed(head: Snapshot, manifest: str, changes: Changes) -> bool:
    if changes.touch(head.sources(manifest)):
        return True
    sources = {source for path in _manifest_paths(head, manifest) for source in head.sources(path)}
    # A path that leaves the repository may come back into it, at a file that changed.
    return changes.touch(sources) or any(map(is_outside, sources))


def _manifest_paths(head: Snapshot, manifest: str) -> list[str]:
    """The files that a manifest names. One that cannot be read names none."""
    with suppress(InvalidInput):
        submission = read_manifest(head.repository.root / manifest).submission
        return _named_paths(manifest, submission.data, submission.sample_sheet)
    return []


def _fetch_data(head: Snapshot, selected: list[str]) -> dict[str, str]:
    """Only what is judged is fetched from Git LFS, whose traffic the repository's owner pays for."""
    unfetched = {}
    for manifest in filter(manifests.is_manifest, selected):
        for path in _manifest_paths(head, manifest):
            try:
                head.fetch_large_files(path)
            except NotInLfs as error:  # the pointer stays, and makes only this submission invalid
                print(f"Submission {plain(manifest)}: {plain(error)}")
            except ActionError as error:
                unfetched[manifest] = str(error)
    return unfetched


def _has_trusted_cache(context: Context) -> bool:
    """Whether only reviewed workflows can have written the Actions cache that this run would read.

    A run reads its own ref's cache first. An entry is unpacked wherever its archive says, so a checksum on the
    reference would not keep it from replacing the judge.
    """
    if context.event_name == "schedule":  # always on the default branch
        return True
    default_branch = context.event.get("repository", {}).get("default_branch")
    return context.event_name in ("push", "workflow_dispatch") and context.ref == f"refs/heads/{default_branch}"


def _policy_problem(head: Snapshot, path: str, folder: Path) -> str | None:
    """The proposed rules are read, and never run."""
    head.export(path, folder / path)
    try:
        policy = read_policy(folder / path)
        if any(map(is_outside, _named_paths(path, policy.rules))):
            return _RULES_OUTSIDE
        _export_rules(head, policy, path, folder)
        read_rules(policy, (folder / path).parent)
    except InvalidInput as error:
        return f"{error.findings[0].message} {error.findings[0].fix}"
    return None


def _with_preview(
    plan: Plan, context: Context, head: Snapshot, base: Policy, changes: Changes, rules_touched: bool
) -> Plan:
    """Write the proposed policy, less all that could run the pull request's code or reach a host of its choosing."""
    proposed = read_policy(context.folder / "proposed" / plan.policy)
    rules_changed = proposed.rules is not None and (proposed.rules != base.rules or rules_touched)
    base_folder = plan.base_policy(context).parent
    try:
        _require_known_reference(proposed, base, plan.policy)
        rules = read_rules(base, base_folder) if proposed.rules else None
        names = [rule.name for rule in rules.rules] if rules else []
        safe = {
            "consortium": Consortium(),
            "allowed_hosts": tuple(host for host in proposed.allowed_hosts if host in base.allowed_hosts),
            "rules": str(rules_path(base, base_folder)) if rules else None,
            "waivers": tuple(w for w in proposed.waivers if not isinstance(w.check, RuleName) or w.check in names),
        }
        preview = proposed.model_copy(update=safe)
        _export_named(head, preview, plan.policy, context.folder / "preview", head, changes)
        plan.preview_policy(context).parent.mkdir(parents=True, exist_ok=True)
        with plan.preview_policy(context).open("x", encoding="utf-8") as file:
            file.write(preview.model_dump_json())
    except (ActionError, InvalidInput, OSError) as error:
        return replace(plan, preview_problem=str(error))
    return replace(plan, preview=True, rules_changed=rules_changed)


def _require_known_reference(proposed: Policy, base: Policy, path: str) -> None:
    if proposed.reference is None:
        return
    if any(map(is_outside, _named_paths(path, proposed.reference.data, proposed.reference.sample_sheet))):
        raise ActionError("The proposed reference lies outside the repository.")
    if is_address(proposed.reference.data):
        present = [urlsplit(base.reference.data).netloc] if base.reference and is_address(base.reference.data) else []
        require_allowed(proposed.reference.data, [*present, *base.allowed_hosts])


def _find_commits(context: Context, repository: Repository) -> Commits:
    if context.event_name in ("pull_request_target", "workflow_run"):
        raise ActionError(
            f"Submissions are not checked on {context.event_name}, whose checkout is not the pull request. "
            "Check them on pull_request, and use `mode: publish` on workflow_run."
        )
    try:
        head = repository.commit("HEAD")
    except ActionError as error:
        raise ActionError(f"The workspace holds no checkout. Run actions/checkout first. ({error})") from None
    pull = context.event.get("pull_request")
    if head not in (context.sha, context.head_sha):
        raise ActionError(
            f"Commit {head} is checked out, but this run is for {context.sha}. Run actions/checkout without `ref`."
        )
    try:
        return Commits(head, _base_commit(context, repository, head), bool(pull) or context.event_name == "merge_group")
    except ActionError as error:
        raise ActionError(
            "Cannot fetch the base commit, whose policy judges the submissions. "
            f"Give the job `contents: read`, or run it again. ({error})"
        ) from None


def _base_commit(context: Context, repository: Repository, head: str) -> str:
    event = context.event
    if pull := event.get("pull_request"):
        parents = repository.parents(head)
        # GitHub's test merge may rest on a later commit of the base branch than the event names.
        is_test_merge = parents[1:] == [pull["head"]["sha"]]
        return repository.obtain(parents[0] if is_test_merge else pull["base"]["sha"])
    if context.event_name == "merge_group":
        return repository.obtain(event["merge_group"]["base_sha"])
    if context.event_name == "schedule":  # always on the default branch
        return head
    # A branch that judged itself could put a green status on the head of its own pull request.
    default = f"refs/heads/{event['repository']['default_branch']}"
    return head if context.ref == default else repository.fetch(default)


def _named_paths(document: str, *written: str | None) -> list[str]:
    """What a policy or a manifest names, as paths from the top of the repository."""
    folder = posixpath.dirname(document)
    return [posixpath.join(folder, path.replace("\\", "/")) for path in written if path and not is_address(path)]


def _export_policy(base: Snapshot, path: str, folder: Path) -> Policy | None:
    """None if the commit has no policy that can be read."""
    base.export(path, folder / path)
    with suppress(InvalidInput):
        return read_policy(folder / path)
    return None


def _export_rules(commit: Snapshot, policy: Policy, path: str, folder: Path) -> list[str]:
    """The rules file and what it imports from beside it. Returns every path at which they are sought."""
    paths = [posixpath.normpath(named) for named in _named_paths(path, policy.rules)]
    if any(map(is_outside, paths)):
        raise ActionError(_RULES_OUTSIDE)
    for file in paths:  # which grows
        commit.export(file, folder / file)
        imported = {posixpath.join(posixpath.dirname(file), name) for name in imported_files(folder / file)}
        paths += sorted(imported - set(paths))
    return paths


def _policy_paths(policy: Policy, path: str) -> list[str]:
    reference = (policy.reference.sample_sheet, policy.reference.data) if policy.reference else ()
    return _named_paths(path, policy.consortium.logo, policy.consortium.templates, *reference)


def _export_named(
    commit: Snapshot, policy: Policy, path: str, folder: Path, checkout: Snapshot | None, changes: Changes
) -> None:
    """The reference alone may come from the checkout, where an earlier step may have put it: a checksum pins it."""
    reference = _named_paths(path, policy.reference.data) if policy.reference else []
    for named in _policy_paths(policy, path):
        place = posixpath.normpath(named)
        if is_outside(place) or (folder / place).is_file():
            continue
        if checkout and named in reference and not changes.touch(commit.sources(named)):
            checkout.fetch_large_files(named)
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            (folder / place).symlink_to(commit.repository.root / place)
        else:
            commit.export(named, folder / place)
