"""The table of samples. A sample is a dataset and an id, and so is a donor."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.inputs.groups import Group, Grouping
from mapqc_gate.inputs.labels import meaning
from mapqc_gate.models.findings import counted, listed, quoted

_COLUMNS = pd.Index(["name", "dataset", "donor", "condition"])


@dataclass(slots=True)
class Sample:
    dataset: str
    id: str
    name: str = ""
    groups: list[Group] = field(default_factory=list)

    @property
    def cells(self) -> int:
        return sum(group.cells for group in self.groups)

    def values(self, column: str) -> list[str]:
        """Its labels in a column, the most common first."""
        if len(self.groups) == 1:
            only = getattr(self.groups[0], column)
            return [] if only is None else [only]
        cells = Counter[str]()
        for group in self.groups:
            if (label := getattr(group, column)) is not None:
                cells[label] += group.cells
        return sorted(cells, key=lambda label: (-cells[label], label))


def gather(groups: Iterable[Group], side: str) -> list[Sample]:
    """Sorted by dataset and name. Without a dataset column, the side is the dataset."""
    samples: dict[tuple[str, str], Sample] = {}
    for group in groups:
        pair = (group.dataset or side, group.sample or "")
        (samples.get(pair) or samples.setdefault(pair, Sample(*pair))).groups.append(group)
    for pair, name in _unique_names(samples).items():
        samples[pair].name = name
    return sorted(samples.values(), key=lambda sample: (sample.dataset, sample.name))


def _unique_names(pairs: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
    uses = Counter(own for _, own in pairs)
    names = {pair: pair[1] for pair in pairs if uses[pair[1]] == 1}
    taken = set(names.values())
    for dataset, own in sorted(pair for pair in pairs if pair not in names):
        name = f"{own} ({dataset})"
        while name in taken:
            name += "'"
        taken.add(name)
        names[dataset, own] = name
    return names


def sample_of_cells(samples: list[Sample], grouping: Grouping) -> NDArray[np.int32]:
    places = [0] * grouping.size
    for place, sample in enumerate(samples):
        for group in sample.groups:
            places[group.code] = place
    return np.array(places, np.int32).take(grouping.codes)


def table(samples: list[Sample], control: Collection[str] | None) -> pd.DataFrame:
    """With `control` None, every sample is one."""
    donors = [(sample.dataset, found[0]) if (found := sample.values("donor")) else None for sample in samples]
    donor_names = _unique_names({donor for donor in donors if donor})
    conditions = [next(iter(sample.values("condition")), None) for sample in samples]
    text = {
        "name": [sample.name for sample in samples],
        "dataset": [sample.dataset for sample in samples],
        "donor": [donor and donor_names[donor] for donor in donors],
        "condition": conditions,
    }
    # Built as objects, since pandas 3 would otherwise turn None into NaN.
    frame = pd.DataFrame(np.array(list(text.values()), object).T, columns=_COLUMNS, dtype=object)
    is_control = [control is None or (label is not None and meaning(label) in control) for label in conditions]
    frame.insert(4, "control", np.array(is_control))
    return frame


def with_counts(cells: Iterable[tuple[str | None, int]]) -> str:
    """Labels for a message, each with its number of cells, the largest first."""
    totals = Counter[str]()
    for label, count in cells:
        if count:
            totals[quoted(label) if label else "unnamed"] += count
    ordered = sorted(totals, key=lambda label: (-totals[label], label))
    return listed([f"{label} ({counted(totals[label], 'cell')})" for label in ordered])
