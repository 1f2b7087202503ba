"""Data by https address and checksum, kept in a cache."""

import codecs
import hashlib
import os
import re
import socket
import ssl
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from contextvars import ContextVar
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException, HTTPResponse, IncompleteRead
from pathlib import Path, PurePosixPath
from time import monotonic, sleep, time
from typing import Any
from urllib.error import URLError
from urllib.parse import quote, urljoin, urlsplit
from urllib.request import HTTPSHandler, OpenerDirector, ProxyHandler, Request

from mapqc_gate import __version__
from mapqc_gate.io.cells import require_within
from mapqc_gate.io.files import cause, require_checksum, sha256_of
from mapqc_gate.io.writing import partial_files, write_atomically
from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, all_quoted, quoted

watcher: ContextVar[Callable[[int, int | None], None] | None] = ContextVar("watcher", default=None)
"""Follows every download. It takes the bytes received and, if the server says, the bytes in all."""

MAX_DOWNLOAD_BYTES = 10 * 1024**3
_TRIES = 4
_LONGEST_WAIT = 120  # seconds between two tries; a server that asks for more is not tried again
_DEADLINE = 3600  # seconds for a download, with all its tries
_SLOWEST = 10_000  # bytes a second, so that a server cannot hold a run by sending a trickle
_MAX_REDIRECTS = 10
_ABANDONED_AFTER = 3600  # seconds without a write; a live download gives up long before
_BOT_FILTER_HEADERS = ("cf-mitigated", "x-amzn-waf-action")  # Cloudflare's and Amazon's
_BOT_FILTER_WORDS = re.compile(rb"captcha|challenge|just a moment|unusual traffic|cloudflare|\b(ro)?bots?\b", re.I)
# Strict, so that no two parsers could see different hosts in an address that passes.
_HTTPS = re.compile(r"https://((?:[a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63})(:\d{1,5})?(?:[/?#].*)?", re.I | re.ASCII)


class DownloadError(ConnectionError):
    """The network or the server failed, which says nothing about the submission."""


class _TryAgain(Exception):
    """A failure that may pass. `wait` is the seconds that the server asked for, if it did."""

    def __init__(self, reason: str, wait: float | None = None) -> None:
        super().__init__(reason)
        self.wait = wait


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

    with write_atomically(writable / sha256) as temporary:
        _Download(url, sha256, allowed_hosts, timeout, max_bytes).write_to(temporary)
    return writable / sha256


def _remove_abandoned(folder: Path) -> None:
    """What downloads that were killed outright have left."""
    for path in partial_files(folder, "[0-9a-f]" * 64):
        with suppress(OSError):
            if time() - path.stat().st_mtime > _ABANDONED_AFTER:
                path.unlink()


def _can_write(folder: Path) -> bool:
    return os.access(next(place for place in (folder, *folder.parents) if place.exists()), os.W_OK)


class _Download:
    """One file, with all the tries that it takes."""

    def __init__(self, url: str, sha256: str, hosts: Collection[str] | None, timeout: float, max_bytes: int) -> None:
        self._url, self._sha256, self._hosts = url, sha256.lower(), hosts
        self._timeout, self._max_bytes = timeout, max_bytes
        self._deadline = monotonic() + _DEADLINE
        self._wrong_checksums: set[str] = set()

    def write_to(self, path: Path) -> None:
        for number in range(1, _TRIES + 1):
            try:
                self._try(path)
                return
            except _TryAgain as error:
                wait = 2 ** (number - 1) if error.wait is None else error.wait
                if wait > min(_LONGEST_WAIT, self._deadline - monotonic()):
                    raise self._failure(str(error), f"Try again in {wait:,.0f} seconds.") from error
                if number == _TRIES:
                    raise self._failure(f"{error}, after {_TRIES} tries", "Try again later.") from error
                sleep(wait)

    def _try(self, path: Path) -> None:
        try:
            response = self._open()
        except (OSError, HTTPException) as error:
            raise self._explained(error) from error
        states_its_end = response.length is not None or response.chunked
        digest = hashlib.sha256()
        with response, path.open("wb") as file:
            for piece in self._body(response):
                digest.update(piece)
                file.write(piece)
        if digest.hexdigest() != self._sha256:
            self._reject(path, digest.hexdigest(), states_its_end)

    def _open(self) -> HTTPResponse:
        # An opener with no redirect handler, so that each step is checked here before it is taken.
        opener = OpenerDirector()
        opener.add_handler(ProxyHandler())
        opener.add_handler(HTTPSHandler(context=_paced_context(self._timeout, self._deadline)))
        address = self._url
        for _ in range(_MAX_REDIRECTS):
            escaped = quote(address, safe="%/:=&?~#+!$,;'@()*[]")
            request = Request(escaped, headers={"User-Agent": f"mapqc-gate/{__version__}"})
            response: HTTPResponse = opener.open(request, timeout=self._timeout)
            if response.status == 200:
                return response
            with response:
                location = response.headers["Location"]
                if response.status not in (301, 302, 303, 307, 308) or not location:
                    raise self._refusal(response, address)
            try:
                address = urljoin(address, location)
            except ValueError:  # no address at all, which the next line refuses
                address = location
            require_allowed(address, self._hosts)
        raise self._failure("too many redirects", "Give the file's direct address.")

    def _body(self, response: HTTPResponse) -> Iterator[bytes]:
        what, fix = f"The size of {public(self._url)} in bytes", "Publish the small file that `mapqc-gate pack` writes."
        received, total = 0, response.length
        require_within(total or 0, self._max_bytes, what, fix)
        try:
            while piece := response.read1(2**20):
                received += len(piece)
                require_within(received, self._max_bytes, what, fix)
                if watch := watcher.get():
                    watch(received, total)
                yield piece
        except (OSError, HTTPException) as error:
            raise self._explained(error) from error
        if received < (total or 0):
            raise _TryAgain("the connection closed early")

    def _refusal(self, response: HTTPResponse, address: str) -> Exception:
        """What an answer that is neither the file nor a redirect means."""
        status, wait = response.status, _retry_after(response)
        if status == 429:
            return _TryAgain("the server limits how often it may be asked (HTTP status 429)", wait)
        if status == 408 or status >= 500 or (status in (202, 403) and wait is not None):
            return _TryAgain(f"the server is busy or at fault (HTTP status {status})", wait)
        if status == 202 or (status in (403, 405) and _is_bot_filter(response)):
            fix = "Give an address that serves the file to programs."
            if f".{urlsplit(address).hostname}".endswith(".figshare.com"):
                fix = "Use https://ndownloader.figshare.com/files/ and the file's number."
            return self._failure(f"the server's bot filter admits only browsers (HTTP status {status})", fix)
        meanings = {
            401: ("it asks for a login", "Give an address that needs none."),
            403: ("the file is private, or the server blocks programs", "Give an address that `curl` can fetch."),
            404: ("there is no such file", "Correct the address."),
            410: ("the file has been removed", "Give its new address."),
        }
        if status not in meanings:
            return self._failure(f"HTTP status {status}", "Check the address.")
        meaning, fix = meanings[status]
        return InvalidInput(
            codes.FILE_MISSING(f"{public(self._url)} answers with HTTP status {status}: {meaning}.", fix)
        )

    def _explained(self, error: OSError | HTTPException) -> Exception:
        if isinstance(error, URLError) and isinstance(error.reason, OSError):
            error = error.reason
        if isinstance(error, DownloadError):
            return error
        if isinstance(error, ssl.SSLCertVerificationError):
            return self._failure(
                f"the server's certificate is not trusted ({error.verify_message.removesuffix('.')})",
                "If your network has a certificate authority of its own, name its file in SSL_CERT_FILE. "
                "Otherwise, tell the server's owner.",
            )
        if isinstance(error, socket.gaierror):
            return self._failure("the host's name was not found", "Check the address, and that this machine is online.")
        if isinstance(error, TimeoutError):  # it has had its time, so it gets no further try
            reason = "it timed out, as the server sends too slowly or not at all"
            if monotonic() > self._deadline:
                reason = f"it did not finish within {_DEADLINE // 60} minutes"
            return self._failure(reason, "Try again later, or put the file in the folder that MAPQC_GATE_DATA names.")
        if isinstance(error, IncompleteRead | ConnectionResetError | ssl.SSLEOFError):
            return _TryAgain("the connection closed early")
        return self._failure(cause(error), "Check the address and any proxy, or try again later.")

    def _reject(self, path: Path, checksum: str, states_its_end: bool) -> None:
        """Say why the checksum is wrong. Only for a whole data file is it fair to suggest a new one."""
        name = public(self._url)
        with path.open("rb") as file:
            is_page = file.read(4096).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<")
        if is_page:
            message = f"{name} serves a web page, such as a preview, a login or a virus warning, in place of the file."
            fix = "Give a direct link, which downloads the file with no click. Google Drive's sharing links are not."
            raise InvalidInput(codes.FILE_FORMAT(message, fix))
        if states_its_end:
            require_checksum(checksum, self._sha256, name)
        # With no stated length, a cut connection looks like the end of the file.
        is_repeat = checksum in self._wrong_checksums
        self._wrong_checksums.add(checksum)
        if not is_repeat or _is_cut_hdf5(path):
            raise _TryAgain("the connection closed early")
        message = (
            f"{name} twice gave {path.stat().st_size:,} bytes that do not have the pinned checksum. "
            "The server states no length, so this is either another file or one that was cut short."
        )
        fix = "Download it yourself, and compare its size with that of the file that was pinned."
        raise InvalidInput(codes.CHECKSUM_MISMATCH(message, fix))

    def _failure(self, reason: str, fix: str) -> DownloadError:
        return DownloadError(f"Could not download {public(self._url)}: {reason}. {fix}")


def _paced_context(timeout: float, deadline: float) -> ssl.SSLContext:
    """A socket's own timeout starts anew with every byte. This one's sockets also time out on a trickle.

    Checking in the socket covers the headers as well as the body.
    """
    started, received = monotonic(), 0

    class PacedSocket(ssl.SSLSocket):
        def recv_into(self, *arguments: Any, **keywords: Any) -> int:
            nonlocal received
            if monotonic() > min(deadline, started + timeout + received / _SLOWEST):
                raise TimeoutError
            count = super().recv_into(*arguments, **keywords)
            received += count
            return count

    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    context.sslsocket_class = PacedSocket
    return context


def _retry_after(response: HTTPResponse) -> float | None:
    """The header holds either seconds or a date."""
    value = response.headers.get("Retry-After", "").strip()
    with suppress(ValueError, OverflowError):
        if value.isdecimal():
            return float(value)
        if date := parsedate_tz(value):
            return max(0, mktime_tz(date) - time())
    return None


def _is_bot_filter(response: HTTPResponse) -> bool:
    marked = any(name in response.headers for name in _BOT_FILTER_HEADERS)
    is_page = response.headers.get_content_type() == "text/html"
    return marked or (is_page and bool(_BOT_FILTER_WORDS.search(response.read(64 * 1024))))


def _is_cut_hdf5(path: Path) -> bool:
    """An HDF5 file records its own length."""
    import h5py

    try:
        h5py.File(path, "r").close()
    except OSError as error:
        return "truncated file" in str(error)
    return False
