"""Parts of an atlas, judged against the rest by the gate's own rule: datasets, and donors with a planted shift."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mapqc_gate.calibration.composition import Atlas, as_mapping
from mapqc_gate.data.mapping import Cells
from mapqc_gate.engine.arrays import Bools, Floats, Ints
from mapqc_gate.inputs.validation import Requirements, check_size
from mapqc_gate.models.audit import DatasetStatus, HeldOut, PlantedShift, Sensitivity, ShiftOutcome
from mapqc_gate.models.checks import Status
from mapqc_gate.models.findings import Findings, quoted
from mapqc_gate.models.policy import Limits
from mapqc_gate.report.text import percent
from mapqc_gate.verdict import constants, control
from mapqc_gate.verdict.control import ControlEvidence, DonorShares
from mapqc_gate.verdict.covariates import Baseline, CovariateEvidence
from mapqc_gate.verdict.judge import settle_controls
from mapqc_gate.verdict.survey import Survey

SIZES = (0, 0.5, 1, 1.5, 2, 3, 4, 6, 8)
"""Of the planted shifts, in the cells' standard deviations."""
TRIALS = 3
TRIAL_DONORS = 4
"""The controls of an ordinary submission."""
_MOST_NEIGHBORHOODS = 2 * constants.FIRST_ROUND  # further rounds, near the limit only, would take most of the time


@dataclass(frozen=True, eq=False)
class Split:
    """Some samples of the atlas as a query of controls, and the others as its reference."""

    atlas: Atlas
    reference: Cells
    query: Cells
    types: Ints
    """By query cell."""

    @classmethod
    def of(cls, atlas: Atlas, chosen: Bools) -> "Split":
        # The samples stay whole. Thinner ones would get larger neighborhoods than in a check, and seem more distant.
        cells, own = atlas.cells, atlas.cells.of_samples(chosen)
        covariates = {name: values.remove_unused_categories() for name, values in own.covariates.items()}
        query = replace(own, samples=own.samples.assign(dataset="", control=True), covariates=covariates)
        mapping = as_mapping(cells.of_samples(~chosen), query)
        evidence = [CovariateEvidence.of(name, mapping, atlas.scoring.min_cells) for name in covariates]
        matched = Baseline.of(evidence, mapping, atlas.scoring).apply(mapping)
        return cls(atlas, matched.reference, query, atlas.types.codes[chosen[cells.sample]])

    def judge(self, limit: float, shift: Floats | None = None) -> tuple[ControlEvidence, Floats]:
        """The evidence of the control test, and each cell type's distant share."""
        query, scoring, count = self.query, self.atlas.scoring, len(self.atlas.types.names)
        if shift is not None:
            query = replace(query, embedding=query.embedding + shift.astype(np.float32))
        scoring = scoring.model_copy(update={"max_neighborhoods": min(scoring.max_neighborhoods, _MOST_NEIGHBORHOODS)})
        survey = Survey(as_mapping(self.reference, query), scoring, self.atlas.threads, scores=False)
        evidence = settle_controls(survey, limit)
        shares = control.distant_shares(evidence.states, self.types, count, scoring.min_cells)
        # As in a check, other types' neighborhoods cannot show that a type mixes.
        has_center = np.bincount(self.types[[each.center for each in survey.neighborhoods]], minlength=count) > 0
        return evidence, np.where(has_center | (shares > limit), shares, np.nan)


def _too_little_left(atlas: Atlas, chosen: Bools) -> str | None:
    problems = Findings()
    remaining = list(zip(atlas.cells.samples["dataset"][~chosen], atlas.sizes[~chosen].tolist(), strict=True))
    # One remaining dataset would do for a verdict, but its baseline is not the one that submissions meet.
    check_size(remaining, replace(Requirements.for_verdict(atlas.scoring), verdict=False), problems)
    return f"Too little would remain. {problems[0].message}" if problems else None


# Whole datasets


@dataclass(frozen=True, eq=False)
class DatasetTrial:
    """What a held-out dataset showed, whatever limit is then chosen."""

    note: str
    donors: DonorShares | None = None
    usual: float = 0
    by_type: Floats | None = None

    def outcome(self, dataset: HeldOut, limit: float) -> HeldOut:
        if self.donors is None:
            return dataset.model_copy(update={"note": self.note})
        words: dict[Status, DatasetStatus] = {Status.PASSED: "mixes", Status.FAILED: "outlier"}
        status = words.get(self.donors.status(limit, self.usual), "doubtful")
        figures = {"distant_share": self.donors.median, "interval": self.donors.interval}
        return dataset.model_copy(update={"status": status, "note": "" if status == "mixes" else self.note, **figures})


def hold_out(atlas: Atlas, dataset: int, limits: Limits) -> DatasetTrial:
    chosen = atlas.dataset == dataset
    if problem := _too_little_left(atlas, chosen):
        return DatasetTrial(problem)
    split = Split.of(atlas, chosen)
    evidence, by_type = split.judge(limits.control_share)
    coverage = control.coverage(evidence, limits)
    if evidence.donors is None or (
        coverage.status is not Status.PASSED and _outcome(evidence, limits) == "inconclusive"
    ):
        return DatasetTrial(coverage.message)

    distant = np.bincount(split.types, evidence.states.distant)
    note = f"Most distant cells: {quoted(atlas.types.names[distant.argmax()])}."
    if (stranded := evidence.states.stranded.mean()) >= 0.02:
        note += f" {percent(stranded)} of its cells have no other dataset near them."
    if len(evidence.donors.shares) == 1:
        note += " One donor cannot tell a batch effect from an odd donor."
    return DatasetTrial(note, evidence.donors, evidence.usual or 0, by_type)


def _outcome(evidence: ControlEvidence, limits: Limits) -> ShiftOutcome:
    checks = (
        control.coverage(evidence, limits),
        control.control_test(evidence, limits, "", one_study=False),
        control.control_samples(evidence, (), limits, ""),
    )
    statuses = {check.status for check in checks}
    if Status.FAILED in statuses:
        return "under-integrated"
    return "inconclusive" if Status.INCONCLUSIVE in statuses else "pass"


# Planted shifts


def draw_trials(atlas: Atlas, unmixed: Collection[str]) -> list[tuple[Bools, Floats]]:
    """For each trial its samples, and a shift of one standard deviation. Empty if the atlas can spare no two donors.

    Donors come in turn from the datasets that mix, and are among the larger half of those.
    """
    rng, donor = np.random.default_rng(atlas.scoring.seed), atlas.cells.donor
    mixing = ~atlas.cells.samples["dataset"].isin(unmixed).to_numpy()
    sizes, dataset = np.bincount(donor, atlas.sizes), atlas.dataset[np.unique(donor, return_index=True)[1]]
    pool = np.unique(donor[mixing] if len(set(donor[mixing])) >= 2 * TRIAL_DONORS else donor)
    pool = pool[sizes[pool] >= np.median(sizes[pool])]
    variances, axes = np.linalg.eigh(atlas.covariance)
    # Directions follow the cells' own spread, so that an axis which the embedding hardly uses is hardly moved along.
    directions = rng.normal(size=(TRIALS, len(axes))) @ (axes * np.sqrt(variances.clip(0))) @ axes.T
    shifts = directions * (atlas.spread_along(directions) / (np.linalg.norm(directions, axis=1) + 1e-60))[:, None]

    for count in range(min(TRIAL_DONORS, len(pool), len(sizes) - constants.BASELINE_DONORS), 1, -1):
        trials = []
        for shift in shifts:
            donors = rng.permutation(pool)
            turn = [np.count_nonzero(dataset[donors[:place]] == dataset[each]) for place, each in enumerate(donors)]
            trials.append((np.isin(donor, donors[np.argsort(turn, kind="stable")[:count]]), shift))
        if not any(_too_little_left(atlas, chosen) for chosen, _ in trials):
            return trials
    return []


def plant(
    atlas: Atlas, unmixed: Collection[str], limits: Limits, tick: Callable[[], None]
) -> tuple[Sensitivity | None, list[list[float]]]:
    """Also, for each cell type, the size that set it aside in each trial that could judge it; infinite if none did."""
    shifts, fails, rejects = list[PlantedShift](), list[float](), list[float]()
    by_type: list[list[float]] = [[] for _ in atlas.types.names]
    trials = draw_trials(atlas, unmixed)
    for trial, (chosen, shift) in enumerate(trials, start=1):
        split, own = Split.of(atlas, chosen), list[PlantedShift]()
        set_aside = np.where(atlas.is_type, np.inf, np.nan)
        for size in SIZES:
            evidence, shares = split.judge(limits.control_share, size * shift)
            share, outcome = evidence.donors and evidence.donors.median, _outcome(evidence, limits)
            own.append(PlantedShift(trial=trial, size=size, distant_share=share, outcome=outcome))
            if size == 0:
                set_aside[~(shares <= limits.set_aside)] = np.nan
            set_aside[np.isinf(set_aside) & (shares > limits.set_aside)] = size
            if outcome == "under-integrated" and not np.isinf(set_aside).any():
                break
        shifts += own
        for code in np.flatnonzero(~np.isnan(set_aside)):
            by_type[code].append(float(set_aside[code]))
        if own[0].outcome == "pass":
            fails.append(_from_which(own, "inconclusive", "under-integrated"))
            rejects.append(_from_which(own, "under-integrated"))
        tick()
    if not trials:
        return None, by_type
    donors = len(set(atlas.cells.donor[trials[0][0]]))
    figures = {"fails_from": in_most(fails), "rejected_from": in_most(rejects)}
    return Sensitivity(donors=donors, trials=len(fails), shifts=tuple(shifts), **figures), by_type


def _from_which(shifts: Sequence[PlantedShift], *outcomes: ShiftOutcome) -> float:
    return next((each.size for each in shifts if each.outcome in outcomes), np.inf)


def in_most(sizes: Sequence[float]) -> float | None:
    """The smallest size that was enough in over half of the trials."""
    size = sorted(sizes)[len(sizes) // 2] if sizes else np.inf
    return size if np.isfinite(size) else None
