"""From what the caller gave to a validated mapping."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Unpack

import numpy as np
from numpy.typing import NDArray

from mapqc_gate.flags import Flags, Location
from mapqc_gate.inputs import provenance as tracing
from mapqc_gate.inputs import references, request
from mapqc_gate.inputs.labels import spelt_out
from mapqc_gate.inputs.reading import Reading, read_mapping
from mapqc_gate.inputs.references import ReferenceCache as ReferenceCache
from mapqc_gate.inputs.request import Request
from mapqc_gate.inputs.request import submission_name as submission_name
from mapqc_gate.inputs.selection import Needs
from mapqc_gate.mapping import Cells, MappedQuery
from mapqc_gate.models import codes
from mapqc_gate.models.checks import CheckName
from mapqc_gate.models.findings import Finding, Findings, Severity
from mapqc_gate.models.findings import InvalidInput as InvalidInput
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.result import Input, Provenance

if TYPE_CHECKING:
    from anndata import AnnData

Data: TypeAlias = "AnnData | Location"


@dataclass(frozen=True)
class Prepared:
    name: str
    title: str | None
    policy: Policy
    """With the caller's overrides applied; the defaults if there is none, or if it could not be read."""
    policy_folder: Path | None
    findings: tuple[Finding, ...]
    provenance: Provenance
    """All but what only scoring knows: resolved parameters, grouping and projection."""
    mapping: MappedQuery | None
    """None exactly when a finding is an error."""
    query_data: AnnData | Path | None = None
    """Where the query was read from, for those who need its expression."""
    query_rows: NDArray[np.intp] | None = None
    """The query's rows there, ascending."""


@dataclass(frozen=True)
class PreparedReference:
    cells: Cells | None
    """None exactly when a finding is an error."""
    findings: tuple[Finding, ...]
    input: Input
    """How it was read. Its `sha256` is set only where the policy pins one."""
    policy: Policy


def prepare(
    data: Data,
    *,
    reference: Data | None = None,
    policy: Policy | Location | None = None,
    seed: int | None = None,
    root: Location | None = None,
    cache: ReferenceCache | None = None,
    **flags: Unpack[Flags],
) -> Prepared:
    """Read and validate a submission. Bad input gives findings; only a wrong call or a failed service raises.

    `root` is the repository that a manifest may not leave, and where the paths of a `Policy` object start.
    A batch passes one `cache` to all its calls, so that their reference is read once.
    """
    asked, findings = Request(request.checked_flags(flags)), Findings()
    place, folder = request.as_place(data, "data"), None if root is None else Path(root)
    other = None if reference is None else request.as_place(reference, "reference")
    request.take_policy(asked, policy, folder, findings)
    policy_is_sound = not findings
    request.take_seed(asked, seed)
    request.take_query(asked, place, folder, findings)
    request.take_reference(asked, other, findings)
    reading = Reading()
    if policy_is_sound and asked.query is not None:
        reading = read_mapping(asked, Needs.for_verdict(asked.policy.scoring), findings, cache)
        if asked.policy_path is not None and asked.reference is None and reading.reference is not None:
            findings.append(_unpinned(from_manifest=asked.manifest_path is not None))
    valid = not findings.errors
    return Prepared(
        name=submission_name(data),
        title=asked.manifest.title if asked.manifest else None,
        policy=asked.policy,
        policy_folder=asked.policy_folder,
        findings=_in_order(_placed(found, asked) for found in findings),
        provenance=tracing.provenance(asked, reading, tracing.command(asked, place, other, seed, folder)),
        mapping=reading.mapping if valid else None,
        query_data=reading.data if valid else None,
        query_rows=spelt_out(reading.query.rows) if valid and reading.query else None,
    )


def prepare_for_scoring(
    data: Data,
    *,
    reference: Data | None = None,
    exclude_same_dataset: bool,
    min_reference_samples: int,
    **flags: Unpack[Flags],
) -> MappedQuery:
    """Only what scores need: no controls, checksums or search for copies. Raises `InvalidInput`, a `ValueError`."""
    asked, findings = Request(request.checked_flags(flags)), Findings()
    request.take_query(asked, request.as_place(data, "data"), None, findings)
    request.take_reference(asked, None if reference is None else request.as_place(reference, "reference"), findings)
    mapping = read_mapping(asked, Needs(False, exclude_same_dataset, min_reference_samples), findings).mapping
    if mapping is None:
        raise InvalidInput(*findings.errors)
    return mapping


def load_reference(
    data: Data | None = None, *, policy: Policy | Location | None = None, **flags: Unpack[Flags]
) -> PreparedReference:
    """The reference alone: `data`, or else the policy's. Of a joint file, the cells that are not the query's."""
    asked, findings = Request(request.checked_flags(flags)), Findings()
    request.take_policy(asked, policy, None, findings)
    request.take_reference(asked, None if data is None else request.as_place(data, "data"), findings)
    request.reference_alone(asked)
    loaded = None
    if asked.reference is not None and not findings:
        loaded = references.load(asked.reference, Needs.for_verdict(asked.policy.scoring))
        findings.extend(loaded.findings)
    elif not findings:
        findings.append(codes.REFERENCE_MISSING("No reference is given.", "Give its file, or a policy that pins it."))
    side, embedding = (loaded.side, loaded.embedding) if loaded else (None, None)
    cells = side.cells if side and not findings.errors else None
    return PreparedReference(
        cells, _in_order(findings), tracing.described(asked.reference, embedding, side), asked.policy
    )


def _unpinned(*, from_manifest: bool) -> Finding:
    """Whoever names a file with flags may choose its baseline. A submitter may not."""
    fix = "Add `reference` to the policy, with its checksum."
    if from_manifest:
        return codes.REFERENCE_MISSING("The policy pins no reference, and a submission may not bring its own.", fix)
    return codes.REFERENCE_UNPINNED(
        "The policy pins no reference, so the baseline comes from the query's own file.", fix
    )


def _placed(finding: Finding, asked: Request) -> Finding:
    """With the line of the key at fault, or of the section that lacks it. A flag's fault is not the manifest's."""
    key = finding.key
    if key is None or finding.line is not None:
        return finding
    if asked.manifest_path is None or key.removeprefix("columns.") in asked.flags:
        return finding.model_copy(update={"key": None})
    return finding.model_copy(update={"line": asked.lines.get(key) or asked.lines.get(key.partition(".")[0])})


def _in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    severities, checks = list(Severity), list(CheckName)
    distinct = {(found.code, found.message): found for found in findings}.values()
    return tuple(sorted(distinct, key=lambda found: (severities.index(found.severity), checks.index(found.check))))
