"""The figures of a result: overall, and by cell, case label, cell type, sample, dataset and covariate."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from mapqc_gate.data.tables import CUTOFF
from mapqc_gate.engine.arrays import Ints
from mapqc_gate.models import codes
from mapqc_gate.models.checks import Check, GroupStatus, Status
from mapqc_gate.models.findings import Finding, listed
from mapqc_gate.models.policy import Limits
from mapqc_gate.models.result import (
    CaseLabel,
    Contrast,
    ControlDonor,
    ControlTest,
    Covariate,
    CovariateValue,
    Dataset,
    Group,
    Sample,
)
from mapqc_gate.scoring import tabulating
from mapqc_gate.verdict import constants
from mapqc_gate.verdict.case import CaseEvidence
from mapqc_gate.verdict.cell_types import CellTypes
from mapqc_gate.verdict.control import ControlEvidence, distant_shares
from mapqc_gate.verdict.covariates import Baseline, CovariateEvidence
from mapqc_gate.verdict.structure import KeptStructure
from mapqc_gate.verdict.survey import States, Survey


def cell_table(survey: Survey, states: States, types: CellTypes) -> pd.DataFrame:
    table = tabulating.cell_table(survey.mapping, survey.neighborhoods, survey.scorer.codes)
    crowded = (table["reason"] == "stranded").to_numpy() & ~states.stranded
    table["reason"] = table["reason"].cat.add_categories("crowded").mask(crowded, "crowded")
    state = np.select([states.stranded, states.distant, states.judged], [2, 0, 1], default=3)
    table.insert(3, "distant_share", states.share)
    names = pd.Index(["distant", "close", "stranded", "unjudged"])
    table.insert(4, "state", pd.Series(pd.Categorical.from_codes(state, names), table.index))
    table["cell_type"] = types.labels
    if types.uncertainty is not None:
        table["label_uncertainty"] = types.uncertainty
    return table


def control(
    evidence: ControlEvidence, types: CellTypes, cells: pd.DataFrame, test: Check, limits: Limits
) -> ControlTest:
    query, donors, limit = evidence.query, evidence.donors, limits.control_share
    if donors is None:
        return ControlTest(limit=limit)
    samples = query.samples[query.control]
    names = dict(zip(query.donor[query.control], samples["donor"].fillna(samples["name"]), strict=True))
    judged = evidence.states.judged & evidence.is_control
    figures = ControlTest(
        distant_share=donors.median,
        interval=donors.interval,
        limit=limit,
        donors=tuple(
            ControlDonor(name=name, distant_share=evidence.by_donor[donor])
            for donor, name in names.items()
            if not np.isnan(evidence.by_donor[donor])
        ),
        reference_share=evidence.usual,
        reference_donors=tuple(evidence.reference_donors.tolist()),
        stranded_share=evidence.stranded_share,
        above_cutoff=_above_cutoff(cells[cells["control"]]),
    )
    if test.status is Status.PASSED:
        return figures
    over_limit = evidence.states.distant[judged] - limit
    unmet = {
        "more_donors": evidence.more_donors(limit) if test.status is Status.INCONCLUSIVE else None,
        "driving_samples": _drivers(list(query.samples["name"]), query.sample[judged], over_limit),
        "driving_groups": _drivers(types.names, types.codes[judged], over_limit),
    }
    return figures.model_copy(update=unmet)


def _drivers(names: Sequence[str], code: Ints, over_limit: np.ndarray) -> tuple[str, ...]:
    """Those that are over the limit, from the most distant cells beyond it down."""
    excess = np.bincount(code, over_limit)
    return tuple(names[each] for each in np.argsort(-excess, kind="stable") if excess[each] > 0)


def _above_cutoff(cells: pd.DataFrame) -> float | None:
    scores = cells["mapqc_score"].dropna()
    return float((scores > CUTOFF).mean()) if len(scores) else None


def case_label(evidence: CaseEvidence, contrasts: Sequence[Contrast], cells: pd.DataFrame) -> CaseLabel:
    query, samples = evidence.mapping.query, evidence.samples
    return CaseLabel(
        label=evidence.label,
        status=evidence.status,
        samples=samples.sum(),
        donors=len(set(query.donor[samples])),
        replicated=evidence.replicated,
        kept=evidence.kept,
        above_cutoff=_above_cutoff(cells[samples[query.sample]]),
        best=contrasts[0] if contrasts else None,
    )


def groups(
    survey: Survey,
    evidence: ControlEvidence,
    types: CellTypes,
    contrasts: Sequence[Contrast],
    kept: KeptStructure | None,
    misplaced: Collection[str],
    limits: Limits,
) -> tuple[Group, ...]:
    count, sides = len(types.names), (evidence.is_control, ~evidence.is_control)
    control_cells, case_cells = (np.bincount(types.codes[side], minlength=count) for side in sides)
    # One odd donor must not cast doubt on every type.
    left_in = ~evidence.set_aside(limits)[evidence.query.sample]
    control_shares, case_shares = (
        distant_shares(evidence.states, types.codes, count, evidence.min_cells, side & left_in) for side in sides
    )
    # The cells of a type without a center were judged by other types' neighborhoods, which may not hold them.
    has_center = np.bincount(types.codes[[each.center for each in survey.neighborhoods]], minlength=count) > 0
    kept_shares = dict(enumerate(kept.share_by(types.codes[kept.rows]))) if kept else {}
    by_type: dict[str, list[Contrast]] = {name: [] for name in types.names}
    for contrast in contrasts:
        by_type[contrast.group].append(contrast)

    described = []
    for code, name in enumerate(types.names):
        share, kept_share, own = control_shares[code], kept_shares.get(code, np.nan), by_type[name]
        if share > limits.set_aside or kept_share < constants.MERGED or name in misplaced:
            status = GroupStatus.SET_ASIDE
        elif any(each.retained for each in own):
            status = GroupStatus.CASE_SPECIFIC
        elif share > limits.control_share or any(each.lost(limits.kept_share) for each in own):
            status = GroupStatus.DOUBTFUL
        elif np.isnan(share) or not has_center[code]:
            status = GroupStatus.TOO_THIN
        else:
            status = GroupStatus.USABLE
        group = Group(
            name=name,
            status=status,
            control_cells=control_cells[code],
            case_cells=case_cells[code],
            control_share=_known(share),
            case_share=_known(case_shares[code]),
            kept_structure=_known(kept_share),
            contrasts=tuple(own),
        )
        described.append(group)
    return tuple(described)


def set_aside_findings(groups: Sequence[Group], control_test: Check) -> Iterator[Finding]:
    aside = [group.name for group in groups if group.status is GroupStatus.SET_ASIDE]
    if aside and control_test.status is not Status.FAILED:
        yield codes.SET_ASIDE(
            f"Set aside, since their controls do not mix, or they lie on other cell types: {listed(aside, 8)}.",
            "Draw no conclusions about these cell types from this mapping.",
        )


def with_cell_counts(groups: Sequence[Group], types: CellTypes, cells: pd.DataFrame) -> tuple[Group, ...]:
    usable, specific = (np.bincount(types.codes, cells[column]).astype(int) for column in ("usable", "case_specific"))
    return tuple(
        group.model_copy(update={"usable_cells": int(usable[code]), "case_specific_cells": int(specific[code])})
        for code, group in enumerate(groups)
    )


def samples(
    survey: Survey, evidence: ControlEvidence, types: CellTypes, table: pd.DataFrame, limits: Limits
) -> tuple[Sample, ...]:
    query, states, count = evidence.query, evidence.states, len(types.names)
    cells = np.bincount(query.sample)
    scored, judged, stranded = (
        np.bincount(query.sample, each) for each in (table["mapqc_score"].notna(), states.judged, states.stranded)
    )
    set_aside = evidence.set_aside(limits)
    # Only the pairs of a sample and a type that occur, since there may be thousands of each.
    pair, pairs = pd.factorize(query.sample.astype(np.intp) * count + types.codes, sort=True)
    shares = distant_shares(states, pair, len(pairs), evidence.min_cells)
    by_type: list[dict[str, float]] = [{} for _ in cells]
    for each in np.flatnonzero(~np.isnan(shares)):
        sample, code = divmod(pairs[each], count)
        by_type[sample][types.names[code]] = shares[each]
    return tuple(
        Sample(
            name=row["name"],
            dataset=row["dataset"],
            donor=row["donor"],
            condition=row["condition"],
            control=row["control"],
            k_min=survey.k_min[sample],
            cells=cells[sample],
            scored_cells=scored[sample],
            judged_cells=judged[sample],
            stranded_cells=stranded[sample],
            set_aside=set_aside[sample],
            distant_share=_known(evidence.by_sample[sample]),
            by_group=by_type[sample],
        )
        for sample, row in enumerate(query.samples.to_dict("records"))
    )


def datasets(evidence: ControlEvidence) -> tuple[Dataset, ...]:
    query, described = evidence.query, []
    for name in sorted(set(query.samples["dataset"])):
        inside = (query.samples["dataset"] == name).to_numpy(bool)
        donors = evidence.donors_of(inside)
        dataset = Dataset(
            name=name,
            control_samples=(inside & query.control).sum(),
            case_samples=(inside & ~query.control).sum(),
            cells=inside[query.sample].sum(),
            control_share=donors.median if donors else None,
            interval=donors.interval if donors else None,
            case_share=evidence.pooled((inside & ~query.control)[query.sample]),
        )
        described.append(dataset)
    return tuple(described)


def covariate(each: CovariateEvidence, evidence: ControlEvidence, baseline: Baseline) -> Covariate:
    count, control = len(each.values), evidence.query.control
    samples = [np.bincount(each.by_sample[side], minlength=count) for side in (control, ~control)]
    sides = evidence.is_control, ~evidence.is_control
    cells = [np.bincount(each.codes[side], minlength=count) for side in sides]
    shares = [distant_shares(evidence.states, each.codes, count, evidence.min_cells, side) for side in sides]
    theirs = None if each.in_reference is None else np.bincount(each.in_reference + 1, minlength=count + 1)[1:]
    values = [
        CovariateValue(
            value=value,
            control_samples=samples[0][code],
            case_samples=samples[1][code],
            reference_samples=None if theirs is None else theirs[code],
            control_cells=cells[0][code],
            case_cells=cells[1][code],
            control_share=_known(shares[0][code]),
            case_share=_known(shares[1][code]),
        )
        for code, value in enumerate(each.values)
        if cells[0][code] or cells[1][code]
    ]
    return Covariate(
        name=each.name,
        values=tuple(values),
        confounded=tuple(each.confounded),
        controls_differ=each.controls_differ,
        baseline_samples=int(baseline.samples.sum()) if each.name in baseline.matched_on else None,
    )


def _known(share: float) -> float | None:
    return None if np.isnan(share) else float(share)
