"""`verify`: judge the inputs again, and say where a stored result differs.

The result is not trusted. It may say how the query is to be read and which seed was drawn with, and the answer shows
both. Every file, limit, parameter, waiver and rule comes from the caller.
"""

from __future__ import annotations

import re
from base64 import b64decode
from collections.abc import Iterator, Mapping
from io import BytesIO
from math import isclose
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd
from PIL import Image

from mapqc_gate.api.check import check
from mapqc_gate.api.explain import explain
from mapqc_gate.api.keywords import reworded
from mapqc_gate.data.tables import Tables
from mapqc_gate.flags import FLAGS, Flags, Kind, Location, option_name
from mapqc_gate.inputs.sources import Data, GivenPolicy
from mapqc_gate.models import Model, codes
from mapqc_gate.models.checks import Verdict
from mapqc_gate.models.findings import counted, quoted
from mapqc_gate.models.result import Branding, Record
from mapqc_gate.report import FolderError, csv_tables, storage, text
from mapqc_gate.report.drawing import Drawing
from mapqc_gate.verdict.survey import Progress

# Processors round differently. Each is absolute for numbers up to 1, and relative above.
FIGURE_TOLERANCE = 0.001
TABLE_TOLERANCE = 0.01

Part = Literal["version", "verdict", "input", "policy", "check", "figure", "table", "report"]

_FILE_FLAGS = ("reference", "expression", *(flag.keyword for flag in FLAGS.values() if flag.kind is Kind.FILE))
_POLICY_KEYS = {"policy_sha256", "rules_sha256", "overrides", "parameters", "derived", "limits", "settings"}
_FILE_NAMES = {"file", "sample_sheet"}
_PNG = re.compile(rb"data:image/png;base64,([A-Za-z0-9+/=]*)")
_VERSION_1 = (
    "This is a version 1 result, whose rule this release no longer has, so it cannot be computed again. "
    "Run `mapqc-gate check` into a new folder; `mapqc-gate diff` then shows whether the verdict has changed."
)


class Difference(Model):
    part: Part
    what: str


class Verification(Model):
    """True if the inputs give the result, whatever its verdict."""

    verified: bool
    name: str
    verdict: Verdict
    """As the result states it."""
    recomputed: Verdict | None
    """What the inputs give. None for a result of version 1."""
    overrides: tuple[str, ...] = ()
    """The flags that took the place of a value in the policy or the manifest."""
    differences: tuple[Difference, ...] = ()
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return self.verified

    @property
    def summary(self) -> str:
        if self.verified and self.overrides:
            flags = ", ".join(self.overrides)
            return f"verified, but flags overrode the policy or the manifest ({flags}): the verdict is {self.verdict}."
        if self.verified:
            return f"verified: these inputs give this result, whose verdict is {self.verdict}."
        if self.recomputed is None:
            return f"not verified: the result says {self.verdict}, and this release cannot confirm it."
        if self.recomputed is not self.verdict:
            return f"not verified: the result says {self.verdict}, but these inputs give {self.recomputed}."
        if all(difference.part == "report" for difference in self.differences):
            return f"not verified: the verdict, {self.verdict}, and its figures hold, but not the reports beside them."
        return f"not verified: these inputs give {self.verdict} too, but not this result."


def verify(
    folder: Location,
    data: Data,
    *,
    reference: Data | None = None,
    policy: GivenPolicy | None = None,
    expression: Data | None = None,
    layer: str | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **flags: Unpack[Flags],
) -> Verification:
    """Whether `data` and `policy` give the result in `folder`. Raises `FolderError` if that holds none.

    The keywords are those of `check`. Only those that name a file must be given again.
    """
    path = Path(folder)
    stored = storage.read_unchecked_record(path)
    if stored.version == 1:
        found = [Difference(part="version", what=_VERSION_1)]
        return Verification(
            verified=False, name=stored.name, verdict=stored.verdict, recomputed=None, differences=found
        )

    given = {"reference": reference, "expression": expression, "layer": layer, "seed": seed, **flags}
    keywords = _recorded(stored, has_policy=policy is not None)
    keywords |= {keyword: value for keyword, value in given.items() if value is not None}
    judge = check if stored.explanation is None else explain
    again = judge(data, policy=policy, threads=threads, progress=progress, **keywords)

    differences = list(_record_differences(stored, again))
    try:
        tables = storage.read_tables(path, stored)
        differences += _table_differences(tables, again.tables)
        if not differences:  # otherwise the reports are wrong anyway, and may not even draw
            differences += _report_differences(path, stored, tables, again.branding)
    except FolderError as error:
        differences.append(Difference(part="table", what=str(error)))
    return Verification(
        verified=not differences,
        name=stored.name,
        verdict=stored.verdict,
        recomputed=again.verdict,
        overrides=again.provenance.overrides,
        differences=tuple(differences),
        notes=(*_notes(stored, again), *(_hints(stored, again) if differences else ())),
    )


def _recorded(stored: Record, *, has_policy: bool) -> dict[str, Any]:
    """The keywords that a result may supply. It is listed as a difference if they override more than it admits."""
    provenance = stored.provenance
    repeated = {keyword: flag.repeated for keyword, flag in FLAGS.items()} | {"layer": False}
    keywords: dict[str, Any] = {
        keyword: value
        for keyword, value in provenance.flags.items()
        if keyword not in _FILE_FLAGS and repeated.get(keyword) == isinstance(value, tuple)
    }
    if FLAGS["reference_embedding"].option in provenance.overrides:  # in effect another reference than the policy's
        keywords.pop("reference_embedding", None)
    if "--seed" in provenance.overrides or not has_policy:
        keywords["seed"] = provenance.parameters.seed
    return keywords


def _notes(stored: Record, again: Record) -> Iterator[str]:
    """What the caller may not expect, whether or not the result holds."""
    provenance = again.provenance
    if provenance.policy is None:
        seed = f", with the seed {provenance.parameters.seed}" if provenance.parameters.seed else ""
        yield f"No policy was given, so the built-in limits apply{seed}."
    yield from (finding.message for finding in again.findings if finding.code == codes.POLICY_PASSED_OVER.code)
    if "--seed" in provenance.overrides:
        yield f"The seed is {provenance.parameters.seed}, and not the policy's."
    if flags := [f"{option_name(keyword)} {_shown(value)}" for keyword, value in provenance.flags.items()]:
        yield f"The data was read with {', '.join(flags)}."
    yield from (f"The policy waives {each.name}: {each.waiver}" for each in text.waived(again))
    if stored.name != again.name:
        yield f"The result is called {quoted(stored.name)}, and the input {quoted(again.name)}."
    if stored.provenance.query.sha256 and provenance.query.file is None:
        yield "The data was given in memory, so the checksum of its file was not compared."


def _hints(stored: Record, again: Record) -> Iterator[str]:
    """Innocent reasons for a difference."""
    before, now = stored.provenance, again.provenance
    if before.manifest and not now.manifest:
        yield f"The result was made from the manifest {quoted(before.manifest)}. Give that as the input."
    if before.policy and not now.policy:
        yield f"The result was made with the policy {quoted(before.policy)}. Give it with --policy."
    for keyword in (*_FILE_FLAGS, "reference_embedding"):
        if keyword in before.flags and keyword not in now.flags:
            flag = f"{option_name(keyword)} {_shown(before.flags[keyword])}"
            yield f"The result was made with {flag}, which a result may not supply. Give it, if you accept it."
    if others := [f"{name} {number}" for name, number in before.versions.items() if now.versions.get(name) != number]:
        yield f"The result was made with other versions: {', '.join(others)}."


def _record_differences(stored: Record, again: Record) -> Iterator[Difference]:
    old, new = _by_part(reworded(stored)), _by_part(reworded(again))  # advice names flags, or Python's keywords
    for side in ("query", "reference"):  # data in memory has no file whose checksum could be compared
        if None in (getattr(each.provenance, side).file for each in (stored, again)):
            del old["input"][side]["sha256"], new["input"][side]["sha256"]
    for part in old:
        tolerance = FIGURE_TOLERANCE if part in ("check", "figure") else 0
        yield from (Difference(part=part, what=what) for what in _differing(old[part], new[part], "", tolerance))


def _by_part(record: Record) -> dict[Part, dict[str, Any]]:
    """All that must come out the same. Names of files, the day, the command and the libraries may differ."""
    figures = record.model_dump(mode="json", exclude={"name", "version", "findings"})
    provenance = figures.pop("provenance")
    findings = [each for each in record.findings if each.code != codes.POLICY_PASSED_OVER.code]  # goes by place
    inputs = {side: provenance.pop(side) for side in ("query", "reference")}
    parts: dict[Part, dict[str, Any]] = {
        "version": {"mapqc-gate": provenance.pop("versions").get("mapqc-gate")},
        "verdict": {key: figures.pop(key) for key in ("verdict", "summary")},
        "input": {side: {key: read[key] for key in read if key not in _FILE_NAMES} for side, read in inputs.items()},
        "policy": {key: provenance.pop(key) for key in list(provenance) if key in _POLICY_KEYS},
        "check": _keyed(figures.pop("checks"), "name"),
        "figure": {"findings": _keyed([each.model_dump(mode="json", exclude={"line"}) for each in findings], "code")},
    }
    for key in ("date", "command", "flags", "manifest", "policy", "rules"):
        provenance.pop(key, None)
    parts["figure"] |= {**figures, "provenance": provenance}
    return parts


def _keyed(rows: list[dict[str, Any]], key: str) -> dict[str, Any]:
    """So that a row which one side lacks does not shift the rest. None is lost where keys repeat."""
    keyed: dict[str, Any] = {}
    for place, row in enumerate(rows):
        keyed[f"{row[key]} ({place + 1})" if row[key] in keyed else row[key]] = row
    return keyed


def _differing(old: object, new: object, path: str, tolerance: float) -> Iterator[str]:
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        # Where the outcome differs, so do the words and figures that go with it.
        outcomes = [key for key in ("verdict", "status") if old.get(key) != new.get(key)]
        for key in outcomes or {**old, **new}:
            within = 0 if key == "limit" else tolerance
            yield from _differing(old.get(key), new.get(key), f"{path}.{key}".removeprefix("."), within)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for place, pair in enumerate(zip(old, new, strict=True)):
            yield from _differing(*pair, f"{path}[{place}]", tolerance)
    elif old != new and not (
        isinstance(old, float) and isinstance(new, float) and isclose(old, new, rel_tol=tolerance, abs_tol=tolerance)
    ):
        yield f"{path} is {_shown(old)} in the result, and {_shown(new)} now"


def _shown(value: object) -> str:
    if isinstance(value, Mapping):
        return "present"
    if isinstance(value, list | tuple):
        words = all(isinstance(each, str) for each in value)
        return ", ".join(map(_shown, value)) or "empty" if words else counted(len(value), "row")
    if isinstance(value, float):
        return f"{value:.6g}"
    return "absent" if value is None else repr(text.shorten(value, 300) if isinstance(value, str) else value)


def _table_differences(stored: Tables, again: Tables) -> Iterator[Difference]:
    for name, file in storage.TABLES.items():
        with TemporaryDirectory() as folder:  # by way of a file, so that both have the same types
            Path(folder, file).write_bytes(csv_tables.encode(csv_tables.to_arrow(getattr(again, name), name)))
            new = csv_tables.read_table(name, Path(folder, file)).reset_index()
        for what in _frame_differences(getattr(stored, name).reset_index(), new):
            yield Difference(part="table", what=f"{file}: {what}")


def _frame_differences(old: pd.DataFrame, new: pd.DataFrame) -> Iterator[str]:
    if len(old) != len(new):
        yield f"{counted(len(old), 'row')} in the result, and {len(new):,} now"
        return
    if columns := set(old.columns) ^ set(new.columns):
        yield f"only one of the two has the columns {', '.join(sorted(columns))}"
        return
    for column in new:
        before, now = old[column], new[column]
        if before.dtype.kind == now.dtype.kind == "f" and column != "k":
            same = np.isclose(before, now, rtol=TABLE_TOLERANCE, atol=TABLE_TOLERANCE)
        else:
            same = before.to_numpy(object) == now.to_numpy(object)
        if len(rows := np.flatnonzero(~(same | (before.isna() & now.isna())))):
            yield f"{column} differs in {len(rows):,} of {counted(len(new), 'row')}, first in row {rows[0] + 1:,}"


def _report_differences(folder: Path, stored: Record, tables: Tables, branding: Branding) -> Iterator[Difference]:
    """The reports that are there must be what the stored figures draw, in the policy's look."""
    if storage.read_branding(folder) != branding:
        what = f"{storage.BRANDING} does not hold the policy's name, logo and templates"
        yield Difference(part="report", what=what)
        return
    drawing = Drawing()
    # A folder may have been moved away from its index, so the page itself says whether it had one.
    indexed = (folder / storage.HTML).exists() and b'href="../index.html"' in (folder / storage.HTML).read_bytes()
    drawing.add_result(stored, tables, branding, pdf=(folder / storage.PDF).exists(), indexed=indexed)
    for name in (*storage.REPORTS, storage.PDF):
        if (folder / name).exists() and not _same_report((folder / name).read_bytes(), drawing.files.get(name, b"")):
            cause = "was edited, or drawn with other fonts or libraries" if name == storage.PDF else "was edited"
            yield Difference(part="report", what=f"{name} {cause}. `mapqc-gate report` draws it again")


def _same_report(stored: bytes, drawn: bytes) -> bool:
    """Byte for byte, but for the compression of its pictures, which depends on how Pillow was built."""
    old, new = _PNG.split(stored), _PNG.split(drawn)
    return old[::2] == new[::2] and all(map(_same_picture, old[1::2], new[1::2]))


def _same_picture(stored: bytes, drawn: bytes) -> bool:
    if stored == drawn:
        return True
    try:
        old, new = (Image.open(BytesIO(b64decode(each)), formats=["PNG"]) for each in (stored, drawn))
        return old.size == new.size and old.convert("RGBA").tobytes() == new.convert("RGBA").tobytes()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
