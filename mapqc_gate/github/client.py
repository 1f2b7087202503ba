"""GitHub's REST API, with the pacing, retries and paging that its documentation asks for."""

import json
import re
from collections.abc import Iterator
from email.message import Message
from http import HTTPStatus
from http.client import HTTPException
from time import sleep, time
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen

from mapqc_gate import __version__
from mapqc_gate.github import ActionError

API_VERSION = "2026-03-10"
RETRIES = 3
LONGEST_WAIT = 300
TIMEOUT = 30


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
