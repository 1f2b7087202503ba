"""The genes behind a cell type's distant cells, and whether they suggest a cell state or an artifact."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.engine.arrays import Bools, Floats, Ints
from mapqc_gate.explanation.differential import (
    MIN_CELLS,
    CellLabels,
    GeneTest,
    Support,
    follow_up,
    run_gene_tests,
    shows,
)
from mapqc_gate.expression import Expression, Moments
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
)
from mapqc_gate.models.findings import Finding, all_quoted, counted, quoted
from mapqc_gate.models.result import Group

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
    labels = CellLabels(
        cell_type=type_codes,
        donor=donor,
        control=cells["control"].to_numpy(bool),
        sample=pd.factorize(cells["sample"])[0],
        distant=cells["state"].isin(["distant", "stranded"]).to_numpy(),
        close=(cells["state"] == "close").to_numpy(),
    )
    comparisons, testable = {}, []
    for group in groups:
        code = type_names.index(group.name)
        distant, close = (int(side.sum()) for side in labels.distant_and_close(code))
        reading = f"Not compared: the test needs {MIN_CELLS} distant and {MIN_CELLS} close cells of this type."
        comparisons[code] = Comparison(
            group=group.name, status=group.status, distant_cells=distant, close_cells=close, reading=reading
        )
        if min(distant, close) >= MIN_CELLS:
            testable.append(code)
    if not testable:
        return tuple(comparisons.values())

    members = families(expression.genes)
    family_columns = np.column_stack([members[family] for family in _MEASURED_FAMILIES])
    tests, shares = run_gene_tests(expression, labels, testable, family_columns)
    family_shares = {family: shares[:, i] for i, family in enumerate(_MEASURED_FAMILIES) if members[family].any()}
    for code, support in follow_up(expression, labels, tests).items():
        genes = _genes(tests[code], support, expression.genes, members, type_names)
        quality = _cell_quality(expression, family_shares, *labels.distant_and_close(code))
        passing, donors = tests[code].passing, support.donors_tested
        reading = _reading(genes, passing, quality, donors, replicates)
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
    doubted = []
    for comparison in comparisons:
        poor_cells = any(measure.suspect for measure in comparison.quality)
        many_marks = sum(bool(gene.marks) for gene in comparison.leading) > len(comparison.leading) / 4
        if comparison.status is GroupStatus.CASE_SPECIFIC and (poor_cells or many_marks):
            doubted.append(comparison.group)
    message = f"What sets the cases apart in {all_quoted(doubted)} may be an artifact rather than a cell state."
    fix = "Look at the marked genes and the cell quality. Remove ambient RNA or poor cells, and map again."
    return [codes.ARTIFACT_SUSPECTED(message, fix)] if doubted else []


def _genes(
    test: GeneTest,
    support: Support,
    symbols: NDArray[np.str_],
    members: dict[str, Bools],
    types: Sequence[str],
) -> tuple[Gene, ...]:
    sets: dict[CellSet, Moments] = {
        "distant cases": test.cases,
        "distant controls": test.controls,
        "close": test.close,
        "other cell types": test.others,
    }
    levels = {name: _levels(moments) for name, moments in sets.items() if moments.cells[0] >= MIN_CELLS}
    distant, in_controls = _levels(test.distant), shows(test.controls, test.close)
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
    genes: Sequence[Gene], passing: int, measures: Sequence[Quality], donors: int, replicates: Replicates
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

    found = f"{passing:,} {'gene is' if passing == 1 else 'genes are'} higher in distant cells."
    if donors > 1:
        held = f"{sum(gene.donors > 1 for gene in leading)} hold in two or more {replicates}"
    else:
        held = f"none can be confirmed, as fewer than two {replicates} have enough distant cells"
    if leading[0].in_controls is None:
        controls = "too few controls are distant to test them"
    else:
        controls = f"{sum(bool(gene.in_controls) for gene in leading)} show in distant controls too"
    among = f"Of the top {len(leading)}" if passing > len(leading) else "Of these"
    return f"{found} {among}, {held}; {controls}. {artifact}"
