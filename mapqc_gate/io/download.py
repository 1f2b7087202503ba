"""Data by https address and checksum, kept in a cache."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from contextvars import ContextVar
from http.client import HTTPException, HTTPResponse
from pathlib import Path, PurePosixPath
from urllib.parse import quote, urljoin, urlsplit
from urllib.request import HTTPSHandler, OpenerDirector, ProxyHandler, Request

from mapqc_gate import __version__
from mapqc_gate.io.cells import require_within
from mapqc_gate.io.files import cause, partial_files, sha256_of, verify, write_atomically
from mapqc_gate.io.limits import MAX_DOWNLOAD_BYTES
from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, all_quoted, quoted

Progress = Callable[[int, int | None], None]
"""Takes the bytes received and, if the server says, the bytes in all."""

watcher: ContextVar[Progress | None] = ContextVar("watcher", default=None)
"""Follows every download that is not given a `progress` of its own."""

_MAX_REDIRECTS = 10
_ABANDONED_AFTER = 3600  # seconds without a write; a live download gives up long before
_SLOWEST = 10_000  # bytes a second, so that a server cannot hold a run by sending a trickle
# Strict, so that no two parsers could see different hosts in an address that passes.
_HTTPS = re.compile(r"https://((?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63})(:\d{1,5})?(?:[/?#].*)?", re.I | re.ASCII)


class DownloadError(ConnectionError):
    """The network or the server failed, which says nothing about the submission."""


def is_address(text: str) -> bool:
    return re.match(r"[a-zA-Z][\w+.-]+://", text) is not None


def public(url: str) -> str:
    """The address without its login or query, either of which may be a secret."""
    return re.sub(r"//[^/]*@", "//", re.split(r"[?#]", url)[0])


def require_allowed(url: str, hosts: Collection[str] | None) -> None:
    """An entry of `hosts` is a name, or `*.` and a domain; with a port, it allows that port alone."""
    match = _HTTPS.fullmatch(url)
    if not match or int((match[2] or ":443")[1:]) > 65535:
        message = f"The address {quoted(public(url))} is not a plain https address."
        raise InvalidInput(codes.ADDRESS_REFUSED(message, "Give an address that starts https:// and holds no login."))
    host = match[1].lower()
    spellings = (host, host + (match[2] or ":443"))
    if hosts is not None and not any(
        spelling == entry or (entry.startswith("*.") and spelling.endswith(entry[1:]))
        for entry in map(str.lower, hosts)
        for spelling in spellings
    ):
        raise InvalidInput(
            codes.ADDRESS_REFUSED(
                f"The data's address leads to {quoted(host)}, a host that the policy does not list.",
                f"Use an allowed host ({all_quoted(hosts)}), or ask the consortium to add this one to `allowed_hosts`.",
            )
        )


def cache_folder() -> Path:
    return Path(os.environ.get("MAPQC_GATE_DATA") or _user_cache())


def _user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mapqc-gate"


def fetch(
    url: str,
    sha256: str,
    *,
    allowed_hosts: Collection[str] | None = None,
    progress: Progress | None = None,
    timeout: float = 30,
    max_bytes: int = MAX_DOWNLOAD_BYTES,
) -> Path:
    """The verified file, from the cache if it is there. Without `allowed_hosts`, any host is allowed.

    Raises `InvalidInput` where the address or the file is at fault, and `DownloadError` where the service is.
    """
    require_allowed(url, allowed_hosts)
    folder = cache_folder()
    writable = folder if _can_write(folder) else _user_cache()
    _remove_abandoned(writable)
    for path in (folder / sha256, folder / PurePosixPath(urlsplit(url).path).name, writable / sha256):
        with suppress(OSError):
            if path.is_file() and sha256_of(path) == sha256:
                return path

    with write_atomically(writable / sha256) as temporary, temporary.open("wb") as file:
        digest = hashlib.sha256()
        for piece in _receive(url, allowed_hosts, progress or watcher.get(), timeout, max_bytes):
            digest.update(piece)
            file.write(piece)
        verify(digest.hexdigest(), sha256, public(url))
    return writable / sha256


def _remove_abandoned(folder: Path) -> None:
    """What downloads that were killed outright have left."""
    for path in partial_files(folder, "[0-9a-f]" * 64):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _ABANDONED_AFTER:
                path.unlink()


def _can_write(folder: Path) -> bool:
    return os.access(next(place for place in (folder, *folder.parents) if place.exists()), os.W_OK)


def _receive(
    url: str, hosts: Collection[str] | None, progress: Progress | None, timeout: float, max_bytes: int
) -> Iterator[bytes]:
    what, fix = f"The size of {public(url)} in bytes", "Publish the small file that `mapqc-gate pack` writes."
    try:
        with _open(url, hosts, timeout) as response:
            started, received, total = time.monotonic(), 0, response.length
            require_within(total or 0, max_bytes, what, fix)
            while piece := response.read1(2**20):
                received += len(piece)
                require_within(received, max_bytes, what, fix)
                if time.monotonic() - started > timeout + received / _SLOWEST:
                    raise TimeoutError("the server sends too slowly")
                if progress:
                    progress(received, total)
                yield piece
            if received < (total or 0):
                raise ConnectionError("the connection closed early")
    except (OSError, HTTPException) as error:
        raise DownloadError(f"Could not download {public(url)}: {cause(error)}. Try again later.") from error


def _open(url: str, hosts: Collection[str] | None, timeout: float) -> HTTPResponse:
    # An opener with no redirect handler, so that each step is checked here before it is taken.
    opener = OpenerDirector()
    opener.add_handler(ProxyHandler())
    opener.add_handler(HTTPSHandler())
    address = url
    for _ in range(_MAX_REDIRECTS):
        escaped = quote(address, safe="%/:=&?~#+!$,;'@()*[]")
        request = Request(escaped, headers={"User-Agent": f"mapqc-gate/{__version__}"})
        response: HTTPResponse = opener.open(request, timeout=timeout)
        if response.status == 200:
            return response
        response.close()
        if response.status in (301, 302, 303, 307, 308) and (location := response.headers["Location"]):
            try:
                address = urljoin(address, location)
            except ValueError:  # no address at all, which the next line refuses
                address = location
            require_allowed(address, hosts)
        elif response.status in (401, 403, 404, 410):
            message = f"{public(url)} answers with HTTP status {response.status}."
            raise InvalidInput(codes.FILE_MISSING(message, "Give an address that serves the file without a login."))
        else:
            raise ConnectionError(f"HTTP status {response.status}")
    raise ConnectionError("too many redirects")
