"""A verdict on one mapping."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from mapqc_gate.consortium.checks import not_run, requirement_checks, rule_checks
from mapqc_gate.consortium.rules_file import RulesFile, read_rules
from mapqc_gate.data.tables import Tables
from mapqc_gate.engine.arrays import one_blas_thread
from mapqc_gate.flags import Flags
from mapqc_gate.inputs.prepare import Data, Prepared, prepare
from mapqc_gate.inputs.provenance import start_checksums
from mapqc_gate.inputs.sources import GivenPolicy
from mapqc_gate.models import codes
from mapqc_gate.models.checks import Check
from mapqc_gate.models.findings import Finding, InvalidInput, encodable
from mapqc_gate.models.result import DesignRow, Provenance, Record
from mapqc_gate.results.result import Result, protect_inputs
from mapqc_gate.verdict import decide, selection
from mapqc_gate.verdict import judge as verdict
from mapqc_gate.verdict.survey import Progress


@one_blas_thread()
def check(
    data: Data,
    *,
    reference: Data | None = None,
    policy: GivenPolicy | None = None,
    expression: Data | None = None,
    layer: str | None = None,
    name: str | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **flags: Unpack[Flags],
) -> Result:
    """Judge an AnnData, a data file or a manifest. Bad data gives an `invalid` result; only a wrong call raises.

    `expression` (an AnnData or a file, matched by cell name) or `layer` (`X`, `raw` or a layer's name) has the query's
    embedding from before the mapping derived by PCA, unless `embedding_before` names one. `policy` is a path, or
    a dict of what its file would hold. A rule of the policy's that breaks raises `RuleError`. `name` is what the
    result calls the mapping; waivers still go by the file's name.
    """
    require_threads(threads)
    prepared = prepare(
        data, reference=reference, policy=policy, expression=expression, layer=layer, name=name, seed=seed, **flags
    )
    result = judge(prepared, threads=threads, progress=progress)
    return protect_inputs(result, [data, reference, expression, flags.get("sample_sheet")], policy)


@one_blas_thread()
def judge(
    prepared: Prepared,
    *,
    threads: int | None = None,
    progress: Progress | None = None,
    extra_checks: Sequence[Check] | None = None,
) -> Result:
    """`extra_checks` are those of the second opinions that the policy limits, if the caller has them already."""
    with_checksums = start_checksums(prepared.unpinned_files)
    prepared, rules = _with_rules(prepared)
    if extra_checks is None and prepared.policy.second_opinions:
        from mapqc_gate.explanation.opinions import limited_checks

        extra_checks = limited_checks(prepared, threads)

    def judged(prepared: Prepared) -> tuple[Record, Tables]:
        record, tables = verdict.judge(prepared, extra_checks or (), threads, progress)
        if prepared.mapping is None:
            own = not_run(prepared.policy, rules)
        else:
            own = _requirement_checks(prepared)
            own += rule_checks(rules, Result.of(record, tables)) if rules else []
        final = decide.with_checks(record, own, prepared.policy)
        return (final, tables) if final.verdict is record.verdict else selection.none_usable(final, tables)

    record, tables = judged(prepared)
    for reading in prepared.other_readings:
        assert prepared.mapping is not None
        reread = replace(prepared, mapping=reading.apply(prepared.mapping))
        other, _ = judged(reread)
        if refusal := reading.refusal(record.verdict, other.verdict):
            record, tables = judged(prepared.refused(refusal))
            break
    # Only now, since waivers go by the file's name and by a checksum that was pinned.
    record = with_checksums(record).model_copy(update={"name": prepared.label or prepared.name})
    return Result.of(record, tables, prepared.policy, prepared.policy_folder)


def require_threads(threads: int | None) -> None:
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be 1 or more, not {threads}")


def _with_rules(prepared: Prepared) -> tuple[Prepared, RulesFile | None]:
    """Rules that cannot be used make the input invalid, as any other fault in the policy does."""
    try:
        rules = read_rules(prepared.policy, prepared.policy_folder or Path())
    except InvalidInput as error:
        for finding in reversed(error.findings):
            prepared = prepared.refused(finding)
        return prepared, None
    if rules is None:
        return prepared, None
    provenance = prepared.provenance.model_copy(update={"rules": encodable(rules.name), "rules_sha256": rules.sha256})
    return replace(prepared, provenance=provenance), rules


def _requirement_checks(prepared: Prepared) -> list[Check]:
    if prepared.mapping is None:
        return []
    return list(requirement_checks(prepared.mapping, prepared.provenance.query.columns, prepared.policy))


@dataclass(frozen=True)
class Validation:
    """True if the input can be judged, which is not yet a pass."""

    name: str
    valid: bool
    findings: tuple[Finding, ...]
    provenance: Provenance
    design: tuple[DesignRow, ...]

    @classmethod
    def of(cls, prepared: Prepared) -> Validation:
        prepared, _ = _with_rules(prepared)
        query = prepared.provenance.query
        waived = decide.waiver_reasons(prepared.policy, prepared.name, (query.sha256, query.content_sha256))
        unmet = [
            codes.REQUIREMENT_UNMET(f"{check.message} So the verdict cannot be pass ({check.name}).", check.fix or "")
            for check in _requirement_checks(prepared)
            if check.blocks and check.name not in waived
        ]
        findings = (*unmet, *prepared.findings)
        name, valid = prepared.label or prepared.name, prepared.mapping is not None
        return cls(name, valid, findings, prepared.provenance, prepared.design)

    def __bool__(self) -> bool:
        return self.valid


def validate(
    data: Data,
    *,
    reference: Data | None = None,
    policy: GivenPolicy | None = None,
    expression: Data | None = None,
    layer: str | None = None,
    name: str | None = None,
    **flags: Unpack[Flags],
) -> Validation:
    """Find every problem that shows without scoring. It takes the same input and keywords as `check`."""
    prepared = prepare(data, reference=reference, policy=policy, expression=expression, layer=layer, name=name, **flags)
    return Validation.of(prepared)
