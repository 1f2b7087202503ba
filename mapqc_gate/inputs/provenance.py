"""The record of what a result was computed from, and the command that gives it again."""

from __future__ import annotations

import hashlib
import platform
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mapqc_gate import __version__
from mapqc_gate.flags import option_name
from mapqc_gate.inputs.reading import Reading
from mapqc_gate.inputs.references import Loaded
from mapqc_gate.inputs.request import Origin, Request
from mapqc_gate.inputs.side import Side
from mapqc_gate.io.files import real, sha256_of, shown
from mapqc_gate.io.opening import name_of
from mapqc_gate.models.findings import encodable
from mapqc_gate.models.result import Input, Provenance


def provenance(request: Request, reading: Reading, command: str | None) -> Provenance:
    loaded = reading.reference or Loaded(None, ())
    reference_origin = request.reference or (request.query if reading.reference else None)
    policy, policy_sha256 = _policy(request)
    return Provenance(
        query=described(request.query, reading.embedding, reading.query),
        reference=described(reference_origin, loaded.embedding, loaded.side),
        manifest=name_of(request.manifest_path),
        policy=policy,
        policy_sha256=policy_sha256,
        overrides=tuple(request.overrides),
        parameters=request.policy.scoring,
        limits=request.policy.limits,
        versions={
            "mapqc-gate": __version__,
            "python": platform.python_version(),
            "numpy": np.__version__,
            "pandas": pd.__version__,
        },
        command=command,
    )


def described(origin: Origin | None, embedding: str | None, side: Side | None) -> Input:
    if origin is None:
        return Input()
    source = origin.source
    declared = Input(
        file=source.data or None,
        embedding=embedding or source.embedding,
        columns=source.columns,
        query_label=source.query_label,
        control=source.control,
    )
    if side is None:
        return declared
    found = {
        "sha256": source.sha256,
        "content_sha256": side.fingerprint.sha256,
        "cells": len(side.cells),
        "dimensions": side.cells.embedding.shape[1],
        "samples": len(side.cells.samples),
        "datasets": len(set(side.cells.samples["dataset"])),
    }
    return declared.model_copy(update=found)


def _policy(request: Request) -> tuple[str | None, str | None]:
    if request.policy_path is not None:
        with suppress(OSError):
            if request.policy_path.is_file():
                return name_of(request.policy_path), sha256_of(request.policy_path)
        return name_of(request.policy_path), None
    if request.has_policy:
        return "(given in Python)", hashlib.sha256(request.policy.model_dump_json().encode()).hexdigest()
    return None, None


def command(request: Request, data: Any, reference: Any, seed: int | None, root: Path | None) -> str | None:
    """To be run in `root`, or else the working folder. None if an input was an object, which no command can name."""
    if not isinstance(data, Path) or not isinstance(reference, Path | None):
        return None
    if request.has_policy and request.policy_path is None:
        return None
    start = real(root or Path())
    first = shown(data, start)
    words = ["mapqc-gate", "check", f"./{first}" if first.startswith("-") else first]
    options = {"reference": reference, "policy": request.policy_path, **request.flags, "seed": seed}
    for keyword, given in options.items():
        for value in given if isinstance(given, tuple) else [] if given is None else [given]:
            text = shown(value, start) if isinstance(value, Path) else str(value)
            words += [f"{option_name(keyword)}={text}"] if text.startswith("-") else [option_name(keyword), text]
    return encodable(shlex.join(words))
