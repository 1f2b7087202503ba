"""The methods paragraph, with a run's own numbers, for a paper."""

from collections import Counter
from collections.abc import Iterator

from mapqc_gate import __version__
from mapqc_gate.data.tables import CUTOFF, Tables
from mapqc_gate.models.findings import counted, listed
from mapqc_gate.models.result import Interval, Record
from mapqc_gate.report import text
from mapqc_gate.report.text import percent

_MOST_LABELS = 10  # that get a sentence each


def paragraph(record: Record, tables: Tables) -> str:
    """Plain text on one line. Empty for invalid input, since nothing was measured."""
    if tables.neighborhoods.empty:
        return ""
    rule = _first_rule if record.version == 1 else _rule
    waived = ", ".join(check.label for check in text.waived(record))
    verdict = f"The verdict was \u201c{record.verdict}\u201d" + (f", with a waiver for: {waived}." if waived else ".")
    return text.visible(" ".join([*_score(record, tables), *_covariates(record), *rule(record), verdict]))


def _score(record: Record, tables: Tables) -> Iterator[str]:
    query, reference, scoring = record.provenance.query, record.provenance.reference, record.provenance.parameters
    controls = sum(sample.control for sample in record.samples)
    yield (
        f"The mapping of {text.count(query.cells)} query cells ({controls} control and "
        f"{len(record.samples) - controls} case samples) onto a reference of {text.count(reference.cells)} cells "
        f"({text.count(reference.samples)} samples from {counted(reference.datasets or 0, 'dataset')}) was assessed in "
        f"its {query.dimensions}-dimensional embedding with mapqc-gate "
        f"{record.provenance.versions.get('mapqc-gate', __version__)}, an independent implementation of the MapQC "
        "score (Sikkema et al. 2025)."
    )
    sizes = tables.neighborhoods["k"][tables.neighborhoods["status"] == "pass"]
    extremes = " to ".join(map(text.count, sorted({sizes.min(), sizes.max()})))
    yield (
        f"Of {counted(len(tables.neighborhoods), 'neighborhood')} drawn around query cells (seed {scoring.seed}), "
        f"{len(sizes):,} could be scored{f', with {extremes} cells each' if len(sizes) else ''}; a neighborhood needed "
        f"{scoring.min_reference_samples} reference samples, and a sample {scoring.min_cells} cells in it."
    )
    metric = "energy distance" if scoring.metric == "energy" else "the mean distance between their cells"
    yield (
        f"Samples were compared by {metric}, {'leaving out' if scoring.exclude_same_dataset else 'including'} pairs "
        "from the same dataset, and each sample's distance to the reference was given a z-score, with "
        f"{CUTOFF:g} as the cut-off."
    )


def _covariates(record: Record) -> Iterator[str]:
    if matched := [each for each in record.covariates if each.baseline_samples is not None]:
        yield (
            f"Only the {matched[0].baseline_samples} reference samples that match the query in "
            f"{' and '.join(each.name for each in matched)} were used, for the scores as for the verdict."
        )
    if record.covariates and record.case.labels:
        names = [each.name for each in record.covariates]
        yield f"The cases were checked for confounding with {listed(names)}."


def _rule(record: Record) -> Iterator[str]:
    control = record.control
    yield (
        "For the verdict, the cut-off was widened to a prediction interval for the number of reference donors, and a "
        "cell was called distant by the majority of its three nearest neighborhoods."
    )
    if control.distant_share is not None:
        several = len(control.donors) > 1
        donors = f"the median of {len(control.donors)} control donors" if several else "the one control donor"
        interval = _interval("90% interval over donors", control.interval) if several else ""
        usual = control.reference_share
        yield (
            f"In {donors}, {percent(control.distant_share)} of judged cells were distant or had no reference near them "
            f"({interval}limit {control.limit * 100:g}%"
            f"{'' if usual is None else f'; left-out reference donors {percent(usual)}'})."
        )
    labels = record.case.labels if text.best_contrast(record) else ()
    if len(labels) > _MOST_LABELS:
        statuses = Counter(label.status for label in labels)
        yield (
            f"Each of {len(labels):,} case labels was compared with the controls in regions of the embedding, with "
            f"donors as replicates and a limit of {record.case.limit * 100:g}% on the separation: "
            f"{', '.join(f'{count:,} {status}' for status, count in statuses.most_common())}."
        )
        return
    for label in labels:
        if best := label.best:
            kept = f", and the mapping kept {percent(label.kept)} of the separation in the query's earlier embedding"
            yield (
                f"{label.label} was compared with the controls in regions of the embedding, with "
                f"{'paired donors' if best.paired else 'donors'} as replicates; the evidence was strongest in "
                f"{best.group}, with a separation of {percent(best.excess)} ({_interval('interval', best.interval)}"
                f"limit {record.case.limit * 100:g}%){'' if label.kept is None else kept}."
            )


def _first_rule(record: Record) -> Iterator[str]:
    """The rule behind results of format version 1."""
    control = record.control
    yield (
        "For the verdict, large samples were thinned within each neighborhood, and a neighborhood counted for the "
        "cells of its center's type, weighted by the inverse of its chance of being drawn."
    )
    if control.distant_share is not None:
        yield (
            "The distant share of control cells, counting those with no reference near them, was "
            f"{percent(control.distant_share)} ({_interval('99% interval', control.interval)}"
            f"limit {control.limit * 100:g}%)."
        )
    for label in record.case.labels if text.best_contrast(record) else ():
        if best := label.best:
            yield (
                f"For {label.label}, the share of cells that stood out from the controls by more than {best.bar:g} in "
                f"z-score, less the controls' distant share, was {percent(best.excess)} in {best.group}, the cell type "
                f"with the strongest evidence ({_interval('99% interval', best.interval)}"
                f"limit {record.case.limit * 100:g}%)."
            )


def _interval(name: str, interval: Interval | None) -> str:
    return f"{name} {span}; " if (span := text.span(interval)) else ""
