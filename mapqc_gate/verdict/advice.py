"""What to do about controls that do not mix, by the pattern in which they fail."""

from collections.abc import Sequence

from mapqc_gate.models.findings import listed
from mapqc_gate.models.policy import Limits
from mapqc_gate.models.result import Group
from mapqc_gate.verdict.control import ControlEvidence, unmixed_samples
from mapqc_gate.verdict.placement import Spread


def batch_advice(evidence: ControlEvidence, groups: Sequence[Group], spread: Spread | None, limits: Limits) -> str:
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
        names = [group.name for group in worst if group not in mixing]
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
