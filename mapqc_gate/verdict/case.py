"""The case test: is the difference between cases and controls still there?"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mapqc_gate.models import codes
from mapqc_gate.models.checks import Check, CheckName, Status
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.policy import Limits
from mapqc_gate.models.result import CaseLabel, CaseTest, Contrast
from mapqc_gate.verdict.contrasts import Cases, contrast, strength
from mapqc_gate.verdict.measurements import Array, Measurements, listed
from mapqc_gate.verdict.outcome import MORE_NEIGHBORHOODS, Outcome

_GENTLER = (
    "If the cases differed before the mapping, map again with weaker batch correction, and with a batch that does not "
    "separate cases from controls. If they may truly not differ, ask for a waiver or an advisory case test."
)


def case_test(found: Measurements, limits: Limits) -> tuple[CaseTest, list[Contrast], Outcome]:
    labels, contrasts, focus, findings = [], [], [], []
    for cases in _cases(found):
        results = [contrast(found, cases, group, limits) for group in range(len(found.groups))]
        own = [each for each, _ in results if each]
        unsettled = [group for group, (_, is_open) in enumerate(results) if is_open]
        best = max(own, key=strength, default=None)
        retained = best is not None and best.retained
        labels.append(
            CaseLabel(
                label=cases.label,
                status="retained" if retained else "not-retained" if best and not unsettled else "undecided",
                samples=cases.samples.sum(),
                donors=cases.donors(cases.samples),
                replicated=cases.needed > 1,
                above_cutoff=found.above_cutoff(cases.samples),
                best=best,
            )
        )
        contrasts += own
        if not retained:
            focus += _focus(found, unsettled, best, limits)
        if len(own) >= 4 and all(each.retained for each in own):
            findings.append(
                codes.EVERYWHERE(
                    f"{cases.label} differs from the controls in all {len(own)} cell types that could be tested.",
                    "Check that cases and controls were handled alike: their own batch effect would look the same.",
                )
            )
    check = _check(labels, limits.case_excess)
    findings += _warnings(labels, passed=check.status is Status.PASSED)
    return CaseTest(limit=limits.case_excess, labels=tuple(labels)), contrasts, Outcome(check, findings, focus)


def _focus(found: Measurements, unsettled: list[int], best: Contrast | None, limits: Limits) -> list[Array]:
    """One retained group settles the label, so a likely one gets all the effort."""
    if best and best.excess > limits.case_excess:
        unsettled = [group for group in unsettled if found.groups[group] == best.group] or unsettled
    return [np.broadcast_to(np.arange(len(found.groups)) == group, found.cells.shape) for group in unsettled]


def _cases(found: Measurements) -> Iterator[Cases]:
    samples = found.samples
    donor = samples.groupby(["dataset", "donor"]).ngroup().to_numpy(float)
    # Without a donor, each sample stands for one.
    donor = np.where(pd.isna(samples["donor"]), -1 - np.arange(len(samples)), donor)
    for label in sorted(set(samples["condition"][~found.control])):
        yield Cases(label, (samples["condition"] == label).to_numpy(bool) & ~found.control, donor)


def _check(labels: list[CaseLabel], limit: float) -> Check:
    name = CheckName.CASE_TEST
    if not labels:
        return Check(name=name, status=Status.SKIPPED, message="Not applicable: the query has no cases.")
    best = max((label.best for label in labels if label.best), key=strength, default=None)
    if best is None:
        return Check(
            name=name,
            status=Status.INCONCLUSIVE,
            message="No cell type has both controls that mix and enough scored case cells.",
            fix="Submit more cells for each case sample, or coarser cell types.",
            limit=limit,
        )
    figure = f"{best.excess * 100:z.0f} points in {best.group}"
    if best.retained:
        status, fix = Status.PASSED, None
        support = f"{len(best.supporting_samples)} of {best.samples} samples"
        message = f"{best.label} stands out from the controls by {figure} ({support})."
    elif all(label.status == "not-retained" for label in labels):
        status, fix = Status.FAILED, _GENTLER
        message = (
            f"The cases stand out from the controls in no cell type (at most {figure}; {limit * 100:g} are needed): "
            "either the mapping erased their difference, or there was none to keep."
        )
    else:
        status = Status.INCONCLUSIVE
        fix = MORE_NEIGHBORHOODS
        message = f"It is not settled whether the cases stand out from the controls (at most {figure})."
    return Check(
        name=name, status=status, message=message, fix=fix, value=best.excess, interval=best.interval, limit=limit
    )


def _warnings(labels: list[CaseLabel], *, passed: bool) -> Iterator[Finding]:
    if passed and (lost := [label.label for label in labels if label.status != "retained"]):
        yield codes.NOT_RETAINED(
            f"No difference from the controls was shown for {listed(lost)}. It may be erased, or there may be none.",
            "Do not read the lack of a difference there as a finding.",
        )
    if single := [label.label for label in labels if not label.replicated]:
        yield codes.UNREPLICATED(
            f"Unreplicated: {listed(single)} has one sample or one donor, so its difference may be that donor's own.",
            "Add case samples from other donors.",
        )
