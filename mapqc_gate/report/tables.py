"""The tables of a result folder, as gzipped CSV that a spreadsheet reads as text and we read back exactly."""

import gzip
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from mapqc_gate.report import FolderError

_TEXT, _REAL, _WHOLE = pa.string(), pa.float64(), pa.int64()
COLUMNS = {
    "cells": {
        **dict.fromkeys(["cell", "reason", "state", "sample", "dataset", "condition", "cell_type"], _TEXT),
        **{"mapqc_score": _REAL, "distant_share": _REAL, "n_neighborhoods": _WHOLE, "control": pa.bool_()},
    },
    "neighborhoods": {
        **dict.fromkeys(["center", "cell_type", "status"], _TEXT),
        **dict.fromkeys(["k", "reference_samples", "query_samples"], _WHOLE),
    },
    "z_scores": {"neighborhood": _WHOLE, "sample": _TEXT, "z": _REAL},
    "map": {"x": _REAL, "y": _REAL, "role": _TEXT, "state": _TEXT},
}
"""What each stored table must hold. The type of any other column is inferred."""
_GZIP_HEADER = bytes.fromhex("1f8b 08 00 00000000 04 ff")  # no name, no time, the fastest level, no system
_INDEX = "cell"
_CELL_NAMES = (_INDEX, "center")
# A label that a spreadsheet would run gets an apostrophe. So does one that looks guarded, to be read back as it was.
_FORMULA = r"['\s]*[-=+@]"
_NEGATIVE = r"-\d+(\.\d+)?$"


def write(frame: pd.DataFrame, name: str, path: Path) -> None:
    columns: dict[str, object] = {}
    if name == "cells":
        columns[_INDEX] = frame.index
    if frame.columns.empty:  # the result of invalid input still gets its headers
        columns |= dict.fromkeys(COLUMNS[name], ())
    else:
        columns |= {str(key): frame[key] for key in frame}
    table = pa.table({key: _guarded(pa.array(column, from_pandas=True)) for key, column in columns.items()})
    with path.open("wb") as file, gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as stream:
        csv.write_csv(table, stream, csv.WriteOptions(batch_size=50_000))


def is_table(name: str, path: Path) -> bool:
    """Whether `write` wrote this file. A program that saves the table again gives it another gzip header."""
    with path.open("rb") as file:
        if file.read(len(_GZIP_HEADER)) != _GZIP_HEADER:
            return False
    with gzip.open(path) as stream:
        columns = stream.readline(10_000).decode().rstrip().split(",")
    return all(f'"{column}"' in columns for column in COLUMNS[name])


def read(name: str, path: Path) -> pd.DataFrame:
    """Text is always quoted, so only an empty field without quotes is missing: `NA` and `01` stay labels."""
    types = COLUMNS[name]
    convert = csv.ConvertOptions(
        column_types=types, null_values=[""], strings_can_be_null=True, quoted_strings_can_be_null=False
    )
    try:
        table = csv.read_csv(path, parse_options=csv.ParseOptions(newlines_in_values=True), convert_options=convert)
    except (OSError, pa.ArrowException) as error:
        raise FolderError(f"{path} is {'damaged' if path.exists() else 'missing'}.") from error
    if lacking := [column for column in types if column not in table.column_names]:
        raise FolderError(f"{path} lacks the columns {', '.join(lacking)}.")
    if not table.num_rows:
        return pd.DataFrame()
    frame: pd.DataFrame = pa.table({key: _unguarded(table[key]) for key in table.column_names}).to_pandas()
    labels = [key for key, kind in types.items() if kind == _TEXT and key not in _CELL_NAMES]
    frame = frame.astype(dict.fromkeys(labels, "category"))
    return frame.set_index(_INDEX) if name == "cells" else frame


def _guarded(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return pa.DictionaryArray.from_arrays(column.indices, _guarded(column.dictionary))
    if column.type not in (_TEXT, pa.large_string()):
        return column
    risky = _is_formula(column)
    if not pc.any(risky).as_py():
        return column
    return pc.if_else(risky, pc.utf8_replace_slice(column, 0, 0, "'"), column)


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
