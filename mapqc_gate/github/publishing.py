"""Commit statuses, and the one comment on a pull request."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from time import sleep

from mapqc_gate.github import presenting
from mapqc_gate.github.client import RETRIES, ApiError, Client, Unavailable
from mapqc_gate.github.context import Context
from mapqc_gate.github.outcomes import Outcome
from mapqc_gate.report import markdown, text

DESCRIPTION_LENGTH = 140


@dataclass(frozen=True)
class Publisher:
    client: Client
    context: Context
    name: str
    author: str
    whole: bool
    """False in one job of a matrix, whose comment would take the place of the others' verdicts."""

    def publish(self, outcomes: Sequence[Outcome], notes: Sequence[str]) -> list[ApiError]:
        """What went wrong. Statuses and comments need different permissions, so each is tried."""
        errors = []
        for send in (partial(self._statuses, outcomes), partial(self._comment, outcomes, notes)):
            try:
                send()
            except ApiError as error:
                errors.append(error)
        return errors

    def _statuses(self, outcomes: Sequence[Outcome]) -> None:
        # Passes go last, so that a failure part-way cannot leave a commit that shows only green.
        for outcome in sorted(outcomes, key=lambda outcome: outcome.exit_code, reverse=True):
            description = re.sub("[\U00010000-\U0010ffff]", "?", presenting.description(outcome))  # GitHub refuses them
            status = {
                "state": {"pass": "success", "error": "error"}.get(outcome.verdict, "failure"),
                "context": f"{self.name}/{outcome.key}",
                "description": text.plain(description, DESCRIPTION_LENGTH),
                "target_url": self.context.run_url,
            }
            self.client.write("POST", f"statuses/{self.context.head_sha}", status)

    def _comment(self, outcomes: Sequence[Outcome], notes: Sequence[str]) -> None:
        marker = f"<!-- mapqc-gate: {self.name} -->"
        body = {"body": f"{marker}\n{presenting.page(self.context, outcomes, notes, markdown.COMMENT_LIMIT)}"}
        if not self.whole or not (number := self._pull_request()):
            return
        for attempt in range(RETRIES + 1):
            if existing := self._find_comment(number, marker):
                self.client.write("PATCH", f"issues/comments/{existing}", body)
                return
            try:
                if outcomes or notes:
                    self.client.write("POST", f"issues/{number}/comments", body, repeatable=False)
                return
            except Unavailable:  # the comment may exist all the same, so look again
                if attempt == RETRIES:
                    raise
                sleep(2**attempt)

    def _find_comment(self, number: int, marker: str) -> int | None:
        for comment in self.client.items(f"issues/{number}/comments"):
            author = (comment["user"] or {}).get("login", "")  # null for a deleted account
            if author.casefold() == self.author.casefold() and comment["body"].startswith(marker):
                return int(comment["id"])
        return None

    def _pull_request(self) -> int | None:
        """The pull request whose head is still our commit: a late run must not replace a newer one's comment."""
        event = self.context.event
        if pull := event.get("pull_request"):
            pulls = [self.client.get(f"pulls/{pull['number']}")]
        elif (run := event.get("workflow_run")) and run["event"] == "pull_request" and run["head_repository"]:
            # For a fork, the event does not name the pull request.
            head = f"{run['head_repository']['owner']['login']}:{run['head_branch']}"
            pulls = list(self.client.items("pulls", head=head, state="open"))
        else:
            return None
        return next((int(pull["number"]) for pull in pulls if pull["head"]["sha"] == self.context.head_sha), None)
