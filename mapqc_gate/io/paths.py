"""Where a manifest may read, and how to speak of a path without giving away the machine's folders."""

import hashlib
import os
import re
from pathlib import Path, PureWindowsPath

from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, quoted

POLICY_NAME = "mapqc-policy.yaml"


def real(path: Path) -> Path:
    """With every link followed. Unlike `Path.resolve`, a loop of links is no error here: it fails when opened."""
    return Path(os.path.realpath(path))


def repository_of(manifest: Path, policy_folder: Path | None) -> Path:
    """The Git checkout around a manifest; else the policy's folder above it; else its own folder."""
    folder = real(manifest.parent)
    above = [folder, *folder.parents]
    checkouts = (place for place in above if (place / ".git").exists())
    governed = (place for place in above if place == policy_folder or (place / POLICY_NAME).exists())
    return next(checkouts, None) or next(governed, folder)


def locate(written: str, folder: Path, root: Path | None) -> Path:
    """The path that a document in `folder` means. With a root, it may not lead out of that."""
    if "\0" in written:
        raise InvalidInput(codes.FILE_MISSING("The path holds a null character.", "Type the path again."))
    path = folder / written.replace("\\", "/")
    if root is not None:
        target, root = real(path), real(root)
        inside = target.is_relative_to(root) and ".git" not in target.relative_to(root).parts
        if not inside or (PureWindowsPath(written).drive and os.name != "nt"):
            raise InvalidInput(
                codes.PATH_OUTSIDE(
                    f"The path to {quoted(path.name)} leads out of the manifest's repository.",
                    "Put the file itself, not a link, in the repository (or beside the manifest, if there is none), "
                    "and give its path from the manifest's folder.",
                )
            )
    return path


def shown(path: Path, start: Path) -> str:
    """The path from `start`, or only its name if it lies elsewhere."""
    whole = real(path.parent) / path.name
    return whole.relative_to(start).as_posix() if whole.is_relative_to(start) else path.name


def cause(error: BaseException) -> str:
    """A library's complaint, on one line and without folders."""
    text = os.strerror(error.errno) if isinstance(error, OSError) and (error.errno or 0) > 0 and error.errno else error
    return (
        re.sub(r"(?<![\w.])(?:\w+:)?[/\\][^'\"]*[/\\]", "", " ".join(str(text).split()))[:200] or type(error).__name__
    )


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def verify(actual: str, pinned: str, name: str) -> None:
    if actual != pinned.lower():
        raise InvalidInput(
            codes.CHECKSUM_MISMATCH(
                f"{quoted(name)} has the checksum {actual}, not the pinned {pinned}.",
                "Get the file that was pinned or, if it was changed on purpose, update `sha256`.",
                key="sha256",
            )
        )
