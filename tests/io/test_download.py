"""Against an https server on the loopback interface, with a certificate made for it."""

import hashlib
import ssl
import sys
import threading
from contextlib import suppress
from email.message import Message
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import MagicMock

import pytest
import trustme
from input_cases import APART, JOINT, assert_clean, codes, document, mapping, sides, source, written

from mapqc_gate.cli import main, progress_bar
from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.io import download
from mapqc_gate.io.download import DownloadError, fetch, require_allowed
from mapqc_gate.io.files import sha256_of
from mapqc_gate.models.findings import InvalidInput

BODY = b"cells" * 10_000
SHA256 = hashlib.sha256(BODY).hexdigest()
PAGE = {"Content-Type": "text/html; charset=utf-8"}
AUTHORITY = trustme.CA()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        answer = self.server.routes.get(self.path, (404, {}, b""))
        if answer == "trickle":
            with suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\nX-Slow: ")
                while not self.server.ended.wait(0.02):
                    self.wfile.write(b"a")
            return
        status, headers, body = answer.pop(0) if isinstance(answer, list) else answer
        with suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.server.ended.wait() if body is None else self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(download, "sleep", asked.append)
    return asked


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MAPQC_GATE_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    (tmp_path / "cache").mkdir()
    return tmp_path / "cache"


@pytest.fixture
def server(tmp_path, cache, monkeypatch):
    AUTHORITY.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    monkeypatch.setenv("no_proxy", "*")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    AUTHORITY.issue_cert("127.0.0.1", "localhost").configure_cert(context)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url, server.requests, server.ended = f"https://127.0.0.1:{server.server_port}", [], threading.Event()
        server.routes = {"/a.h5ad": (200, {"Content-Length": len(BODY)}, BODY)}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.ended.set()
        server.shutdown()


def test_a_file_is_fetched_once_and_again_if_its_copy_is_damaged(server):
    seen = []
    token = download.watcher.set(lambda *sizes: seen.append(sizes))
    path = fetch(f"{server.url}/a.h5ad", SHA256)
    download.watcher.reset(token)
    assert (path.read_bytes(), seen[-1]) == (BODY, (len(BODY), len(BODY)))
    assert fetch(f"{server.url}/a.h5ad", SHA256) == path
    assert len(server.requests) == 1
    path.write_bytes(b"damaged")
    assert fetch(f"{server.url}/a.h5ad", SHA256).read_bytes() == BODY


def test_a_read_only_cache_serves_a_file_under_its_plain_name(server, cache, monkeypatch):
    monkeypatch.setattr(download.os, "access", lambda path, mode: path != cache)  # permissions do not bind root
    (cache / "a.h5ad").write_bytes(BODY)
    assert fetch(f"{server.url}/a.h5ad", SHA256) == cache / "a.h5ad"
    assert not server.requests
    (cache / "a.h5ad").write_bytes(b"another file")
    assert fetch(f"{server.url}/a.h5ad", SHA256).read_bytes() == BODY
    assert [path.read_bytes() for path in cache.iterdir()] == [b"another file"]


@pytest.mark.parametrize(
    ("answer", "error", "words"),
    [
        ((200, {}, b"other"), InvalidInput, "checksum-mismatch"),
        ((200, {"Content-Length": 5}, b"other"), InvalidInput, "update `sha256`"),
        ((200, {}, BODY[:100]), InvalidInput, "cut short"),
        ((200, {"Transfer-Encoding": "chunked"}, b"ff\r\nab"), DownloadError, "closed early"),
        ((200, PAGE, b"\n<!DOCTYPE html><title>Virus scan warning</title>"), InvalidInput, "web page"),
        ((401, {}, b""), InvalidInput, "login"),
        ((403, {}, b""), InvalidInput, "private, or the server blocks"),
        ((403, {"cf-mitigated": "challenge"}, b""), DownloadError, "bot filter"),
        ((403, PAGE, b"<title>Just a moment...</title>"), DownloadError, "bot filter"),
        ((202, {"x-amzn-waf-action": "challenge"}, b""), DownloadError, "bot filter"),
        ((429, {"Retry-After": 3000}, b""), DownloadError, "in 3,000 seconds"),
        ("trickle", DownloadError, "timed out"),
        ((404, {}, b""), InvalidInput, "404"),
        ((200, {"Content-Length": 10**12}, None), InvalidInput, "too-large"),
        ((200, {}, BODY * 3), InvalidInput, "too-large"),
        ((302, {"Location": "https://[bad"}, b""), InvalidInput, "address-refused"),
        ((503, {}, b""), DownloadError, "503"),
        ((200, {"Content-Length": len(BODY)}, BODY[:100]), DownloadError, "closed early"),
        ((200, {}, None), DownloadError, "timed out"),
        ((302, {"Location": "/b?token=secret"}, b""), DownloadError, "redirects"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_download_leaves_nothing(answer, error, words, server, cache):
    server.routes["/b?token=secret"] = answer
    with pytest.raises(error, match=words) as raised:
        fetch(
            f"{server.url}/b?token=secret", SHA256, max_bytes=2 * len(BODY), timeout=1 if words == "timed out" else 30
        )
    assert "secret" not in str(raised.value)
    assert ("update `sha256`" in str(raised.value)) == (words == "update `sha256`")
    assert not list(cache.iterdir())


def test_a_busy_server_is_tried_again_when_it_asks(server, waits, monkeypatch):
    monkeypatch.setattr(download, "time", lambda: 1000)
    busy = [(429, {"Retry-After": 7}, b""), (503, {"Retry-After": formatdate(1030, usegmt=True)}, b"")]
    server.routes["/a.h5ad"] = [*busy, (200, {}, BODY[:100]), (200, {}, BODY)]
    assert fetch(f"{server.url}/a.h5ad", SHA256).read_bytes() == BODY
    assert waits == [7, 30, 4]


def test_tries_and_time_are_limited(server, waits, monkeypatch):
    server.routes["/busy"] = (500, {"Retry-After": "soon"}, b"")
    with pytest.raises(DownloadError, match="after 4 tries"):
        fetch(f"{server.url}/busy", SHA256)
    assert (waits, len(server.requests)) == ([1, 2, 4], 4)
    monkeypatch.setattr(download, "_DEADLINE", 0)
    with pytest.raises(DownloadError, match="did not finish within"):
        fetch(f"{server.url}/a.h5ad", SHA256)


def test_an_h5ad_that_is_always_cut_is_the_servers_fault(server, tmp_path):
    data = written(mapping(), tmp_path / "served.h5ad")
    server.routes["/cut"] = (200, {}, data.read_bytes()[:5000])
    with pytest.raises(DownloadError, match="closed early"):
        fetch(f"{server.url}/cut", sha256_of(data))


def test_figshares_challenge_names_the_host_that_works(monkeypatch, cache):
    response = MagicMock(status=202, headers=Message())
    monkeypatch.setattr(download.OpenerDirector, "open", lambda *_, **__: response)
    response.__exit__.return_value = False
    with pytest.raises(DownloadError, match=r"ndownloader\.figshare\.com/files/"):
        fetch("https://figshare.com/ndownloader/files/1", SHA256)


def test_a_failed_download_spares_the_other_submissions(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    server.routes["/busy"] = (503, {}, b"")
    data = written(mapping(), tmp_path / "local.h5ad")
    document(tmp_path / "a.mapqc.yaml", **source(f"{server.url}/busy", JOINT), sha256=SHA256)
    document(tmp_path / "b.mapqc.yaml", **source("local.h5ad", JOINT))
    pinned = source("local.h5ad", JOINT, sha256=sha256_of(data))
    document(tmp_path / "mapqc-policy.yaml", allowed_hosts=["127.0.0.1"], reference=pinned)
    assert main(["validate", ".", "--policy", "mapqc-policy.yaml"]) == 4
    assert "valid: b can be judged" in capsys.readouterr().out
    assert main(["check", ".", "--policy", "mapqc-policy.yaml", "--out", "out"]) == 4
    assert "failed: a: Could not download" in capsys.readouterr().err
    assert [path.parent.name for path in tmp_path.glob("out/*/result.json")] == ["b"]
    assert main(["report", "out"]) == main(["compare", "out"]) == 0
    for page in ("out/index.html", "out/summary.md", "compare.html"):
        assert "no result for a." in (tmp_path / page).read_text()


def test_an_untrusted_certificate_is_refused(server, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(DownloadError, match=r"certificate is not trusted.*SSL_CERT_FILE"):
        fetch(f"{server.url}/a.h5ad", SHA256)


def test_each_redirect_is_checked_before_it_is_followed(server):
    for target in (server.url.replace("127.0.0.1", "localhost"), server.url.replace("https", "http")):
        server.routes["/moved"] = (302, {"Location": f"{target}/a.h5ad"}, b"")
        with pytest.raises(InvalidInput, match="address-refused"):
            fetch(f"{server.url}/moved", SHA256, allowed_hosts=["127.0.0.1"])
    assert server.requests == ["/moved", "/moved"]
    server.routes["/moved"] = (307, {"Location": "a.h5ad"}, b"")
    assert fetch(f"{server.url}/moved", SHA256, allowed_hosts=["127.0.0.1"]).read_bytes() == BODY


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://DATA.example/a", True),
        ("https://a.b.files.example/a", True),
        ("https://port.example:8443/a", True),
        ("https://port.example/a", False),
        ("https://otherfiles.example/a", False),
        ("https://data.example.other.example/a", False),
        ("https://data.example@other.example/a", False),
        ("https://other.example\\@data.example/a", False),
        ("https://other.example#.files.example", False),
        ("file://data.example/a", False),
    ],
)
def test_host_names_are_matched_whole(url, allowed):
    try:
        require_allowed(url, ["data.example", "*.files.example", "port.example:8443"])
    except InvalidInput:
        assert not allowed
    else:
        assert allowed


def test_a_manifest_fetches_only_from_the_policys_hosts(server, tmp_path):
    data = written(mapping(), tmp_path / "served.h5ad")
    server.routes["/content"] = (200, {}, data.read_bytes())
    keys = source(f"{server.url}/content", JOINT)
    manifest = document(tmp_path / "a.mapqc.yaml", **keys, sha256=sha256_of(data))
    pinned = source("served.h5ad", JOINT, sha256=sha256_of(data))
    policy = document(tmp_path / "mapqc-policy.yaml", allowed_hosts=["127.0.0.1"], reference=pinned)
    assert codes(prepare(manifest)) == ["address-refused"]
    assert codes(prepare(document(tmp_path / "b.mapqc.yaml", **keys), policy=policy)) == ["address-refused"]
    assert not server.requests
    assert_clean(prepare(manifest, policy=policy))
    assert codes(prepare(manifest)) == ["address-refused"]  # though it is in the cache now


def test_the_policys_reference_may_be_an_address(server, tmp_path):
    query, reference = sides()
    atlas = written(reference, tmp_path / "served.h5ad")
    server.routes["/atlas.h5ad"] = (200, {}, atlas.read_bytes())
    pinned = source(f"{server.url}/atlas.h5ad", sha256=sha256_of(atlas))
    assert_clean(prepare(query, policy=document(tmp_path / "mapqc-policy.yaml", reference=pinned), **APART))


@pytest.mark.parametrize("terminal", [True, False])
def test_the_bar_shows_on_a_terminal_alone(terminal, server, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar("lab-a"):
        assert (download.watcher.get() is not None) == terminal
        fetch(f"{server.url}/a.h5ad", SHA256)
    assert ("lab-a" in capsys.readouterr().err) == terminal
