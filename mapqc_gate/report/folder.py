"""The files of a result folder. `result.json` goes first and comes last, so a folder that has one is whole."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from mapqc_gate.io.atomic import write_atomically
from mapqc_gate.models.base import Model
from mapqc_gate.models.branding import Branding
from mapqc_gate.models.result import Record
from mapqc_gate.models.tables import Tables
from mapqc_gate.report import FolderError, tables
from mapqc_gate.report.text import plain

RECORD = "result.json"
HTML = "report.html"
PDF = "report.pdf"
MARKDOWN = "summary.md"
MULTIQC = "mapqc_gate_mqc.json"
BRANDING = "branding.json"
INDEX = "index.html"
TABLES = {name: f"{name}.csv.gz" for name in tables.COLUMNS}
RESULT_FILES = (RECORD, HTML, PDF, MARKDOWN, BRANDING, *TABLES.values(), MULTIQC)
"""Every file that a result's folder can hold, in the order they are removed."""
_GENERATOR = b'<meta name="generator" content="mapqc-gate">'

M = TypeVar("M", bound=Model)


def has_index(folder: Path) -> bool:
    return _is_our_page(folder / INDEX)


def clear(folder: Path) -> None:
    """Remove an earlier result or index. Others use names like ours, so they go only from a folder that we wrote to."""
    if has_index(folder):
        for name in (MARKDOWN, INDEX):
            (folder / name).unlink(missing_ok=True)
    if (folder / RECORD).exists() or (folder / MULTIQC).exists() or _is_our_page(folder / HTML):
        for name in RESULT_FILES:
            (folder / name).unlink(missing_ok=True)


def write(folder: Path, record: Record, data: Tables, branding: Branding, reports: Mapping[str, bytes]) -> None:
    stored = record.model_dump_json(indent=2).encode() + b"\n"
    clear(folder)
    write_files(folder, reports)
    for name, file in TABLES.items():
        with write_atomically(folder / file) as path:
            tables.write(getattr(data, name), name, path)
    if branding != Branding():
        write_files(folder, {BRANDING: branding.model_dump_json(indent=2).encode() + b"\n"})
    write_files(folder, {RECORD: stored})


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with write_atomically(folder / name) as path:
            path.write_bytes(content)


def read_record(folder: Path) -> Record:
    if not (folder / RECORD).is_file():
        raise FolderError(f"{folder} holds no {RECORD}. Give a folder that `mapqc-gate check` finished writing.")
    return _parse(Record, folder / RECORD)


def read_tables(folder: Path, record: Record) -> Tables:
    try:
        data = Tables(**{name: tables.read(name, folder / file) for name, file in TABLES.items()})
        if record.samples and len(data.cells) != sum(sample.cells for sample in record.samples):
            raise FolderError(f"{folder / TABLES['cells']} does not hold the cells that {RECORD} counts.")
    except FolderError as error:
        raise FolderError(f"{error} Copy the whole folder again, or run `mapqc-gate check` again.") from error
    return data


def read_branding(folder: Path) -> Branding:
    return _parse(Branding, folder / BRANDING) if (folder / BRANDING).exists() else Branding()


def _is_our_page(path: Path) -> bool:
    return path.is_file() and _GENERATOR in path.read_bytes()


def _parse(model: type[M], path: Path) -> M:
    try:
        return model.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        cause = plain(": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]])), 200)
        raise FolderError(
            f"{path} is damaged, or comes from a newer mapqc-gate ({cause}). Upgrade, or run `mapqc-gate check` again."
        ) from error
