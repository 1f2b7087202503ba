"""The control test and its companions: do the query's control donors mix with the reference?"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from mapqc_gate.data.mapping import Cells
from mapqc_gate.engine.arrays import Bools, Floats, Ints, ratio
from mapqc_gate.models import codes
from mapqc_gate.models.checks import Check, CheckName, Status
from mapqc_gate.models.findings import Finding, counted, listed
from mapqc_gate.models.policy import Limits
from mapqc_gate.models.result import Group
from mapqc_gate.verdict import constants
from mapqc_gate.verdict.covariates import CovariateEvidence
from mapqc_gate.verdict.placement import RelativeSpread
from mapqc_gate.verdict.survey import States, Survey

_MOST_DONORS_ASKED = 50  # for more, a better mapping is the only useful advice


@dataclass(frozen=True)
class DonorShares:
    """The distant shares of some donors, and what they say of the typical one."""

    shares: Floats

    @property
    def median(self) -> float:
        """A batch effect moves every donor, and so the median. One odd donor does not."""
        return float(np.median(self.shares))

    @property
    def interval(self) -> tuple[float, float]:
        margin = self._margin(len(self.shares))
        return max(self.median - margin, 0), min(self.median + margin, 1)

    def status(self, limit: float, usual: float) -> Status:
        """`usual` is the share of the reference's own donors, which can be no fault of the query."""
        if self.median <= limit:
            return Status.PASSED
        return Status.FAILED if self.interval[0] > max(limit, usual) else Status.INCONCLUSIVE

    def more_donors(self, limit: float) -> int | None:
        """How many more like these would bring the interval above the limit. None if too many to ask for."""
        totals = range(len(self.shares) + 1, len(self.shares) + _MOST_DONORS_ASKED + 1)
        return next((total - len(self.shares) for total in totals if self.median - self._margin(total) > limit), None)

    def _margin(self, donors: int) -> float:
        if donors < 2:
            return 1.0
        share = np.clip(self.median, 0.01, 0.99)
        least = constants.LEAST_DONOR_SPREAD * np.sqrt(share * (1 - share))
        spread = max(self.shares.std(ddof=1), least) if len(self.shares) > 1 else least
        return float(stdtrit(donors - 1, constants.CONTROL_CONFIDENCE) * spread / np.sqrt(donors))


def distant_shares(states: States, code: Ints, count: int, min_cells: int, chosen: Bools | None = None) -> Floats:
    """For each code, the share of its judged cells that are distant. NaN where fewer than `min_cells` are judged."""
    counted_cells = states.judged if chosen is None else states.judged & chosen
    judged = np.bincount(code[counted_cells], minlength=count)
    distant = np.bincount(code[counted_cells & states.distant], minlength=count)
    return np.where(judged >= min_cells, ratio(distant, judged), np.nan)


@dataclass(frozen=True, eq=False)
class ControlEvidence:
    query: Cells
    states: States
    reference_donors: Floats
    """The distant share of each of the reference's donors, left out in turn."""
    min_cells: int

    @classmethod
    def of(cls, survey: Survey) -> "ControlEvidence":
        reference, min_cells = survey.mapping.reference, survey.scoring.min_cells
        donor = reference.donor[reference.sample[survey.landmarks.rows]]
        shares = distant_shares(survey.reference_states(), donor, donor.max() + 1, min_cells)
        return cls(survey.mapping.query, survey.query_states(), np.sort(shares[~np.isnan(shares)]), min_cells)

    @cached_property
    def is_control(self) -> Bools:
        """By cell."""
        return self.query.control[self.query.sample]

    @cached_property
    def donor(self) -> Ints:
        """By cell."""
        return self.query.donor[self.query.sample]

    @cached_property
    def by_donor(self) -> Floats:
        """The distant share of each donor's control cells. NaN where too few are judged to speak for the donor."""
        shares = distant_shares(self.states, self.donor, self.donor.max() + 1, self.min_cells, self.is_control)
        judged, cells = (
            np.bincount(self.donor, each) for each in (self.states.judged & self.is_control, self.is_control)
        )
        return np.where(judged >= constants.LEAST_JUDGED * cells, shares, np.nan)

    @cached_property
    def by_sample(self) -> Floats:
        return distant_shares(self.states, self.query.sample, len(self.query.samples), self.min_cells)

    def unmixed(self, limits: Limits) -> Bools:
        """By sample: whether it is a control of which too many cells are distant."""
        return np.asarray(self.query.control & (self.by_sample > limits.set_aside))

    def set_aside(self, limits: Limits) -> Bools:
        """By sample: the odd controls that do not mix while the median donor does."""
        return self.unmixed(limits) & bool(self.donors and self.donors.median <= limits.control_share)

    @property
    def stranded_share(self) -> float | None:
        judged = self.states.judged & self.is_control
        return float(self.states.stranded[judged].mean()) if judged.any() else None

    @property
    def usual(self) -> float | None:
        return float(np.median(self.reference_donors)) if len(self.reference_donors) else None

    def donors_of(self, samples: Bools) -> DonorShares | None:
        """The control donors of these samples, of those that have enough judged cells."""
        shares = self.by_donor[np.unique(self.query.donor[samples & self.query.control])]
        shares = shares[~np.isnan(shares)]
        return DonorShares(shares) if len(shares) else None

    @cached_property
    def donors(self) -> DonorShares | None:
        return self.donors_of(self.query.control)

    def more_donors(self, limit: float) -> int | None:
        return self.donors.more_donors(max(limit, self.usual or 0)) if self.donors else None

    def pooled(self, cells: Bools) -> float | None:
        """The distant share of these cells taken together."""
        judged = np.count_nonzero(self.states.judged & cells)
        return np.count_nonzero(self.states.distant & cells) / judged if judged >= self.min_cells else None

    def needs_more_neighborhoods(self, limit: float) -> bool:
        """Whether another draw could change the control test, and its noise matters beside the donors' own."""
        if self.donors is None:
            return False
        judged = self.states.judged & self.is_control
        distant = self.states.distant[judged]
        # A cluster-robust standard error, with each cell in the cluster of its nearest neighborhood.
        residuals = np.bincount(self.states.neighborhood[judged], distant - distant.mean())
        error = float(np.sqrt(np.square(residuals).sum()) / len(distant))
        median, (low, high) = self.donors.median, self.donors.interval
        near_a_line = min(abs(median - limit), abs(low - limit)) < constants.CLEAR_OF_THE_LIMIT * error
        return near_a_line and error > max(constants.FINEST_ERROR, (high - low) / 20)


def control_test(evidence: ControlEvidence, limits: Limits, advice: str, *, one_study: bool) -> Check:
    limit, donors = limits.control_share, evidence.donors
    check = Check(
        name=CheckName.CONTROL_TEST,
        status=Status.INCONCLUSIVE,
        message="No control donor has enough cells that could be judged.",
        limit=limit,
        higher_is_better=False,
    )
    if donors is None:
        return check
    status, fix = donors.status(limit, evidence.usual or 0), None
    donor = "the one control donor" if len(donors.shares) == 1 else f"the median of {len(donors.shares)} control donors"
    message = f"In {donor}, {donors.median:.1%} of judged cells are distant or stranded"
    if status is Status.PASSED:
        message += f", within the limit of {limit * 100:g}%."
    elif status is Status.FAILED:
        message += f", over the limit of {limit * 100:g}% by more than donors vary."
        if one_study:
            message = f"{message[:-1]}; a reference of one study cannot show whether another study would do better."
        fix = advice
    else:
        message += f", over the limit of {limit * 100:g}%, but donors vary enough to explain that."
        more = evidence.more_donors(limit)
        settle = f"About {counted(more, 'more control donor')}" if more else f"Over {_MOST_DONORS_ASKED} more donors"
        fix = f"{settle} would settle it. Or improve the mapping: {advice}"
    figures = {"value": donors.median, "interval": donors.interval}
    return check.model_copy(update={"status": status, "message": message, "fix": fix, **figures})


def control_samples(
    evidence: ControlEvidence, covariates: Sequence[CovariateEvidence], limits: Limits, advice: str
) -> Check:
    """The median donor must not hide a dataset or a covariate's value that does not mix, nor one large sample."""
    query, name = evidence.query, CheckName.CONTROL_SAMPLES
    pooled = evidence.pooled(evidence.is_control)
    if evidence.donors is None or pooled is None:
        return Check(name=name, status=Status.SKIPPED, message="No control sample has enough judged cells.")
    dataset = query.samples["dataset"].to_numpy(object)
    if evidence.donors.median > limits.control_share and len(set(dataset)) == 1 and not covariates:
        return Check(name=name, status=Status.SKIPPED, message="Not judged apart: the control test covers them all.")
    failed, doubtful, unchecked = [], [], []
    for each in sorted(set(dataset)):
        donors = evidence.donors_of(dataset == each)
        if donors is None:
            if not _mixes_everywhere(evidence, (dataset == each)[query.sample], limits):
                unchecked.append(each)
        elif donors.status(limits.control_share, evidence.usual or 0) is Status.FAILED:
            failed.append(each)
        elif donors.median > limits.set_aside:
            doubtful.append(each)
    for covariate in covariates:
        for code in np.unique(covariate.by_sample[query.control]):
            donors = evidence.donors_of(covariate.by_sample == code)
            if donors and donors.status(limits.control_share, evidence.usual or 0) is Status.FAILED:
                failed.append(f"{covariate.name} {covariate.values[code]}")

    unmixed = unmixed_samples(evidence, limits)
    if failed:
        return Check(
            name=name, status=Status.FAILED, message=f"The controls of {listed(failed)} do not mix.", fix=advice
        )
    if doubtful or pooled > limits.set_aside:
        message = f"Most control cells of {listed(doubtful or unmixed)} are distant, which may be their donors' own."
        fix = "Check the quality and the condition of these samples, and add control donors that were handled alike."
        return Check(name=name, status=Status.INCONCLUSIVE, message=message, fix=fix)
    if unchecked:
        message = f"Cells of {listed(unchecked)} are distant, and it has no controls to rule out a batch effect."
        fix = "Add controls that were handled like those cases, or leave those cases out."
        return Check(name=name, status=Status.INCONCLUSIVE, message=message, fix=fix)
    judged = np.count_nonzero(query.control & ~np.isnan(evidence.by_sample))
    return Check(name=name, status=Status.PASSED, message=f"{judged - len(unmixed)} of {judged} control samples mix.")


def _mixes_everywhere(evidence: ControlEvidence, cells: Bools, limits: Limits) -> bool:
    """Whether these cells pass as controls would, overall and around each neighborhood's center."""
    states, pooled = evidence.states, evidence.pooled(cells)
    if pooled is None:
        return not states.stranded[cells].any()
    local = distant_shares(states, states.neighborhood, states.neighborhood.max() + 1, evidence.min_cells, cells)
    return pooled <= limits.control_share and not (local > constants.NEARLY_ALL).any()


def unmixed_samples(evidence: ControlEvidence, limits: Limits) -> list[str]:
    return list(evidence.query.samples["name"][evidence.unmixed(limits)])


def coverage(evidence: ControlEvidence, limits: Limits) -> Check:
    """Enough control cells must be judged, in all and of most of the larger donors."""
    controls, judged = evidence.is_control, evidence.states.judged & evidence.is_control
    cells, judged_cells = (np.bincount(evidence.donor, chosen) for chosen in (controls, judged))
    large = cells >= np.median(cells[cells > 0])
    typical = np.quantile(judged_cells[large] / cells[large], 0.5, method="lower")
    share = float(min(judged_cells.sum() / cells.sum(), typical))
    counts = f"{judged.sum():,} of {controls.sum():,}"
    if share < judged.sum() / controls.sum():
        counts += f" in all, and {share:.1%} of a typical large donor's"
    status, message, fix = Status.PASSED, f"Enough control cells were judged: {counts}.", None
    if share < limits.coverage or judged.sum() < constants.FEWEST_CONTROL_CELLS:
        status, message = Status.INCONCLUSIVE, f"Too few control cells were judged: {counts}."
        fix = (
            f"Submit more control cells. A verdict needs {constants.FEWEST_CONTROL_CELLS}, and a sample is judged only "
            f"in neighborhoods with {evidence.min_cells} of its cells. If the policy sets scoring.k_min, leave it out."
        )
        if 2 * np.count_nonzero(evidence.states.crowded & controls) > np.count_nonzero(controls & ~judged):
            fix = (
                "Too few reference donors lie near the control cells. Use a reference with more of these cell types, "
                "or check that the mapping has not moved the query off it."
            )
    return Check(name=CheckName.COVERAGE, status=status, message=message, fix=fix, value=share, limit=limits.coverage)


def baseline(survey: Survey) -> Check:
    """A reference whose own datasets do not mix has a baseline too wide to show a query's batch effect."""
    name = CheckName.BASELINE
    if not survey.dataset_gaps:
        message = "Not tested: near the query, the reference lacks either several datasets or several donors in one."
        return Check(name=name, status=Status.SKIPPED, message=message)
    between, within = np.median(survey.dataset_gaps, axis=0).clip(0)
    if between > constants.UNINTEGRATED_RATIO * within and between - within > constants.UNINTEGRATED_GAP:
        message = (
            "The reference's own datasets do not mix: they lie much further apart than the donors within each, "
            "so a batch effect in the query would not stand out."
        )
        fix = "Integrate the reference's datasets, and map the query onto that embedding."
        return Check(name=name, status=Status.INCONCLUSIVE, message=message, fix=fix)
    return Check(name=name, status=Status.PASSED, message="The reference's own datasets mix well enough to judge by.")


def control_findings(evidence: ControlEvidence, limits: Limits, *, one_study: bool) -> Iterator[Finding]:
    query, states, controls = evidence.query, evidence.states, evidence.is_control
    if one_study:
        yield codes.ONE_STUDY(
            "The reference is one study, so the controls are held to how its donors differ from each other. "
            "It cannot show how much well integrated studies differ, nor that the query would mix with other studies.",
            "Use a reference of several studies if there is one.",
        )
    if len(unjudged := query.samples["name"][query.control & np.isnan(evidence.by_sample)]):
        yield codes.SMALL_CONTROL(
            f"Too few cells of {listed(list(unjudged))} could be judged, so the verdict rests on the other controls.",
            "Nothing, unless these samples matter to your analysis.",
        )
    if (crowded := np.count_nonzero(states.crowded & controls)) > constants.WORTH_A_WORD * controls.sum():
        yield codes.CROWDED(
            f"The query far outnumbers the reference near {crowded:,} of the unjudged control cells. "
            "They lie among reference cells, so they do not count as stranded.",
            "Nothing: this is no batch effect. To judge these cells, raise scoring.k_max in the policy.",
        )
    if (stranded := evidence.stranded_share or 0) > constants.WORTH_A_WORD:
        yield codes.STRANDED(
            f"{stranded:.1%} of the judged control cells have no reference near them, and count as distant.",
            "Check that the reference holds these cell types. If it does, the mapping has misplaced them.",
        )
    if odd := list(query.samples["name"][evidence.set_aside(limits)]):
        yield codes.DISTANT_SAMPLE(
            f"The cells of {listed(odd)} are largely distant, though most control donors mix.",
            "Check the quality and the condition of these samples before you use them as controls.",
        )


def batch_advice(
    evidence: ControlEvidence, groups: Sequence[Group], spread: RelativeSpread | None, limits: Limits
) -> str:
    """What to do about controls that do not mix, by the pattern in which they fail."""
    donors, unmixed = evidence.donors, unmixed_samples(evidence, limits)
    if donors and unmixed and 2 * (donors.shares <= limits.control_share).sum() >= len(donors.shares):
        return (
            f"Other control donors mix, but not {listed(unmixed)}. Check their quality, their condition, and "
            "whether they were handled or mapped apart."
        )
    judged = [group for group in groups if group.control_share is not None]
    mixing = [group for group in judged if (group.control_share or 0) <= limits.control_share]
    if 4 * sum(group.control_cells for group in mixing) > sum(group.control_cells for group in judged):
        worst = sorted(judged, key=lambda group: -(group.control_share or 0) * group.control_cells)
        names = [group.name for group in worst if (group.control_share or 0) > limits.control_share]
        return (
            f"Some cell types mix, but not {listed(names, 4)}. Check that the reference holds these types, from the "
            "same tissue and protocol, and look there for ambient RNA or stress with `mapqc-gate explain`."
        )
    if spread and spread.rescaled:
        return (
            f"The query is on another scale: it spreads {spread.overall:.0%} as widely as the reference. Normalise it "
            "as the reference was, and check that the model found all its input genes."
        )
    return (
        "The whole query lies off the reference. Check that it was normalised as the reference was, and that none of "
        f"the model's input genes were lost in renaming. Then map again {_safe_batch(evidence)}"
    )


def _safe_batch(evidence: ControlEvidence) -> str:
    """A batch that holds only cases lets the mapping remove the disease."""
    query = evidence.query
    if query.control.all():
        return "with a finer batch, such as the run or the sample."
    if set(query.donor[~query.control]) <= set(query.donor[query.control]):
        return "with a batch that holds both cases and controls, such as the run or the donor."
    return "with a batch that holds both cases and controls, such as the study or the run."
