"""The figures by cell type, sample and dataset."""

from collections.abc import Sequence

import numpy as np

from mapqc_gate.models.checks import GroupStatus
from mapqc_gate.models.policy import Limits
from mapqc_gate.models.result import Contrast, Dataset, Group, Sample
from mapqc_gate.verdict.measurements import Measurements, divide, share


def groups(found: Measurements, contrasts: Sequence[Contrast], limits: Limits) -> tuple[Group, ...]:
    control, case = found.control, ~found.control
    case_shares = divide(found.distant[0, case].sum(axis=0), found.weight[0, case].sum(axis=0))
    described = []
    for group, name in enumerate(found.groups):
        own = tuple(each for each in contrasts if each.group == name)
        known = found.judged[control, group].sum() >= found.min_cells
        if any(each.retained for each in own):
            status = GroupStatus.CASE_SPECIFIC
        elif not known:
            status = GroupStatus.TOO_THIN
        else:
            status = GroupStatus.SET_ASIDE if found.control_shares[0, group] > limits.set_aside else GroupStatus.USABLE
        described.append(
            Group(
                name=name,
                status=status,
                control_cells=found.cells[control, group].sum(),
                case_cells=found.cells[case, group].sum(),
                control_share=share(found.control_shares[0, group]) if known else None,
                case_share=share(case_shares[group]) if found.judged[case, group].sum() >= found.min_cells else None,
                contrasts=own,
            )
        )
    return tuple(described)


def samples(found: Measurements) -> tuple[Sample, ...]:
    shares = divide(found.distant[0], found.weight[0]).clip(0, 1)
    return tuple(
        Sample(
            name=row["name"],
            dataset=row["dataset"],
            donor=row["donor"] if isinstance(row["donor"], str) else None,
            condition=row["condition"],
            control=row["control"],
            k_min=row["k_min"],
            cells=found.cells[sample].sum(),
            scored_cells=found.judged[sample].sum() - found.stranded_cells[sample].sum(),
            stranded_cells=found.stranded_cells[sample].sum(),
            distant_share=share(found.sample_shares[0, sample]),
            by_group={
                found.groups[group]: shares[sample, group]
                for group in np.flatnonzero(found.judged[sample] >= found.min_cells)
            },
        )
        for sample, row in enumerate(found.samples.to_dict("records"))
    )


def datasets(found: Measurements) -> tuple[Dataset, ...]:
    described = []
    for name in sorted(set(found.samples["dataset"])):
        inside = (found.samples["dataset"] == name).to_numpy(bool)
        estimate = found.estimate(inside & found.control)
        described.append(
            Dataset(
                name=name,
                control_samples=(inside & found.control).sum(),
                case_samples=(inside & ~found.control).sum(),
                cells=found.cells[inside].sum(),
                control_share=share(estimate.value) if estimate else None,
                interval=estimate.interval() if estimate else None,
                case_share=share(found.pooled(inside & ~found.control)[0]),
            )
        )
    return tuple(described)
