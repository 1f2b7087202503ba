"""From columns with a label for each cell to a table of samples. A sample is a dataset and an id, and so is a donor."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.inputs.labels import as_it_looks, meaning, most_common_first, understood, usual_spellings
from mapqc_gate.io.cells import MAX_LABELS, SAMPLE_FIELDS, Labels, Rows, require_within

Role: TypeAlias = Literal["query", "reference"]


class Annotation(NamedTuple):
    """The labels that some cells have in common, and how many they are."""

    sample: str | None
    dataset: str | None
    condition: str | None
    donor: str | None
    cells: int

    def label(self, field: str) -> str | None:
        label: str | None = getattr(self, field)
        return label


@dataclass(frozen=True, eq=False)
class CellAnnotations:
    """Each cell's labels. All work on text is done on the few distinct annotations, and none cell by cell."""

    codes: NDArray[np.intp]
    """Each cell's place in `distinct`."""
    distinct: Sequence[Annotation]
    covariates: Mapping[str, pd.Categorical]

    def of_cells(self, kept: NDArray[np.bool_]) -> Self:
        codes = self.codes[kept]
        counts = np.bincount(codes, minlength=len(self.distinct))
        recounted = (each._replace(cells=count) for each, count in zip(self.distinct, counts.tolist(), strict=True))
        covariates = {name: values[kept] for name, values in self.covariates.items()}
        return type(self)(_without_gaps(codes, counts), [each for each in recounted if each.cells], covariates)

    def by_cell(self, by_annotation: Sequence[bool]) -> NDArray[np.bool_]:
        return np.array(by_annotation, bool).take(self.codes)


@dataclass(frozen=True)
class RawSample:
    """A sample as the data labels it, which may be incomplete or contradictory."""

    dataset: str
    id: str
    """Empty for the cells that have none."""
    name: str
    """The id, with the dataset where ids recur."""
    annotations: Sequence[Annotation]

    @property
    def cells(self) -> int:
        return sum(each.cells for each in self.annotations)

    def labels(self, field: str) -> list[str]:
        """Its labels in a column, the most common first."""
        return most_common_first((each.label(field), each.cells) for each in self.annotations)


def count_of(rows: Rows) -> int:
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)


def annotate(labels: Mapping[str, Labels], rows: Rows, declared: Collection[str] = ()) -> CellAnnotations:
    """`declared` are the meanings of the control and case labels."""
    columns = {field: labels[field][rows] for field in SAMPLE_FIELDS if field in labels}
    cells = count_of(rows)
    codes, size = np.zeros(cells, np.intp), 1
    example = np.zeros(1, np.intp)  # one cell for each code
    for column in columns.values():
        if size == 1:
            np.add(column.codes, 1, out=codes, dtype=np.intp)
            size = len(column.names) + 1
        elif np.array_equal(column.codes[example].take(codes), column.codes):
            continue  # most columns have one value for each sample, and add no combination
        else:
            codes, combinations = pd.factorize(codes * (len(column.names) + 1) + column.codes)
            size = len(combinations)
            what = "The number of combinations of sample, dataset, condition and donor"
            require_within(size, MAX_LABELS, what, "Name columns that describe samples, not single cells.")
        example = np.zeros(size, np.intp)
        example[codes] = np.arange(cells)

    counts = np.bincount(codes, minlength=size)
    texts = [_texts(columns.get(field), example[counts > 0], field, declared) for field in SAMPLE_FIELDS]
    distinct = [Annotation(*row) for row in zip(*texts, counts[counts > 0].tolist(), strict=True)]
    return CellAnnotations(_without_gaps(codes, counts), distinct, covariates={})


def _texts(column: Labels | None, cells: NDArray[np.intp], field: str, declared: Collection[str]) -> list[str | None]:
    if column is None:
        return [None] * len(cells)
    codes, named = column.codes[cells].tolist(), declared if field == "condition" else ()
    texts = {code: understood(column.names[code], field, named) for code in set(codes) if code >= 0}
    return [texts.get(code) for code in codes]


def _without_gaps(codes: NDArray[np.intp], counts: NDArray[np.intp]) -> NDArray[np.intp]:
    """The codes, renumbered so that every number is in use."""
    renumbered: NDArray[np.intp] = np.cumsum(counts > 0, dtype=np.intp) - 1
    return renumbered.take(codes)


def unify_spellings(annotations: Sequence[Annotation], known_datasets: Collection[str] = ()) -> list[Annotation]:
    """Spell each label in one way. A dataset that the reference has too is spelt as it is there."""
    known = {meaning(name): name for name in known_datasets}
    usual = usual_spellings((each.dataset, each.cells) for each in annotations)
    datasets = {label: known.get(meaning(spelling), spelling) for label, spelling in usual.items()}
    conditions = usual_spellings((each.condition, each.cells) for each in annotations)
    unified = [
        each._replace(dataset=datasets.get(each.dataset), condition=conditions.get(each.condition))
        for each in annotations
    ]
    samples = _sample_spellings(unified)
    donors = {
        key: most_common_first((each.donor, each.cells) for each in own)[0]
        for key, own in by_id(unified, "donor").items()
    }
    return [
        each._replace(
            sample=samples.get((each.dataset, each.sample)),
            donor=each.donor and donors[each.dataset, meaning(each.donor)],
        )
        for each in unified
    ]


def by_id(annotations: Sequence[Annotation], field: str) -> dict[tuple[str | None, str], list[Annotation]]:
    """The annotations of each sample or donor, by its dataset and the meaning of its id."""
    members = defaultdict(list)
    for each in annotations:
        if (label := each.label(field)) is not None:
            members[each.dataset, meaning(label)].append(each)
    return members


def _sample_spellings(annotations: Sequence[Annotation]) -> dict[tuple[str | None, str | None], str]:
    """By dataset and id. `a1` and `A1` can be two wells, so only one donor and condition make them one sample."""
    spellings: dict[tuple[str | None, str | None], str] = {}
    for (dataset, _), own in by_id(annotations, "sample").items():
        traits = {(each.donor and as_it_looks(each.donor), each.condition) for each in own}
        is_one = len(traits) == 1 and own[0].donor is not None
        ids = most_common_first((each.sample, each.cells) for each in own)
        usual: dict[str, str] = {}
        for each_id in ids:
            spellings[dataset, each_id] = ids[0] if is_one else usual.setdefault(as_it_looks(each_id), each_id)
    return spellings


def gather_samples(annotations: CellAnnotations, role: Role) -> tuple[list[RawSample], NDArray[np.int32]]:
    """The samples, sorted by dataset and name, and each cell's place among them.

    Without a dataset column, the whole side is one dataset.
    """
    keys = [(each.dataset or role, each.sample or "") for each in annotations.distinct]
    members = defaultdict(list)
    for key, annotation in zip(keys, annotations.distinct, strict=True):
        members[key].append(annotation)
    samples = [RawSample(*key, name, members[key]) for key, name in _unique_names(members).items()]
    samples.sort(key=lambda sample: (sample.dataset, sample.name))
    places = {(sample.dataset, sample.id): place for place, sample in enumerate(samples)}
    return samples, np.array([places[key] for key in keys], np.int32).take(annotations.codes)


def _unique_names(keys: Collection[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """For each pair of a dataset and an id, a name that no other pair has."""
    uses = Counter(own_id for _, own_id in keys)
    names = {(dataset, own_id): own_id for dataset, own_id in keys if uses[own_id] == 1}
    taken = set(names.values())
    for dataset, own_id in sorted(key for key in keys if key not in names):
        name = f"{own_id} ({dataset})"
        while name in taken:
            name += "'"
        taken.add(name)
        names[dataset, own_id] = name
    return names


def sample_table(samples: Sequence[RawSample], control: Collection[str], role: Role) -> pd.DataFrame:
    """The table of `Cells.samples`. Every reference sample is a control, since the others were left out."""
    donors = [(sample.dataset, found[0]) if (found := sample.labels("donor")) else None for sample in samples]
    donor_names = _unique_names({donor for donor in donors if donor})
    conditions = [next(iter(sample.labels("condition")), None) for sample in samples]
    text = {
        "name": [sample.name for sample in samples],
        "dataset": [sample.dataset for sample in samples],
        "donor": [donor_names[donor] if donor else None for donor in donors],
        "condition": conditions,
    }
    # Built as objects, since pandas 3 would otherwise turn None into NaN.
    table = pd.DataFrame(np.array(list(text.values()), object).T, columns=list(text), dtype=object)
    controls = {meaning(label) for label in control}
    is_control = [role == "reference" or (label is not None and meaning(label) in controls) for label in conditions]
    table.insert(len(text), "control", np.array(is_control))
    return table
