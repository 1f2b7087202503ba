"""Files that appear whole or not at all, and folders that one writer has at a time."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from os import PathLike
from pathlib import Path

from mapqc_gate.io.paths import real

LOCK_NAME = ".mapqc-gate.lock"
_temporaries: list[Path] = []
_held: ContextVar[frozenset[Path]] = ContextVar("held", default=frozenset())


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
