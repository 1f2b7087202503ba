"""Telling GitHub the verdicts: annotations, the job summary, commit statuses and the one comment on a pull request."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from email.message import Message
from functools import partial
from http import HTTPStatus
from http.client import HTTPException
from itertools import zip_longest
from time import sleep, time
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen

from mapqc_gate import __version__
from mapqc_gate.github import FAILED, ActionError
from mapqc_gate.github.runner import ANNOTATIONS_A_LEVEL, Annotation, AnnotationLevel, Context
from mapqc_gate.models.checks import Status
from mapqc_gate.models.findings import Severity
from mapqc_gate.models.result import Record
from mapqc_gate.report import markdown, text

NO_VERDICT = "mapqc-gate failed, so there is no verdict. See the log of the run."
NOTHING = "No submission needs a verdict."
_LEVELS: dict[Status, AnnotationLevel] = {
    Status.FAILED: "error",
    Status.INCONCLUSIVE: "error",
    Status.WAIVED: "warning",
    Status.ADVISORY: "warning",
}
DESCRIPTION_LENGTH = 140
MOST_STATUSES = 400  # GitHub allows 500 requests an hour that create something
_BEYOND_BASIC_PLANE = re.compile("[\U00010000-\U0010ffff]")  # such as emoji, which GitHub refuses in a status

API_VERSION = "2026-03-10"
RETRIES = 3
LONGEST_WAIT = 300
TIMEOUT = 30


class Standing(NamedTuple):
    """Where one submission stands, whether it was judged here or read from another run's upload."""

    key: str
    """Names the submission's result folder and its status."""
    record: Record | None
    """None if the tool failed."""
    manifest: str | None = None

    @property
    def verdict(self) -> str:
        return self.record.verdict if self.record is not None else "error"

    @property
    def exit_code(self) -> int:
        return self.record.verdict.exit_code if self.record is not None else FAILED


def page(context: Context, standings: Sequence[Standing], notes: Sequence[str], limit: int) -> str:
    """The comment or the job summary, in at most `limit` bytes. `notes` are Markdown."""
    blocks = list(notes)
    if failed := [standing.key for standing in standings if standing.record is None]:
        blocks.append(f"**Not judged:** {markdown.escape(', '.join(failed))}. {NO_VERDICT}")
    if not blocks and not standings:
        blocks.append(NOTHING)
    head = "".join(f"{block}\n\n" for block in blocks)
    foot = f"\nCommit {context.head_sha}. [The run{' and its reports' if standings else ''}]({context.run_url})\n"
    records = [standing.record for standing in standings if standing.record is not None]
    body = markdown.render(records, limit - len((head + foot).encode())) if records else ""
    return head + body + foot


def _description(standing: Standing) -> str:
    return f"{text.verdict(standing.record)}: {standing.record.summary}" if standing.record is not None else NO_VERDICT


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
    def note(
        level: AnnotationLevel, title: str, sentences: Sequence[str | None], line: int | None = None
    ) -> Annotation:
        message = "\n".join(text.plain(sentence) for sentence in sentences if sentence)
        return Annotation(level, message, title, standing.manifest, line or 1)

    if not standing.manifest:
        return
    if standing.record is None:
        yield note("error", standing.key, [NO_VERDICT])
        return
    for check in standing.record.checks:
        if check.status in _LEVELS and not check.name.on_input:
            title = f"{standing.key}: {check.label}, {check.status}"
            yield note(_LEVELS[check.status], title, [check.message, check.waiver or check.fix])
    for finding in text.by_severity(standing.record.findings):
        if finding.severity is not Severity.INFO:
            title = f"{standing.key}: {finding.code}"
            level: AnnotationLevel = "error" if finding.severity is Severity.ERROR else "warning"
            yield note(level, title, [finding.message, finding.fix], finding.line)


# GitHub's REST API, with the pacing, retries and paging that its documentation asks for


class ApiError(ActionError):
    """GitHub did not do what was asked."""


class Forbidden(ApiError):
    """The token lacks a permission."""


class RateLimited(ApiError):
    def __init__(self, message: str, wait: float | None) -> None:
        super().__init__(message)
        self.wait = wait


class Unavailable(ApiError):
    """A server error or a lost connection. The request may have taken effect all the same."""


class Client:
    """Requests about one repository."""

    def __init__(self, api_url: str, repository: str, token: str) -> None:
        self._root = f"{api_url.rstrip('/')}/repos/{repository}"
        self._token = token
        self._has_written = False
        self._names_version = True

    def get(self, path: str) -> Any:
        return self._request("GET", f"{self._root}/{path}")[0]

    def items(self, path: str, **query: str) -> Iterator[Any]:
        """The items of every page."""
        url = f"{self._root}/{path}?{urlencode({**query, 'per_page': 100})}"
        while True:
            page, headers = self._request("GET", url)
            yield from page
            link = re.search(r'<([^>]+)>;\s*rel="next"', headers.get("link", ""))
            if not link:
                return
            url = link[1]
            if urlsplit(url)[:2] != urlsplit(self._root)[:2]:
                raise ApiError(f"The next page of {path} is on another host, which must not see the token.")

    def write(self, method: str, path: str, body: dict[str, str], *, repeatable: bool = True) -> None:
        """A write that is not `repeatable` is sent again only when GitHub certainly refused it."""
        if self._has_written:
            sleep(1)  # GitHub asks for a second between writes
        self._has_written = True
        self._request(method, f"{self._root}/{path}", json.dumps(body).encode(), repeatable)

    def _request(
        self, method: str, url: str, body: bytes | None = None, repeatable: bool = True
    ) -> tuple[Any, Message]:
        for attempt in range(RETRIES):
            try:
                return self._send(method, url, body)
            except RateLimited as error:
                wait = 60 * 2**attempt if error.wait is None else error.wait
                if wait > LONGEST_WAIT:
                    raise
                sleep(wait)
            except Unavailable:
                if not repeatable:
                    raise
                sleep(2**attempt)
        return self._send(method, url, body)

    def _send(self, method: str, url: str, body: bytes | None) -> tuple[Any, Message]:
        headers = {
            "Accept": "application/vnd.github+json",
            "Content-Type": "application/json",
            "User-Agent": f"mapqc-gate/{__version__}",
        }
        if self._names_version:
            headers["X-GitHub-Api-Version"] = API_VERSION
        request = Request(url, body, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        what = f"{method} {urlsplit(url).path}"
        try:
            with urlopen(request, timeout=TIMEOUT) as response:
                return json.load(response), response.headers
        except HTTPError as error:
            with error:
                text = error.read().decode(errors="replace").replace(self._token, "***")
            if error.code == HTTPStatus.GONE and self._names_version:
                # Users pin the action for years. Without the header, GitHub answers in a version that it still has.
                self._names_version = False
                return self._send(method, url, body)
            raise _refusal(what, error.code, error.headers, text) from None
        except (OSError, HTTPException, json.JSONDecodeError) as error:
            raise Unavailable(f"{what} got no answer: {error}") from None


def _refusal(what: str, status: int, headers: Message, text: str) -> ApiError:
    message = f"{what} got {status}: {text[:300]}"
    if status >= 500:
        return Unavailable(message)
    if status not in (403, 429):
        return ApiError(message)
    if headers.get("retry-after", "").isdecimal():
        return RateLimited(message, int(headers["retry-after"]))
    # Every answer carries the time of the reset, so it counts only when no request is left.
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return RateLimited(message, max(0, int(headers["x-ratelimit-reset"]) - time()) + 1)
    if status == 429 or "rate limit" in text.lower():
        return RateLimited(message, None)
    return Forbidden(message)


# Statuses and the comment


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
