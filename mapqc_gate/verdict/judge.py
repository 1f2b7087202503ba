"""The rule from end to end: survey the neighborhoods, run each check, and decide."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from mapqc_gate.data.tables import Tables
from mapqc_gate.engine.arrays import in_background
from mapqc_gate.inputs.prepare import Prepared
from mapqc_gate.models.checks import Check, CheckName, Status, Verdict
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.result import CaseTest, Contrast, ControlTest, Kept, Provenance, Record
from mapqc_gate.scoring import tabulating
from mapqc_gate.verdict import breakdown, case, constants, control, decide, placement, selection
from mapqc_gate.verdict.cell_types import CellTypes, cell_types
from mapqc_gate.verdict.covariates import Baseline, CovariateEvidence, covariate_check, covariate_findings
from mapqc_gate.verdict.structure import KeptStructure, structure
from mapqc_gate.verdict.survey import Progress, Survey


def judge(
    prepared: Prepared, second_opinions: Sequence[Check], threads: int | None, progress: Progress | None
) -> tuple[Record, Tables]:
    """`second_opinions` are the checks of those that the policy limits."""
    mapping, policy, limits = prepared.mapping, prepared.policy, prepared.policy.limits
    if mapping is None:
        return _invalid(prepared), Tables()
    query, one_study = mapping.query, mapping.reference.samples["dataset"].nunique() == 1
    scoring = policy.scoring.model_copy(update={"exclude_same_dataset": False}) if one_study else policy.scoring
    covariates = [CovariateEvidence.of(name, mapping, scoring.min_cells) for name in query.covariates]
    confounded = {label for each in covariates for label in each.confounded}
    baseline = Baseline.of(covariates, mapping, scoring)
    mapping = baseline.apply(mapping)

    survey, types = Survey(mapping, scoring, threads), cell_types(mapping, threads)
    # Many small steps hold the interpreter lock, which the survey's large ones leave free.
    with in_background(lambda: _biology(survey, types, policy, confounded), threads) as biology:
        controls = settle_controls(survey, limits.control_share, progress)
        cell_table = breakdown.cell_table(survey, controls.states, types)
        cases, contrasts, kept, structure_check, spread, misplaced = biology()

    labels = [breakdown.case_label(each, contrasts[each.label], cell_table) for each in cases]
    all_contrasts = [contrast for own in contrasts.values() for contrast in own]
    groups = breakdown.groups(survey, controls, types, all_contrasts, kept, misplaced or {}, limits)

    advice = control.batch_advice(controls, groups, spread, limits)
    control_test = control.control_test(controls, limits, advice, one_study=one_study)
    case_test = case.case_check(cases, contrasts, limits)
    checks = [
        *decide.input_checks(prepared.findings),
        control.coverage(controls, limits),
        control.baseline(survey),
        control_test,
        control.control_samples(controls, covariates, limits, advice),
        placement.cases_mapped(query, survey.landmarks),
        *([covariate_check(covariates, query)] if covariates else []),
        case_test,
        structure_check,
        placement.spread_check(spread, control_test),
        placement.placement(query, misplaced, control_test),
        *second_opinions,
    ]
    decision = _decide(prepared, checks)
    usable = selection.usable(query, types, groups, controls.set_aside(limits)) & (decision.verdict is Verdict.PASS)
    cell_table["usable"] = usable
    cell_table["case_specific"] = selection.case_specific(query, types, groups, usable, threads)
    findings = [
        *prepared.findings,
        *control.control_findings(controls, limits, one_study=one_study),
        *breakdown.set_aside_findings(groups, control_test),
        *case.case_findings(labels, all_contrasts, case_test, limits, confounded),
        *covariate_findings(covariates, baseline, query),
        *decide.remarks(decision, policy, prepared.name),
    ]
    record = Record(
        name=prepared.name,
        title=prepared.title,
        design=prepared.design,
        verdict=decision.verdict,
        summary=decision.summary,
        checks=decision.checks,
        findings=tuple(findings),
        control=breakdown.control(controls, types, cell_table, control_test, limits),
        case=CaseTest(limit=case.separation_limit(limits), labels=tuple(labels)),
        kept=kept and Kept(difference=case.kept_share(cases), structure=kept.share, limit=limits.kept_share),
        groups=breakdown.with_cell_counts(groups, types, cell_table),
        samples=breakdown.samples(survey, controls, types, cell_table, limits),
        datasets=breakdown.datasets(controls),
        covariates=tuple(breakdown.covariate(each, controls, baseline) for each in covariates),
        provenance=_resolved(prepared.provenance, policy, survey, types),
    )
    own_tables = tabulating.tables(mapping, survey.neighborhoods, survey.scorer.codes, cell_table)
    return record, tabulating.with_map(own_tables, mapping)


class _Biology(NamedTuple):
    """What the embeddings show without any neighborhoods."""

    cases: list[case.CaseEvidence]
    contrasts: dict[str, list[Contrast]]
    kept: KeptStructure | None
    structure: Check
    spread: placement.RelativeSpread | None
    misplaced: dict[str, placement.Misplaced] | None


def _biology(survey: Survey, types: CellTypes, policy: Policy, confounded: Collection[str]) -> _Biology:
    mapping, landmarks, query = survey.mapping, survey.landmarks, survey.mapping.query
    cases = case.case_evidence(mapping, landmarks, survey.scoring.min_cells, policy.limits, confounded)
    kept = None if mapping.before is None else KeptStructure.of(query, mapping.before, query.embedding)
    return _Biology(
        cases=cases,
        contrasts={each.label: case.contrasts(each, types) for each in cases},
        kept=kept,
        structure=structure(mapping, kept, policy),
        spread=placement.RelativeSpread.of(query, landmarks),
        misplaced=placement.misplaced_types(mapping, landmarks),
    )


def settle_controls(survey: Survey, limit: float, progress: Progress | None = None) -> control.ControlEvidence:
    """Draw neighborhoods until more could not change the control test, or the budget is spent."""
    scoring = survey.scoring
    budget = min(scoring.n_neighborhoods or scoring.max_neighborhoods, len(survey.mapping.query))
    planned = min(scoring.n_neighborhoods or constants.FIRST_ROUND, budget)
    while True:
        survey.extend(planned, progress)
        evidence = control.ControlEvidence.of(survey)
        if planned == budget or not evidence.needs_more_neighborhoods(limit):
            return evidence
        planned = min(2 * planned, budget)


def _invalid(prepared: Prepared) -> Record:
    policy = prepared.policy
    unscored = [
        Check(name=name, status=Status.SKIPPED, message="Not run, since the input is invalid.")
        for name in CheckName.in_result(policy.second_opinions)
        if not name.on_input
    ]
    decision = _decide(prepared, [*decide.input_checks(prepared.findings), *unscored])
    return Record(
        name=prepared.name,
        title=prepared.title,
        design=prepared.design,
        verdict=decision.verdict,
        summary=decision.summary,
        checks=decision.checks,
        findings=prepared.findings,
        control=ControlTest(limit=policy.limits.control_share),
        case=CaseTest(limit=case.separation_limit(policy.limits)),
        provenance=prepared.provenance,
    )


def _decide(prepared: Prepared, checks: Sequence[Check]) -> decide.Decision:
    query = prepared.provenance.query
    has_earlier = prepared.mapping is not None and prepared.mapping.before is not None
    checksums = (query.sha256, query.content_sha256)
    return decide.decide(checks, prepared.policy, prepared.name, checksums, has_earlier=has_earlier)


def _resolved(provenance: Provenance, policy: Policy, survey: Survey, types: CellTypes) -> Provenance:
    used = {
        "n_neighborhoods": len(survey.neighborhoods),
        "k_min": int(survey.k_min.min()),
        "k_max": survey.k_max(int(survey.k_min.max())),
    }
    parameters = survey.scoring.model_copy(update=used)
    update = {
        "parameters": parameters,
        "derived": tuple(name for name, value in parameters if value != getattr(policy.scoring, name)),
        "grouping": types.source,
        "projection": tabulating.projection(survey.mapping),
    }
    return provenance.model_copy(update=update)
