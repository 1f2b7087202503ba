"""The files of a result folder. `result.json` is removed first and written last, so a folder with one is whole."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, unquote

from pydantic import ValidationError

from mapqc_gate.data.tables import Tables
from mapqc_gate.engine.arrays import in_background
from mapqc_gate.io import writing
from mapqc_gate.io.documents import files_read
from mapqc_gate.models import Model
from mapqc_gate.models.consistency import contradiction
from mapqc_gate.models.result import Branding, Record
from mapqc_gate.models.scores import ScoresRecord
from mapqc_gate.report import FolderError, csv_tables
from mapqc_gate.report.text import plain

RECORD = "result.json"
SCORES = "scores.json"
"""Stands in place of `result.json` in a folder of scores without a verdict."""
HTML = "report.html"
PDF = "report.pdf"
MARKDOWN = "summary.md"
MULTIQC = "mapqc_gate_mqc.json"
BRANDING = "branding.json"
INDEX = "index.html"
TABLES = {name: f"{name}.csv.gz" for name in csv_tables.COLUMNS}
REPORTS = (HTML, MARKDOWN, MULTIQC)
SCORES_FILES = (SCORES, HTML, TABLES["cells"], TABLES["neighborhoods"], TABLES["z_scores"])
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


# Telling our files from a user's


def _is_record(path: Path) -> bool:
    return {"version", "verdict", "summary", "control", "case", "checks", "provenance"} <= _json_object(path).keys()


def _is_scores(path: Path) -> bool:
    return {"version", "summary", "evaluation", "provenance"} <= _json_object(path).keys()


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
    SCORES: _is_scores,
    INDEX: writing.is_our_page,
    HTML: writing.is_our_page,
    PDF: writing.is_our_pdf,
    MARKDOWN: _is_summary,
    BRANDING: _is_branding,
    MULTIQC: _is_multiqc,
    **{file: partial(csv_tables.is_our_table, name) for name, file in TABLES.items()},
}
"""Every file that we write to a folder, in the order they are removed, and how to tell it from a user's."""


# Writing and reading a result or an index


def result_files(*, pdf: bool) -> list[str]:
    """The names that a result needs. `branding.json` is always one, since it would be read back."""
    names = [RECORD, *REPORTS, BRANDING, *TABLES.values()]
    return [*names, PDF] if pdf else names


def files_given(inputs: Iterable[object], policy: object) -> tuple[Path, ...]:
    """The files behind the arguments of a call, which saving must not replace. What is in memory is passed over."""
    paths = [Path(data) for data in inputs if isinstance(data, str | os.PathLike)]
    read = files_read(paths, Path(policy) if isinstance(policy, str | os.PathLike) else None)
    return tuple(path.absolute() for path in read)


def folder_apart(folder: str | os.PathLike[str], inputs: Iterable[Path]) -> Path:
    """The folder to save in, if none of our files there would take the place of an input."""
    if folder == "":
        raise ValueError("`folder` is empty. For the working folder, give '.'.")
    writing.require_apart([Path(folder)], PROOFS, inputs)
    return Path(folder)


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


@contextmanager
def encoding(tables: Tables, files: Collection[str]) -> Iterator[Callable[[], dict[str, bytes]]]:
    """Encodes the tables of these files while the block draws the reports. Yields a function that gives the files."""
    arrow = {file: csv_tables.to_arrow(getattr(tables, name), name) for name, file in TABLES.items() if file in files}
    with in_background(lambda: {file: csv_tables.encode(table) for file, table in arrow.items()}, None) as encoded:
        yield encoded


def write(folder: Path, record: Record, branding: Branding, files: Mapping[str, bytes], *, overwrite: bool) -> None:
    """`files` are the reports and the tables."""
    stored = record.model_dump_json(indent=2).encode() + b"\n"
    with writing.locked(folder):
        clear(folder, result_files(pdf=PDF in files), overwrite=overwrite)
        write_files(folder, files)
        if branding != Branding():
            write_files(folder, {BRANDING: branding.model_dump_json(indent=2).encode() + b"\n"})
        write_files(folder, {RECORD: stored})


def write_scores(folder: Path, record: ScoresRecord, files: Mapping[str, bytes], *, overwrite: bool) -> None:
    stored = json.dumps(record.as_json(), indent=2, ensure_ascii=False).encode() + b"\n"
    with writing.locked(folder):
        clear(folder, SCORES_FILES, overwrite=overwrite)
        write_files(folder, {**files, SCORES: stored})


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
    _refuse_scores(folder)
    if is_unfinished(folder):
        raise FolderError(
            f"The last run into {folder} has not finished, so the results there may be from earlier runs. "
            "Run it again, or name the subfolders that you mean."
        )
    if in_index := indexed(folder):
        found = [each for each in in_index if (each / RECORD).exists()]
    elif (folder / RECORD).exists():
        found = [folder]
    else:
        found = results_below(folder)
    if not found:
        raise FolderError(f"{path} holds no {RECORD}. Give a folder that `mapqc-gate check` finished writing.")
    return found


def _refuse_scores(folder: Path) -> None:
    if holds_our(folder, SCORES):
        raise FolderError(
            f"{folder} holds scores without a verdict, from `mapqc-gate score`. "
            "Give a folder that `mapqc-gate check` wrote."
        )


def results_below(folder: Path) -> list[Path]:
    return sorted(record.parent for record in folder.glob(f"*/{RECORD}"))


def left_out(folder: Path) -> list[Path]:
    """The results below a folder that are not of the run that wrote its index."""
    in_index = set(indexed(folder))
    return [found for found in results_below(folder) if found not in in_index] if in_index else []


def _linked(page: str) -> set[str]:
    names = map(unquote, _RESULT_LINK.findall(page))
    return {name for name in names if name == Path(name).name and name != ".."}


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with writing.write_atomically(folder / name) as path:
            path.write_bytes(content)


def read_record(folder: Path) -> Record:
    """Refuses one that contradicts itself, as it would after an edit."""
    record = read_unchecked_record(folder)
    if cause := contradiction(record):
        raise FolderError(
            f"{folder / RECORD} is not as mapqc-gate wrote it: {plain(cause, 200)}. "
            "Run `mapqc-gate check` again, or see what differs with `mapqc-gate verify`."
        )
    return record


def read_unchecked_record(folder: Path) -> Record:
    _refuse_scores(folder)
    if not (folder / RECORD).is_file():
        raise FolderError(f"{folder} holds no {RECORD}. Give a folder that `mapqc-gate check` finished writing.")
    return _parse(Record, folder / RECORD)


def read_tables(folder: Path, record: Record) -> Tables:
    try:
        tables = Tables(**{name: csv_tables.read_table(name, folder / file) for name, file in TABLES.items()})
        if record.samples and len(tables.cells) != sum(sample.cells for sample in record.samples):
            raise FolderError(f"{folder / TABLES['cells']} does not hold the cells that {RECORD} counts.")
    except FolderError as error:
        raise FolderError(f"{error} Copy the whole folder again, or run `mapqc-gate check --force` again.") from error
    return tables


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
