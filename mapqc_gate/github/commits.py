"""Which commit is judged, and whose policy judges it."""

from typing import NamedTuple

from mapqc_gate.github import ActionError
from mapqc_gate.github.context import Context
from mapqc_gate.github.git import Repository


class Commits(NamedTuple):
    head: str
    """What is checked out."""
    base: str
    """Where the policy comes from: a commit that the author of `head` could not change unreviewed."""
    proposed: bool
    """Whether `head` asks to be merged into `base`, so that only what it changes needs a verdict."""


def find_commits(context: Context, repository: Repository) -> Commits:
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
        return Commits(head, _base(context, repository, head), bool(pull) or context.event_name == "merge_group")
    except ActionError as error:
        raise ActionError(
            "Cannot fetch the base commit, whose policy judges the submissions. "
            f"Give the job `contents: read`, or run it again. ({error})"
        ) from None


def _base(context: Context, repository: Repository, head: str) -> str:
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
