"""A loopback server with the part of GitHub's REST API that the action uses, and GitHub's rules for requests."""

import json
import re
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

REPOSITORY = "atlas/submissions"
TOKEN = "ghs_notARealToken0123456789"
BOT = "github-actions[bot]"


class Refusal(Exception):
    pass


def require(condition, status, message):
    if not condition:
        raise Refusal(status, message)


class FakeGitHub(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.link_origin = self.url
        self.read_only = False
        self.versions = ["2022-11-28", "2026-03-10"]
        self.commits, self.pulls = set(), {}
        self.posted, self.comments, self.requests, self.broken_rules, self.faults = [], [], [], [], []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def fail(self, request, status, headers=None, *, times=1, message="Fault", after_effect=False):
        """Answer the next requests that match the pattern, such as `POST .*/comments`, with an error."""
        self.faults += [(request, status, headers or {}, message, after_effect)] * times

    def add_comment(self, body, author):
        self.comments.append({"id": 1000 + len(self.comments), "body": body, "user": {"login": author}})
        return self.comments[-1]

    def statuses(self, sha):
        """The latest status in each context, as a pull request shows them."""
        return {status["context"].lower(): status for status in self.posted if status["sha"] == sha}

    def states(self, sha):
        return {context: status["state"] for context, status in self.statuses(sha).items()}

    @property
    def own_comments(self):
        return [comment["body"] for comment in self.comments if comment["user"]["login"] == BOT]

    @property
    def lfs_url(self):
        return f"{self.url}/{REPOSITORY}.git/info/lfs"

    def route(self, method, url, headers, data):
        if url.path.endswith("/info/lfs/objects/batch"):  # it holds no object, and says so in an answer of 200
            credentials = b64encode(f"x-access-token:{TOKEN}".encode()).decode()
            require(headers.get_all("Authorization") == [f"basic {credentials}"], 400, "One Authorization is needed")
            error = {"error": {"code": 404, "message": "Object does not exist on the server"}}
            objects = [each | error for each in json.loads(data)["objects"]]
            return 200, {"objects": objects}, {"Content-Type": "application/vnd.git-lfs+json"}
        require(headers["Authorization"] == f"Bearer {TOKEN}", 401, "Bad credentials")
        require(headers["User-Agent"], 400, "A User-Agent header is required")
        require(headers["Accept"] == "application/vnd.github+json", 415, "Unsupported Accept header")
        require(headers["X-GitHub-Api-Version"] in (None, *self.versions), 410, "Unsupported API version")
        require(method != "POST" or len(self.posted) + len(self.comments) < 500, 429, "Secondary rate limit")
        require(method == "GET" or not self.read_only, 403, "Resource not accessible by integration")
        query, body = dict(parse_qsl(url.query)), json.loads(data or "{}")
        match method, url.path.removeprefix(f"/repos/{REPOSITORY}/").split("/"):
            case "POST", ["statuses", sha]:
                self._check_status(sha, body)
                self.posted.append({**body, "sha": sha})
                return 201, body, {}
            case "GET", ["pulls"]:
                owned = [pull for pull in self.pulls.values() if query.get("head") in (None, pull["head"]["label"])]
                return self._page(owned, url, query)
            case "GET", ["pulls", number] if int(number) in self.pulls:
                return 200, self.pulls[int(number)], {}
            case "GET", ["issues", number, "comments"] if int(number) in self.pulls:
                return self._page(self.comments, url, query)
            case "POST", ["issues", number, "comments"] if int(number) in self.pulls:
                return 201, self.add_comment(self._comment_body(body), BOT), {}
            case "PATCH", ["issues", "comments", number]:
                comment = self.comments[int(number) - 1000]
                comment["body"] = self._comment_body(body)
                return 200, comment, {}
        raise Refusal(404, "Not Found")

    def _check_status(self, sha, body):
        require(sha in self.commits, 422, f"No commit found for SHA: {sha}")
        require(set(body) <= {"state", "context", "description", "target_url"}, 422, "Unknown field")
        require(body["state"] in ("error", "failure", "pending", "success"), 422, "State is not included in the list")
        require(len(body["description"]) <= 140, 422, "Description is too long")
        require(len(body["context"]) <= 255, 422, "Context is too long")
        require(max(body["description"] + body["context"]) <= "\uffff", 422, "4-byte Unicode is not accepted")
        require(re.match("https?://", body["target_url"]), 422, "Target url must use http(s) scheme")

    def _comment_body(self, body):
        require(0 < len(body["body"]) <= 65_536, 422, "Body is blank or too long")
        return body["body"]

    def _page(self, items, url, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        links = {"prev": page - 1} if page > 1 else {}
        if page * size < len(items):
            links |= {"next": page + 1, "last": -(-len(items) // size)}
        link = ", ".join(
            f'<{self.link_origin}{url.path}?{urlencode({**query, "page": to})}>; rel="{rel}"'
            for rel, to in links.items()
        )
        return 200, items[(page - 1) * size : page * size], {"Link": link} if link else {}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        server, request = self.server, f"{self.command} {self.path}"
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        server.requests.append(request)
        fault = next((fault for fault in server.faults if re.match(fault[0], request)), None)
        if not fault or fault[4]:
            try:
                status, body, headers = server.route(self.command, urlsplit(self.path), self.headers, data)
            except Refusal as refusal:
                status, body, headers = refusal.args[0], {"message": refusal.args[1]}, {}
                if status not in (403, 410):
                    server.broken_rules.append((request, *refusal.args))
        if fault:
            server.faults.remove(fault)
            status, headers, body = fault[1], fault[2], {"message": fault[3]}
        if status is None:  # the connection drops
            return
        self.send_response(status)
        for name, value in {"x-ratelimit-remaining": 900, "x-ratelimit-reset": 2**32, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    do_GET = do_POST = do_PATCH = answer

    def log_message(self, *_):
        pass
