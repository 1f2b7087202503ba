"""A result's tables, as gzipped CSV that a spreadsheet reads as text, R reads with its types, and we read exactly."""

import gzip
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import get_args

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from mapqc_gate.models.policy import Opinion
from mapqc_gate.report import FolderError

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
_ROWS_A_BATCH = 20_000
_GZIP_HEADER = bytes.fromhex("1f8b 08 00 00000000 04 ff")  # no name, no time, the fastest level, no system
_CELL = "cell"
_CELL_NAMES = {"cells": _CELL, "neighborhoods": "center"}
# A label that a spreadsheet would run gets an apostrophe. So does one that looks guarded, to be read back as it was.
_FORMULA = r"['\s]*[-=+@]"
_NEGATIVE = r"-\d+(\.\d+)?$"


def is_our_table(name: str, path: Path) -> bool:
    """Whether `encode` made this file. A program that saves the table again gives it another gzip header."""
    with path.open("rb") as file:
        if file.read(len(_GZIP_HEADER)) != _GZIP_HEADER:
            return False
    with gzip.open(path) as stream:
        columns = stream.readline(10_000).decode().rstrip().split(",")
    return all(f'"{column}"' in columns for column in COLUMNS[name].keys() - _ONLY_WITH_VERDICT)


def to_arrow(frame: pd.DataFrame, name: str) -> pa.Table:
    columns: dict[str, object] = {}
    if name == "cells":
        columns[_CELL] = frame.index
    if frame.columns.empty:  # the result of invalid input still gets its headers
        columns |= dict.fromkeys(COLUMNS[name], ())
    else:
        columns |= {str(key): frame[key] for key in frame}
    return pa.table({key: pa.array(column, from_pandas=True) for key, column in columns.items()})


def encode(table: pa.Table) -> bytes:
    file = BytesIO()
    with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as stream:
        stream.write(_lines([pa.array([key]) for key in table.column_names]))
        for batch in table.to_batches(_ROWS_A_BATCH):
            stream.write(_lines(batch.columns))
    return file.getvalue()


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
