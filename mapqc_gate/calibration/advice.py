"""An audit in words: what it found, and what to do about it."""

from collections.abc import Iterator, Sequence

from mapqc_gate.calibration.policies import CEILING, FEWEST, FLOOR, HEADROOM
from mapqc_gate.calibration.trials import SIZES
from mapqc_gate.models.audit import HeldOut, Integration
from mapqc_gate.models.findings import all_quoted, listed, quoted
from mapqc_gate.models.policy import Limits
from mapqc_gate.verdict.constants import APART

_MAINSTAY = 1 / 3  # of an atlas's cells. Without a larger dataset, what remains is another and a thinner atlas


def summary(integrations: Sequence[Integration], limits: Limits) -> str:
    first, count = integrations[0], len(integrations)
    if not first.refused:
        opening = f"Of {count} integrations, {quoted(first.name)} is best. " if count > 1 else ""
        return opening + _limit(first, limits.control_share) + _worst(first)
    if count > 1:
        return f"None of the {count} integrations can serve as a reference. {quoted(first.name)}: {first.reason}"
    fault = "is not integrated" if first.status == "under-integrated" else "has lost its biology"
    return f"The atlas {fault}, so it is not calibrated. {first.reason}{_worst(first)}"


def _limit(integration: Integration, limit: float) -> str:
    within = sum(each.distant_share is not None and each.distant_share <= CEILING for each in integration.datasets)
    if integration.limit is not None:
        return (
            f"The control limit is {limit:.0%}: the median share of the {within} datasets within {CEILING:.0%}, "
            f"plus {HEADROOM * 100:.0f} points, kept between {FLOOR:.0%} and {CEILING:.0%}."
        )
    stays = f"The control limit is not calibrated and stays at {limit * 100:g}%"
    if integration.status == "untested":
        return f"{stays}. {integration.reason}"
    return (
        f"{stays}: that takes {FEWEST} datasets within {CEILING:.0%}, and over half of those measured; "
        f"this reference has {within}."
    )


def _worst(integration: Integration) -> str:
    by_name = {each.name: each for each in integration.datasets}
    named = [f"{quoted(name)} ({_figure(by_name[name])})" for name in integration.worst]
    return f" Worst datasets: {listed(named, 5)}." if named else ""


def _figure(dataset: HeldOut) -> str:
    if dataset.distant_share is None:
        return f"{dataset.offset:.1f} SD from the others"
    return f"{dataset.distant_share:.0%} distant, {dataset.status}"


def caught(integration: Integration) -> str | None:
    """One sentence on the planted shifts. None for a refused atlas, against which nothing should be said to pass."""
    sensitivity = integration.sensitivity
    if sensitivity is None or integration.refused:
        return None
    if not sensitivity.trials:
        return "The donors that were held out did not pass even without a shift, so no size can be given."
    query = f"A query of {sensitivity.donors} control donors"
    if sensitivity.fails_from is None:
        return f"{query} still passes with a batch effect of {SIZES[-1]:g} SD."
    if sensitivity.fails_from == sensitivity.rejected_from:
        return f"{query} is rejected from a batch effect of {sensitivity.rejected_from:g} SD."
    rejected = f"is not rejected up to {SIZES[-1]:g} SD"
    if sensitivity.rejected_from is not None:
        rejected = f"is rejected from {sensitivity.rejected_from:g} SD"
    return f"{query} stops passing at a batch effect of {sensitivity.fails_from:g} SD, and {rejected}."


def steps(integration: Integration, limits: Limits) -> Iterator[str]:
    if integration.status == "under-integrated":
        yield (
            "Integrate the datasets with the dataset as the batch, and calibrate that embedding. If the file already "
            "has one, name it with --embedding. Datasets of different tissues need references of their own."
        )
    elif integration.status == "over-integrated":
        yield "Check that the embedding's rows are in the order of the cells. If so, integrate with weaker correction."
    else:
        if integration.label_agreement is None and integration.kept_structure is None:
            yield "Name the cell types with --cell-type. Without two of them, even an embedding of noise would pass."
        if integration.merged_types:
            yield f"Check {all_quoted(integration.merged_types, 5)}: another integration keeps them further apart."
        yield from _on_datasets(integration)
        largest_first = sorted(integration.cell_types, key=lambda each: -each.cells)
        if thin := [each.name for each in largest_first if each.thin]:
            yield (
                f"Tell submitters that the reference is too thin in {all_quoted(thin, 5)}: a query's cells there are "
                "judged beside other cells, or not at all. More donors, from several datasets, would mend that."
            )
        if limits.control_share > CEILING:
            yield f"Lower the policy's limits.control_share to {CEILING:.0%}. A higher one lets batch effects pass."


def _on_datasets(integration: Integration) -> Iterator[str]:
    by_name = {each.name: each for each in integration.datasets}
    total = sum(each.cells for each in integration.datasets)
    worst = [by_name[name] for name in integration.worst]
    for each in worst:
        if each.cells > _MAINSTAY * total:
            yield (
                f"Keep {quoted(each.name)}: it holds {each.cells / total:.0%} of the cells, so the rest is a weak "
                "yardstick for it. Check how the other datasets were integrated with it."
            )
    if apart := [each.name for each in integration.datasets if each not in worst and (each.offset or 0) > APART]:
        yield (
            f"Check the integration and the labels of {all_quoted(apart, 5)}: cells there lie over {APART} SD from "
            "those of the same type in most other datasets."
        )
    minor = [each for each in worst if each.cells <= _MAINSTAY * total]
    if outliers := [each.name for each in minor if each.status == "outlier"]:
        yield (
            f"As a query, {all_quoted(outliers, 5)} would be rejected. An outlier widens the baseline and so hides "
            "batch effects. Unless its tissue or cell types explain it, integrate it again or leave it out."
        )
    if doubtful := [each.name for each in minor if each.status == "doubtful"]:
        yield (
            f"Look at {all_quoted(doubtful, 5)}: over the limit, but donor variation could explain that. "
            "It is no reason to leave a dataset out, or to raise the limit."
        )
