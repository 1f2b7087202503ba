"""What the runner says about this run."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class Context:
    workspace: Path
    folder: Path
    """Where the action keeps its own files, outside the checkout."""
    event_name: str
    event: dict[str, Any]
    repository: str
    sha: str
    ref: str
    run_id: str
    server_url: str
    api_url: str

    @classmethod
    def from_environment(cls) -> Self:
        env = os.environ
        return cls(
            workspace=Path(env["GITHUB_WORKSPACE"]).resolve(),
            folder=Path(env["MAPQC_FOLDER"]),
            event_name=env["GITHUB_EVENT_NAME"],
            event=json.loads(Path(env["GITHUB_EVENT_PATH"]).read_bytes()),
            repository=env["GITHUB_REPOSITORY"],
            sha=env["GITHUB_SHA"],
            ref=env["GITHUB_REF"],
            run_id=env["GITHUB_RUN_ID"],
            server_url=env["GITHUB_SERVER_URL"],
            api_url=env["GITHUB_API_URL"],
        )

    @property
    def results(self) -> Path:
        return self.folder / "results"

    @property
    def head_sha(self) -> str:
        """The commit whose statuses people see. On a pull request, `sha` is only a test merge."""
        if pull := self.event.get("pull_request"):
            return str(pull["head"]["sha"])
        return str(self.event.get("workflow_run", {}).get("head_sha", self.sha))

    @property
    def run_url(self) -> str:
        """The run that checked the submissions, and holds their reports."""
        run_id = self.event.get("workflow_run", {}).get("id", self.run_id)
        return f"{self.server_url}/{self.repository}/actions/runs/{run_id}"

    @property
    def expects_read_only_token(self) -> bool:
        if not (pull := self.event.get("pull_request")):
            return False
        origin = pull["head"]["repo"] or {}  # null once a fork is deleted
        return origin.get("full_name") != self.repository or pull.get("user", {}).get("login") == "dependabot[bot]"
