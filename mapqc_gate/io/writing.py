"""Writing without loss: a file is written whole or not at all, by one run at a time, and never over a user's own.

A file may be replaced only if its content shows that mapqc-gate wrote it. Nothing is recorded beside it, so a copy is
recognised too. Formats that people edit must also be unchanged.
"""

import hashlib
import os
import re
import secrets
import shutil
import signal
import threading
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from os import PathLike
from pathlib import Path

from mapqc_gate.io.files import real

Proof = Callable[[Path], bool]
"""Whether a file is our own output of one kind."""

LOCK_NAME = ".mapqc-gate.lock"
GENERATOR = '<meta name="generator" content="mapqc-gate">'
SEAL_START = "<!-- mapqc-gate sha256:"
_PDF_OBJECTS = re.compile(rb"/Type\s*/ObjStm.*?stream\r?\n", re.DOTALL)
_temporaries: list[Path] = []
_held: ContextVar[frozenset[Path]] = ContextVar("held", default=frozenset())


class NotOurs(FileExistsError):
    """A file is in the way, and may be someone's work."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def advice(self, option: str) -> str:
        return (
            f"{self.path} was not written by mapqc-gate, or has been changed since. "
            f"Move it, write to another place, or use {option} to replace it."
        )

    def __str__(self) -> str:
        return self.advice("overwrite=True")


class WouldOverwrite(ValueError):
    """The output would take the place of an input or a folder, which no option allows."""


def is_ours(path: Path, proof: Proof) -> bool:
    """We write no links, and a file that cannot be read proves nothing."""
    try:
        return path.is_file() and not path.is_symlink() and proof(path)
    except (OSError, EOFError, ValueError, zlib.error):
        return False


def require_replaceable(path: Path, proof: Proof, *, overwrite: bool) -> None:
    if path.is_dir() and not path.is_symlink():
        raise WouldOverwrite(f"{path} is a folder, where a file is to be written. Move it, or write to another place.")
    if os.path.lexists(path) and not overwrite and not is_ours(path, proof):
        raise NotOurs(path)


def require_not_input(path: Path, inputs: Iterable[Path]) -> None:
    """Also refuses a place inside an input, such as a zarr store."""
    for source in inputs:
        same_file = path.exists() and source.exists() and path.samefile(source)
        if same_file or real(path).is_relative_to(real(source)):
            raise WouldOverwrite(f"Writing {path} would change the input {real(source).name}. Write to another place.")


def require_apart(folders: Iterable[Path], names: Collection[str], inputs: Iterable[Path]) -> None:
    """Refuse folders in which a file of one of these names would take the place of an input, or land inside one."""
    # Few inputs can clash, and a run of many submissions must not compare every folder with every input.
    at_risk = [
        path for path in inputs if path.is_dir() or path.name.lower() in names or real(path).name.lower() in names
    ]
    for folder in folders:
        for name in names:
            require_not_input(folder / name, at_risk)


def seal(text: str) -> str:
    """Markdown or SVG, with a last line that no viewer shows and that any edit makes wrong."""
    body = text.rstrip("\n") + "\n\n"
    return f"{body}{SEAL_START}{hashlib.sha256(body.encode()).hexdigest()} -->\n"


def is_sealed(path: Path) -> bool:
    text = path.read_bytes().decode()
    return text == seal(text.rpartition(SEAL_START)[0])


def is_our_page(path: Path) -> bool:
    return GENERATOR.encode() in path.read_bytes()


def is_our_pdf(path: Path) -> bool:
    """A program that signs or annotates a PDF either appends a second ending, or names itself as the producer."""
    content = path.read_bytes()
    if content.count(b"%%EOF") != 1 or not content.rstrip().endswith(b"%%EOF"):
        return False
    starts = (match.end() for match in _PDF_OBJECTS.finditer(content))
    objects = b"".join(zlib.decompressobj().decompress(content[start:]) for start in starts)
    return b"/Creator (mapqc-gate)" in objects and b"/Producer (WeasyPrint" in objects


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
