"""The files of a result folder. `result.json` is removed first and written last, so a folder with one is whole."""

import gzip
import json
import os
import re
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar, get_args
from urllib.parse import quote, unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from pydantic import ValidationError

from mapqc_gate.data.tables import Tables
from mapqc_gate.io import writing
from mapqc_gate.io.documents import files_read
from mapqc_gate.models import Model
from mapqc_gate.models.consistency import contradiction
from mapqc_gate.models.policy import Opinion
from mapqc_gate.models.result import Branding, Record
from mapqc_gate.models.scores import ScoresRecord
from mapqc_gate.report import FolderError
from mapqc_gate.report.text import plain

_TEXT, _REAL, _WHOLE, _YES_NO = pa.string(), pa.float64(), pa.int64(), pa.bool_()
COLUMNS = {
    "cells": {
        **dict.fromkeys(["cell", "reason", "state", "sample", "dataset", "condition", "cell_type"], _TEXT),
        **{"mapqc_score": _REAL, "distant_share": _REAL, "n_neighborhoods": _WHOLE, "control": _YES_NO},
    },
    "neighborhoods": {
        **dict.fromkeys(["center", "cell_type", "status"], _TEXT),
        **dict.fromkeys(["k", "reference_samples", "query_samples"], _WHOLE),
    },
    "z_scores": {"neighborhood": _WHOLE, "sample": _TEXT, "z": _REAL},
    "map": {"x": _REAL, "y": _REAL, "role": _TEXT, "state": _TEXT},
}
"""What each table of a result must hold, in every version."""
_OPTIONAL = {
    "cells": {
        **{"usable": _YES_NO, "case_specific": _YES_NO, "label_uncertainty": _REAL},
        **{opinion.replace("-", "_"): _REAL for opinion in get_args(Opinion)},
    },
    "neighborhoods": {"radius": _REAL},
    "map": {"mapqc_score": _REAL, "case_specific": _YES_NO},
}
"""The other columns that are not text. A covariate is text, so that a run called `01` keeps its name."""
_ONLY_WITH_VERDICT = {"state", "distant_share"}
_MISSING = "NA"
_ROWS_A_BATCH = 50_000
_GZIP_HEADER = bytes.fromhex("1f8b 08 00 00000000 04 ff")  # no name, no time, the fastest level, no system
_CELL = "cell"
_CELL_NAMES = {"cells": _CELL, "neighborhoods": "center"}
# A label that a spreadsheet would run gets an apostrophe. So does one that looks guarded, to be read back as it was.
_FORMULA = r"['\s]*[-=+@]"
_NEGATIVE = r"-\d+(\.\d+)?$"

RECORD = "result.json"
SCORES = "scores.json"
"""Stands in place of `result.json` in a folder of scores without a verdict."""
HTML = "report.html"
PDF = "report.pdf"
MARKDOWN = "summary.md"
MULTIQC = "mapqc_gate_mqc.json"
BRANDING = "branding.json"
INDEX = "index.html"
TABLES = {name: f"{name}.csv.gz" for name in COLUMNS}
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


def _is_table(name: str, path: Path) -> bool:
    """Whether `write_table` wrote this file. A program that saves the table again gives it another gzip header."""
    with path.open("rb") as file:
        if file.read(len(_GZIP_HEADER)) != _GZIP_HEADER:
            return False
    with gzip.open(path) as stream:
        columns = stream.readline(10_000).decode().rstrip().split(",")
    return all(f'"{column}"' in columns for column in COLUMNS[name].keys() - _ONLY_WITH_VERDICT)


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
    **{file: partial(_is_table, name) for name, file in TABLES.items()},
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


def write(
    folder: Path, record: Record, tables: Tables, branding: Branding, reports: Mapping[str, bytes], *, overwrite: bool
) -> None:
    stored = record.model_dump_json(indent=2).encode() + b"\n"
    with writing.locked(folder):
        clear(folder, result_files(pdf=PDF in reports), overwrite=overwrite)
        write_files(folder, reports)
        _write_tables(folder, tables, TABLES.values())
        if branding != Branding():
            write_files(folder, {BRANDING: branding.model_dump_json(indent=2).encode() + b"\n"})
        write_files(folder, {RECORD: stored})


def write_scores(folder: Path, record: ScoresRecord, tables: Tables, page: str, *, overwrite: bool) -> None:
    stored = json.dumps(record.as_json(), indent=2, ensure_ascii=False).encode() + b"\n"
    with writing.locked(folder):
        clear(folder, SCORES_FILES, overwrite=overwrite)
        write_files(folder, {HTML: page.encode()})
        _write_tables(folder, tables, SCORES_FILES)
        write_files(folder, {SCORES: stored})


def _write_tables(folder: Path, tables: Tables, files: Collection[str]) -> None:
    for name, file in TABLES.items():
        if file in files:
            with writing.write_atomically(folder / file) as path:
                write_table(getattr(tables, name), name, path)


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
        tables = Tables(**{name: read_table(name, folder / file) for name, file in TABLES.items()})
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


# The tables, as gzipped CSV that a spreadsheet reads as text, R reads with its types, and we read back exactly


def write_table(frame: pd.DataFrame, name: str, path: Path) -> None:
    columns: dict[str, object] = {}
    if name == "cells":
        columns[_CELL] = frame.index
    if frame.columns.empty:  # the result of invalid input still gets its headers
        columns |= dict.fromkeys(COLUMNS[name], ())
    else:
        columns |= {str(key): frame[key] for key in frame}
    table = pa.table({key: pa.array(column, from_pandas=True) for key, column in columns.items()})
    with path.open("wb") as file, gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as stream:
        stream.write(_lines([pa.array([key]) for key in columns]))
        for batch in table.to_batches(_ROWS_A_BATCH):
            stream.write(_lines(batch.columns))


def _lines(columns: Iterable[pa.Array]) -> bytes:
    """Arrow's own writer gives `true` and an empty field, which R reads as text."""
    rows = pc.binary_join_element_wise(*(_fields(column).fill_null(_MISSING) for column in columns), ",")
    return "\n".join([*rows.to_pylist(), ""]).encode()


def _fields(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _fields(column.dictionary).take(column.indices)
    if column.type == _YES_NO:
        return pc.if_else(column, "TRUE", "FALSE")
    if column.type not in (_TEXT, pa.large_string()):
        return column.cast(_TEXT)
    escaped = pc.replace_substring(_guarded(column.cast(_TEXT)), '"', '""')
    return pc.binary_join_element_wise('"', escaped, '"', "")


def read_table(name: str, path: Path) -> pd.DataFrame:
    """Text is always quoted, so only a field without quotes can be missing: `"NA"` and `"01"` stay labels."""
    parse = csv.ParseOptions(newlines_in_values=True)
    try:
        with csv.open_csv(path, parse_options=parse) as start:
            types = dict.fromkeys(start.schema.names, _TEXT) | _OPTIONAL.get(name, {}) | COLUMNS[name]
        convert = csv.ConvertOptions(
            column_types=types,
            null_values=[_MISSING, ""],  # version 1 left the field empty
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        table = csv.read_csv(path, parse_options=parse, convert_options=convert)
    except (OSError, pa.ArrowException) as error:
        raise FolderError(f"{path} is {'damaged' if path.exists() else 'missing'}.") from error
    if lacking := [column for column in COLUMNS[name] if column not in table.column_names]:
        raise FolderError(f"{path} lacks the columns {', '.join(lacking)}.")
    if not table.num_rows:
        return pd.DataFrame()
    headers = _unguarded(pa.array(table.column_names)).to_pylist()
    table = pa.table([_unguarded(column) for column in table.columns], names=headers)
    labels = [field.name for field in table.schema if field.type == _TEXT and field.name != _CELL_NAMES.get(name)]
    frame: pd.DataFrame = table.to_pandas().astype(dict.fromkeys(labels, "category"))
    return frame.set_index(_CELL) if name == "cells" else frame


def _guarded(column: pa.Array) -> pa.Array:
    return pc.if_else(_is_formula(column), pc.utf8_replace_slice(column, 0, 0, "'"), column)


def _unguarded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != _TEXT:
        return column
    return pc.if_else(_is_formula(column, after="'"), pc.utf8_slice_codeunits(column, 1), column)


def _is_formula(column: pa.Array, after: str = "") -> pa.Array:
    """Whether a spreadsheet would run what follows `after` in each text. A negative number is harmless."""
    formula = pc.match_substring_regex(column, f"^{after}{_FORMULA}")
    if not pc.any(formula).as_py():
        return formula
    return pc.and_not(formula, pc.match_substring_regex(column, f"^{after}{_NEGATIVE}"))
