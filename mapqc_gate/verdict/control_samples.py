"""Each dataset on its own: one large sample or dataset that mixes must not hide others that do not."""

from collections.abc import Iterator

import numpy as np

from mapqc_gate.models import codes
from mapqc_gate.models.checks import Check, CheckName, Status
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.policy import Limits
from mapqc_gate.verdict.control import REMAP
from mapqc_gate.verdict.measurements import Array, Estimate, Measurements, divide, listed
from mapqc_gate.verdict.outcome import MORE_NEIGHBORHOODS, Outcome

_ADD_CONTROLS = "Add controls that were handled like those cases, or leave those cases out."


def control_samples(found: Measurements, limits: Limits) -> Outcome:
    known = found.control & (found.judged.sum(axis=1) >= found.min_cells)
    if not known.any():
        message = "No control sample has enough scored cells."
        return Outcome(Check(name=CheckName.CONTROL_SAMPLES, status=Status.SKIPPED, message=message))
    mixing = np.array([_estimate(found, sample).below(limits.set_aside) for sample in range(len(known))])
    datasets, dataset = np.unique(found.samples["dataset"].to_numpy(object), return_inverse=True)
    distant, doubtful = (
        np.nan_to_num(divide(np.bincount(dataset, known & flagged), np.bincount(dataset, known)))
        for flagged in (mixing == Status.FAILED, mixing != Status.PASSED)
    )
    bare = np.bincount(dataset, known) == 0
    suspect = [
        name for each, name in enumerate(datasets) if bare[each] and found.pooled(dataset == each)[0] > limits.set_aside
    ]
    unmixed = found.names[known & (mixing == Status.FAILED)]

    status, fix, focus = Status.PASSED, None, []
    message = f"{(known & (mixing == Status.PASSED)).sum()} of {known.sum()} control samples mix."
    if distant.max() > 0.5:
        status, fix = Status.FAILED, REMAP
        message = f"Most control samples of {listed(datasets[distant > 0.5])} do not mix: {listed(unmixed)}."
    elif doubtful.max() > 0.5:
        status, fix = Status.INCONCLUSIVE, MORE_NEIGHBORHOODS
        message = f"It is not settled whether most control samples of {listed(datasets[doubtful > 0.5])} mix."
        focus = [found.aim_at(known & (mixing == Status.INCONCLUSIVE))]
    elif suspect:
        status, fix = Status.INCONCLUSIVE, _ADD_CONTROLS
        message = f"Most cells of {listed(suspect)} are distant, and it has no controls to rule out a batch effect."
    check = Check(
        name=CheckName.CONTROL_SAMPLES,
        status=status,
        message=message,
        fix=fix,
        value=distant.max(),
        limit=0.5,
        higher_is_better=False,
    )
    return Outcome(check, list(_warnings(unmixed, datasets[bare])) if status is Status.PASSED else [], focus)


def _estimate(found: Measurements, sample: int) -> Estimate:
    # A sample is also scored in the neighborhoods of other samples' cells, so its judged cells count as evidence.
    evidence = max(found.centers[sample].sum(), found.judged[sample].sum() // found.min_cells)
    return Estimate.of(found.sample_shares[:, sample], evidence, found.cells[sample].sum())


def _warnings(unmixed: Array, bare: Array) -> Iterator[Finding]:
    if len(unmixed):
        yield codes.DISTANT_SAMPLE(
            f"The cells of {listed(unmixed)} are largely distant, though most control samples mix.",
            "Check the quality and the condition of these samples before you use them as controls.",
        )
    if len(bare):
        yield codes.NO_OWN_CONTROLS(
            f"No controls of {listed(bare)} were scored, so a batch effect there could pass for a case signal.",
            _ADD_CONTROLS,
        )
