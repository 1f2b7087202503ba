"""Reading the checkout's commits, and how two differ. Files are read as stored, so no filter or hook of theirs runs."""

import os
import posixpath
import subprocess
from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from mapqc_gate.github import ActionError
from mapqc_gate.io.writing import write_atomically

_LINK, _SUBMODULE = "120000", "160000"  # git's file modes
_MOST_LINKS = 20
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LONGEST_POINTER = 1024
_NO_SUCH_OBJECT = ("[404] Object does not exist", "remote missing object")


class NotInLfs(ActionError):
    """Git LFS answered, and does not have the file: it was never pushed."""


class TreeEntry(NamedTuple):
    mode: str
    id: str


Tree = dict[str, TreeEntry]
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
        options = ["--no-tags", "--no-recurse-submodules"]
        if shallow:
            options.append("--depth=1")
        self._git(*credentials, "fetch", *options, "--", "origin", revision)
        return self.commit("FETCH_HEAD")

    def tree(self, commit: str) -> Tree:
        tree = {}
        for row in self._git("ls-tree", "-r", "-z", commit).split(b"\0")[:-1]:
            fields, _, path = row.partition(b"\t")
            mode, _, name = fields.decode().split()
            tree[os.fsdecode(path)] = TreeEntry(mode, name)
        return tree

    def read(self, entry: TreeEntry) -> bytes:
        return self._git("cat-file", "blob", entry.id)

    def fetch_large_file(self, file: Path) -> None:
        """If the file is a Git LFS pointer, put its content in its place. Git LFS verifies that by its checksum."""
        if not file.is_file() or file.is_symlink() or file.stat().st_size > _LONGEST_POINTER:
            return
        pointer = file.read_bytes()
        if not pointer.startswith(_LFS_POINTER):
            return
        # Git LFS cannot be told to drop a header that the checkout left, and GitHub refuses two.
        has_credentials = self._git("config", "--default=", "--get", self._header).strip()
        credentials = [] if has_credentials else [f"--config-env={self._header}=MAPQC_AUTHORIZATION"]
        with write_atomically(file) as temporary, temporary.open("wb") as content:
            try:
                self._git(*credentials, "lfs", "smudge", given=pointer, output=content)
            except ActionError as error:
                kind = NotInLfs if any(words in str(error) for words in _NO_SUCH_OBJECT) else ActionError
                raise kind(f"Cannot fetch {file.name} from Git LFS. ({error})") from None

    def _git(self, *arguments: str, given: bytes = b"", output: IO[bytes] | None = None) -> bytes:
        """What git prints, unless that goes to `output`."""
        done = subprocess.run(
            ["git", "-C", self.root, "-c", f"safe.directory={self.root}", *arguments],
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0", "MAPQC_AUTHORIZATION": self._authorization},
            input=given,
            stdout=output or subprocess.PIPE,
            stderr=subprocess.PIPE,
            check=False,
        )
        if done.returncode:
            raise ActionError(f"git says: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout or b""


class Snapshot:
    def __init__(self, repository: Repository, commit: str) -> None:
        self.repository = repository
        self.commit = commit
        self.tree = repository.tree(commit)
        self._links = [name for name, entry in self.tree.items() if entry.mode == _LINK]
        self._submodules = [name for name, entry in self.tree.items() if entry.mode == _SUBMODULE]

    def under(self, path: str) -> list[str]:
        """The file of that name, or the files in that folder."""
        return [name for name in self.tree if _holds(path, name)]

    def tracks(self, path: str) -> bool:
        """Whether the file comes with this commit: directly, through a link, or in a submodule."""
        return any(
            source in self.tree or any(_holds(submodule, source) for submodule in self._submodules)
            for source in self.sources(path)
        )

    def sources(self, path: str, hops: int = _MOST_LINKS) -> set[str]:
        """Every path whose change could change what is read at `path`: itself, and where links take it."""
        found = {posixpath.normpath(path)}
        if hops and (target := self._follow(path)):
            return found | self.sources(target, hops - 1)
        if hops > 1:  # a folder may hold links too, which are followed one step
            for link in self._links:
                if _holds(posixpath.normpath(path), link):
                    found |= self.sources(link, 1)
        return found

    def export(self, path: str, target: Path, hops: int = _MOST_LINKS) -> None:
        """Write a file or a folder as this commit has it. Links are followed within the commit, never on disk."""
        if linked := self._follow(path):
            if hops:
                self.export(linked, target, hops - 1)
            return
        path = posixpath.normpath(path)
        for name in self.under(path):
            entry, file = self.tree[name], target / PurePosixPath(name).relative_to(path)
            if entry.mode == _LINK:
                self.export(name, file, min(hops, 1))
            elif entry.mode != _SUBMODULE:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(self.repository.read(entry))
                self.repository.fetch_large_file(file)

    def fetch_large_files(self, path: str) -> None:
        """In the checkout of this commit, fetch what Git LFS holds for a file or a folder."""
        for source in self.sources(path):
            for name in [source] if source in self.tree else self.under(source):
                self.repository.fetch_large_file(self.repository.root / name)

    def _follow(self, path: str) -> str | None:
        """`path` with its first link replaced by that link's target; None if it passes through none."""
        parts = PurePosixPath(path).parts
        for end in range(1, len(parts) + 1):
            start = posixpath.normpath(posixpath.join(*parts[:end]))
            if (entry := self.tree.get(start)) and entry.mode == _LINK:
                return posixpath.join(posixpath.dirname(start), os.fsdecode(self.repository.read(entry)), *parts[end:])
        return None


class Changes:
    """The paths at which two commits differ."""

    def __init__(self, before: Snapshot, after: Snapshot) -> None:
        self._paths = {PurePosixPath(path) for path, _ in before.tree.items() ^ after.tree.items()}
        self._folders = {folder for path in self._paths for folder in path.parents}

    def touch(self, paths: Iterable[str]) -> bool:
        """Whether a change is at one of the paths, inside it, or above it (a link or a submodule on the way)."""
        return any(
            path in self._folders or not self._paths.isdisjoint([path, *path.parents])
            for path in map(PurePosixPath, paths)
        )


def is_outside(path: str) -> bool:
    return posixpath.normpath(path).partition("/")[0] in ("", "..")


def _holds(folder: str, path: str) -> bool:
    return folder in (path, ".") or path.startswith(f"{folder}/")
