"""The steps from what the caller gave to a validated mapping: resolve, read, validate, hand over."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Unpack

from mapqc_gate.data.mapping import Cells, MappedQuery
from mapqc_gate.flags import FLAGS, Flags, Location
from mapqc_gate.inputs import ambiguity, before, design, policy_notes, provenance, reading, validation
from mapqc_gate.inputs.ambiguity import OtherReading
from mapqc_gate.inputs.before import Before
from mapqc_gate.inputs.expression import ExpressionSource
from mapqc_gate.inputs.provenance import UnpinnedFile
from mapqc_gate.inputs.reader import Reader
from mapqc_gate.inputs.reading import OpenData, RawCells, RowsByRole
from mapqc_gate.inputs.samples import count_of
from mapqc_gate.inputs.sources import Data as Data
from mapqc_gate.inputs.sources import (
    GivenPolicy,
    LocatedSource,
    Sources,
    resolve,
    resolve_reference,
    with_reference_embedding,
)
from mapqc_gate.inputs.sources import submission_name as submission_name
from mapqc_gate.inputs.validation import Requirements
from mapqc_gate.io.cells import Rows
from mapqc_gate.io.opening import stamp
from mapqc_gate.models import codes
from mapqc_gate.models.checks import CheckName
from mapqc_gate.models.findings import Finding, Findings, Severity, encodable
from mapqc_gate.models.findings import InvalidInput as InvalidInput
from mapqc_gate.models.policy import Policy, Scoring
from mapqc_gate.models.result import DesignRow, Input, Provenance


@dataclass(frozen=True)
class Prepared:
    name: str
    """What the policy's waivers call the submission."""
    title: str | None
    policy: Policy
    """With the caller's overrides applied; the defaults if there is none, or if it could not be read."""
    policy_folder: Path | None
    findings: tuple[Finding, ...]
    provenance: Provenance
    """All but what only scoring knows: resolved parameters, grouping and projection."""
    mapping: MappedQuery | None
    """None exactly when a finding is an error."""
    expression: ExpressionSource | None = None
    """For the steps that read it. None if there is no mapping."""
    design: tuple[DesignRow, ...] = ()
    other_readings: tuple[OtherReading, ...] = ()
    """Where labels are ambiguous, the readings that must give the same verdict as `mapping`."""
    label: str | None = None
    """The caller's name for the result, in place of `name`. It has no bearing on waivers."""
    unpinned_files: dict[str, UnpinnedFile] = field(default_factory=dict)

    def refused(self, error: Finding) -> Prepared:
        return replace(self, findings=(error, *self.findings), mapping=None, other_readings=())


@dataclass(frozen=True)
class PreparedReference:
    cells: Cells | None
    """None exactly when a finding is an error."""
    findings: tuple[Finding, ...]
    input: Input
    """How it was read. Its `sha256` is set only where the policy pins one."""
    policy: Policy


class _CheckedReference(NamedTuple):
    raw: RawCells | None
    findings: tuple[Finding, ...]


@dataclass(frozen=True, eq=False)
class _CheckedMapping:
    """Each part is None if reading did not get that far."""

    query: RawCells | None = None
    reference: RawCells | None = None
    before: Before | None = None
    expression: ExpressionSource | None = None
    mapping: MappedQuery | None = None
    other_readings: tuple[OtherReading, ...] = ()


class ReferenceCache:
    """Keeps the latest reference file in memory for as long as its owner, a batch, lives."""

    def __init__(self) -> None:
        self._key: object = None
        self._reference: _CheckedReference | None = None

    def load(
        self,
        source: LocatedSource,
        requirements: Requirements,
        reader: Reader,
        query_samples: frozenset[str] = frozenset(),
    ) -> _CheckedReference:
        file_state = stamp(source.place, source.declared.embedding)
        if file_state is None:  # an AnnData, which its owner may change
            return _load_reference(source, requirements, reader, query_samples)
        sheet_state = None if source.sheet is None else (stamp(source.sheet, None), query_samples)
        key = (
            file_state,
            sheet_state,
            source.declared,
            source.case,
            source.borrows_names,
            source.shares_sheet,
            requirements,
        )
        if self._reference is None or key != self._key:
            self._reference = None  # so that two references are never in memory at once
            self._key, self._reference = key, _load_reference(source, requirements, reader, query_samples)
        return self._reference


def prepare(
    data: Data,
    *,
    reference: Data | None = None,
    policy: GivenPolicy | None = None,
    expression: Data | None = None,
    layer: str | None = None,
    name: str | None = None,
    seed: int | None = None,
    root: Location | None = None,
    cache: ReferenceCache | None = None,
    reader: Reader | None = None,
    **flags: Unpack[Flags],
) -> Prepared:
    """Read and validate a submission. Bad input gives findings; only a wrong call or a failed service raises.

    `root` is the repository that a manifest may not leave, and where the paths of a `Policy` object start.
    A batch passes one `cache` to all its calls, so that their reference is read once. The calls for several embeddings
    of one submission share a `reader`.
    """
    label = checked_name(name)
    findings, repository = Findings(), None if root is None else Path(root)
    sources = resolve(
        data,
        flags,
        findings,
        reference=reference,
        policy=policy,
        expression=expression,
        layer=layer,
        seed=seed,
        root=repository,
    )
    unpinned_files = provenance.unpinned_files(sources)
    checked = _CheckedMapping()
    if sources.policy.readable:
        requirements = Requirements.for_verdict(sources.policy.policy.scoring)
        with Reader() if reader is None else nullcontext(reader) as reader:
            checked = _load_mapping(sources, requirements, cache or ReferenceCache(), reader, findings)
    if sources.policy.path is not None and sources.reference is None and checked.reference is not None:
        findings.append(_unpinned(from_manifest=sources.manifest is not None))
    if reference is None and sources.reference is not None and checked.reference is not None:
        _check_sheet_is_pinned(checked.reference, findings)

    command = provenance.command(sources, data, reference, seed, repository)
    if command and label:
        command += f" --name={shlex.quote(label)}"
    record = provenance.record(sources, checked.query, checked.reference, checked.before, command)
    findings.extend(policy_notes.passed_over(data, policy))
    findings.extend(
        policy_notes.unpinned_waivers(sources.policy.policy, submission_name(data), record.query.content_sha256)
    )
    valid = not findings.errors
    return Prepared(
        name=submission_name(data),
        title=sources.submission.title if sources.submission else None,
        policy=sources.policy.policy,
        policy_folder=sources.policy.folder,
        findings=_in_order(_with_line(finding, sources) for finding in findings),
        provenance=record,
        mapping=checked.mapping if valid else None,
        expression=checked.expression if valid else None,
        design=design.read_back(checked.query, checked.reference),
        other_readings=checked.other_readings if valid else (),
        label=label,
        unpinned_files=unpinned_files,
    )


def checked_name(name: object) -> str | None:
    """A wrong call raises `TypeError` or `ValueError`."""
    if name is None:
        return None
    if not isinstance(name, str):
        raise TypeError(f"`name` must be text, not {type(name).__name__}.")
    if not name.strip():
        raise ValueError("`name` must not be empty.")
    return encodable(name)


def prepare_scores(
    data: Data,
    parameters: Mapping[str, object],
    *,
    reference: Data | None = None,
    policy: GivenPolicy | None = None,
    **flags: Unpack[Flags],
) -> Prepared:
    """Only what scores need: no controls, and no search for copies. Raises `InvalidInput`, a `ValueError`.

    `parameters` take the place of those under `scoring` in the policy.
    """
    findings = Findings()
    sources = resolve(data, flags, findings, reference=reference, policy=policy)
    if not sources.policy.readable:
        findings.raise_errors()
    scoring = Scoring.model_validate({**dict(sources.policy.policy.scoring), **parameters})
    requirements = Requirements(False, scoring.exclude_same_dataset, scoring.min_reference_samples)
    with Reader() as reader:
        checked = _load_mapping(sources, requirements, ReferenceCache(), reader, findings)
    findings.raise_errors()
    return Prepared(
        name=submission_name(data),
        title=sources.submission.title if sources.submission else None,
        policy=sources.policy.policy.model_copy(update={"scoring": scoring}),
        policy_folder=sources.policy.folder,
        findings=_in_order(_with_line(finding, sources) for finding in findings),
        provenance=provenance.record(sources, checked.query, checked.reference, None, None),
        mapping=checked.mapping,
    )


def load_reference(
    data: Data | None = None, *, policy: GivenPolicy | None = None, reader: Reader | None = None, **flags: Unpack[Flags]
) -> PreparedReference:
    """The reference alone: `data`, or else the policy's. Of a joint file, the cells that are not the query's."""
    findings, raw = Findings(), None
    source, in_force = resolve_reference(data, flags, policy, findings)
    if source is not None and not findings:
        with Reader() if reader is None else nullcontext(reader) as reader:
            raw, problems = _load_reference(source, Requirements.for_verdict(in_force.scoring), reader, frozenset())
        findings.extend(problems)
    elif not findings:
        findings.append(codes.REFERENCE_MISSING("No reference is given.", "Give its file, or a policy that pins it."))
    cells = raw.cells if raw and not findings.errors else None
    return PreparedReference(cells, _in_order(findings), provenance.describe(source, raw), in_force)


def _load_mapping(
    sources: Sources, requirements: Requirements, cache: ReferenceCache, reader: Reader, findings: Findings
) -> _CheckedMapping:
    if sources.query is None:
        return _CheckedMapping()
    with findings.gathering("data"):
        opened = reader.open("query", sources.query, findings, sources.embedding_before)
        return _load_from(opened, sources, requirements, cache, reader, findings)
    if sources.reference is None:
        return _CheckedMapping()
    # The query is unreadable, and the reference may be too.
    reference = cache.load(sources.reference, requirements, reader)
    findings.extend(reference.findings)
    return _CheckedMapping(reference=reference.raw)


def _load_from(
    opened: OpenData,
    sources: Sources,
    requirements: Requirements,
    cache: ReferenceCache,
    reader: Reader,
    findings: Findings,
) -> _CheckedMapping:
    rows = _split(opened, findings)
    reference, problems = _reference_for(opened, rows, sources, requirements, cache, reader)
    findings.extend(problems)

    # Flags that name columns on both sides may name one that only the reference has.
    optional = set[str]()
    if reference is not None and sources.reference is not None and sources.reference.borrows_names:
        optional = {"donor", "cell_type", "role"} & reference.fields
    validation.check_columns(opened, findings, required=requirements.fields("query"), optional=optional)
    if rows.query is None or ("role" in opened.absent and "role" not in optional):
        return _CheckedMapping(reference=reference)
    if sources.reference is None and rows.reference is None:
        fix = f"Give one with --reference or --policy. For a joint file, set {FLAGS['role'].setting}."
        findings.append(codes.REFERENCE_MISSING("There is no reference to judge the query against.", fix))

    opened = reading.match_dimensions(opened, reference, findings)
    query = reading.read_query(opened, rows.query, reference, findings, for_verdict=requirements.verdict)
    validation.check_query(query, requirements, findings)
    _check_sheet(query, reference, sources, findings)
    if requirements.verdict and design.has_only_controls(query):
        design.check_other_columns(query, reading.read_other_conditions(opened, query.rows), findings)
    expression, earlier = reading.locate_expression(opened, query.rows, sources), None
    if requirements.verdict:
        with findings.gathering("embedding_before" if sources.embedding_before else None):
            found = reader.before(opened, query.rows, sources.embedding_before, expression, findings)
            if found is not None and query.cells is not None:
                before.require_no_copy(found, query.cells.embedding)
            earlier = found
    if reference is None:
        return _CheckedMapping(query, before=earlier)
    if requirements.verdict:
        validation.check_together(query, reference, requirements, findings)
    if requirements.verdict and sources.reference is not None and rows.reference is not None:
        _check_replaced_reference(opened, rows.reference, reference, findings)
    if findings.errors or query.cells is None or reference.cells is None:
        return _CheckedMapping(query, reference, earlier)

    mapping = MappedQuery(reference.cells, query.cells, expression.names, earlier.values if earlier else None)
    if sources.reference is None:
        mapping = _with_umap(mapping, opened, reference.rows, query.rows)
    if not requirements.verdict:
        return _CheckedMapping(query, reference, earlier, expression, mapping)
    other_readings = ambiguity.other_readings(query, reference, mapping, requirements, findings)
    return _CheckedMapping(query, reference, earlier, expression, mapping, other_readings)


def _check_sheet(query: RawCells, reference: RawCells | None, sources: Sources, findings: Findings) -> None:
    if sources.reference is not None and not sources.reference.shares_sheet:
        validation.check_sheet([query], findings)
    elif reference is not None:  # without it, its rows would seem to match nothing
        validation.check_sheet([query, reference], findings)


def _check_sheet_is_pinned(reference: RawCells, findings: Findings) -> None:
    if reference.sheet_sha256 is not None and reference.declared.sample_sheet_sha256 is None:
        message = "The policy does not pin the reference's sample sheet, so an edit to it could change the baseline."
        fix = f"Add `sample_sheet_sha256: {reference.sheet_sha256}` under `reference` in the policy."
        findings.append(codes.SHEET_UNPINNED(message, fix))


def _split(opened: OpenData, findings: Findings) -> RowsByRole:
    """The rows of the query's file. Neither side has any if the role column cannot tell them apart."""
    if opened.source.declared.columns.role is None or "role" in opened.absent:
        return RowsByRole(slice(0, opened.data.cells), None)
    if "role" in opened.labels:
        with findings.gathering():
            return reading.split_roles(opened, findings, need_query=True)
    return RowsByRole(None, None)


def _reference_for(
    query: OpenData,
    rows: RowsByRole,
    sources: Sources,
    requirements: Requirements,
    cache: ReferenceCache,
    reader: Reader,
) -> _CheckedReference:
    query_samples = reading.sample_ids(query, rows.query)
    if (separate := sources.reference) is not None:
        # The policy's own sheet describes no query, and no submission may change how it is read.
        return cache.load(separate, requirements, reader, query_samples if separate.shares_sheet else frozenset())
    if rows.reference is None:
        return _CheckedReference(None, ())
    if "reference_embedding" in sources.flags:
        source = replace(with_reference_embedding(query.source, sources.flags), shares_sheet=True)
        return _load_reference(source, requirements, reader, query_samples)
    return _reference_from(query, rows.reference, requirements, query_samples)


def _load_reference(
    source: LocatedSource, requirements: Requirements, reader: Reader, query_samples: frozenset[str]
) -> _CheckedReference:
    """A reference in a file of its own."""
    about_file, checked = Findings(), _CheckedReference(None, ())
    with about_file.gathering():
        opened = reader.open("reference", source, about_file)
        required = requirements.fields("reference")
        optional = {"dataset", "condition", "donor", "cell_type", "role"} - set(required)
        validation.check_columns(
            opened, about_file, required=required, optional=optional if source.borrows_names else ()
        )
        rows: Rows | None = slice(0, opened.data.cells)
        if "role" in opened.labels:
            rows = reading.split_roles(opened, about_file, need_query=False).reference
        if rows is None:
            raise InvalidInput(codes.REFERENCE_MISSING("All its cells have the query label.", "Give the reference."))
        checked = _reference_from(opened, rows, requirements, query_samples)
        if checked.raw is not None and not source.shares_sheet:
            validation.check_sheet([checked.raw], about_file)
    named = [finding.model_copy(update={"message": f"Reference: {finding.message}"}) for finding in about_file]
    update = {"check": CheckName.REFERENCE, "key": None}  # no key of the submitter's manifest is at fault
    return _CheckedReference(checked.raw, tuple(each.model_copy(update=update) for each in (*named, *checked.findings)))


def _reference_from(
    opened: OpenData, rows: Rows, requirements: Requirements, query_samples: frozenset[str]
) -> _CheckedReference:
    findings, raw = Findings(), None
    with findings.gathering():
        raw = reading.read_reference(opened, rows, query_samples, findings, for_verdict=requirements.verdict)
        validation.check_reference(raw, requirements, findings)
    return _CheckedReference(raw, tuple(each.model_copy(update={"check": CheckName.REFERENCE}) for each in findings))


def _check_replaced_reference(opened: OpenData, rows: Rows, reference: RawCells, findings: Findings) -> None:
    some = reading.read_some_rows(opened, rows, reference)
    if some is not None and reference.cells is not None and opened.embedding is not None:
        validation.check_same_space(opened.embedding, some, count_of(rows), reference.cells, findings)


def _with_umap(mapping: MappedQuery, joint: OpenData, reference_rows: Rows, query_rows: Rows) -> MappedQuery:
    reference, query = reading.read_umap(joint.data, reference_rows), reading.read_umap(joint.data, query_rows)
    if reference is None or query is None:
        return mapping
    return replace(
        mapping, reference=replace(mapping.reference, umap=reference), query=replace(mapping.query, umap=query)
    )


def _unpinned(*, from_manifest: bool) -> Finding:
    """Whoever names a file with flags may choose its baseline. A submitter may not."""
    fix = "Add `reference` to the policy, with its checksum."
    if from_manifest:
        return codes.REFERENCE_MISSING("The policy pins no reference, and a submission may not bring its own.", fix)
    return codes.REFERENCE_UNPINNED(
        "The policy pins no reference, so the baseline comes from the query's own file.", fix
    )


def _with_line(finding: Finding, sources: Sources) -> Finding:
    """With the manifest's line of the key at fault, or of the section that lacks it."""
    key = finding.key
    if key is None or finding.line is not None:
        return finding
    if sources.manifest is None or key.removeprefix("columns.") in sources.flags:  # a flag is at fault
        return finding.model_copy(update={"key": None})
    lines = sources.manifest.lines
    return finding.model_copy(update={"line": lines.get(key) or lines.get(key.partition(".")[0])})


def _in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    severities, checks = list(Severity), list(CheckName)
    distinct = {(found.code, found.message): found for found in findings}.values()
    return tuple(sorted(distinct, key=lambda found: (severities.index(found.severity), checks.index(found.check))))
