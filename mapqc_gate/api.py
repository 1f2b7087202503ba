"""A verdict on one mapping."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from mapqc_gate.engine.parallel import one_blas_thread
from mapqc_gate.flags import Flags, Location
from mapqc_gate.inputs.prepare import Data, Prepared, prepare
from mapqc_gate.mapping import MappedQuery
from mapqc_gate.models.checks import Check
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.result import CaseTest, ControlTest, Provenance, Record
from mapqc_gate.result import Result, protect_inputs
from mapqc_gate.tables import Tables
from mapqc_gate.verdict import breakdown, grouping, tables
from mapqc_gate.verdict import decide as verdict
from mapqc_gate.verdict.measuring import Measuring
from mapqc_gate.verdict.rounds import Progress, settle
from mapqc_gate.verdict.structure import structure


@one_blas_thread()
def check(
    data: Data,
    *,
    reference: Data | None = None,
    policy: Policy | Location | None = None,
    expression: Data | None = None,
    layer: str | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **flags: Unpack[Flags],
) -> Result:
    """Judge an AnnData, a data file or a manifest. Bad data gives an `invalid` result; only a wrong call raises.

    `expression` (an AnnData or a file, matched by cell name) or `layer` (`X`, `raw` or a layer's name) has the query's
    embedding from before the mapping derived by PCA, unless `embedding_before` names one.
    """
    if threads is not None and threads < 1:
        raise ValueError(f"threads must be 1 or more, not {threads}")
    prepared = prepare(data, reference=reference, policy=policy, expression=expression, layer=layer, seed=seed, **flags)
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
    policy, mapping = prepared.policy, prepared.mapping
    checks = list(verdict.input_checks(prepared.findings))
    if mapping is None:
        control, case = ControlTest(limit=policy.limits.control_share), CaseTest(limit=policy.limits.case_excess)
        checks += verdict.unscored_checks(policy)
        return _result(prepared, checks, (), Tables(), control=control, case=case, provenance=prepared.provenance)

    if extra_checks is None and policy.second_opinions:
        from mapqc_gate.explanation.opinions import limited_checks

        extra_checks = limited_checks(prepared, threads)
    checks += [_structure(mapping, policy, threads), *(extra_checks or ())]
    measuring = Measuring(mapping, policy.scoring, threads)
    found, assessment = settle(measuring, policy, lambda more: _decide(prepared, [*checks, *more]), progress)
    return _result(
        prepared,
        [*checks, *(outcome.check for outcome in assessment.outcomes)],
        assessment.findings,
        tables.tables(measuring),
        control=assessment.control,
        case=assessment.case,
        groups=assessment.groups,
        samples=breakdown.samples(found),
        datasets=breakdown.datasets(found),
        provenance=_resolved(prepared.provenance, measuring),
    )


def _structure(mapping: MappedQuery, policy: Policy, threads: int | None) -> Check:
    query = grouping.agreement(mapping.query, threads)
    reference = grouping.agreement(mapping.reference, threads) if query is None else None
    return structure(query, reference, policy.limits)


def _decide(prepared: Prepared, checks: Sequence[Check]) -> verdict.Decision:
    query = prepared.provenance.query
    return verdict.decide(checks, prepared.policy, prepared.name, (query.sha256, query.content_sha256))


def _resolved(provenance: Provenance, measuring: Measuring) -> Provenance:
    scoring, survey = measuring.scoring, measuring.survey
    used = {
        "n_neighborhoods": len(survey.neighborhoods),
        "k_min": min(sizing.k_min for sizing in survey.sizings),
        "k_max": max(sizing.k_max for sizing in survey.sizings),
    }
    update = {
        "parameters": scoring.model_copy(update=used),
        "derived": tuple(name for name in used if getattr(scoring, name) is None),
        "grouping": measuring.grouping.kind,
        "projection": tables.projection(measuring.mapping),
    }
    return provenance.model_copy(update=update)


def _result(
    prepared: Prepared, checks: Sequence[Check], findings: Sequence[Finding], data: Tables, **evidence: Any
) -> Result:
    decision = _decide(prepared, checks)
    record = Record(
        name=prepared.name,
        title=prepared.title,
        findings=(*prepared.findings, *findings, *verdict.remarks(decision, prepared.policy, prepared.name)),
        **decision._asdict(),
        **evidence,
    )
    return Result.of(record, data, prepared.policy, prepared.policy_folder)


@dataclass(frozen=True)
class Validation:
    """True if the input can be judged, which is not yet a pass."""

    name: str
    valid: bool
    findings: tuple[Finding, ...]
    provenance: Provenance

    @classmethod
    def of(cls, prepared: Prepared) -> Validation:
        return cls(prepared.name, prepared.mapping is not None, prepared.findings, prepared.provenance)

    def __bool__(self) -> bool:
        return self.valid


def validate(
    data: Data,
    *,
    reference: Data | None = None,
    policy: Policy | Location | None = None,
    expression: Data | None = None,
    layer: str | None = None,
    **flags: Unpack[Flags],
) -> Validation:
    """Find every problem that would make `check` return `invalid`. It takes the same input and keywords."""
    return Validation.of(prepare(data, reference=reference, policy=policy, expression=expression, layer=layer, **flags))
