"""Labels that can be read in two ways. The mapping is judged both ways, and refused if the verdicts differ."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.data.mapping import Cells, MappedQuery
from mapqc_gate.engine.arrays import group_means
from mapqc_gate.inputs.labels import meaning, outline
from mapqc_gate.inputs.reading import RawCells
from mapqc_gate.inputs.samples import RawSample
from mapqc_gate.inputs.validation import Requirements, check_size, without_condition
from mapqc_gate.models import codes
from mapqc_gate.models.checks import Verdict
from mapqc_gate.models.findings import Finding, Findings, all_quoted, listed, quoted

_STRAY = 0.1  # a donor with less than this share of a sample's cells is a demultiplexing error
_SETTLE_DONORS = (
    "Give every sample its donor, with different ids for different people, and one id within one dataset for each "
    "person. Name a sample column that tells the donors of a pool apart."
)


@dataclass(frozen=True, eq=False)
class FewerDonors:
    """The query's samples come from as few people as their labels allow."""

    donors: Sequence[str]
    """By sample."""
    doubts: str

    @property
    def warning(self) -> Finding:
        message = f"Some samples that count as different people may be one person: {self.doubts}."
        return codes.DONORS_UNCERTAIN(message, _SETTLE_DONORS, key="columns.donor")

    def apply(self, mapping: MappedQuery) -> MappedQuery:
        samples = mapping.query.samples.assign(donor=pd.Series(self.donors, dtype=object))
        return replace(mapping, query=replace(mapping.query, samples=samples))

    def refusal(self, usual: Verdict, other: Verdict) -> Finding | None:
        if usual is other:
            return None
        message = (
            f"The verdict is {usual} if these are different people, and {other} if they are one person: {self.doubts}."
        )
        return codes.DONORS_AMBIGUOUS(message, _SETTLE_DONORS)


@dataclass(frozen=True, eq=False)
class LabelledControlsOnly:
    """The reference's samples without a condition are no controls."""

    kept: NDArray[np.bool_]
    """By sample."""
    unlabelled: str

    def apply(self, mapping: MappedQuery) -> MappedQuery:
        return replace(mapping, reference=mapping.reference.of_samples(self.kept))

    def refusal(self, usual: Verdict, other: Verdict) -> Finding | None:
        """A smaller baseline can leave any mapping inconclusive, so only a rejection contradicts a pass."""
        if usual is not Verdict.PASS or other in (Verdict.PASS, Verdict.INCONCLUSIVE):
            return None
        message = (
            f"The verdict is {usual} if the reference samples without a condition are controls, and {other} if they "
            f"are left out: {self.unlabelled}."
        )
        return codes.REFERENCE_AMBIGUOUS(message, "Give these samples their condition, in the data or a sample sheet.")


OtherReading = FewerDonors | LabelledControlsOnly


def other_readings(
    query: RawCells, reference: RawCells, mapping: MappedQuery, requirements: Requirements, findings: Findings
) -> tuple[OtherReading, ...]:
    readings: list[OtherReading] = []
    if fewer := _fewer_donors(query.samples, mapping.query):
        findings.append(fewer.warning)
        readings.append(fewer)
    if unlabelled := [sample.name for sample in without_condition(reference)]:
        kept = ~mapping.reference.samples["name"].isin(unlabelled).to_numpy()
        remaining = [
            (sample.dataset, sample.cells) for sample, keep in zip(reference.samples, kept, strict=True) if keep
        ]
        check_size(remaining, requirements, too_small := Findings())
        if not too_small:
            readings.append(LabelledControlsOnly(kept, all_quoted(unlabelled)))
    return tuple(readings)


def _fewer_donors(samples: Sequence[RawSample], cells: Cells) -> FewerDonors | None:
    """None if the labels leave no doubt."""
    donors: list[str | None] = cells.samples["donor"].tolist()
    links: list[tuple[int, int, str]] = []  # two samples that may be one person's, and why
    first_with: dict[Hashable, int] = {}
    for place, sample in enumerate(samples):
        for donor in _donors_in(sample):
            first = first_with.setdefault(outline(donor), place)
            if donors[first] != donors[place]:
                links.append((first, place, _why_linked(samples[first], sample, donor)))
    for place, nearest in _nearest_with_donor(cells).items():
        why = f"sample {quoted(samples[place].name)} has no donor, and may be {quoted(donors[nearest] or '')}"
        links.append((nearest, place, why))
    if not links:
        return None

    import networkx  # slow to import, and seldom needed

    people = [
        ("sample", sample.name) if donor is None else ("donor", donor)
        for sample, donor in zip(samples, donors, strict=True)
    ]
    graph = networkx.Graph((people[one], people[other]) for one, other, _ in links)
    graph.add_nodes_from(people)
    number = {person: count for count, group in enumerate(networkx.connected_components(graph)) for person in group}
    return FewerDonors(
        [f"person {number[person]}" for person in people], listed(dict.fromkeys(why for *_, why in links), 6)
    )


def _donors_in(sample: RawSample) -> list[str]:
    cells = Counter[str]()
    for each in sample.annotations:
        if each.donor is not None:
            cells[each.donor] += each.cells
    main = sample.labels("donor")[:1]
    return sorted(donor for donor, count in cells.items() if donor in main or count >= _STRAY * sample.cells)


def _why_linked(first: RawSample, second: RawSample, donor: str) -> str:
    spelling = next(other for other in _donors_in(first) if outline(other) == outline(donor))
    if meaning(spelling) != meaning(donor):
        return f"{quoted(spelling)} and {quoted(donor)} are nearly the same id"
    if first.dataset != second.dataset:
        return f"{quoted(donor)} is in both {quoted(first.dataset)} and {quoted(second.dataset)}"
    return f"{quoted(donor)} has cells in both {quoted(first.name)} and {quoted(second.name)}"


def _nearest_with_donor(cells: Cells) -> dict[int, int]:
    """For each sample without a donor, the one with the nearest mean among those of its condition that have one."""
    known, samples = cells.samples["donor"].notna().to_numpy(), cells.samples
    if known.all() or not known.any():
        return {}
    means = group_means(cells.embedding, cells.sample)
    conditions = pd.factorize(samples["condition"].where(~samples["control"]))[0]  # -1 for every control
    nearest = {}
    for place in np.flatnonzero(~known).tolist():
        if len(candidates := np.flatnonzero(known & (conditions == conditions[place]))):
            nearest[place] = int(candidates[((means[candidates] - means[place]) ** 2).sum(axis=1).argmin()])
    return nearest
