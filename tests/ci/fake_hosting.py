"""A real git repository in the part of the one on GitHub, with the checkouts and events that a run would get."""

import os
import shutil
import subprocess

from fake_github import REPOSITORY
from fake_runner import RUN_ID

IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
FORK = "lab/submissions"


def git(folder, *arguments):
    env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *IDENTITY, *arguments]
    return subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True).stdout.strip()


class Hosting:
    """Edit the files in `folder`, then `merge` them into main or `propose` them."""

    def __init__(self, folder, github, runner):
        self.folder, self.github, self.runner = folder, github, runner
        self.workspace = folder.parent / "workspace"
        git(folder, "init", "--initial-branch=main")
        self.merge()

    def commit(self):
        git(self.folder, "add", "--all")
        git(self.folder, "commit", "--allow-empty", "--message", "Change")
        self.head = git(self.folder, "rev-parse", "HEAD")
        self.github.commits.add(self.head)

    def merge(self):
        self.commit()
        self.base = self.head
        git(self.folder, "update-ref", "refs/heads/main", self.base)
        git(self.folder, "checkout", "-B", "proposal")

    def checkout(self, ref):
        """As actions/checkout does by default: one commit, and no history."""
        shutil.rmtree(self.workspace, ignore_errors=True)
        self.workspace.mkdir()
        git(self.workspace, "init")
        git(self.workspace, "remote", "add", "origin", self.folder.as_uri())
        git(self.workspace, "fetch", "--no-tags", "--depth=1", "origin", ref)
        git(self.workspace, "checkout", "--detach", "FETCH_HEAD")

    def open_pull_request(self, origin=REPOSITORY):
        """The arguments of `Runner.run`."""
        self.commit()
        merge = git(self.folder, "commit-tree", "HEAD^{tree}", "-p", self.base, "-p", self.head, "-m", "Test merge")
        git(self.folder, "update-ref", "refs/pull/7/merge", merge)
        self.checkout("refs/pull/7/merge")
        head = {"sha": self.head, "label": f"{origin.partition('/')[0]}:proposal", "repo": {"full_name": origin}}
        self.github.pulls[7] = pull = {"number": 7, "head": head, "base": {"sha": self.base}, "user": {"login": "lab"}}
        self.github.read_only = origin != REPOSITORY
        return self.workspace, "pull_request", {"pull_request": pull}, merge, "refs/pull/7/merge"

    def propose(self, origin=REPOSITORY, **inputs):
        return self.runner.run(*self.open_pull_request(origin), **inputs)

    def push(self, branch="main", **inputs):
        self.merge() if branch == "main" else self.commit()
        self.checkout(self.head)
        event = {"repository": {"default_branch": "main"}}
        return self.runner.run(self.workspace, "push", event, self.head, f"refs/heads/{branch}", **inputs)

    def after_fork_run(self, conclusion, **inputs):
        """The `workflow_run` that follows a fork's run: it may write, and has no checkout."""
        self.github.read_only = False
        shutil.rmtree(self.workspace)
        self.workspace.mkdir()
        run = {
            "id": RUN_ID,
            "event": "pull_request",
            "conclusion": conclusion,
            "head_sha": self.head,
            "head_branch": "proposal",
            "head_repository": {"full_name": FORK, "owner": {"login": "lab"}},
            "pull_requests": [],
        }
        return self.runner.run(
            self.workspace, "workflow_run", {"workflow_run": run}, self.base, mode="publish", **inputs
        )
