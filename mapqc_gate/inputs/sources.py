"""What the caller named: flags, manifest and policy, merged into one description of each side."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from mapqc_gate.flags import FLAGS, Flag, Kind, Location
from mapqc_gate.io.cells import as_text
from mapqc_gate.io.download import public
from mapqc_gate.io.files import is_address, locate, real, repository_of
from mapqc_gate.io.opening import Address, name_of
from mapqc_gate.models import codes
from mapqc_gate.models.findings import Findings, InvalidInput, encodable, quoted, suggestion
from mapqc_gate.models.manifest import Source, Submission
from mapqc_gate.models.policy import Policy

if TYPE_CHECKING:
    from anndata import AnnData

Data: TypeAlias = "AnnData | Location"
GivenPolicy: TypeAlias = Policy | Mapping[str, object] | Location
Origin: TypeAlias = "AnnData | Path | Address"
FlagValue: TypeAlias = str | tuple[str, ...] | Path
GivenFlags: TypeAlias = Mapping[str, FlagValue]

_ENDING = re.compile(r"(?:(?:\.mapqc)?\.ya?ml|(?:\.(?:h5ad|h5mu|zarr|csv|tsv|txt|parquet))?(?:\.gz|\.zip)?)\Z", re.I)


@dataclass(frozen=True, eq=False)
class LocatedSource:
    """Where one side's data is, and how to read it."""

    place: Origin
    declared: Source
    """Its `data` is only the name to show."""
    sheet: Path | None = None
    borrows_names: bool = False
    """True for a reference whose columns were named along with the query's, so that it may lack some of them."""
    shares_sheet: bool = False
    """True for a reference whose sheet is the query's too."""
    case: tuple[str, ...] | None = None
    """The case labels, if they were declared."""


@dataclass(frozen=True)
class PolicySource:
    policy: Policy
    """With the caller's seed. The defaults if none was given, or if it cannot be read."""
    path: Path | None = None
    folder: Path | None = None
    """Where its paths start; None if no policy was given."""
    readable: bool = True


@dataclass(frozen=True)
class ManifestSource:
    path: Path
    submission: Submission | None = None
    """None if it cannot be read."""
    lines: Mapping[str, int] = field(default_factory=dict)
    """The line of each key."""


@dataclass(frozen=True, eq=False)
class Sources:
    flags: GivenFlags
    policy: PolicySource
    manifest: ManifestSource | None
    query: LocatedSource | None
    """None if a finding says why it cannot be located."""
    reference: LocatedSource | None
    """None too where only the query's own file could hold the reference."""
    overrides: tuple[str, ...]
    """The flags that took the place of a value in the policy or the manifest."""
    expression: Origin | None
    """Other data that holds the query's expression."""
    layer: str | None

    @property
    def submission(self) -> Submission | None:
        return self.manifest.submission if self.manifest else None

    @property
    def embedding_before(self) -> str | None:
        if flag := self.flags.get("embedding_before"):
            return str(flag)
        return self.submission.embedding_before if self.submission else None


def resolve(
    data: Data,
    flags: Mapping[str, object],
    findings: Findings,
    *,
    reference: Data | None = None,
    policy: GivenPolicy | None = None,
    expression: Data | None = None,
    layer: str | None = None,
    seed: int | None = None,
    root: Path | None = None,
) -> Sources:
    """Read the policy and the manifest, and open no data. A wrong call raises `TypeError` or `ValueError`."""
    given, place = checked_flags(flags), as_place(data, "data")
    reference_place = None if reference is None else as_place(reference, "reference")
    expression_place = None if expression is None else as_place(expression, "expression")
    if not isinstance(layer, str | None):
        raise _wrong_type("layer", layer, "a name")
    in_force = _read_policy(policy, root, findings)
    overrides = []
    if seed is not None:
        if in_force.folder is not None and seed != in_force.policy.scoring.seed:
            overrides.append("--seed")
        in_force = replace(in_force, policy=_with_seed(in_force.policy, seed))

    manifest, query = None, None
    if isinstance(place, Path) and is_yaml_file(place):
        repository = root or repository_of(place, in_force.folder)
        manifest = _read_manifest(place, repository, findings)
        if manifest.submission is not None:
            overrides += _overridden(manifest.submission, given)
            query = _locate(manifest.submission, place.parent, repository, in_force.policy.allowed_hosts, findings)
    else:
        query = LocatedSource(place, Source(data=name_of(place) or ""))
    if query is not None:
        query = _with_flags(query, given)

    # The policy's reference is read as the policy says, whatever the submitter's manifest or flags say.
    pinned, located = in_force.policy.reference, _pinned_reference(in_force, findings)
    if reference_place is not None:
        if pinned is not None:
            overrides.append("--reference")
        located = _with_flags(_moved(located or query, reference_place), given)
        shares_sheet = query is not None and located.sheet == query.sheet
        located = replace(located, borrows_names=True, shares_sheet=shares_sheet)
    if located is not None and "reference_embedding" in given:
        if pinned is not None and pinned.embedding != given["reference_embedding"]:
            overrides.append(FLAGS["reference_embedding"].option)
        located = with_reference_embedding(located, given)
    return Sources(
        given, in_force, manifest, query, located, tuple(overrides), expression_place, layer and encodable(layer)
    )


def resolve_reference(
    data: Data | None, flags: Mapping[str, object], policy: GivenPolicy | None, findings: Findings
) -> tuple[LocatedSource | None, Policy]:
    """`data`, or else the policy's reference. With no query, the flags can only mean the reference."""
    given, in_force = checked_flags(flags), _read_policy(policy, None, findings)
    located = _pinned_reference(in_force, findings)
    if data is not None:
        located = _moved(located, as_place(data, "data"))
    return None if located is None else with_reference_embedding(_with_flags(located, given), given), in_force.policy


def with_reference_embedding(source: LocatedSource, flags: GivenFlags) -> LocatedSource:
    name = flags.get("reference_embedding", source.declared.embedding)
    return replace(source, declared=source.declared.model_copy(update={"embedding": name}))


def checked_flags(flags: Mapping[str, object]) -> dict[str, FlagValue]:
    """The flags that were given, with labels as text. A wrong call raises `TypeError`."""
    for keyword in flags:
        if keyword not in FLAGS:
            raise TypeError(f"Unexpected keyword {keyword!r}. {suggestion(keyword, FLAGS)}".strip())
    return {keyword: _checked(FLAGS[keyword], value) for keyword, value in flags.items() if value is not None}


def _checked(flag: Flag, value: object) -> FlagValue:
    if flag.kind is Kind.FILE:
        if not isinstance(value, str | PathLike):
            raise _wrong_type(flag.keyword, value, "a path")
        return Path(value)
    if not flag.repeated:
        return _as_name(flag, value)
    values = value if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
    return tuple(dict.fromkeys(_as_name(flag, each) for each in values))


def _as_name(flag: Flag, value: object) -> str:
    if flag.kind is Kind.LABEL:
        if not isinstance(value, str | int | float | np.integer | np.floating | np.bool_):
            raise _wrong_type(flag.keyword, value, "text, a number or a boolean")
    elif not isinstance(value, str):
        raise _wrong_type(flag.keyword, value, "a name")
    return encodable(as_text(value))


def _wrong_type(keyword: str, value: object, wanted: str) -> TypeError:
    return TypeError(f"`{keyword}` must be {wanted}, not {type(value).__name__}.")


def as_place(data: object, keyword: str) -> Origin:
    if isinstance(data, str) and is_address(data):
        return Address(data, None)
    if isinstance(data, str | PathLike):
        return Path(data)
    anndata = sys.modules.get("anndata")  # slow to import, and whoever holds an AnnData has imported it
    if anndata is None or not isinstance(data, anndata.AnnData):
        raise _wrong_type(keyword, data, "an AnnData or a path")
    return data


def is_yaml_file(place: object) -> bool:
    return isinstance(place, Path) and place.suffix.lower() in (".yaml", ".yml")


def submission_name(data: Data) -> str:
    """What results and waivers call a submission: its file's name, less the ending."""
    name = (name_of(as_place(data, "data")) or "mapping").rsplit("/", 1)[-1]
    stem = _ENDING.sub("", name)
    return stem if stem.strip(".") else name  # it names a result folder, so it cannot be `..`


def _read_policy(policy: object, root: Path | None, findings: Findings) -> PolicySource:
    if policy is None:
        return PolicySource(Policy(version=1))
    if isinstance(policy, Policy):
        return PolicySource(policy, folder=real(root or Path()))
    from mapqc_gate.io.documents import policy_from, read_policy

    if isinstance(policy, Mapping):
        with findings.gathering():
            return PolicySource(policy_from(policy), folder=real(root or Path()))
        return PolicySource(Policy(version=1), folder=real(root or Path()), readable=False)
    if not isinstance(policy, str | PathLike):
        raise _wrong_type("policy", policy, "a path, a dict or a Policy")
    path = Path(policy)
    with findings.gathering():
        return PolicySource(read_policy(path), path, real(path.parent))
    return PolicySource(Policy(version=1), path, real(path.parent), readable=False)


def _with_seed(policy: Policy, seed: object) -> Policy:
    if not isinstance(seed, int | np.integer):
        raise _wrong_type("seed", seed, "a whole number")
    if seed < 0:
        raise ValueError("`seed` must not be negative.")
    return policy.model_copy(update={"scoring": policy.scoring.model_copy(update={"seed": int(seed)})})


def _read_manifest(path: Path, repository: Path, findings: Findings) -> ManifestSource:
    from mapqc_gate.io.documents import read_manifest

    with findings.gathering():
        if not real(path).is_relative_to(real(repository)):
            message = f"The manifest {quoted(path.name)} is a link, or lies outside the repository."
            raise InvalidInput(codes.PATH_OUTSIDE(message, "Put the manifest itself in the repository."))
        manifest = read_manifest(path)
        return ManifestSource(path, manifest.submission, manifest.lines)
    return ManifestSource(path)


def _pinned_reference(in_force: PolicySource, findings: Findings) -> LocatedSource | None:
    if in_force.policy.reference is None or in_force.folder is None:
        return None
    problems = Findings()
    located = _locate(in_force.policy.reference, in_force.folder, None, None, problems)
    findings.extend(problem.model_copy(update={"key": None}) for problem in problems)  # keys are the manifest's
    return located


def _locate(
    source: Source, folder: Path, repository: Path | None, hosts: tuple[str, ...] | None, findings: Findings
) -> LocatedSource | None:
    """Follow the paths of a document in `folder`. None if one of them is refused."""
    place: Path | Address | None = None
    sheet = None
    with findings.gathering("data"):
        place = Address(source.data, hosts) if is_address(source.data) else locate(source.data, folder, repository)
    if source.sample_sheet is not None:
        with findings.gathering("sample_sheet"):
            sheet = locate(source.sample_sheet, folder, repository)
        if sheet is None:
            return None
    if place is None:
        return None
    name = public(source.data) if isinstance(place, Address) else name_of(place)
    keys = {key: getattr(source, key) for key in Source.model_fields}
    case = source.case if isinstance(source, Submission) else None
    return LocatedSource(place, Source(**keys | {"data": name}), sheet, case=case)


def _moved(model: LocatedSource | None, place: Origin) -> LocatedSource:
    """Other data, to be read in the same way as `model`."""
    name = name_of(place) or ""
    if model is None:
        return LocatedSource(place, Source(data=name))
    return replace(model, place=place, declared=model.declared.model_copy(update={"data": name, "sha256": None}))


def _with_flags(source: LocatedSource, flags: GivenFlags) -> LocatedSource:
    named = {FLAGS[key].key.removeprefix("columns."): flags[key] for key in flags if FLAGS[key].kind is Kind.COLUMN}
    columns = source.declared.columns.model_copy(update=named)
    others = {key: value for key, value in flags.items() if key in Source.model_fields and key != "sample_sheet"}
    source = replace(source, declared=source.declared.model_copy(update={"columns": columns, **others}))
    if isinstance(sheet := flags.get("sample_sheet"), Path):
        source = replace(source, sheet=sheet, declared=source.declared.model_copy(update={"sample_sheet_sha256": None}))
    if isinstance(case := flags.get("case"), tuple):
        source = replace(source, case=case)
    return source


def _overridden(submission: Submission, flags: GivenFlags) -> list[str]:
    declared = dict(submission) | submission.columns.by_field | {"covariate": submission.columns.covariates}
    return [FLAGS[key].option for key in FLAGS if key in flags and key in declared and flags[key] != declared[key]]
