"""A commented manifest for a data file."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import yaml

from mapqc_gate.flags import FLAGS, Flags
from mapqc_gate.inputs.embedding import PACKED_BEFORE
from mapqc_gate.inputs.guessing import Guess, guess_keys
from mapqc_gate.inputs.sources import checked_flags
from mapqc_gate.io.files import path_from, real
from mapqc_gate.io.opening import open_cells
from mapqc_gate.models.findings import all_quoted
from mapqc_gate.models.manifest import Columns

_DERIVE_BEFORE = "`mapqc-gate pack` derives one from the counts, as does `check` with --expression or --layer."


@dataclass(frozen=True)
class Draft:
    text: str
    open: dict[str, tuple[str, ...]]
    """The keys that must still be filled in, each with its candidates."""
    before_note: str
    """What was done about the embedding from before the mapping."""


def draft_manifest(data: Path, folder: Path, **flags: Unpack[Flags]) -> Draft:
    """For a manifest that will lie in `folder`. Raises `InvalidInput` if the file cannot be read."""
    given = checked_flags(flags)
    sheet = Path(path) if (path := flags.get("sample_sheet")) else None
    if sheet is not None:
        given["sample_sheet"] = _as_written(folder, sheet)
    with open_cells(data, modality=flags.get("modality")) as cells:
        guesses, columns = guess_keys(cells, given, sheet), tuple(cells.columns)
        packed = PACKED_BEFORE in cells.embeddings
    joint = bool(guesses["role"].chosen or guesses["role"].candidates)
    required = (
        ["embedding", "sample", "control"] if sheet else ["embedding", "sample", "dataset", "condition", "control"]
    )
    if joint:
        required += ["role", "query_label"]
    entries = {key: _entry(key, guess, key in required) for key, guess in guesses.items()}

    lines = ["# A mapqc-gate submission. Paths start from this file's folder.", "version: 1"]
    lines.append(f"data: {_scalar(_as_written(folder, data))}")
    if "modality" in entries:
        lines += ["", *entries["modality"]]
    lines += ["", *entries["embedding"], ""]
    before_note = _before_note(guesses["embedding_before"], packed)
    if guesses["embedding_before"].chosen:
        lines += entries["embedding_before"]
    else:
        lines += [f"# {FLAGS['embedding_before'].comment}", f"# {before_note}", "# embedding_before: X_pca"]
    lines += ["", "columns:"]
    for key in Columns().by_field:
        if key != "role" or joint:
            lines += [f"  {line}" for line in entries[key]]
    lines += [f"  {line}" for line in _covariates_entry(guesses["covariate"])]
    if joint:
        lines += ["", *entries["query_label"]]
    lines += ["", *entries["control"], "", *_case_entry(guesses["case"], guesses["control"])]
    lines += ["", *entries.get("sample_sheet", [f"# {FLAGS['sample_sheet'].comment}", "# sample_sheet: samples.csv"])]
    lines += ["", f"# The file's columns: {all_quoted(columns, 100)}"]
    unfilled = {key: guesses[key].candidates for key in required if not guesses[key].chosen}
    if undecided := _undecided(guesses["case"]):
        unfilled["case"] = undecided
    return Draft("\n".join(lines) + "\n", unfilled, before_note)


def _before_note(guess: Guess, packed: bool) -> str:
    if guess.chosen:
        return f"{all_quoted(guess.chosen)}. It must be from the query alone, with no batch correction."
    if packed:
        return "The PCA that `mapqc-gate pack` stored is used without being named."
    if guess.candidates:
        return f"Name it, if it is one of: {all_quoted(guess.candidates, 30)}. Otherwise {_DERIVE_BEFORE}"
    return f"None was found. {_DERIVE_BEFORE}"


def _entry(key: str, guessed: Guess, required: bool) -> list[str]:
    lines = [f"# {FLAGS[key].comment}"]
    others = [name for name in guessed.candidates if name not in guessed.chosen]
    if guessed.presets:
        lines.append(f"# The usual name in {' and '.join(guessed.presets)}.")
    if guessed.chosen:
        values = ", ".join(map(_scalar, guessed.chosen))
        if others:
            lines.append(f"# Also found: {all_quoted(others, 30)}")
        return [*lines, f"{key}: [{values}]" if FLAGS[key].repeated else f"{key}: {values}"]
    if others:
        lines.append(f"# {'CHOOSE' if required else 'Choose'} from: {all_quoted(others, 30)}")
    elif required:
        by_sheet = " A sample sheet can supply it." if key in ("dataset", "condition") else ""
        lines.append(f"# FILL IN: nothing likely was found.{by_sheet}")
    return [*lines, f"{key}:"]


def _covariates_entry(guess: Guess) -> list[str]:
    """Offered and never taken, since a covariate can change the baseline."""
    names = ", ".join(map(_scalar, guess.chosen or guess.candidates or ["site"]))
    return [f"# {FLAGS['covariate'].comment}", f"{'' if guess.chosen else '# '}covariates: [{names}]"]


def _undecided(case: Guess) -> tuple[str, ...]:
    return tuple(label for label in case.candidates if label not in case.chosen)


def _case_entry(case: Guess, control: Guess) -> list[str]:
    lines = [f"# {FLAGS['case'].comment}"]
    if undecided := _undecided(case):
        lines.append(f"# CHOOSE whether each of these is a control or a case: {all_quoted(undecided, 30)}")
    if not case.chosen and control.chosen and not undecided:
        return [*lines, "# No cases were found. If the query should have none, write `case: []`.", "case:"]
    return [*lines, f"case: [{', '.join(map(_scalar, case.chosen))}]" if case.chosen else "case:"]


def _as_written(folder: Path, path: Path) -> str:
    return path_from(real(folder), real(path.parent) / path.name).as_posix()


def _scalar(text: str) -> str:
    """Bare only where every YAML reader would take it for this text."""
    if re.fullmatch(r"[A-Za-z_][\w./-]*", text, re.ASCII) and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=2**30).strip()
