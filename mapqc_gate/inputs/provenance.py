"""The record of what a result was computed from, and the command that gives it again."""

from __future__ import annotations

import hashlib
import platform
import shlex
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mapqc_gate import __version__
from mapqc_gate.flags import option_name
from mapqc_gate.inputs.before import Before
from mapqc_gate.inputs.reading import RawCells
from mapqc_gate.inputs.sources import Data, FlagValue, LocatedSource, PolicySource, Sources, as_place
from mapqc_gate.io.files import real, sha256_of, shown
from mapqc_gate.io.opening import name_of, stamp
from mapqc_gate.models.findings import encodable
from mapqc_gate.models.result import Input, Provenance, Record

LARGEST_HASHED = 2_000_000_000
"""Bytes. A check reads no counts, so it would spend most of its time on the checksum of a larger file."""
# A result has these elsewhere, or they hold paths, hosts or other submissions' affairs.
_NOT_SETTINGS = {"version", "consortium", "reference", "allowed_hosts", "scoring", "limits", "rules", "waivers"}


def record(
    sources: Sources, query: RawCells | None, reference: RawCells | None, before: Before | None, command: str | None
) -> Provenance:
    joint = sources.reference is None and reference is not None
    policy_name, policy_sha256 = _policy(sources.policy)
    query_only = {"case": sources.query.case if sources.query else None, "embedding_before": sources.embedding_before}
    if before is not None:
        query_only |= {"embedding_before": before.key, "before_derived_from": before.derived_from}
    return Provenance(
        date=datetime.now(UTC).date(),
        query=describe(sources.query, query).model_copy(update=query_only),
        reference=describe(sources.query if joint else sources.reference, reference),
        manifest=name_of(sources.manifest.path) if sources.manifest else None,
        policy=policy_name,
        policy_sha256=policy_sha256,
        flags=_flags(sources),
        overrides=sources.overrides,
        parameters=sources.policy.policy.scoring,
        limits=sources.policy.policy.limits,
        settings=sources.policy.policy.model_dump(mode="json", exclude=_NOT_SETTINGS),
        versions={
            "mapqc-gate": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "pandas": pd.__version__,
        },
        command=command,
    )


def describe(source: LocatedSource | None, raw: RawCells | None) -> Input:
    """One side as it was declared and, if it could be read, as it was found."""
    if source is None:
        return Input()
    declared = source.declared
    described = Input(
        file=declared.data or None,
        modality=declared.modality,
        embedding=raw.embedding if raw else declared.embedding,
        columns=declared.columns,
        query_label=declared.query_label,
        control=declared.control,
        sample_sheet=name_of(source.sheet),
        sample_sheet_sha256=raw.sheet_sha256 if raw else None,
    )
    if raw is None or raw.cells is None:
        return described
    datasets_known = "dataset" in raw.fields or declared.columns.dataset is None
    found = {
        "sha256": declared.sha256,
        "content_sha256": raw.fingerprint.sha256 if raw.fingerprint else None,
        "cells": len(raw.sample),
        "dimensions": raw.dimensions,
        "samples": len(raw.samples) if "sample" in raw.fields else None,
        "datasets": len({sample.dataset for sample in raw.samples}) if datasets_known else None,
    }
    return described.model_copy(update=found)


def _flags(sources: Sources) -> dict[str, str | tuple[str, ...]]:
    given_apart = sources.reference.place if sources.reference and sources.reference.borrows_names else None
    values = {**sources.flags, "reference": given_apart, "expression": sources.expression, "layer": sources.layer}
    return {
        keyword: value if isinstance(value, str | tuple) else name_of(value) or "(in memory)"
        for keyword, value in sorted(values.items())
        if value is not None
    }


class UnpinnedFile(NamedTuple):
    """A data file that has no checksum yet."""

    path: Path
    stamp: object
    """From before it was read."""


def unpinned_files(sources: Sources) -> dict[str, UnpinnedFile]:
    """By side. Call it before the data is read, so that a file which is replaced meanwhile gets no checksum."""
    files = {}
    for side, source in (("query", sources.query), ("reference", sources.reference or sources.query)):
        if source is not None and source.declared.sha256 is None and isinstance(path := source.place, Path):
            with suppress(OSError, ValueError):  # reading it will say what is wrong
                if path.is_file() and path.stat().st_size <= LARGEST_HASHED:
                    files[side] = UnpinnedFile(path.absolute(), stamp(path, None))
    return files


def start_checksums(files: dict[str, UnpinnedFile]) -> Callable[[Record], Record]:
    """Hash the files while the caller works. The function returned waits for that, and adds them to a record."""
    running = {side: _start_checksum(file) for side, file in files.items()}

    def added_to(record: Record) -> Record:
        sides = {
            side: described.model_copy(update={"sha256": checksum.result()})
            for side, checksum in running.items()
            if (described := getattr(record.provenance, side)).file is not None
        }
        return record.model_copy(update={"provenance": record.provenance.model_copy(update=sides)})

    return added_to


@lru_cache(maxsize=8)  # the sides of a joint file, its embeddings and a run's submissions share a file
def _start_checksum(file: UnpinnedFile) -> Future[str | None]:
    pool = ThreadPoolExecutor(1)
    checksum = pool.submit(_checksum, file)
    pool.shutdown(wait=False)
    return checksum


def _checksum(file: UnpinnedFile) -> str | None:
    with suppress(OSError):
        checksum = sha256_of(file.path)
        if stamp(file.path, None) == file.stamp:
            return checksum
    return None


def _policy(source: PolicySource) -> tuple[str | None, str | None]:
    """Its name and its checksum."""
    if source.path is not None:
        with suppress(OSError):
            if source.path.is_file():
                return name_of(source.path), sha256_of(source.path)
        return name_of(source.path), None
    if source.folder is not None:
        return "(given in Python)", hashlib.sha256(source.policy.model_dump_json().encode()).hexdigest()
    return None, None


def command(sources: Sources, data: Data, reference: Data | None, seed: int | None, root: Path | None) -> str | None:
    """To be run in `root`, or else the working folder. None if an input was an object, which no command can name."""
    query_place = as_place(data, "data")
    reference_place = None if reference is None else as_place(reference, "reference")
    policy_is_object = sources.policy.folder is not None and sources.policy.path is None
    if not isinstance(query_place, Path) or not isinstance(reference_place, Path | None) or policy_is_object:
        return None
    if not isinstance(sources.expression, Path | None):
        return None
    start = real(root or Path())
    first = shown(query_place, start)
    words = ["mapqc-gate", "check", f"./{first}" if first.startswith("-") else first]
    options = {"reference": reference_place, "policy": sources.policy.path, **sources.flags}
    options |= {"expression": sources.expression, "layer": sources.layer}
    for keyword, value in options.items():
        if value is not None:
            words += _option(keyword, value, start)
    if seed is not None:
        words += ["--seed", str(seed)]
    return encodable(shlex.join(words))


def _option(keyword: str, value: FlagValue, start: Path) -> list[str]:
    if isinstance(value, tuple):
        return [word for each in value for word in _option(keyword, each, start)]
    text = shown(value, start) if isinstance(value, Path) else value
    return [f"{option_name(keyword)}={text}"] if text.startswith("-") else [option_name(keyword), text]
