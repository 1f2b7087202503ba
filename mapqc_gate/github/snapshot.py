"""The files of one commit, and how they differ from another's."""

import os
import posixpath
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from mapqc_gate.github.git import LINK, SUBMODULE, Repository

_MOST_LINKS = 20


class Snapshot:
    def __init__(self, repository: Repository, commit: str) -> None:
        self.repository = repository
        self.commit = commit
        self.tree = repository.tree(commit)
        self._links = [name for name, entry in self.tree.items() if entry.mode == LINK]

    def under(self, path: str) -> list[str]:
        """The file of that name, or the files in that folder."""
        return [name for name in self.tree if _holds(path, name)]

    def sources(self, path: str, hops: int = _MOST_LINKS) -> set[str]:
        """Every path whose change could change what is read at `path`: itself, and where links take it."""
        found = {posixpath.normpath(path)}
        if hops and (target := self._follow(path)):
            return found | self.sources(target, hops - 1)
        inner_links = (link for link in self._links if _holds(posixpath.normpath(path), link))
        return found.union(*(self.sources(link, 1) for link in inner_links if hops > 1))

    def export(self, path: str, target: Path, hops: int = _MOST_LINKS) -> None:
        """Write a file or a folder as this commit has it. Links are followed within the commit, never on disk."""
        if linked := self._follow(path):
            if hops:
                self.export(linked, target, hops - 1)
            return
        path = posixpath.normpath(path)
        for name in self.under(path):
            entry, file = self.tree[name], target / PurePosixPath(name).relative_to(path)
            if entry.mode == LINK:
                self.export(name, file, min(hops, 1))
            elif entry.mode != SUBMODULE:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(self.repository.read(entry))

    def _follow(self, path: str) -> str | None:
        """`path` with its first link replaced by that link's target; None if it passes through none."""
        parts = PurePosixPath(path).parts
        for end in range(1, len(parts) + 1):
            start = posixpath.normpath(posixpath.join(*parts[:end]))
            if (entry := self.tree.get(start)) and entry.mode == LINK:
                return posixpath.join(posixpath.dirname(start), os.fsdecode(self.repository.read(entry)), *parts[end:])
        return None


class Changes:
    """The paths at which two commits differ."""

    def __init__(self, before: Snapshot, after: Snapshot) -> None:
        self._paths = {PurePosixPath(path) for path, _ in before.tree.items() ^ after.tree.items()}
        self._folders = {folder for path in self._paths for folder in path.parents}

    def reach(self, paths: Iterable[str]) -> bool:
        """Whether one lies at or in any of the paths, or on the way there, as a link or a submodule does."""
        return any(
            path in self._folders or not self._paths.isdisjoint([path, *path.parents])
            for path in map(PurePosixPath, paths)
        )


def is_outside(path: str) -> bool:
    return posixpath.normpath(path).partition("/")[0] in ("", "..")


def _holds(folder: str, path: str) -> bool:
    return folder in (path, ".") or path.startswith(f"{folder}/")
