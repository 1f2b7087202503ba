"""Ranks several results: by verdict, then by the batch effect that they removed and the biology that they kept."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any
from urllib.parse import quote

from mapqc_gate.models.checks import CheckName, Verdict
from mapqc_gate.models.findings import listed
from mapqc_gate.models.result import Branding, Record
from mapqc_gate.report import figures, storage, text, trade_off

BIOLOGY_WEIGHT = 0.6
"""In the overall score; the batch effect has the rest. Biology weighs more, since erasing it also mixes the cells."""
_SAME_BIOLOGY = 0.02
"""Biology kept has no interval. Results that differ by more in it never share a rank, however noisy their controls."""

# The verdict comes first, since a mapping that erases all differences has the lowest control share of all.
_TIERS = {
    Verdict.PASS: 0,
    Verdict.INCONCLUSIVE: 1,
    Verdict.UNDER_INTEGRATED: 2,
    Verdict.OVER_INTEGRATED: 2,
    Verdict.INVALID: 3,
}
_SETTINGS: dict[str, Callable[[Record], object]] = {
    "rules": lambda record: record.version,
    "limits": lambda record: record.provenance.limits,
    "scoring parameters": lambda record: record.provenance.parameters.model_dump_json(
        exclude={"seed", "n_neighborhoods", "max_neighborhoods", *record.provenance.derived}
    ),
}


@dataclass(frozen=True)
class Candidate:
    name: str
    record: Record
    folder: Path
    """The result's folder, from the page's."""


@dataclass(frozen=True)
class Place:
    name: str
    record: Record
    link: str
    batch_removed: float | None
    """The share of the median control donor's cells that mix: 1 less the control share."""
    biology_kept: float | None
    """The mean of the `measures`. None if it lacks one of them, or if there are none."""
    measures: tuple[str, ...]
    """Those of the biology that these results can be compared by."""
    rank: int | None = None
    """None for invalid input."""
    level_with: str | None = None
    """The result whose rank it shares, since the two differ by no more than noise."""

    @property
    def batch_weight(self) -> float:
        return 1 - BIOLOGY_WEIGHT if self.measures else 1

    @property
    def overall(self) -> float | None:
        if self.batch_removed is None or (self.measures and self.biology_kept is None):
            return None
        return self.batch_weight * self.batch_removed + BIOLOGY_WEIGHT * (self.biology_kept or 0)


def rank(candidates: Sequence[Candidate]) -> list[Place]:
    measures = _shared_measures([candidate.record for candidate in candidates])
    places: list[Place] = []
    leader = None
    for position, place in enumerate(sorted((_unranked(each, measures) for each in candidates), key=_order), start=1):
        if place.record.verdict is Verdict.INVALID:
            places.append(place)
        elif leader and _within_noise(leader, place):
            places.append(replace(place, rank=leader.rank, level_with=leader.name))
        else:
            leader = replace(place, rank=position)
            places.append(leader)
    return places


def best(places: Sequence[Place]) -> Place | None:
    """The first of the ranked places, if it passed."""
    return places[0] if places and places[0].record.verdict is Verdict.PASS else None


def conclusion(places: Sequence[Place]) -> str:
    passing = [place for place in places if place.record.verdict is Verdict.PASS]
    if not passing:
        return "None of these mappings passes."
    first = [place for place in passing if place.rank == 1]
    count = f"{len(passing)} of {len(places)} {'passes' if len(passing) == 1 else 'pass'}"
    if waived := sum(bool(text.waived(place.record)) for place in passing):
        count += f" ({waived} with waivers)"
    if not _one_query([place.record for place in places]):  # they are no rivals
        return f"{count}: {listed([place.name for place in passing])}."
    if len(first) > 1:
        others = first[1].name if len(first) == 2 else f"{len(first) - 1} others"
        return f"{count}. {first[0].name} and {others} share first place: their difference is within the noise."
    return f"{count}. {first[0].name} ranks first."


def caveat(places: Sequence[Place]) -> str | None:
    scored = [place.record for place in places if place.rank]
    unlike = [name for name, setting in _SETTINGS.items() if len(set(map(setting, scored))) > 1]
    advice = ""
    if _references_differ(scored):
        unlike.insert(0, "references")
        advice = " To see which verdicts a new reference has changed, run `mapqc-gate diff OLD_DIR NEW_DIR`."
    if not unlike:
        return None
    return f"These results have different {' and '.join(unlike)}, so their figures are not like for like.{advice}"


def unjudged_note(names: Sequence[str]) -> str:
    return f"This list is incomplete: there is no result for {listed(names)}."


def row(place: Place) -> dict[str, object]:
    """Its line in a table for programs. None stands for what could not be measured."""
    record, contrast = place.record, text.best_contrast(place.record)
    return {
        "name": place.name,
        "rank": place.rank,
        "verdict": record.verdict.value,
        "overall": place.overall,
        "batch_removed": place.batch_removed,
        "biology_kept": place.biology_kept,
        "control_share": record.control.distant_share,
        "separation": contrast.excess if contrast else None,
        "kept_difference": record.kept.difference if record.kept else None,
        "kept_structure": record.kept.structure if record.kept else None,
        "summary": record.summary,
    }


def as_json(places: Sequence[Place], unjudged: Sequence[str]) -> dict[str, object]:
    """What `--json` prints for several results."""
    first = best(places)
    return {
        "best": first.name if first else None,
        "table": [row(place) for place in places],
        "results": {place.name: place.record.model_dump(mode="json") for place in places},
        "unjudged": list(unjudged),
    }


def points(places: Sequence[Place]) -> list[trade_off.Point]:
    """For the figure of batch removed against biology kept: the best of those that have both."""
    return [
        trade_off.Point(
            each.name, each.record.verdict, each.batch_removed, each.biology_kept, 1 - each.record.control.limit
        )
        for each in places
        if each.batch_removed is not None and each.biology_kept is not None
    ][: trade_off.MOST_POINTS]


def context(candidates: Sequence[Candidate], branding: Branding, unjudged: Sequence[str] = ()) -> dict[str, Any]:
    """What `compare.html` sees."""
    places = rank(_readably_named(candidates))
    rows = [
        figures.HeatRow(
            place.name,
            "",
            "control",
            place.record.control.distant_share,
            {group.name: group.control_share for group in place.record.groups},
        )
        for place in places
        if place.rank and place.record.provenance.grouping != "clusters"  # each result numbers its own clusters
    ]
    measures = places[0].measures if places else ()
    groups = list(dict.fromkeys(group for row in rows for group in row.shares))
    return {
        "rows": [(place, text.best_contrast(place.record), text.waived(place.record)) for place in places],
        "conclusion": conclusion(places),
        "caveat": caveat(places),
        "unjudged": unjudged_note(unjudged) if unjudged else None,
        "tally": text.tally(place.record for place in places),
        "one_query": _one_query([place.record for place in places]),
        "measures": measures,
        "order": _order_in_words(measures),
        "trade_off": trade_off.panels(points(places)),
        "legend": _legend(measures, len(places)),
        "figure": figures.heat_map("Distant share of each result's controls in each cell type", rows, groups),
        "branding": branding,
    }


def _readably_named(candidates: Sequence[Candidate]) -> list[Candidate]:
    """A folder with a `~` stands in for a name that no folder could have. If it is unique, that name is shown."""
    names = Counter(each.record.name for each in candidates)
    return [
        replace(each, name=each.record.name)
        if "~" in each.name and each.name == each.folder.name and names[each.record.name] == 1
        else each
        for each in candidates
    ]


def _order_in_words(measures: Sequence[str]) -> str:
    then = "by the distant share of the controls, where lower is better"
    if measures:
        then = f"by an overall score: {1 - BIOLOGY_WEIGHT:.0%} batch removed and {BIOLOGY_WEIGHT:.0%} biology kept"
    return f"The order is by verdict, then {then}."


def _legend(measures: Sequence[str], count: int) -> str:
    biology = ("the mean of " if len(measures) > 1 else "") + " and ".join(measures)
    rest = f" At most the first {trade_off.MOST_POINTS} are shown." if count > trade_off.MOST_POINTS else ""
    return (
        "Batch removed is the share of the median control donor's cells that mix; a dashed line marks its limit. "
        f"Biology kept is {biology}.{rest}"
    )


def _one_query(records: Sequence[Record]) -> bool:
    """Whether these are mappings of the same cells, as far as their samples tell. Invalid input has none."""
    return len({tuple((each.name, each.cells) for each in record.samples) for record in records if record.samples}) < 2


def _unranked(candidate: Candidate, measures: tuple[str, ...]) -> Place:
    record, own = candidate.record, _biology(candidate.record)
    share = record.control.distant_share
    return Place(
        name=candidate.name,
        record=record,
        link=quote((candidate.folder / storage.HTML).as_posix()),
        batch_removed=None if share is None else 1 - share,
        biology_kept=fmean(own[name] for name in measures) if measures and own.keys() >= {*measures} else None,
        measures=measures,
    )


def _biology(record: Record) -> dict[str, float]:
    """What shows the biology in a mapping, each from 0 to 1. Without the earlier embedding, only what is there now."""
    shares: dict[str, float | None]
    if record.kept is not None:
        shares = {
            "the kept share of the cases' difference": record.kept.difference,
            "the kept share of the query's structure": record.kept.structure,
        }
    elif record.version == 1:  # its figures have other meanings
        shares = {}
    elif separations := [label.best.excess for label in record.case.labels if label.best]:
        # The strongest alone misses a disease that is erased in all cell types but one. The mean misses a rare one.
        shares = {
            "the cases' strongest separation": max(separations),
            "their mean separation": _mean_separation(record),
        }
    else:  # not beside the cases' figures, since squeezing each cell type raises it as it erases a disease
        agreements = [check.value for check in record.checks if check.name is CheckName.STRUCTURE]
        shares = {"the cell types' agreement": next(iter(agreements), None)}
    return {name: min(max(share, 0), 1) for name, share in shares.items() if share is not None}


def _mean_separation(record: Record) -> float:
    """Over case labels and cell types, each type weighted by its case cells. One that was not compared counts as 0."""
    total = sum(max(each.excess, 0) * group.case_cells for group in record.groups for each in group.contrasts)
    return total / (len(record.case.labels) * sum(group.case_cells for group in record.groups))


def _shared_measures(records: Sequence[Record]) -> tuple[str, ...]:
    """The measures of biology that every result of the best verdict has.

    Different queries share none but the kept shares: a stronger disease does not make a better mapping.
    """
    scored = [record for record in records if record.verdict is not Verdict.INVALID]
    if not scored:
        return ()
    if not _one_query(scored) and any(record.kept is None for record in scored):
        return ()
    best_tier = min(_TIERS[record.verdict] for record in scored)
    first, *others = [_biology(record) for record in scored if _TIERS[record.verdict] == best_tier]
    return tuple(name for name in first if all(name in other for other in others))


def _references_differ(records: Sequence[Record]) -> bool:
    """Several embeddings of one reference's cells are one reference, though each has a checksum of its own."""
    references = {record.provenance.reference.content_sha256: record.provenance.reference for record in records}
    cells = {(each.file, each.cells, each.samples, each.datasets) for each in references.values()}
    return len(cells) > 1 or len({each.embedding for each in references.values()}) < len(references)


def _tier(record: Record) -> tuple[int, bool]:
    """Within a tier, a result with waivers comes after those without."""
    return _TIERS[record.verdict], bool(text.waived(record))


def _order(place: Place) -> tuple[tuple[int, bool], list[float]]:
    shares = (place.overall, place.batch_removed)
    return _tier(place.record), [math.inf if share is None else -share for share in shares]


def _within_noise(better: Place, worse: Place) -> bool:
    """The two control shares are taken as independent, so their errors add as a root sum of squares."""
    a, b = better.record.control, worse.record.control
    if better.record.verdict is not worse.record.verdict or _tier(better.record) != _tier(worse.record):
        return False
    if a.distant_share is None or b.distant_share is None or better.overall is None or worse.overall is None:
        return False
    if (better.biology_kept or 0) - (worse.biology_kept or 0) > _SAME_BIOLOGY:
        return False
    up = a.interval[1] - a.distant_share if a.interval else 0
    down = b.distant_share - b.interval[0] if b.interval else 0
    return better.overall - worse.overall <= better.batch_weight * math.hypot(up, down)
