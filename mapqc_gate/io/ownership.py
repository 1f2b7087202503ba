"""Which files may be replaced: only those whose own content shows that mapqc-gate wrote them.

Nothing is recorded beside a file, so a copy is recognised too. Formats that people edit must also be unchanged.
"""

import hashlib
import os
import re
import zlib
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from mapqc_gate.flags import Location
from mapqc_gate.io.documents import read_manifest, read_policy
from mapqc_gate.io.download import is_address
from mapqc_gate.io.files import locate, real
from mapqc_gate.models.findings import InvalidInput
from mapqc_gate.models.manifest import Source

Proof = Callable[[Path], bool]
"""Whether a file is our own output of one kind."""

GENERATOR = '<meta name="generator" content="mapqc-gate">'
SEAL_START = "<!-- mapqc-gate sha256:"
_PDF_OBJECTS = re.compile(rb"/Type\s*/ObjStm.*?stream\r?\n", re.DOTALL)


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


def files_read(inputs: Iterable[Location | None], policy: Location | None) -> list[Path]:
    """These inputs and the policy, with the files that they name."""
    paths = [Path(data) for data in inputs if data]
    for path in list(paths):
        if path.suffix.lower() in (".yaml", ".yml"):
            with suppress(InvalidInput):  # judging it will say what is wrong
                paths += _named_by(read_manifest(path).submission, path.parent)
    if policy:
        paths.append(Path(policy))
        with suppress(InvalidInput):
            if reference := read_policy(policy).reference:
                paths += _named_by(reference, Path(policy).parent)
    return paths


def _named_by(source: Source, folder: Path) -> list[Path]:
    return [locate(name, folder, None) for name in (source.data, source.sample_sheet) if name and not is_address(name)]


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
