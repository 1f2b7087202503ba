"""Telling GitHub the verdicts: annotations, the job summary, commit statuses and the one comment on a pull request."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from time import sleep
from typing import NamedTuple

from mapqc_gate.github import FAILED
from mapqc_gate.github.client import RETRIES, ApiError, Client, Unavailable
from mapqc_gate.github.runner import ANNOTATIONS_A_LEVEL, Annotation, Context, Level
from mapqc_gate.models.checks import Status
from mapqc_gate.models.findings import Severity
from mapqc_gate.models.result import Record
from mapqc_gate.report import markdown, text

NO_VERDICT = "mapqc-gate failed, so there is no verdict. See the log of the run."
NOTHING = "No submission needs a verdict."
_LEVELS: dict[Status, Level] = {
    Status.FAILED: "error",
    Status.INCONCLUSIVE: "error",
    Status.WAIVED: "warning",
    Status.ADVISORY: "warning",
}
DESCRIPTION_LENGTH = 140
MOST_STATUSES = 400  # GitHub allows 500 requests an hour that create something
_BEYOND_BASIC_PLANE = re.compile("[\U00010000-\U0010ffff]")  # such as emoji, which GitHub refuses in a status


class Standing(NamedTuple):
    """Where one submission stands, whether it was judged here or read from another run's upload."""

    key: str
    """Names the submission's result folder and its status."""
    record: Record | None
    """None if the tool failed."""
    manifest: str | None = None

    @property
    def verdict(self) -> str:
        return self.record.verdict if self.record else "error"

    @property
    def exit_code(self) -> int:
        return self.record.verdict.exit_code if self.record else FAILED


def page(context: Context, standings: Sequence[Standing], notes: Sequence[str], limit: int) -> str:
    """The comment or the job summary, in at most `limit` bytes. `notes` are Markdown."""
    blocks = list(notes)
    if failed := [standing.key for standing in standings if not standing.record]:
        blocks.append(f"**Not judged:** {markdown.escape(', '.join(failed))}. {NO_VERDICT}")
    if not blocks and not standings:
        blocks.append(NOTHING)
    head = "".join(f"{block}\n\n" for block in blocks)
    foot = f"\nCommit {context.head_sha}. [The run{' and its reports' if standings else ''}]({context.run_url})\n"
    records = [standing.record for standing in standings if standing.record]
    body = markdown.render(records, limit - len((head + foot).encode())) if records else ""
    return head + body + foot


def _description(standing: Standing) -> str:
    return f"{text.verdict(standing.record)}: {standing.record.summary}" if standing.record else NO_VERDICT


def annotations(standings: Sequence[Standing], first: Sequence[Annotation]) -> list[Annotation]:
    """As many as GitHub shows, with one for each submission before a second for any."""
    in_turn = list(first)
    for turn in zip_longest(*map(_annotations, standings)):
        in_turn += [note for note in turn if note]
    errors = [note for note in in_turn if note.level == "error"]
    warnings = [note for note in in_turn if note.level == "warning"]
    room = ANNOTATIONS_A_LEVEL - 1  # one of each level is left free, to report a failure to publish
    return errors[:room] + warnings[:room]


def _annotations(standing: Standing) -> Iterator[Annotation]:
    def note(level: Level, title: str, sentences: Sequence[str | None], line: int | None = None) -> Annotation:
        message = "\n".join(text.plain(sentence) for sentence in sentences if sentence)
        return Annotation(level, message, title, standing.manifest, line or 1)

    if not standing.manifest:
        return
    if not standing.record:
        yield note("error", standing.key, [NO_VERDICT])
        return
    for check in standing.record.checks:
        if check.status in _LEVELS and not check.name.on_input:
            title = f"{standing.key}: {check.name.label}, {check.status}"
            yield note(_LEVELS[check.status], title, [check.message, check.waiver or check.fix])
    for finding in text.by_severity(standing.record.findings):
        if finding.severity is not Severity.INFO:
            title = f"{standing.key}: {finding.code}"
            level: Level = "error" if finding.severity is Severity.ERROR else "warning"
            yield note(level, title, [finding.message, finding.fix], finding.line)


@dataclass(frozen=True)
class Publisher:
    client: Client
    context: Context
    name: str
    author: str
    part: int
    parts: int
    """In a matrix, this job's number and how many there are."""

    def publish(self, standings: Sequence[Standing], notes: Sequence[str]) -> list[ApiError]:
        """What went wrong. Statuses and comments need different permissions, so each is tried."""
        errors = []
        for send in (partial(self._statuses, standings), partial(self._comment, standings, notes)):
            try:
                send()
            except ApiError as error:
                errors.append(error)
        return errors

    def _statuses(self, standings: Sequence[Standing]) -> None:
        # Passes go last, so that a failure part-way cannot leave a commit that shows only green.
        worst_first = sorted(standings, key=lambda standing: standing.exit_code, reverse=True)
        room = MOST_STATUSES // self.parts
        for standing in worst_first[:room]:
            self._status(standing.key, standing.verdict, _description(standing))
        if rest := worst_first[room:]:
            failing = sum(standing.exit_code > 0 for standing in rest)
            description = f"{len(rest)} more submissions, of which {failing} did not pass. See the run's summary."
            self._status(f"the rest {self.part}", rest[0].verdict, description)  # no key holds a space

    def _status(self, key: str, verdict: str, description: str) -> None:
        status = {
            "state": {"pass": "success", "error": "error"}.get(verdict, "failure"),
            "context": f"{self.name}/{key}",
            "description": text.plain(_BEYOND_BASIC_PLANE.sub("?", description), DESCRIPTION_LENGTH),
            "target_url": self.context.run_url,
        }
        self.client.write("POST", f"statuses/{self.context.head_sha}", status)

    def _comment(self, standings: Sequence[Standing], notes: Sequence[str]) -> None:
        marker = f"<!-- mapqc-gate: {self.name} -->"
        body = {"body": f"{marker}\n{page(self.context, standings, notes, markdown.COMMENT_LIMIT)}"}
        # One job of a matrix writes no comment, which would take the place of the others' verdicts.
        if self.parts > 1 or not (number := self._pull_request()):
            return
        for attempt in range(RETRIES + 1):
            if existing := self._find_comment(number, marker):
                self.client.write("PATCH", f"issues/comments/{existing}", body)
                return
            try:
                if standings or notes:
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
