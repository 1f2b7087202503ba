"""What a file is, judged by its first bytes rather than by its name."""

import gzip
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path

from mapqc_gate.io.files import cause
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
