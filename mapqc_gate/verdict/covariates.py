"""What the named covariates say: whether they could explain the cases, and which reference samples match the query."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from mapqc_gate.data.mapping import Cells, MappedQuery
from mapqc_gate.engine import kmeans
from mapqc_gate.engine.arrays import Bools, Floats, Ints, evenly
from mapqc_gate.inputs.labels import meaning
from mapqc_gate.models import codes
from mapqc_gate.models.checks import Check, CheckName, Status
from mapqc_gate.models.findings import Finding, counted, listed
from mapqc_gate.models.policy import Scoring
from mapqc_gate.scoring import order_of
from mapqc_gate.verdict import constants

NO_VALUE = "(no value)"
_RANGES = 3


@dataclass(frozen=True, eq=False)
class CovariateEvidence:
    name: str
    query: Cells
    values: list[str]
    """The query's, with `NO_VALUE` last. For a quantity such as age, they are ranges."""
    codes: Ints
    """By query cell."""
    quantity: Floats | None
    """By query cell, if the covariate is one."""
    in_reference: Ints | None
    """By reference sample: the code of most of its cells, or -1 if the query lacks it. None without the column."""
    min_cells: int

    @classmethod
    def of(cls, name: str, mapping: MappedQuery, min_cells: int) -> "CovariateEvidence":
        query, reference, own = mapping.query, mapping.reference, mapping.query.covariates[name]
        ranges = _ranges(own, donors=query.donor.max() + 1)
        values = list(own.categories) if ranges is None else [f"{low:g} to {high:g}" for low, high in ranges]

        def coded(column: pd.Categorical) -> Ints:
            if ranges is None:
                places = pd.Index(map(meaning, values)).get_indexer(pd.Index(map(meaning, column.categories)))
            else:
                numbers = _numbers(column)
                inside = (numbers >= ranges[0, 0]) & (numbers <= ranges[-1, 1])
                places = np.where(inside, ranges[:, 1].searchsorted(numbers), -1)
            return np.asarray(np.append(places, -1)[column.codes])

        theirs = next((each for key, each in reference.covariates.items() if meaning(key) == meaning(name)), None)
        return cls(
            name=name,
            query=query,
            values=[*values, NO_VALUE],
            codes=coded(own) % (len(values) + 1),
            quantity=None if ranges is None else np.append(_numbers(own), np.nan)[own.codes],
            in_reference=None if theirs is None else _most_common(coded(theirs), reference.sample),
            min_cells=min_cells,
        )

    @cached_property
    def by_sample(self) -> Ints:
        """The code of most of each query sample's cells."""
        return _most_common(self.codes, self.query.sample)

    @cached_property
    def confounded(self) -> list[str]:
        """The case labels that have no value in common with the controls."""
        return [label for label, cases in self.query.cases.items() if self._separates(cases)]

    @property
    def lopsided(self) -> list[str]:
        """The other case labels of which most samples have a value that no control has."""
        unmatched = ~np.isin(self.by_sample, self.by_sample[self.query.control])
        if self._a_donor_each(np.ones(len(unmatched), bool)):
            return []
        lacking = [label for label, cases in self.query.cases.items() if unmatched[cases].mean() > 0.5]
        return [label for label in lacking if label not in self.confounded]

    @property
    def controls_differ(self) -> bool:
        """Whether most reference samples have another value than any of the controls."""
        if self.in_reference is None:
            return False
        return bool(np.isin(self.in_reference, self.by_sample[self.query.control]).mean() < 0.5)

    def values_of(self, samples: Bools) -> str:
        return listed([self.values[code] for code in np.unique(self.by_sample[samples])], 4)

    def _separates(self, cases: Bools) -> bool:
        sides = [samples[self.query.sample] for samples in (self.query.control, cases)]
        # A few stray cells do not make a value the other side's.
        counts = np.array([np.bincount(self.codes[side], minlength=len(self.values)) for side in sides])
        present = counts >= np.minimum(self.min_cells, counts.max(axis=1, keepdims=True))
        if not present[:, :-1].any(axis=1).all():  # a side without any value
            return not present[:, -1].all()
        if self.quantity is not None:
            low, high = np.array([np.nanquantile(self.quantity[side], [0.01, 0.99]) for side in sides]).T
            return bool(low.max() > high.min())
        return not present[:, :-1].all(axis=0).any() and not self._a_donor_each(self.query.control | cases)

    def _a_donor_each(self, samples: Bools) -> bool:
        """Whether no two donors share a value. The covariate is then part of donor variation, which the tests allow."""
        query = self.query
        value, donor = self.by_sample[samples], query.donor[samples]
        replicated = min(len(set(self.by_sample[samples & side])) for side in (query.control, ~query.control)) > 1
        return replicated and len(set(value)) == len(set(zip(value, donor, strict=True)))


def _numbers(column: pd.Categorical) -> Floats:
    """By category; NaN for one that is no number."""
    return np.asarray(pd.to_numeric(column.categories.to_numpy(object), errors="coerce"), np.float64)


def _ranges(column: pd.Categorical, donors: int) -> Floats | None:
    """For a quantity, the lowest and highest value in each third of its values. None for labels, numbered or not."""
    numbers = np.unique(_numbers(column))
    many = len(numbers) > min(max(constants.QUORUM * donors, 4), constants.MOST_DONORS)
    if not np.isfinite(numbers).all() or len(numbers) < 2 * _RANGES - 1 or not (many or (numbers % 1).any()):
        return None
    return np.array([part[[0, -1]] for part in np.array_split(numbers, _RANGES)])


def _most_common(code: Ints, sample: Ints) -> Ints:
    counts = pd.DataFrame({"sample": sample, "code": code}).value_counts(sort=False).sort_index()
    return np.array([code for _, code in counts.groupby("sample").idxmax()], np.intp)


@dataclass(frozen=True, eq=False)
class Baseline:
    """The reference samples that the query is compared with."""

    samples: Bools
    matched_on: tuple[str, ...] = ()

    @classmethod
    def of(cls, covariates: Sequence[CovariateEvidence], mapping: MappedQuery, scoring: Scoring) -> "Baseline":
        """Narrowed by each covariate in turn to the samples with the query's values, wherever enough are left."""
        baseline = cls(np.ones(len(mapping.reference.samples), bool))
        for each in covariates:
            if each.in_reference is None:
                continue
            matching = baseline.samples & np.isin(each.in_reference, each.by_sample)
            all_represented = np.isin(each.by_sample, each.in_reference[matching]).all()
            if all_represented and (matching != baseline.samples).any() and _enough(matching, mapping, scoring):
                baseline = cls(matching, (*baseline.matched_on, each.name))
        return baseline

    def apply(self, mapping: MappedQuery) -> MappedQuery:
        return replace(mapping, reference=mapping.reference.of_samples(self.samples)) if self.matched_on else mapping


def _enough(matching: Bools, mapping: MappedQuery, scoring: Scoring) -> bool:
    """Whether these samples give a baseline of several donors and datasets, nearly wherever the query lies."""
    reference, query = mapping.reference, mapping.query
    dataset = pd.factorize(reference.samples["dataset"])[0]
    least = max(constants.MATCHED_DONORS, scoring.min_reference_samples)
    if len(set(reference.donor[matching])) < least:
        return False
    rows = order_of(reference)[evenly(len(reference), constants.MOST_CELLS)]
    means = kmeans.fit(reference.embedding[rows[evenly(len(rows), constants.LANDMARKS)]], constants.CLUSTERS, steps=3)
    sample = reference.sample[rows]
    near = pd.DataFrame({"donor": reference.donor[sample], "dataset": dataset[sample]})
    patch = kmeans.assign(reference.embedding[rows], means)

    def served(samples: Bools) -> Bools:
        kinds = near[samples[sample]].groupby(patch[samples[sample]]).nunique().reindex(range(len(means)), fill_value=0)
        return np.asarray((kinds["donor"] >= constants.BASELINE_DONORS) & (kinds["dataset"] > min(dataset.max(), 1)))

    lost = served(np.ones_like(matching)) & ~served(matching)
    probes = query.embedding[order_of(query)[evenly(len(query), constants.LANDMARKS)]]
    has_datasets = len(set(dataset[matching])) > min(dataset.max(), 1)
    return has_datasets and bool(lost[kmeans.assign(probes, means)].mean() <= constants.MATCHING_GAP)


def covariate_check(covariates: Sequence[CovariateEvidence], query: Cells) -> Check:
    name = CheckName.COVARIATES
    if query.control.all():
        return Check(name=name, status=Status.SKIPPED, message="Not applicable: the query has no cases.")
    for each in covariates:
        if each.confounded:
            label = each.confounded[0]
            message = (
                f"{listed(each.confounded)} cannot be told from {each.name}, which is "
                f"{each.values_of(query.cases[label])} in {label} and {each.values_of(query.control)} in the controls."
            )
            fix = f"Add controls with the same {each.name} as the cases, or cases with the same as the controls."
            return Check(name=name, status=Status.INCONCLUSIVE, message=message, fix=fix)
    names = listed([each.name for each in covariates], 8)
    return Check(name=name, status=Status.PASSED, message=f"The cases are not fully confounded with {names}.")


def covariate_findings(covariates: Sequence[CovariateEvidence], baseline: Baseline, query: Cells) -> Iterator[Finding]:
    for each in covariates:
        if lopsided := each.lopsided:
            yield codes.COVARIATE_UNEVEN(
                f"Most samples of {listed(lopsided)} have a {each.name} that no control has.",
                f"Check that the difference also shows among the samples with the same {each.name} as the controls.",
            )
        if each.controls_differ and each.name not in baseline.matched_on:
            yield codes.COVARIATE_DIFFERS(
                f"The controls differ from most of the reference in {each.name} ({each.values_of(query.control)}), "
                "and too few matching samples lie near the query to give a baseline of their own.",
                f"If the controls do not mix, {each.name} may be the cause. Use a reference with more such samples.",
            )
    if matched := [each for each in covariates if each.name in baseline.matched_on]:
        everyone = np.ones(len(query.samples), bool)
        values = " and ".join(f"{each.name} ({each.values_of(everyone)})" for each in matched)
        others = counted(int((~baseline.samples).sum()), "reference sample")
        yield codes.BASELINE_MATCHED(
            f"The query differs from {others} in {values}. The baseline is the other {baseline.samples.sum():,}.",
            "Compare the query only with those reference samples. To judge it by all, leave the covariate out.",
        )
