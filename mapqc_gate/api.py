"""A verdict on one mapping."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

from mapqc_gate.engine.arrays import one_blas_thread
from mapqc_gate.flags import Flags, Location
from mapqc_gate.inputs.prepare import Data, Prepared, prepare
from mapqc_gate.models.checks import Check
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.result import DesignRow, Provenance
from mapqc_gate.result import Result, protect_inputs
from mapqc_gate.verdict import judge as verdict
from mapqc_gate.verdict.survey import Progress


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
    if extra_checks is None and prepared.policy.second_opinions:
        from mapqc_gate.explanation.opinions import limited_checks

        extra_checks = limited_checks(prepared, threads)
    record, tables = verdict.judge(prepared, extra_checks or (), threads, progress)
    for reading in prepared.other_readings:
        assert prepared.mapping is not None
        reread = replace(prepared, mapping=reading.apply(prepared.mapping))
        other, _ = verdict.judge(reread, extra_checks or (), threads, progress)
        if refusal := reading.refusal(record.verdict, other.verdict):
            record, tables = verdict.judge(prepared.refused(refusal), (), threads, progress)
            break
    return Result.of(record, tables, prepared.policy, prepared.policy_folder)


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
        return cls(prepared.name, prepared.mapping is not None, prepared.findings, prepared.provenance, prepared.design)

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
    """Find every problem that shows without scoring. It takes the same input and keywords as `check`."""
    return Validation.of(prepare(data, reference=reference, policy=policy, expression=expression, layer=layer, **flags))
