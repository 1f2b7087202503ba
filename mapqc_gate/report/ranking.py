"""Ranks several results: by verdict, then by the controls' distant share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mapqc_gate.models.checks import Verdict
from mapqc_gate.models.findings import listed
from mapqc_gate.models.result import Branding, Record
from mapqc_gate.report import figures, storage, text

# The verdict comes first, since a mapping that erases all differences has the lowest control share of all.
_TIERS = {Verdict.PASS: 0, Verdict.INCONCLUSIVE: 1, Verdict.UNDER_INTEGRATED: 2, Verdict.OVER_INTEGRATED: 2}
_SETTINGS: dict[str, Callable[[Record], object]] = {
    "references": lambda record: record.provenance.reference.content_sha256,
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
    rank: int | None
    """None for invalid input."""
    level_with: str | None
    """The result whose rank it shares, since the two differ by no more than noise."""


def rank(candidates: Sequence[Candidate]) -> list[Place]:
    places: list[Place] = []
    leader = None
    for position, candidate in enumerate(sorted(candidates, key=lambda candidate: _order(candidate.record)), start=1):
        link = quote((candidate.folder / storage.HTML).as_posix())
        if candidate.record.verdict is Verdict.INVALID:
            places.append(Place(candidate.name, candidate.record, link, None, None))
        elif leader and _within_noise(leader.record, candidate.record):
            places.append(Place(candidate.name, candidate.record, link, leader.rank, leader.name))
        else:
            leader = Place(candidate.name, candidate.record, link, position, None)
            places.append(leader)
    return places


def conclusion(places: Sequence[Place]) -> str:
    passing = [place for place in places if place.record.verdict is Verdict.PASS]
    if not passing:
        return "None of these mappings passes."
    best = [place for place in passing if place.rank == 1]
    count = f"{len(passing)} of {len(places)} {'passes' if len(passing) == 1 else 'pass'}"
    if waived := sum(bool(text.waived(place.record)) for place in passing):
        count += f" ({waived} with waivers)"
    if len(best) > 1:
        others = best[1].name if len(best) == 2 else f"{len(best) - 1} others"
        return f"{count}. {best[0].name} and {others} share first place: their difference is within the noise."
    return f"{count}. {best[0].name} ranks first."


def caveat(places: Sequence[Place]) -> str | None:
    scored = [place.record for place in places if place.rank]
    unlike = [name for name, setting in _SETTINGS.items() if len(set(map(setting, scored))) > 1]
    if not unlike:
        return None
    return f"These results have different {' and '.join(unlike)}, so their figures are not like for like."


def unjudged_note(names: Sequence[str]) -> str:
    return f"This list is incomplete: there is no result for {listed(names)}."


def context(candidates: Sequence[Candidate], branding: Branding, unjudged: Sequence[str] = ()) -> dict[str, Any]:
    """What `compare.html` sees."""
    places = rank(candidates)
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
    groups = list(dict.fromkeys(group for row in rows for group in row.shares))
    return {
        "rows": [(place, text.best_contrast(place.record), text.waived(place.record)) for place in places],
        "conclusion": conclusion(places),
        "caveat": caveat(places),
        "unjudged": unjudged_note(unjudged) if unjudged else None,
        "tally": text.tally(place.record for place in places),
        "figure": figures.heat_map("Distant share of each result's controls in each cell type", rows, groups),
        "branding": branding,
        "print": False,
        "embedded": False,
    }


def _tier(record: Record) -> tuple[int, bool]:
    """Invalid results come last. Within a tier, a result with waivers comes after those without."""
    return _TIERS.get(record.verdict, len(_TIERS)), bool(text.waived(record))


def _order(record: Record) -> tuple[tuple[int, bool], float]:
    share = record.control.distant_share
    return _tier(record), math.inf if share is None else share


def _within_noise(better: Record, worse: Record) -> bool:
    """The two estimates are taken as independent, so their errors towards each other add as a root sum of squares."""
    a, b = better.control, worse.control
    if better.verdict is not worse.verdict or _tier(better) != _tier(worse):
        return False
    if a.distant_share is None or b.distant_share is None:
        return False
    up = a.interval[1] - a.distant_share if a.interval else 0
    down = b.distant_share - b.interval[0] if b.interval else 0
    return b.distant_share - a.distant_share <= math.hypot(up, down)
