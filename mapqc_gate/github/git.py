"""Reading commits of the checkout. Files are read as stored, so no filter or hook of the repository runs."""

import os
import subprocess
from base64 import b64encode
from pathlib import Path
from typing import NamedTuple

from mapqc_gate.github import ActionError

LINK, SUBMODULE = "120000", "160000"


class Entry(NamedTuple):
    mode: str
    id: str


Tree = dict[str, Entry]
"""Every file of a commit, by its path."""


class Repository:
    def __init__(self, root: Path, server_url: str, token: str) -> None:
        self.root = root
        self._header = f"http.{server_url}/.extraheader"
        self._authorization = f"Authorization: basic {b64encode(f'x-access-token:{token}'.encode()).decode()}"

    def commit(self, revision: str) -> str:
        return self._git("rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").decode().strip()

    def parents(self, commit: str) -> list[str]:
        """As the commit records them; `git log` hides them in a shallow clone."""
        header = self._git("cat-file", "commit", commit).partition(b"\n\n")[0]
        return [line.split()[1].decode() for line in header.split(b"\n") if line.startswith(b"parent ")]

    def obtain(self, revision: str) -> str:
        """The commit that an id names, fetched if the checkout lacks it."""
        try:
            return self.commit(revision)
        except ActionError:
            return self.fetch(revision)

    def fetch(self, revision: str) -> str:
        """The commit that `origin` has under an id or a ref."""
        shallow = self._git("rev-parse", "--is-shallow-repository").strip() == b"true"
        # The empty value drops a header that the checkout left, since GitHub refuses two.
        credentials = ["-c", f"{self._header}=", f"--config-env={self._header}=MAPQC_AUTHORIZATION"]
        options = ["--no-tags", "--no-recurse-submodules", *(["--depth=1"] if shallow else [])]
        self._git(*credentials, "fetch", *options, "--", "origin", revision)
        return self.commit("FETCH_HEAD")

    def tree(self, commit: str) -> Tree:
        tree = {}
        for row in self._git("ls-tree", "-r", "-z", commit).split(b"\0")[:-1]:
            fields, _, path = row.partition(b"\t")
            mode, _, name = fields.decode().split()
            tree[os.fsdecode(path)] = Entry(mode, name)
        return tree

    def read(self, entry: Entry) -> bytes:
        return self._git("cat-file", "blob", entry.id)

    def _git(self, *arguments: str) -> bytes:
        done = subprocess.run(
            ["git", "-C", self.root, "-c", f"safe.directory={self.root}", *arguments],
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0", "MAPQC_AUTHORIZATION": self._authorization},
            capture_output=True,
            check=False,
        )
        if done.returncode:
            raise ActionError(f"git says: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout
