"""The case test: did the mapping keep the difference between cases and controls?"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mapqc_gate.data.mapping import MappedQuery
from mapqc_gate.engine.arrays import Bools, Floats, Ints
from mapqc_gate.models import codes
from mapqc_gate.models.checks import Check, CheckName, Status
from mapqc_gate.models.findings import Finding, listed
from mapqc_gate.models.policy import Limits
from mapqc_gate.models.result import CaseLabel, CaseStatus, Contrast
from mapqc_gate.verdict import constants
from mapqc_gate.verdict.cell_types import CellTypes
from mapqc_gate.verdict.difference import shift_of
from mapqc_gate.verdict.regions import ComparedCells, Region, distinct
from mapqc_gate.verdict.survey import Landmarks

GENTLER = "Map again with weaker batch correction, and with a batch that does not separate cases from controls."
NAME_BEFORE = (
    "Name the query's own embedding from before the mapping with --embedding-before (`embedding_before` in a "
    "manifest), or derive it from counts with --expression."
)


def separation_limit(limits: Limits) -> float:
    return max(limits.case_excess, constants.LEAST_SEPARATION)


@dataclass(frozen=True, eq=False)
class CaseEvidence:
    """What one case label shows. Cell types only name the places; no decision reads them."""

    label: str
    samples: Bools
    """Which of the query's have the label."""
    mapping: MappedQuery
    compared: ComparedCells
    off_reference: Bools
    """By query cell."""
    limits: Limits
    confounded: bool
    """Whether a covariate could explain any difference, which is then not called the disease's."""

    @property
    def limit(self) -> float:
        return separation_limit(self.limits)

    @property
    def case_donors(self) -> int:
        return int(self.compared.is_case.sum())

    @property
    def replicated(self) -> bool:
        return self.case_donors > 1

    @cached_property
    def mapped(self) -> Floats:
        return self.compared.coordinates(self.mapping.query.embedding)

    @cached_property
    def earlier(self) -> Floats | None:
        return None if self.mapping.before is None else self.compared.coordinates(self.mapping.before)

    @cached_property
    def all_regions(self) -> list[Region]:
        return self.compared.regions(self.mapped) if self.compared.testable else []

    @cached_property
    def regions(self) -> list[Region]:
        """Those that can show a disease.

        A few cells that lie apart count only if the reference lacks them too, since healthy donors often lack a type.
        """
        return [region for region in self.all_regions if region.is_ball or self._cases_are_off_reference(region)]

    def _cases_are_off_reference(self, region: Region) -> bool:
        compared = self.compared
        cases = region.members[compared.is_case[compared.unit[region.members]]]
        return bool(self.off_reference[compared.rows[cases]].mean() >= constants.QUORUM)

    @cached_property
    def earlier_regions(self) -> list[Region]:
        return self.compared.regions(self.earlier) if self.compared.testable and self.earlier is not None else []

    @cached_property
    def claimed(self) -> bool:
        """Whether the mapping shows a disease: a separation beyond the limit that donors share."""
        return self.replicated and bool(_beyond(self.regions, self.limit))

    @property
    def shows_none(self) -> bool:
        """No more than chance gives among so many regions, though a plain difference would have shown in most."""
        powered = sum(each.difference.would_show(constants.PLAIN_SEPARATION, self.limit) for each in self.regions)
        hints = [region.difference.separation for region in _beyond(self.all_regions, self.limit / 2)]
        few = len(hints) <= (1 - constants.CASE_CONFIDENCE) * len(self.all_regions)
        faint = max(hints, default=0) < constants.PLAIN_SEPARATION
        return self.replicated and 2 * powered > len(self.regions) and few and faint

    @cached_property
    def had_difference(self) -> bool:
        return self.replicated and bool(_beyond(self.earlier_regions, self.limit))

    @cached_property
    def to_keep(self) -> list[Region]:
        """Where the cases differed before the mapping or, failing that, may have."""
        regions = _beyond(self.earlier_regions, self.limit) or _beyond(self.earlier_regions, self.limit / 2)
        if not regions and min(self.case_donors, (~self.compared.is_case).sum()) < constants.SURE_DONORS:
            regions = [each for each in self.earlier_regions if each.difference.separation > self.limit]
        return distinct(regions, 0)

    @cached_property
    def kept(self) -> float | None:
        return self.kept_in(self.to_keep)

    def kept_in(self, earlier_regions: Sequence[Region]) -> float | None:
        """The separation after the mapping, as a share of that before. Both are measured in the same way."""
        if self.earlier is None:
            return None
        before, after = (
            sum(self.compared.separation_in(cells, region) for region in earlier_regions)
            for cells in (self.earlier, self.mapped)
        )
        return min(after / before, 1) if before else None

    @property
    def lost(self) -> bool:
        return self.kept is not None and self.kept < self.limits.kept_share

    @cached_property
    def outcome(self) -> Status:
        if self.had_difference and self.lost:
            return Status.FAILED
        faded = self.had_difference and (self.kept or 0) < constants.NEARLY_ALL  # and too faint to claim any more
        if self.claimed or (self.earlier_regions and not self.lost and not faded):
            return Status.PASSED
        return Status.FAILED if self.mapping.before is None and self.shows_none else Status.INCONCLUSIVE

    @property
    def status(self) -> CaseStatus:
        if self.outcome is Status.FAILED:
            return "not-retained"
        if self.claimed:
            return "undecided" if self.confounded else "retained"
        return "no-difference" if self.outcome is Status.PASSED and not self.to_keep else "undecided"


def _beyond(regions: Sequence[Region], limit: float) -> list[Region]:
    return [region for region in regions if region.difference.strength(limit) > 1]


def case_evidence(
    mapping: MappedQuery, landmarks: Landmarks, min_cells: int, limits: Limits, confounded: Collection[str] = ()
) -> list[CaseEvidence]:
    query, evidence = mapping.query, []
    off_reference = landmarks.query_spacing_ratio > constants.OFF_THE_EDGE
    for label, samples in query.cases.items():
        compared = ComparedCells.of(query, samples, min_cells)
        evidence.append(CaseEvidence(label, samples, mapping, compared, off_reference, limits, label in confounded))
    return evidence


def kept_share(evidence: Sequence[CaseEvidence]) -> float | None:
    """The lowest, of the labels that had a difference to keep."""
    return min((each.kept for each in evidence if each.had_difference and each.kept is not None), default=None)


def contrasts(evidence: CaseEvidence, types: CellTypes) -> list[Contrast]:
    """For each cell type, the strongest of the type as a whole and the regions that it dominates; strongest first."""
    if not evidence.regions:
        return []
    compared, limit, query, is_case = evidence.compared, evidence.limit, evidence.mapping.query, evidence.samples
    code = types.codes[compared.rows]
    confidence = constants.LOCATING_CONFIDENCE if evidence.claimed else constants.CASE_CONFIDENCE
    sites = distinct(_beyond([region.at(confidence) for region in evidence.regions], limit), limit)
    options, earlier_sites = _by_main_type(sites, code), _by_main_type(evidence.to_keep, code)
    for each, whole in compared.by_code(evidence.mapped, code).items():
        options[each].append(whole.at(confidence))
    earlier = {} if evidence.earlier is None else compared.by_code(evidence.earlier, code)
    found = []
    for each in sorted(options):
        difference = max((region.difference for region in options[each]), key=lambda found: found.strength(limit))
        to_keep = _beyond([earlier[each]] if each in earlier else [], limit) or earlier_sites[each]
        supporting = [donor for donor, shift in difference.shifts.items() if shift > shift_of(limit)]
        contrast = Contrast(
            label=evidence.label,
            group=types.names[each],
            excess=difference.separation,
            interval=difference.interval,
            samples=np.count_nonzero(is_case & np.isin(query.donor, list(difference.shifts))),
            supporting_samples=tuple(query.samples["name"][is_case & np.isin(query.donor, supporting)]),
            supporting_donors=len(supporting),
            case_donors=len(difference.shifts),
            control_donors=difference.control_donors,
            paired=difference.paired,
            kept=evidence.kept_in(to_keep) if evidence.had_difference else None,
            retained=evidence.claimed and not evidence.confounded and difference.strength(limit) > 1,
        )
        found.append((difference.strength(limit), contrast))
    return [contrast for _, contrast in sorted(found, key=lambda pair: -pair[0])]


def _by_main_type(regions: Sequence[Region], code: Ints) -> defaultdict[int, list[Region]]:
    by_type = defaultdict(list)
    for region in regions:
        # A region of each unit's nearest cells is half controls by construction, so its core names it.
        by_type[int(np.bincount(code[region.members if region.is_ball else region.core]).argmax())].append(region)
    return by_type


def case_check(evidence: Sequence[CaseEvidence], by_label: Mapping[str, Sequence[Contrast]], limits: Limits) -> Check:
    """With the earlier embedding, no label may be lost. Without it, one must be retained."""
    if not evidence:
        return Check(name=CheckName.CASE_TEST, status=Status.SKIPPED, message="Not applicable: the query has no cases.")
    # A label of one donor decides only where there is nothing better.
    deciding = [each for each in evidence if each.replicated and (each.regions or each.earlier_regions)] or evidence
    if evidence[0].mapping.before is None:
        precedence = [Status.PASSED, Status.INCONCLUSIVE, Status.FAILED]
    else:
        precedence = [Status.FAILED, Status.INCONCLUSIVE, Status.PASSED]
    found = min(deciding, key=lambda each: (precedence.index(each.outcome), not each.claimed))
    by_type = by_label[found.label]

    message, fix = (_without_earlier if found.mapping.before is None else _with_earlier)(found, by_type)
    check = Check(name=CheckName.CASE_TEST, status=found.outcome, message=message, fix=fix)
    if found.kept is not None:
        return check.model_copy(update={"value": found.kept, "limit": limits.kept_share})
    if by_type and (found.claimed or found.mapping.before is None):
        figures = {"value": by_type[0].excess, "interval": by_type[0].interval, "limit": found.limit}
        return check.model_copy(update=figures)
    return check


def _with_earlier(found: CaseEvidence, by_type: Sequence[Contrast]) -> tuple[str, str | None]:
    name = found.label
    if found.outcome is Status.FAILED:
        message = f"The mapping kept only {found.kept:.0%} of the difference between {name} and the controls."
        return message, GENTLER
    if not found.earlier_regions and not found.claimed:
        return _too_little(found)
    if found.outcome is Status.INCONCLUSIVE:
        message = (
            f"The mapping kept {found.kept:.0%} of a difference between {name} and the controls, "
            "and these donors cannot show how much of that is the disease's rather than their own."
        )
        return message, f"Add donors, or map again with a batch that does not separate {name} from the controls."
    if found.claimed:
        kept = f"; the mapping kept {found.kept:.0%} of the difference" if found.had_difference else ""
        return f"{_claim(found.label, by_type)}{kept}.", None
    if found.kept is not None:
        message = f"{name} keeps {found.kept:.0%} of its difference from the controls, though no disease is claimed."
        return message, None
    return f"{name} had no difference to keep: before the mapping, it differed no more than donors do.", None


def _without_earlier(found: CaseEvidence, by_type: Sequence[Contrast]) -> tuple[str, str | None]:
    if found.claimed:
        return f"{_claim(found.label, by_type)}.", None
    if found.outcome is Status.FAILED:
        message = (
            f"Nothing tells {found.label} from the controls, though these donors would have shown a plain difference: "
            "either the mapping erased it, or there was none to keep."
        )
        return message, f"{NAME_BEFORE} It clears the mapping if there was no difference to keep. If not: {GENTLER}"
    if not found.regions or not found.replicated:
        message, fix = _too_little(found)
        return message, f"{fix} {NAME_BEFORE}" if found.regions else fix
    message = f"It is not settled whether {found.label} differs from the controls by more than donors do."
    return message, f"{NAME_BEFORE} It shows whether the mapping lost anything. More donors would also help."


def _claim(label: str, by_type: Sequence[Contrast]) -> str:
    where = [contrast.group for contrast in by_type if contrast.retained]
    return f"{label} differs from the controls by more than donors do" + (f" in {listed(where, 4)}" if where else "")


def _too_little(found: CaseEvidence) -> tuple[str, str]:
    if found.case_donors == 1:
        message = f"{found.label} has one donor, whose difference from the controls may be that donor's own."
        return message, f"Add a second donor with {found.label}."
    message = f"Too few cells of {found.label} lie near those of the controls to compare the two."
    return message, f"Submit more cells of the same cell types for each {found.label} and control donor."


def case_findings(
    labels: Sequence[CaseLabel], found: Sequence[Contrast], check: Check, limits: Limits, confounded: Collection[str]
) -> Iterator[Finding]:
    if check.status is not Status.PASSED:
        return
    if unshown := [label.label for label in labels if label.status != "retained" and label.label not in confounded]:
        yield codes.NOT_RETAINED(
            f"No difference beyond the donors' own was shown for {listed(unshown)}.",
            "Do not read what differs there as the disease, nor the lack of a difference as a finding.",
        )
    if single := [label.label for label in labels if not label.replicated]:
        yield codes.UNREPLICATED(
            f"Unreplicated: {listed(single)} has one donor, so its difference may be that donor's own.",
            "Add case samples from other donors.",
        )
    for label in labels:
        own = [each for each in found if each.label == label.label]
        if len(own) > 3 and all(each.retained for each in own):
            yield codes.EVERYWHERE(
                f"{label.label} differs from the controls in all {len(own)} cell types that could be tested.",
                "Check that cases and controls were handled alike: their own batch effect would look the same.",
            )
    if weakened := sorted({each.group for each in found if each.lost(limits.kept_share)}):
        yield codes.DIFFERENCE_WEAKENED(
            f"The mapping removed much of the cases' difference in {listed(weakened)}, though it kept most elsewhere.",
            "Study these cell types in the query's own embedding, or map again with weaker batch correction.",
        )
