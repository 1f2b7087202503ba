"""Local files: where a manifest may read, checksums, and writing a file whole or not at all."""

import hashlib
import os
import re
import secrets
import shutil
import signal
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from os import PathLike
from pathlib import Path, PureWindowsPath

from mapqc_gate.manifests import POLICY_NAME
from mapqc_gate.models import codes
from mapqc_gate.models.findings import InvalidInput, quoted

LOCK_NAME = ".mapqc-gate.lock"
_temporaries: list[Path] = []
_held: ContextVar[frozenset[Path]] = ContextVar("held", default=frozenset())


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


def path_from(folder: Path, path: str | Path) -> Path:
    """The way from a folder to a path. Between two Windows drives there is none, so that is the path itself."""
    try:
        return Path(os.path.relpath(path, folder))
    except ValueError:
        return Path(path)


def distinct_path(path: Path, others: Collection[Path]) -> str:
    """`path` from the deepest folder that holds the others too."""
    whole = path.absolute()
    for folder in whole.parents:
        if all(other.absolute().parent.is_relative_to(folder) for other in others):
            return whole.relative_to(folder).as_posix()
    return Path(whole.drive.rstrip(":"), *whole.parts[1:]).as_posix()  # they are on different Windows drives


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


@contextmanager
def write_atomically(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same ending, which takes the place of `path` if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    with removed_afterwards(target.with_name(f".partial-{secrets.token_hex(4)}-{target.name}")) as temporary:
        yield temporary
        temporary.replace(target)


def partial_files(folder: Path, name_pattern: str) -> list[Path]:
    """The temporary files of writes that are under way, or that were killed outright."""
    return list(folder.glob(f".partial-{'[0-9a-f]' * 8}-{name_pattern}"))


@contextmanager
def removed_afterwards(temporary: Path) -> Iterator[Path]:
    """Remove a file or folder when the block ends, also by SIGTERM. A program's own handler for that is left alone."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    handle_sigterm = in_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if handle_sigterm:
        signal.signal(signal.SIGTERM, _terminate)
    _temporaries.append(temporary)
    try:
        yield temporary
    finally:
        _remove(temporary)
        _temporaries.remove(temporary)
        if handle_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other process or thread writes to the folder, and keep them out. Blocks may nest."""
    from filelock import FileLock

    path = real(folder) / LOCK_NAME
    if path in _held.get():
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("a") as opened, FileLock(path):
            # A holder removes the file as it leaves. A lock on a removed file keeps nobody out, so take a new one.
            if not _is_at(path, opened.fileno()):
                continue
            token = _held.set(_held.get() | {path})
            try:
                with removed_afterwards(path):
                    yield
            finally:
                _held.reset(token)
            return


def _is_at(path: Path, descriptor: int) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return False


def _remove(path: Path) -> None:
    with suppress(OSError):  # it must not hide the error that ended the block
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _terminate(number: int, frame: object) -> None:
    for path in _temporaries[::-1]:
        _remove(path)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # the first process of a container ignores a signal that has no handler
