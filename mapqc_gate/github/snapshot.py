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

    def under(self, path: str) -> list[str]:
        """The file of that name, or the files in that folder."""
        return [name for name in self.tree if _holds(path, name)]

    def changed_from(self, other: "Snapshot") -> set[str]:
        return {path for path, _ in self.tree.items() ^ other.tree.items()}

    def sources(self, path: str, hops: int = _MOST_LINKS) -> set[str]:
        """Every path whose change could change what is read at `path`: itself, and where links take it."""
        found = {posixpath.normpath(path)}
        if hops and (target := self._follow(path)):
            return found | self.sources(target, hops - 1)
        inner_links = (name for name in self.under(posixpath.normpath(path)) if self.tree[name].mode == LINK)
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


def overlap(paths: Iterable[str], changed: Iterable[str]) -> bool:
    """Whether a change lies at or in one of the paths, or on the way to one, as a link or a submodule does."""
    return any(_holds(path, change) or _holds(change, path) for change in changed for path in paths)


def _holds(folder: str, path: str) -> bool:
    return folder in (path, ".") or path.startswith(f"{folder}/")
