"""The genes behind the distant cells of each cell type that was set aside or found case-specific."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.explanation import readings as rules
from mapqc_gate.explanation.contrast import MIN_CELLS, Contrast, Design, Support, contrasts, shows, support
from mapqc_gate.explanation.families import families
from mapqc_gate.explanation.moments import Moments
from mapqc_gate.expression import Expression
from mapqc_gate.models.codes import GENE_SYMBOLS_ABSENT
from mapqc_gate.models.explanation import CellSet, Comparison, Gene, Level, Mark, Measure, Quality
from mapqc_gate.models.findings import Finding, quoted
from mapqc_gate.models.result import Group

_SHARES: tuple[Measure, ...] = ("MALAT1", "mitochondrial", "ribosomal", "stress")
_NAMED: tuple[Mark, ...] = ("stress", "ribosomal", "mitochondrial")


def compare_genes(
    expression: Expression,
    cells: pd.DataFrame,
    donor: NDArray[Any],
    groups: Sequence[Group],
    replicates: str = "donors",
) -> tuple[Comparison, ...]:
    """`cells` is a result's table of cells, and `donor` a code for each."""
    codes, labels = pd.factorize(cells["cell_type"], use_na_sentinel=False)
    types = [str(label) for label in labels]
    design = Design(
        cell_type=codes,
        donor=donor,
        control=cells["control"].to_numpy(bool),
        sample=pd.factorize(cells["sample"])[0],
        distant=cells["state"].isin(["distant", "stranded"]).to_numpy(),
        close=(cells["state"] == "close").to_numpy(),
    )
    chosen = {types.index(group.name): group for group in groups}
    sides = {code: (design.distant & (codes == code), design.close & (codes == code)) for code in chosen}
    testable = [code for code, pair in sides.items() if min(side.sum() for side in pair) >= MIN_CELLS]

    details: dict[int, dict[str, Any]] = {}
    if testable:
        members = families(expression.genes)
        measures = [measure for measure in _SHARES if members[measure].any()]
        columns = np.array([members[measure] for measure in measures], bool).reshape(-1, len(expression.genes)).T
        tests, shares = contrasts(expression, design, testable, columns)
        found = dict(zip(testable, tests, strict=True))
        for code, backing in support(expression, design, found).items():
            genes = _genes(found[code], backing, expression.genes, members, types)
            quality = _quality(expression, dict(zip(measures, shares.T, strict=True)), *sides[code])
            passing, donors = found[code].passing, backing.donors_tested
            reading = rules.reading(genes, passing, quality, donors, replicates)
            details[code] = {"genes": genes, "quality": quality, "passing": passing, "donors": donors}
            details[code]["reading"] = reading

    too_few = {"reading": f"Not compared: the test needs {MIN_CELLS} distant and {MIN_CELLS} close cells of this type."}
    return tuple(
        Comparison(
            group=group.name,
            status=group.status,
            distant_cells=int(sides[code][0].sum()),
            close_cells=int(sides[code][1].sum()),
            **details.get(code, too_few),
        )
        for code, group in chosen.items()
    )


def symbol_findings(expression: Expression) -> list[Finding]:
    if any(members.any() for members in families(expression.genes).values()):
        return []
    message = (
        "No gene is named like MALAT1 or a mitochondrial, ribosomal or stress gene, so those signs were not looked "
        f"for. The names are like {quoted(str(expression.genes[0]))}."
    )
    return [GENE_SYMBOLS_ABSENT(message, "Give all genes, with their symbols in a `var` column named gene_symbols.")]


def _genes(
    contrast: Contrast,
    backing: Support,
    symbols: NDArray[np.str_],
    members: dict[str, NDArray[np.bool_]],
    types: Sequence[str],
) -> tuple[Gene, ...]:
    sets: dict[CellSet, Moments] = {
        "distant cases": contrast.cases,
        "distant controls": contrast.controls,
        "close": contrast.close,
        "other cell types": contrast.others,
    }
    levels = {name: _levels(moments) for name, moments in sets.items() if moments.cells[0] >= MIN_CELLS}
    distant, in_controls = _levels(contrast.distant), shows(contrast.controls, contrast.close)
    # As scanpy has it, so that a gene absent from close cells gets a large change and not an infinite one.
    change = np.log2((np.expm1(contrast.distant.mean) + 1e-9) / (np.expm1(contrast.close.mean) + 1e-9))
    ambient = (backing.source >= 0) | backing.sample_wide | members["hemoglobin"][contrast.genes]
    marked: dict[Mark, NDArray[np.bool_]] = {"ambient": ambient}
    marked |= {mark: members[mark][contrast.genes] for mark in _NAMED}
    return tuple(
        Gene(
            name=str(symbols[gene]),
            t=min(contrast.t[gene], np.finfo(float).max),
            p_adjusted=contrast.p_adjusted[gene],
            log2_fold_change=change[i],
            distant=distant[i],
            levels={name: values[i] for name, values in levels.items()},
            donors=int(backing.donors[i]),
            in_controls=bool(in_controls[i]) if "distant controls" in levels else None,
            marks=tuple(mark for mark, has in marked.items() if has[i]),
            source=types[backing.source[i]] if backing.source[i] >= 0 else None,
            sample_wide=bool(backing.sample_wide[i]),
        )
        for i, gene in enumerate(contrast.genes)
    )


def _levels(moments: Moments) -> list[Level]:
    return [Level(fraction=fraction, mean=mean) for fraction, mean in zip(moments.fraction, moments.mean, strict=True)]


def _quality(
    expression: Expression,
    shares: dict[Measure, NDArray[np.float64]],
    distant: NDArray[np.bool_],
    close: NDArray[np.bool_],
) -> tuple[Quality, ...]:
    depth: dict[Measure, NDArray[np.float64] | None] = {
        "counts": expression.counts,
        "detected genes": expression.detected,
    }
    return tuple(
        rules.quality(measure, float(average(values[distant])), float(average(values[close])))
        for average, measures in ((np.median, depth), (np.mean, shares))
        for measure, values in measures.items()
        if values is not None
    )
