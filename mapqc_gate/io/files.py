"""Input files: where a path leads, whether the file is the pinned one, its format, and why it cannot be read."""

import gzip
import hashlib
import os
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path, PureWindowsPath

from mapqc_gate.manifests import POLICY_NAME
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Code, InvalidInput, quoted

_GZIP = b"\x1f\x8b"
_HDF5 = b"\x89HDF\r\n\x1a\n"
_FROM_R = "Export it from R as h5ad, or as a CSV, TSV or Parquet table."
_UNPACK = "Unpack it, and give the file inside."
_AS_CSV = 'Save it as "CSV UTF-8".'
_IMPOSTORS = [
    (rb"\Z", "empty", "Write or copy the file again."),
    (
        rb"version https://git-lfs",
        "a Git LFS pointer",
        "Run `git lfs pull`. In the GitHub Action, the log says why it could not be fetched.",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--)",
        "an HTML or XML page, probably a server's error or login page",
        "Download it again, from an address that serves the file itself.",
    ),
    (rb"[XB]\n\0\0\0|A\n[23]\n|RD[XAB][23]\n", "an R data file (.rds or .RData)", _FROM_R),
    (rb"BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf", "a compressed archive or R data file", f"{_UNPACK} {_FROM_R}"),
    (rb"(?s).{257}ustar", "a tar archive", _UNPACK),
    (rb"(?s)\xd0\xcf\x11\xe0|PK\x03\x04.*opendocument", "an .xls, .ods or password-protected workbook", _AS_CSV),
    (rb"ARROW1|FEA1", "a Feather file", "Write it as Parquet."),
    (rb"%%MatrixMarket", "a Matrix Market file, which holds no labels", "Give an h5ad file or a table of cells."),
    (rb"\xff\xfe|\xfe\xff", "UTF-16 text", _AS_CSV),
]


class Format(Enum):
    HDF5 = auto()
    ZARR_FOLDER = auto()
    ZARR_ZIP = auto()
    PARQUET = auto()
    XLSX = auto()
    TEXT = auto()


class Unreadable(Exception):
    """A known cause other than plain damage. `reading` puts the name of the file and its part before `problem`."""

    def __init__(self, code: Code, problem: str, fix: str) -> None:
        super().__init__(problem)
        self.code, self.problem, self.fix = code, problem, fix


class UnknownCodecError(Exception):
    """Named as the errors of zarr and numcodecs are, which `reading` knows by name so as not to import them."""


def is_address(text: str) -> bool:
    return re.match(r"[a-zA-Z][\w+.-]+://", text) is not None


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


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def require_checksum(actual: str, pinned: str, name: str) -> None:
    if actual != pinned.lower():
        raise InvalidInput(
            codes.CHECKSUM_MISMATCH(
                f"{quoted(name)} has the checksum {actual}, not the pinned {pinned}.",
                "Get the file that was pinned or, if it was changed on purpose, update `sha256`.",
                key="sha256",
            )
        )


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file, which can be any exception, into a finding."""
    try:
        yield
    except (InvalidInput, MemoryError, ImportError):
        raise
    except Unreadable as error:
        raise InvalidInput(error.code(f"{what} {error.problem}.", error.fix)) from error
    except Exception as error:
        if type(error).__name__ == UnknownCodecError.__name__:
            message = f"{what} is compressed in a way that cannot be read here: {cause(error)}."
            raise InvalidInput(codes.FILE_FORMAT(message, "Write it again with gzip or zstd.")) from error
        message = f"{what} is truncated or damaged, and cannot be read: {cause(error)}."
        raise InvalidInput(codes.FILE_DAMAGED(message, "Copy, download or write the file again.")) from error


def cause(error: BaseException) -> str:
    """A library's complaint, on one line and without folders."""
    text = os.strerror(error.errno) if isinstance(error, OSError) and (error.errno or 0) > 0 and error.errno else error
    return (
        re.sub(r"(?<![\w.])(?:\w+:)?[/\\][^'\"]*[/\\]", "", " ".join(str(text).split()))[:200] or type(error).__name__
    )


def wrong_format(name: str, what: str, fix: str) -> InvalidInput:
    return InvalidInput(codes.FILE_FORMAT(f"{quoted(name)} is {what}.", fix))


def identify(path: Path, name: str) -> Format:
    try:
        if path.is_dir():
            return Format.ZARR_FOLDER
        if path.exists() and not path.is_file():
            raise OSError("it is not a regular file")
        with path.open("rb") as file:
            head = file.read(1024)
    except (OSError, ValueError) as error:
        fix = "Check the path. In a manifest or policy, it starts from that file's folder."
        raise InvalidInput(codes.FILE_MISSING(f"{quoted(name)} cannot be opened: {cause(error)}.", fix)) from error

    if compressed := head.startswith(_GZIP):
        with reading(quoted(name)), gzip.open(path) as unzipped:
            head = unzipped.read(1024)
    for pattern, what, fix in _IMPOSTORS:
        if re.match(pattern, head):
            raise wrong_format(name, what, fix)
    for signature, kind in ((_HDF5, Format.HDF5), (b"PK\x03\x04", Format.ZARR_ZIP), (b"PAR1", Format.PARQUET)):
        if head.startswith(signature):
            if compressed:
                raise wrong_format(name, "compressed with gzip", _UNPACK)
            return Format.XLSX if kind is Format.ZARR_ZIP and _is_workbook(path, name) else kind
    if not compressed and _is_hdf5(path):
        return Format.HDF5
    if b"\0" in head and name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".txt")):
        raise wrong_format(name, "not plain text, since it holds null bytes", _AS_CSV)
    if b"\0" in head or name.lower().endswith((".h5ad", ".h5mu", ".zip", ".parquet", ".rds")):
        fix = _FROM_R if name.lower().endswith(".rds") else "Give an h5ad, h5mu, zarr, CSV, TSV or Parquet file."
        raise wrong_format(name, "in no format that can be read, or has lost its first bytes", fix)
    return Format.TEXT


def _is_workbook(path: Path, name: str) -> bool:
    with reading(quoted(name)), zipfile.ZipFile(path) as archive:
        return "[Content_Types].xml" in archive.namelist()


def _is_hdf5(path: Path) -> bool:
    """Also where a writer has put a block of its own before the signature."""
    import h5py

    return bool(h5py.is_hdf5(path))


def is_gzip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == _GZIP
