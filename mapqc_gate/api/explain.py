"""A verdict, with the genes behind its distant cells and the second opinions."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from typing import Unpack

from mapqc_gate.api.check import judge, require_threads
from mapqc_gate.data.expression import Expression
from mapqc_gate.engine.arrays import Ints, in_background
from mapqc_gate.explanation import opinions
from mapqc_gate.explanation.genes import artifact_findings, compare_genes, symbol_findings
from mapqc_gate.flags import Flags
from mapqc_gate.inputs.prepare import Data, Prepared, prepare
from mapqc_gate.inputs.sources import GivenPolicy
from mapqc_gate.models.checks import GroupStatus, Verdict
from mapqc_gate.models.explanation import Comparison, Explanation, Replicates
from mapqc_gate.models.findings import Finding
from mapqc_gate.results.result import Result, protect_inputs
from mapqc_gate.verdict.survey import Progress

_COMPARED = (GroupStatus.CASE_SPECIFIC, GroupStatus.SET_ASIDE)


def explain(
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
    """`check`, with `explanation` filled in and a column in `cells` for each second opinion.

    `expression` is an AnnData or a file whose cells are matched by name; by default, the query's own data. `layer` is
    `X`, `raw` or a layer's name; by default, the first of `raw`, `counts` and `X` that can be used.
    """
    require_threads(threads)
    prepared = prepare(
        data, reference=reference, policy=policy, expression=expression, layer=layer, name=name, seed=seed, **flags
    )
    result = judge_and_explain(prepared, threads=threads, progress=progress)
    return protect_inputs(result, [data, reference, expression, flags.get("sample_sheet")], policy)


def judge_and_explain(prepared: Prepared, *, threads: int | None = None, progress: Progress | None = None) -> Result:
    if command := prepared.provenance.command:
        command = command.replace("mapqc-gate check", "mapqc-gate explain", 1)
        prepared = replace(prepared, provenance=prepared.provenance.model_copy(update={"command": command}))
    mapping = prepared.mapping
    if mapping is None or prepared.expression is None:
        return judge(prepared)
    expression = prepared.expression.read_if_usable()  # if it is not, the finding that says why
    measure = cache(partial(opinions.measure, mapping, opinions.OPINIONS, expression, threads))
    limited = opinions.checks(measure(), mapping.query, prepared.policy) if prepared.policy.second_opinions else []
    result = judge(prepared, threads=threads, progress=progress, extra_checks=limited)
    if result.verdict is Verdict.INVALID:  # two readings of the labels gave different verdicts
        return result

    donor, replicates = opinions.donors(mapping.query)
    with in_background(partial(_genes, expression, result, donor, replicates), threads) as genes:
        measured = measure()
        comparisons, note, findings = genes()
    explanation = Explanation(
        genes_note=note,
        comparisons=comparisons,
        replicates=replicates,
        opinions=tuple(opinions.summary(opinion, result.cells) for opinion in measured),
    )
    columns = {one.name.replace("-", "_"): one.values for one in measured if one.values is not None}
    record = result.record.model_copy(update={"explanation": explanation, "findings": (*result.findings, *findings)})
    tables = replace(result.tables, cells=result.cells.assign(**columns))
    return Result.of(record, tables, prepared.policy, prepared.policy_folder)


def _genes(
    expression: Expression | Finding, result: Result, donor: Ints, replicates: Replicates
) -> tuple[tuple[Comparison, ...], str, list[Finding]]:
    """The comparisons, a note on what was compared, and the findings."""
    if isinstance(expression, Finding):
        return (), f"No genes were compared. {expression.message}", [expression]
    groups = [group for status in _COMPARED for group in result.groups if group.status is status]
    if not groups:
        return (), "No genes were compared, since no cell type is case-specific or set aside.", []
    comparisons = compare_genes(expression, result.cells, donor, groups, replicates)
    scale = "already log-normalised" if expression.counts is None else "scaled to 10,000 counts a cell and logged"
    note = f"{len(expression.genes):,} genes from {expression.source}, {scale}."
    return comparisons, note, symbol_findings(expression) + artifact_findings(comparisons)
