"""The files of a result folder. `result.json` is removed first and written last, so a folder with one is whole."""

import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

from pydantic import ValidationError

from mapqc_gate.io import writing
from mapqc_gate.models import Model
from mapqc_gate.models.result import Branding, Record
from mapqc_gate.report import FolderError, tables
from mapqc_gate.report.text import plain
from mapqc_gate.tables import Tables

RECORD = "result.json"
HTML = "report.html"
PDF = "report.pdf"
MARKDOWN = "summary.md"
MULTIQC = "mapqc_gate_mqc.json"
BRANDING = "branding.json"
INDEX = "index.html"
TABLES = {name: f"{name}.csv.gz" for name in tables.COLUMNS}
REPORTS = (HTML, MARKDOWN, MULTIQC)
INDEX_FILES = (INDEX, MARKDOWN)
_UNFINISHED = (
    f"<!DOCTYPE html>\n{writing.GENERATOR}\n<title>Unfinished run</title>\n"
    "<p>This run of mapqc-gate has not finished. The results in this folder may be from earlier runs.</p>\n"
).encode()
_RESULT_LINK = re.compile(r'href="([^"/]+)/report\.html"')
# Version 0.1.0 wrote no seal, so its summaries are known by their first and last lines.
_UNSEALED_SUMMARY = re.compile(
    r"### (?:[\u2705\u274c\u26d4\u2753] [a-z]|\d[\d,]* submissions: ).*"
    r"\n(?:\|[^\n]*\||</details>|- \*\*(?:error|warning|info)\*\* [^\n]*|_The [^\n]*_)\n",
    re.DOTALL,
)

M = TypeVar("M", bound=Model)


def _is_record(path: Path) -> bool:
    return {"version", "verdict", "summary", "control", "case", "checks", "provenance"} <= _json_object(path).keys()


def _is_branding(path: Path) -> bool:
    return _json_object(path).keys() == {"version", "name", "logo", "templates"}


def _is_multiqc(path: Path) -> bool:
    return _json_object(path).get("id") == "mapqc_gate"


def _is_summary(path: Path) -> bool:
    text = path.read_bytes().decode()
    return writing.is_sealed(path) if writing.SEAL_START in text else bool(_UNSEALED_SUMMARY.fullmatch(text))


def _json_object(path: Path) -> dict[str, object]:
    content = json.loads(path.read_bytes())
    return content if isinstance(content, dict) else {}


PROOFS: dict[str, writing.Proof] = {
    RECORD: _is_record,
    INDEX: writing.is_our_page,
    HTML: writing.is_our_page,
    PDF: writing.is_our_pdf,
    MARKDOWN: _is_summary,
    BRANDING: _is_branding,
    MULTIQC: _is_multiqc,
    **{file: partial(tables.is_table, name) for name, file in TABLES.items()},
}
"""Every file that we write to a folder, in the order they are removed, and how to tell it from a user's."""


def result_files(*, pdf: bool) -> list[str]:
    """The names that a result needs. `branding.json` is always one, since it would be read back."""
    names = [RECORD, *REPORTS, BRANDING, *TABLES.values()]
    return [*names, PDF] if pdf else names


def holds_our(folder: Path, name: str) -> bool:
    return writing.is_ours(folder / name, PROOFS[name])


def require_replaceable(folder: Path, names: Iterable[str], *, overwrite: bool) -> None:
    for name in names:
        writing.require_replaceable(folder / name, PROOFS[name], overwrite=overwrite)


def clear(folder: Path, needed: Collection[str] = (), *, overwrite: bool = False) -> None:
    """Remove an earlier result or index. Another's file stays, or is refused if its name is `needed`."""
    if not folder.is_dir():
        return
    with writing.locked(folder):
        require_replaceable(folder, needed, overwrite=overwrite)
        for name in PROOFS:
            if name in needed or holds_our(folder, name):
                (folder / name).unlink(missing_ok=True)
            for abandoned in writing.partial_files(folder, name):
                abandoned.unlink(missing_ok=True)


def write(
    folder: Path, record: Record, data: Tables, branding: Branding, reports: Mapping[str, bytes], *, overwrite: bool
) -> None:
    stored = record.model_dump_json(indent=2).encode() + b"\n"
    with writing.locked(folder):
        clear(folder, result_files(pdf=PDF in reports), overwrite=overwrite)
        write_files(folder, reports)
        for name, file in TABLES.items():
            with writing.write_atomically(folder / file) as path:
                tables.write(getattr(data, name), name, path)
        if branding != Branding():
            write_files(folder, {BRANDING: branding.model_dump_json(indent=2).encode() + b"\n"})
        write_files(folder, {RECORD: stored})


def write_index(folder: Path, page: str, summary: str, subfolders: Iterable[str], *, overwrite: bool) -> None:
    """The index's links say which results are its run's, so those that a consortium's template left out are added."""
    for name in sorted(set(subfolders) - _linked(page)):
        page += f'\n<link rel="related" href="{quote(name)}/{HTML}">'
    with writing.locked(folder):
        clear(folder, INDEX_FILES, overwrite=overwrite)
        write_files(folder, {INDEX: page.encode(), MARKDOWN: writing.seal(summary).encode()})


def indexed(folder: Path) -> list[Path]:
    """The result folders of the run that wrote this folder's index. Empty if there is no index."""
    if not holds_our(folder, INDEX):
        return []
    return [folder / name for name in sorted(_linked((folder / INDEX).read_text(encoding="utf-8")))]


def unjudged(folder: Path) -> list[str]:
    """The submissions in this folder's index that have no result."""
    return [each.name for each in indexed(folder) if not (each / RECORD).exists()]


def mark_unfinished(folder: Path) -> None:
    """Until the run writes its index, say that the results below are not all its own. A user's page is left alone."""
    with writing.locked(folder):
        if not os.path.lexists(folder / INDEX):
            write_files(folder, {INDEX: _UNFINISHED})


def is_unfinished(folder: Path) -> bool:
    return writing.is_ours(folder / INDEX, lambda path: path.read_bytes() == _UNFINISHED)


def result_folders(path: Path) -> list[Path]:
    """The result folder that a path means, or those below it: the ones in its index, if it has one."""
    folder = path.parent if path.name == RECORD else path
    if is_unfinished(folder):
        raise FolderError(
            f"The last run into {folder} has not finished, so the results there may be from earlier runs. "
            "Run it again, or name the subfolders that you mean."
        )
    if listed := indexed(folder):
        found = [each for each in listed if (each / RECORD).exists()]
    elif (folder / RECORD).exists():
        found = [folder]
    else:
        found = results_below(folder)
    if not found:
        raise FolderError(f"{path} holds no {RECORD}. Give a folder that `mapqc-gate check` finished writing.")
    return found


def results_below(folder: Path) -> list[Path]:
    return sorted(record.parent for record in folder.glob(f"*/{RECORD}"))


def left_out(folder: Path) -> list[Path]:
    """The results below a folder that are not of the run that wrote its index."""
    listed = set(indexed(folder))
    return [found for found in results_below(folder) if found not in listed] if listed else []


def _linked(page: str) -> set[str]:
    names = map(unquote, _RESULT_LINK.findall(page))
    return {name for name in names if name == Path(name).name and name != ".."}


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with writing.write_atomically(folder / name) as path:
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
        raise FolderError(f"{error} Copy the whole folder again, or run `mapqc-gate check --force` again.") from error
    return data


def read_branding(folder: Path) -> Branding:
    return _parse(Branding, folder / BRANDING) if (folder / BRANDING).exists() else Branding()


def _parse(model: type[M], path: Path) -> M:
    try:
        return model.model_validate_json(path.read_bytes())
    except ValidationError as error:
        first = error.errors()[0]
        cause = plain(": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]])), 200)
        raise FolderError(
            f"{path} is damaged, or comes from a newer mapqc-gate ({cause}). "
            "Upgrade, or run `mapqc-gate check` again with --force."
        ) from error
