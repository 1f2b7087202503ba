"""A commented manifest for a data file."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import yaml

from mapqc_gate.flags import FLAGS, Flags
from mapqc_gate.inputs import request
from mapqc_gate.inputs.guesses import Guess, guess
from mapqc_gate.io.files import real
from mapqc_gate.io.opening import open_cells
from mapqc_gate.models.findings import all_quoted
from mapqc_gate.models.manifest import Columns

_EXAMPLES = {"sample_sheet": "samples.csv", "embedding_before": "X_pca"}


@dataclass(frozen=True)
class Draft:
    text: str
    open: dict[str, tuple[str, ...]]
    """The keys that must still be filled in, each with its candidates."""


def draft_manifest(data: Path, folder: Path, **flags: Unpack[Flags]) -> Draft:
    """For a manifest that will lie in `folder`. Raises `InvalidInput` if the file cannot be read."""
    given = request.checked_flags(flags)
    if sheet := given.get("sample_sheet"):
        given["sample_sheet"] = _from(folder, sheet)
    with open_cells(data) as cells:
        guesses, columns = guess(cells, given), tuple(cells.columns)
    required = ["embedding", "sample", *["dataset", "condition"] * (not sheet), "control"]
    if guesses["role"].chosen or guesses["role"].candidates:
        required += ["role", "query_label"]

    def entry(key: str) -> list[str]:
        return _entry(key, guesses[key], key in required)

    lines = ["# A mapqc-gate submission. Paths start from this file's folder.", "version: 1"]
    lines += [f"data: {_scalar(_from(folder, data))}", "", *entry("embedding"), "", "columns:"]
    lines += [f"  {line}" for key in Columns.model_fields if key != "role" or key in required for line in entry(key)]
    lines += ["", *entry("query_label")] * ("query_label" in required) + ["", *entry("control")]
    for key, example in _EXAMPLES.items():
        lines += [
            "",
            f"# {FLAGS[key].comment}",
            f"{key}: {_scalar(given[key])}" if key in given else f"# {key}: {example}",
        ]
    lines += ["", f"# The file's columns: {all_quoted(columns, 100)}"]
    return Draft("\n".join(lines) + "\n", {key: guesses[key].candidates for key in required if not guesses[key].chosen})


def _entry(key: str, guessed: Guess, required: bool) -> list[str]:
    lines = [f"# {FLAGS[key].comment}"]
    others = [name for name in guessed.candidates if name not in guessed.chosen]
    if guessed.presets:
        lines.append(f"# The usual name in {' and '.join(guessed.presets)}.")
    if guessed.chosen:
        values = ", ".join(map(_scalar, guessed.chosen))
        lines += [f"# Also found: {all_quoted(others, 30)}"] * bool(others)
        return [*lines, f"{key}: [{values}]" if key == "control" else f"{key}: {values}"]
    if others:
        lines.append(f"# {'CHOOSE' if required else 'Choose'} from: {all_quoted(others, 30)}")
    elif required:
        by_sheet = " A sample sheet can supply it." if key in ("dataset", "condition") else ""
        lines.append(f"# FILL IN: nothing likely was found.{by_sheet}")
    return [*lines, f"{key}:"]


def _from(folder: Path, path: Path) -> str:
    return Path(os.path.relpath(real(path.parent) / path.name, real(folder))).as_posix()


def _scalar(text: str) -> str:
    """Bare only where every YAML reader would take it for this text."""
    if re.fullmatch(r"[A-Za-z_][\w./-]*", text, re.ASCII) and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=2**30).strip()
