"""Finding the manifests in a folder, and the policy above them.

Every pytest run in the environment imports this module, so it uses the standard library alone.
"""

import os
import re
from collections import deque
from collections.abc import Collection
from enum import StrEnum, auto
from fnmatch import fnmatch
from pathlib import Path

POLICY_NAME = "mapqc-policy.yaml"

# `.yml` and capitals count, so that such a slip in the ending does no harm.
_ENDING = re.compile(r"\.mapqc\.ya?ml\Z", re.IGNORECASE)
_TEXT_AFTER_ENDING = re.compile(r"\.mapqc\.ya?ml.+\Z", re.IGNORECASE)
_MAY_BE_YAML = re.compile(r"\.ya?ml(\.txt)?\s*\Z|\.mapqc\b", re.IGNORECASE)
# Backups, templates and checksums are named after a manifest on purpose.
_NOT_MEANT = re.compile(r"[~#]\Z|\.(bak|old|orig|rej|sw[a-p]|example|template|j2|md5|sha256|sig|asc)\Z", re.IGNORECASE)
_SYSTEM_FILES = ("._", ".#")  # the prefixes of macOS's metadata and of Emacs's locks
_TOP_LEVEL_KEY = re.compile(r"""^["']?(\w+)["']?[ \t]*:(.*)""", re.MULTILINE)
_MANIFEST_KEYS = frozenset(
    {"version", "title", "data", "sha256", "embedding", "embedding_before"}
    | {"columns", "query_label", "control", "case", "sample_sheet"}
)
_BYTES_TO_READ = 64 * 1024


class Obstacle(StrEnum):
    """Why something in a folder cannot be judged, though it may be a submission or hold some."""

    MISNAMED = auto()
    DEAD_LINK = auto()
    LINK_OUTSIDE = auto()
    UNREADABLE_FOLDER = auto()


Found = dict[Path, Obstacle | None]
"""What a search found. A manifest has no obstacle."""


def is_manifest(path: str | Path) -> bool:
    """Whether the file's name makes it a submission's manifest."""
    name = Path(path).name
    return bool(_ENDING.search(name)) and not name.startswith(_SYSTEM_FILES)


def is_searchable(path: Path) -> bool:
    """A zarr store is a folder too, but it is data."""
    is_zarr = path.suffix == ".zarr" or any(os.path.lexists(path / marker) for marker in ("zarr.json", ".zgroup"))
    return os.path.isdir(path) and not is_zarr  # noqa: PTH112  # Path.is_dir raises where it may not look


def find(top: Path, *, ignored: Collection[str] = (".*",), root: Path | None = None) -> Found:
    """The manifests in and below a folder, and all that may hide one.

    Subfolders that match an `ignored` pattern are not searched. Links are followed, but not out of `root`.
    """
    found: Found = {}
    searched: set[Path] = set()
    waiting = deque([top])
    while waiting:
        folder = waiting.popleft()
        target = _real(folder)
        if root and not target.is_relative_to(_real(root)):
            found[folder] = Obstacle.LINK_OUTSIDE
            continue
        if target in searched or target in _real(top).parents:
            continue
        searched.add(target)
        try:
            entries = sorted(folder.iterdir())
        except OSError:
            found[folder] = Obstacle.UNREADABLE_FOLDER
            continue
        for path in entries:
            if not is_searchable(path):
                found |= examine(path)
            elif any(fnmatch(path.name, pattern) for pattern in ignored):
                continue
            elif path.is_symlink():
                waiting.append(path)  # last, so that a folder that is also reached directly goes by its own path
            else:
                waiting.appendleft(path)
    return dict(sorted(found.items()))


def examine(file: Path) -> Found:
    """The file, if it is a manifest or may stand for one. Otherwise nothing."""
    if is_manifest(file):
        return {file: None}
    if file.name.startswith(_SYSTEM_FILES) or _NOT_MEANT.search(file.name):
        return {}
    if _TEXT_AFTER_ENDING.search(file.name) or (_MAY_BE_YAML.search(file.name) and _reads_like_manifest(file)):
        return {file: Obstacle.MISNAMED}
    named_like_folder = not file.suffix and not file.name.startswith(".")
    if named_like_folder and is_dead_link(file):
        return {file: Obstacle.DEAD_LINK}
    return {}


def is_dead_link(path: Path) -> bool:
    return os.path.islink(path) and not os.path.exists(path)  # noqa: PTH110, PTH114  # as in is_searchable


def policies_above(folder: Path, names: Collection[str] = (POLICY_NAME,)) -> list[Path]:
    """The policies in a folder and above it, nearest first, up to the top of its git repository."""
    found = []
    for place in (folder, *folder.parents):
        found += [place / name for name in names if (place / name).is_file()]
        if (place / ".git").exists():
            break
    return found


def _reads_like_manifest(file: Path) -> bool:
    """Only the top-level keys are looked at, so a manifest is recognised even where its YAML is broken."""
    try:
        if not file.is_file():
            return False
        with file.open(encoding="utf-8-sig", errors="replace") as text:
            values = dict(_TOP_LEVEL_KEY.findall(text.read(_BYTES_TO_READ)))
    except OSError:
        return False
    if "data" not in values or len(values.keys() & _MANIFEST_KEYS) < len(values) / 2:
        return False
    # `version`, `data` and `columns` are common in other tools' settings, so they are not enough.
    names_controls = "control" in values and ("columns" in values or "embedding" in values)
    names_cells = "version" in values and (".h5ad" in values["data"] or ".zarr" in values["data"])
    return names_controls or names_cells


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
