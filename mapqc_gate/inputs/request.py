"""What the caller asked for: flags, manifest and policy, merged into one description of each side."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from mapqc_gate.flags import FLAGS, Kind
from mapqc_gate.io.cells import as_text
from mapqc_gate.io.download import is_address, public
from mapqc_gate.io.files import locate, real, repository_of
from mapqc_gate.io.opening import Address, name_of
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, InvalidInput, encodable, quoted, suggestion
from mapqc_gate.models.manifest import Columns, Source, Submission
from mapqc_gate.models.policy import Policy

_ENDING = re.compile(r"(?:(?:\.mapqc)?\.ya?ml|(?:\.(?:h5ad|zarr|csv|tsv|txt|parquet))?(?:\.gz|\.zip)?)\Z", re.I)
_LABEL = (str, int, float, np.integer, np.floating, np.bool_)


@dataclass(frozen=True, eq=False)
class Origin:
    """Where one side's data is, and how to read it."""

    where: Any
    """A `Path`, an `Address` or an AnnData."""
    source: Source
    """Its `data` is only the name to show."""
    sheet: Path | None = None
    optional: tuple[str, ...] = ()
    """The fields whose columns were named for both sides, so that this one may lack them."""


@dataclass(eq=False)
class Request:
    flags: dict[str, Any]
    policy: Policy = field(default_factory=lambda: Policy(version=1))
    policy_path: Path | None = None
    policy_folder: Path | None = None
    has_policy: bool = False
    manifest_path: Path | None = None
    manifest: Submission | None = None
    lines: dict[str, int] = field(default_factory=dict)
    query: Origin | None = None
    reference: Origin | None = None
    overrides: list[str] = field(default_factory=list)

    @property
    def embedding_before(self) -> str | None:
        return self.flags.get("embedding_before") or (self.manifest.embedding_before if self.manifest else None)


def checked_flags(flags: Mapping[str, object]) -> dict[str, Any]:
    """The flags that were given, with labels as text. A wrong call raises `TypeError`."""
    checked: dict[str, Any] = {}
    for name, value in flags.items():
        if name not in FLAGS:
            raise TypeError(f"Unexpected keyword {name!r}. {suggestion(name, FLAGS)}".strip())
        if value is None:
            continue
        if FLAGS[name].repeated:
            labels = list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
            checked[name] = tuple(dict.fromkeys(_label(name, label) for label in labels))
        elif FLAGS[name].kind is Kind.FILE:
            checked[name] = Path(_typed(name, value, (str, PathLike), "a path"))
        elif FLAGS[name].kind is Kind.LABEL:
            checked[name] = _label(name, value)
        else:
            checked[name] = encodable(_typed(name, value, (str,), "a name"))
    return checked


def _label(name: str, value: object) -> str:
    return encodable(as_text(_typed(name, value, _LABEL, "text, a number or a boolean")))


def _typed(name: str, value: Any, kinds: tuple[type, ...], what: str) -> Any:
    if not isinstance(value, kinds):
        raise TypeError(f"`{name}` must be {what}, not {type(value).__name__}.")
    return value


def as_place(data: object, name: str) -> Any:
    """An argument as a `Path`, an `Address` or the AnnData that it is."""
    if isinstance(data, str) and is_address(data):
        return Address(data, None)
    if isinstance(data, str | PathLike):
        return Path(data)
    anndata = sys.modules.get("anndata")  # whoever holds an AnnData has imported it
    return _typed(name, data, (anndata.AnnData,) if anndata else (), "an AnnData or a path")


def is_manifest(place: object) -> bool:
    return isinstance(place, Path) and place.suffix.lower() in (".yaml", ".yml")


def submission_name(data: object) -> str:
    """What results and waivers call a submission: its file's name, less the ending."""
    name = (name_of(as_place(data, "data")) or "mapping").rsplit("/", 1)[-1]
    stem = _ENDING.sub("", name)
    return stem if stem.strip(".") else name  # it names a result folder, so it cannot be `..`


def take_policy(request: Request, policy: object, root: Path | None, findings: Findings) -> None:
    if isinstance(policy, Policy):
        request.policy, request.policy_folder, request.has_policy = policy, real(root or Path()), True
    elif policy is not None:
        from mapqc_gate.io.documents import read_policy

        request.policy_path = path = Path(fspath(_typed("policy", policy, (str, PathLike), "a Policy or a path")))
        request.policy_folder, request.has_policy = real(path.parent), True
        with findings.gathering():
            request.policy = read_policy(path)


def take_seed(request: Request, seed: object) -> None:
    if seed is None:
        return
    number = int(_typed("seed", seed, (int, np.integer), "a whole number"))
    if number < 0:
        raise ValueError("`seed` must not be negative.")
    if request.has_policy and number != request.policy.scoring.seed:
        request.overrides.append("--seed")
    scoring = request.policy.scoring.model_copy(update={"seed": number})
    request.policy = request.policy.model_copy(update={"scoring": scoring})


def take_query(request: Request, place: Any, root: Path | None, findings: Findings) -> None:
    if not is_manifest(place):
        request.query = _with_flags(Origin(place, Source(data=name_of(place) or "")), request.flags)
        return
    from mapqc_gate.io.documents import read_manifest

    request.manifest_path = place
    with findings.gathering():
        root = root or repository_of(place, request.policy_folder)
        if not real(place).is_relative_to(real(root)):
            message = f"The manifest {quoted(place.name)} is a link, or lies outside the repository."
            raise InvalidInput(codes.PATH_OUTSIDE(message, "Put the manifest itself in the repository."))
        manifest = read_manifest(place)
        request.manifest, request.lines = manifest.submission, manifest.lines
        request.overrides += _replaced(manifest.submission, request.flags)
        origin = _declared(manifest.submission, place.parent, root, request.policy.allowed_hosts, findings)
        request.query = origin and _with_flags(origin, request.flags)


def take_reference(request: Request, place: Any, findings: Findings) -> None:
    """The policy's reference is read as the policy says, whatever the submitter's manifest or flags say."""
    pinned, flags = request.policy.reference, request.flags
    if pinned is not None and request.policy_folder is not None:
        own = Findings()
        request.reference = _declared(pinned, request.policy_folder, None, None, own)
        findings.extend(found.model_copy(update={"key": None}) for found in own)
    if place is not None:
        if pinned is not None:
            request.overrides.append("--reference")
        base = request.reference or request.query or Origin(place, Source(data=""))
        source = base.source.model_copy(update={"data": name_of(place) or "", "sha256": None})
        optional = ("condition", "donor", "cell_type", "role")
        request.reference = _with_flags(Origin(place, source, base.sheet, optional), flags)


def reference_alone(request: Request) -> None:
    """With no query, flags can only mean the reference, and every column that they name must be there."""
    if request.reference is not None:
        request.reference = _with_flags(replace(request.reference, optional=()), request.flags)


def _declared(
    source: Source, folder: Path, root: Path | None, hosts: tuple[str, ...] | None, findings: Findings
) -> Origin | None:
    where: Any = None
    sheet = None
    with findings.gathering("data"):
        where = Address(source.data, hosts) if is_address(source.data) else locate(source.data, folder, root)
    with findings.gathering("sample_sheet"):
        sheet = None if source.sample_sheet is None else locate(source.sample_sheet, folder, root)
    if where is None or (sheet is None and source.sample_sheet is not None):
        return None
    name = public(source.data) if isinstance(where, Address) else name_of(where)
    return Origin(where, Source(**{key: getattr(source, key) for key in Source.model_fields} | {"data": name}), sheet)


def _with_flags(origin: Origin, flags: dict[str, Any]) -> Origin:
    columns = origin.source.columns.model_copy(update={key: flags[key] for key in Columns.model_fields if key in flags})
    others: dict[str, Any] = {key: flags[key] for key in ("embedding", "query_label", "control") if key in flags}
    source = origin.source.model_copy(update={"columns": columns, **others})
    return Origin(origin.where, source, flags.get("sample_sheet", origin.sheet), origin.optional)


def _replaced(manifest: Submission, flags: dict[str, Any]) -> list[str]:
    declared = dict(manifest) | dict(manifest.columns)
    return [FLAGS[key].option for key in FLAGS if key in flags and flags[key] != declared[key]]
