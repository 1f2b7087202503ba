"""The genes behind a cell type's distant cells, and whether they suggest a cell state or an artifact.

One pass over the expression tests every gene, distant against close cells. A second follows up the strongest.
A disease state need not be distant from the reference. Where it is not, its case-specific cells take that side.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.data.expression import Expression, Moments, MomentSums, Tile
from mapqc_gate.engine.arrays import Bools, Floats, Ints
from mapqc_gate.models import codes
from mapqc_gate.models.checks import GroupStatus
from mapqc_gate.models.explanation import (
    LEADING_GENES,
    CellSet,
    Comparison,
    Gene,
    Level,
    Mark,
    Measure,
    Quality,
    Replicates,
    Selection,
)
from mapqc_gate.models.findings import Finding, all_quoted, counted, quoted
from mapqc_gate.models.result import Group

_MIN_CELLS = 10
"""A set of cells needs this many to be compared."""
_ALPHA, _MIN_FRACTION, _MAX_CLOSE_FRACTION = 0.05, 0.25, 0.5  # the paper's filters
_KEPT_GENES = 200
_SOURCE_RATIO = 5
"""Ambient RNA is a small part of a droplet, so the cells that leak a gene hold several times more of it."""

# The cells of each tested type are summed in four sets.
_DISTANT_CASES, _DISTANT_CONTROLS, _CLOSE, _UNSCORED = range(4)
_SETS_A_TYPE = 4

_FAMILIES = {
    "MALAT1": "MALAT1",
    "mitochondrial": "MT-.+",
    "ribosomal": r"RP[LS]\d+(A|AL|L|X|Y)?\d?|RPLP[012]|RPSA",  # not the RPS6K kinases
    # Immediate-early and heat-shock genes, which warm dissociation switches on.
    "stress": "FOSB?|JUN[BD]?|EGR1|ATF3|IER[23]|DUSP1|ZFP36|BTG2|NR4A1|SOCS3|PPP1R15A"
    "|HSPA1[AB]|HSPA[68]|HSPB1|HSPE1|HSPH1|HSP90A[AB]1|DNAJ[AB]1",
    "hemoglobin": r"HB[ABDG][12]?|HB[AB]-\w+",
}
"""Genes that point to an artifact, known by their human or mouse symbols."""
_MEASURED_FAMILIES: tuple[Measure, ...] = ("MALAT1", "mitochondrial", "ribosomal", "stress")
_MARKED_FAMILIES: tuple[Mark, ...] = ("stress", "ribosomal", "mitochondrial")

_SIGNS: dict[Measure, str] = {
    "counts": "low counts",
    "detected genes": "few detected genes",
    "MALAT1": "low MALAT1",
    "mitochondrial": "more mitochondrial expression",
    "ribosomal": "more ribosomal expression",
    "stress": "more dissociation-stress expression",
}
_SUSPECT_BELOW: dict[Measure, float] = {"counts": 2 / 3, "detected genes": 2 / 3, "MALAT1": 1 / 2}
"""Distant cells are suspect where they have less than this part of the close cells' value."""
_SUSPECT_RATIO, _SUSPECT_GAIN = 1.5, 0.005
"""For the other measures, they are suspect where they exceed the close cells by both."""


def compare_genes(
    expression: Expression, cells: pd.DataFrame, donor: Ints, groups: Sequence[Group], replicates: Replicates = "donors"
) -> tuple[Comparison, ...]:
    """A comparison for each of `groups`. `cells` is a result's table of cells, and `donor` a code for each."""
    type_codes, type_labels = pd.factorize(cells["cell_type"], use_na_sentinel=False)
    type_names = [str(label) for label in type_labels]
    distant, specific = cells["state"].isin(["distant", "stranded"]).to_numpy(), cells["case_specific"].to_numpy(bool)
    by_specific = np.bincount(type_codes, specific & distant) < np.bincount(type_codes, specific) / 2
    selected = np.where(by_specific[type_codes], specific, distant)
    labels = CellLabels(
        cell_type=type_codes,
        donor=donor,
        control=cells["control"].to_numpy(bool),
        sample=pd.factorize(cells["sample"])[0],
        distant=selected,
        close=(cells["state"] == "close").to_numpy() & ~selected,
    )
    comparisons, testable = {}, []
    for group in groups:
        code = type_names.index(group.name)
        selection: Selection = "case-specific" if by_specific[code] else "distant"
        sizes = [int(side.sum()) for side in labels.distant_and_close(code)]
        comparisons[code] = Comparison(
            group=group.name,
            status=group.status,
            selection=selection,
            distant_cells=sizes[0],
            close_cells=sizes[1],
            reading=f"Not compared: the test needs {_MIN_CELLS} {selection} and {_MIN_CELLS} close cells of this type.",
        )
        if min(sizes) >= _MIN_CELLS:
            testable.append(code)
    if not testable:
        return tuple(comparisons.values())

    members = families(expression.genes)
    family_columns = np.column_stack([members[family] for family in _MEASURED_FAMILIES])
    tests, shares = run_gene_tests(expression, labels, testable, family_columns)
    family_shares = {family: shares[:, i] for i, family in enumerate(_MEASURED_FAMILIES) if members[family].any()}
    for code, support in _follow_up(expression, labels, tests).items():
        selection = comparisons[code].selection
        genes = _genes(tests[code], support, expression.genes, members, type_names, selection)
        quality = _cell_quality(expression, family_shares, *labels.distant_and_close(code))
        passing, donors = tests[code].passing, support.donors_tested
        reading = _reading(genes, passing, quality, donors, replicates, selection)
        outcome = {"genes": genes, "quality": quality, "passing": passing, "donors": donors, "reading": reading}
        comparisons[code] = comparisons[code].model_copy(update=outcome)
    return tuple(comparisons.values())


def families(symbols: NDArray[np.str_]) -> dict[str, Bools]:
    """For each family, which of the genes belong to it."""
    patterns = {family: re.compile(pattern, re.IGNORECASE) for family, pattern in _FAMILIES.items()}
    return {
        family: np.array([bool(pattern.fullmatch(symbol)) for symbol in symbols], bool)
        for family, pattern in patterns.items()
    }


def symbol_findings(expression: Expression) -> list[Finding]:
    if any(members.any() for members in families(expression.genes).values()):
        return []
    message = (
        "No gene is named like MALAT1 or a mitochondrial, ribosomal or stress gene, so those signs were not looked "
        f"for. The names are like {quoted(str(expression.genes[0]))}."
    )
    return [
        codes.GENE_SYMBOLS_ABSENT(message, "Give all genes, with their symbols in a `var` column named gene_symbols.")
    ]


def artifact_findings(comparisons: Sequence[Comparison]) -> list[Finding]:
    """The case test sees only the embedding, so an artifact of the case samples can pass it."""
    suspected = []
    for comparison in comparisons:
        poor_cells = any(measure.suspect for measure in comparison.quality)
        many_marks = sum(bool(gene.marks) for gene in comparison.leading) > len(comparison.leading) / 4
        if comparison.status is GroupStatus.CASE_SPECIFIC and (poor_cells or many_marks):
            suspected.append(comparison.group)
    message = f"What sets the cases apart in {all_quoted(suspected)} may be an artifact rather than a cell state."
    fix = "Look at the marked genes and the cell quality. Remove ambient RNA or poor cells, and map again."
    return [codes.ARTIFACT_SUSPECTED(message, fix)] if suspected else []


def _genes(
    test: GeneTest,
    support: _Support,
    symbols: NDArray[np.str_],
    members: dict[str, Bools],
    types: Sequence[str],
    selection: Selection,
) -> tuple[Gene, ...]:
    sets: dict[CellSet, Moments] = {
        "distant cases" if selection == "distant" else "case-specific": test.cases,
        "distant controls": test.controls,
        "close": test.close,
        "other cell types": test.others,
    }
    levels = {name: _levels(moments) for name, moments in sets.items() if moments.cells[0] >= _MIN_CELLS}
    distant, in_controls = _levels(test.distant), _also_raised(test.controls, test.close)
    # As scanpy has it, so that a gene absent from close cells gets a large change and not an infinite one.
    change = np.log2((np.expm1(test.distant.mean) + 1e-9) / (np.expm1(test.close.mean) + 1e-9))
    ambient = (support.source >= 0) | support.sample_wide | members["hemoglobin"][test.genes]
    marked: dict[Mark, Bools] = {"ambient": ambient}
    marked |= {mark: members[mark][test.genes] for mark in _MARKED_FAMILIES}
    return tuple(
        Gene(
            name=str(symbols[gene]),
            t=min(test.t[gene], np.finfo(float).max),
            p_adjusted=test.p_adjusted[gene],
            log2_fold_change=change[i],
            distant=distant[i],
            levels={name: values[i] for name, values in levels.items()},
            donors=int(support.donors[i]),
            in_controls=bool(in_controls[i]) if "distant controls" in levels else None,
            marks=tuple(mark for mark, has in marked.items() if has[i]),
            source=types[support.source[i]] if support.source[i] >= 0 else None,
            sample_wide=bool(support.sample_wide[i]),
        )
        for i, gene in enumerate(test.genes)
    )


def _levels(moments: Moments) -> list[Level]:
    return [Level(fraction=fraction, mean=mean) for fraction, mean in zip(moments.fraction, moments.mean, strict=True)]


def _cell_quality(
    expression: Expression, family_shares: dict[Measure, Floats], distant: Bools, close: Bools
) -> tuple[Quality, ...]:
    depths: dict[Measure, Floats] = {}
    if expression.counts is not None:
        depths["counts"] = expression.counts
    depths["detected genes"] = expression.detected
    medians = [
        _quality(name, float(np.median(values[distant])), float(np.median(values[close])))
        for name, values in depths.items()
    ]
    means = [
        _quality(name, float(values[distant].mean()), float(values[close].mean()))
        for name, values in family_shares.items()
    ]
    return (*medians, *means)


def _quality(measure: Measure, distant: float, close: float) -> Quality:
    if measure in _SUSPECT_BELOW:
        suspect = distant < _SUSPECT_BELOW[measure] * close
    else:
        suspect = distant > _SUSPECT_RATIO * close and distant - close > _SUSPECT_GAIN
    return Quality(measure=measure, distant=distant, close=close, suspect=suspect)


def _reading(
    genes: Sequence[Gene],
    passing: int,
    measures: Sequence[Quality],
    donors: int,
    replicates: Replicates,
    selection: Selection,
) -> str:
    """A few sentences. `donors` were tested, and `replicates` is the word for them."""
    leading = genes[:LEADING_GENES]
    signs = [_SIGNS[measure.measure] for measure in measures if measure.suspect]
    for mark in sorted({mark for gene in leading for mark in gene.marks}):
        count = sum(mark in gene.marks for gene in leading)
        signs.append(counted(count, "possibly ambient gene" if mark == "ambient" else f"{mark} gene"))
    artifact = f"Signs of an artifact: {', '.join(signs)}." if signs else "No sign of an artifact was found."
    if not leading:
        return f"No gene passes the test and the filters. {artifact}"

    higher = f"{passing:,} {'gene is' if passing == 1 else 'genes are'} higher in {selection} cells."
    if donors > 1:
        held = f"{sum(gene.donors > 1 for gene in leading)} hold in two or more {replicates}"
    else:
        held = f"none can be confirmed, as fewer than two {replicates} have enough {selection} cells"
    if leading[0].in_controls is not None:
        held += f"; {sum(bool(gene.in_controls) for gene in leading)} show in distant controls too"
    elif selection == "distant":
        held += "; too few controls are distant to test them"
    among = f"Of the top {len(leading)}" if passing > len(leading) else "Of these"
    return f"{higher} {among}, {held}. {artifact}"


# The two passes over the expression


@dataclass(frozen=True, eq=False)
class CellLabels:
    """What is known of each query cell. Codes start at 0."""

    cell_type: Ints
    donor: Ints
    control: Bools
    sample: Ints
    distant: Bools
    """Or case-specific, in a type whose `Selection` is that."""
    close: Bools

    def distant_and_close(self, cell_type: int) -> tuple[Bools, Bools]:
        of_type = self.cell_type == cell_type
        return self.distant & of_type, self.close & of_type


@dataclass(frozen=True, eq=False)
class GeneTest:
    """The test in one cell type."""

    t: Floats
    p_adjusted: Floats
    passing: int
    genes: NDArray[np.intp]
    """The strongest genes that pass the filters. The moments below hold these alone."""
    distant: Moments
    cases: Moments
    controls: Moments
    close: Moments
    others: Moments


@dataclass(frozen=True, eq=False)
class _Support:
    """For each of a test's genes, where else it is raised."""

    donors_tested: int
    donors: NDArray[np.intp]
    source: NDArray[np.intp]
    """The cell type that may have leaked it, or -1."""
    sample_wide: NDArray[np.bool_]


def welch(first: Moments, second: Moments) -> tuple[Floats, Floats]:
    """Welch's t and its two-sided p-value. They are 0 and 1 if a gene varies in neither set, or a set is one cell."""
    from scipy.stats import ttest_ind_from_stats

    with np.errstate(divide="ignore", invalid="ignore"):
        t, p = ttest_ind_from_stats(
            mean1=first.mean,
            std1=np.sqrt(first.variance),
            nobs1=first.cells,
            mean2=second.mean,
            std2=np.sqrt(second.variance),
            nobs2=second.cells,
            equal_var=False,
        )
    testable = (first.cells > 1) & (second.cells > 1) & (first.variance + second.variance > 0)
    return np.where(testable, t, 0), np.where(testable, p, 1)


def run_gene_tests(
    expression: Expression, labels: CellLabels, types: Sequence[int], families: Bools
) -> tuple[dict[int, GeneTest], Floats]:
    """The test in each of `types`, and each cell's share of expression in each gene family (a column of `families`)."""
    set_in_type = np.select(
        [labels.distant & ~labels.control, labels.distant, labels.close],
        [_DISTANT_CASES, _DISTANT_CONTROLS, _CLOSE],
        _UNSCORED,
    )
    first_set = {code: _SETS_A_TYPE * number for number, code in enumerate(types)}
    untested_set = _SETS_A_TYPE * len(types)  # one last set holds all other types
    sets = np.full(len(set_in_type), untested_set)
    for code, first in first_set.items():
        of_type = labels.cell_type == code
        sets[of_type] = first + set_in_type[of_type]

    sums = MomentSums(sets, untested_set + 1, len(expression.genes))
    in_family, total = np.zeros((len(sets), families.shape[1])), np.zeros(len(sets))
    for tile in expression.tiles():
        sums.add(tile)
        values = _unlogged(tile).values
        in_family[tile.cells] += values @ families[tile.genes].astype(float)
        total[tile.cells] += values @ np.ones(len(tile.genes))
    shares = in_family / np.where(total > 0, total, 1)[:, None]
    return {code: _test_one_type(sums.moments, first) for code, first in first_set.items()}, shares


def _test_one_type(moments: Moments, first_set: int) -> GeneTest:
    from scipy.stats import false_discovery_control

    own_sets = slice(first_set, first_set + _SETS_A_TYPE)
    own = moments[own_sets]
    distant, close = own[_DISTANT_CASES : _DISTANT_CONTROLS + 1].pooled(), own[_CLOSE]
    t, p = welch(distant, close)
    p_adjusted = false_discovery_control(p)
    filters = (t > 0) & (distant.fraction >= _MIN_FRACTION) & (close.fraction <= _MAX_CLOSE_FRACTION)
    passing = np.flatnonzero(filters & (p_adjusted < _ALPHA))
    genes = passing[np.argsort(-t[passing], kind="stable")[:_KEPT_GENES]]
    other_sets = np.ones(len(moments.cells), bool)
    other_sets[own_sets] = False
    return GeneTest(
        t=t,
        p_adjusted=p_adjusted,
        passing=len(passing),
        genes=genes,
        distant=distant.of(genes),
        cases=own[_DISTANT_CASES].of(genes),
        controls=own[_DISTANT_CONTROLS].of(genes),
        close=close.of(genes),
        others=moments.of(genes)[other_sets].pooled(),
    )


def _also_raised(cells: Moments, close: Moments) -> Bools:
    """Whether a part of the distant cells has each gene raised too."""
    return _raised(cells, close) & (cells.fraction >= _MIN_FRACTION)


def _follow_up(expression: Expression, labels: CellLabels, tests: dict[int, GeneTest]) -> dict[int, _Support]:
    """Follow up each cell type's genes in every donor and in the other cell types."""
    wanted = np.unique(np.concatenate([test.genes for test in tests.values()]))
    followed = {code: _FollowUp(labels, code, test) for code, test in tests.items()}
    if len(wanted):
        for tile in expression.tiles(genes=wanted):
            for code, sums in followed.items():
                sums.add(tile.columns(np.searchsorted(wanted, tests[code].genes)))
    return {code: sums.support() for code, sums in followed.items()}


class _FollowUp:
    """The sums that show where else one cell type's genes are raised."""

    def __init__(self, labels: CellLabels, code: int, test: GeneTest) -> None:
        self.code, self.test = code, test
        distant, close = labels.distant_and_close(code)
        genes, types, samples = len(test.genes), labels.cell_type.max() + 1, labels.sample.max() + 1
        # Carriers are the samples that hold a larger part of the type's distant cells than of its close cells.
        parts = [np.bincount(labels.sample[side], minlength=samples) / side.sum() for side in (distant, close)]
        carrier = (parts[0] > parts[1])[labels.sample]
        self.donors = MomentSums(np.where(distant, labels.donor, -1), labels.donor.max() + 1, genes)
        # Two sets a type: its cells in the other samples, and in the carriers.
        self.carriers = MomentSums(2 * labels.cell_type + carrier, 2 * types, genes)
        # A set a type, and a last one for this type's distant cells.
        self.unlogged = MomentSums(np.where(distant, types, labels.cell_type), types + 1, genes)

    def add(self, tile: Tile) -> None:
        self.donors.add(tile)
        self.carriers.add(tile)
        self.unlogged.add(_unlogged(tile))

    def support(self) -> _Support:
        donors = self.donors.moments[_enough(self.donors.moments)]
        holding = _also_raised(donors, self.test.close).sum(axis=0)
        return _Support(len(donors.cells), holding, self._source(), self._sample_wide())

    def _source(self) -> NDArray[np.intp]:
        types, distant = self.unlogged.moments[:-1], self.unlogged.moments[-1]
        levels = np.where(_enough(types)[:, None], types.mean, 0)
        levels[self.code] = 0
        return np.where(levels.max(axis=0) >= _SOURCE_RATIO * distant.mean, levels.argmax(axis=0), -1)

    def _sample_wide(self) -> Bools:
        """Ambient RNA reaches every droplet of a sample, so most other cell types gain at least half as much."""
        rest, carriers = self.carriers.moments[0::2], self.carriers.moments[1::2]
        gain = carriers.mean - rest.mean
        testable = _enough(rest) & _enough(carriers)
        testable[self.code] = False
        alike = _raised(carriers, rest) & (gain >= gain[self.code] / 2) & (gain[self.code] > 0)
        return np.asarray(alike[testable].sum(axis=0) > testable.sum() / 2)


def _raised(first: Moments, second: Moments) -> Bools:
    t, p = welch(first, second)
    return (t > 0) & (p < _ALPHA)


def _enough(moments: Moments) -> Bools:
    return moments.cells[:, 0] >= _MIN_CELLS


def _unlogged(tile: Tile) -> Tile:
    return tile.holding(np.expm1(tile.values.data))
