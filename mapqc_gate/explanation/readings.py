"""What a comparison of distant with close cells suggests: a cell state, or an artifact."""

from collections.abc import Sequence

from mapqc_gate.models.checks import GroupStatus
from mapqc_gate.models.codes import ARTIFACT_SUSPECTED
from mapqc_gate.models.explanation import LEADING_GENES, Comparison, Gene, Measure, Quality
from mapqc_gate.models.findings import Finding, all_quoted

_SIGNS: dict[Measure, str] = {
    "counts": "low counts",
    "detected genes": "few detected genes",
    "MALAT1": "low MALAT1",
    "mitochondrial": "more mitochondrial expression",
    "ribosomal": "more ribosomal expression",
    "stress": "more dissociation-stress expression",
}
_LOW: dict[Measure, float] = {"counts": 2 / 3, "detected genes": 2 / 3, "MALAT1": 1 / 2}
_HIGH, _LEAST_GAIN = 1.5, 0.005


def quality(measure: Measure, distant: float, close: float) -> Quality:
    if measure in _LOW:
        suspect = distant < _LOW[measure] * close
    else:
        suspect = distant > _HIGH * close and distant - close > _LEAST_GAIN
    return Quality(measure=measure, distant=distant, close=close, suspect=suspect)


def reading(genes: Sequence[Gene], passing: int, measures: Sequence[Quality], donors: int, replicates: str) -> str:
    """A few sentences. `donors` were tested, and `replicates` is the word for them."""
    leading = genes[:LEADING_GENES]
    signs = [_SIGNS[measure.measure] for measure in measures if measure.suspect]
    for mark in sorted({mark for gene in leading for mark in gene.marks}):
        count = sum(mark in gene.marks for gene in leading)
        signs.append(f"{count} {'possibly ambient' if mark == 'ambient' else mark} gene{'s' * (count > 1)}")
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


def doubts(comparisons: Sequence[Comparison]) -> list[Finding]:
    """The case test sees only the embedding, so an artifact of the case samples can pass it."""
    doubted = [
        comparison.group
        for comparison in comparisons
        if comparison.status is GroupStatus.CASE_SPECIFIC
        and (
            any(measure.suspect for measure in comparison.quality)
            or sum(bool(gene.marks) for gene in comparison.leading) > len(comparison.leading) / 4
        )
    ]
    message = f"What sets the cases apart in {all_quoted(doubted)} may be an artifact rather than a cell state."
    fix = "Look at the marked genes and the cell quality. Remove ambient RNA or poor cells, and map again."
    return [ARTIFACT_SUSPECTED(message, fix)] if doubted else []
