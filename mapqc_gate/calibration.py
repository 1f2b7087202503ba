"""Hold out each dataset of a reference as a query, and derive a policy from how they fare."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median_low
from textwrap import indent, wrap
from typing import Literal, Unpack

import numpy as np
import pandas as pd
import yaml

from mapqc_gate.api import judge
from mapqc_gate.flags import Flags, Location
from mapqc_gate.inputs.prepare import Data, Prepared, PreparedReference, load_reference
from mapqc_gate.inputs.validation import Requirements, check_size
from mapqc_gate.io.files import is_address, locate, path_from, real, sha256_of
from mapqc_gate.io.writing import require_not_input, write_atomically
from mapqc_gate.mapping import Cells, MappedQuery
from mapqc_gate.models.checks import CheckName, Status, Verdict
from mapqc_gate.models.findings import Finding, Findings, InvalidInput, all_quoted, counted, quoted
from mapqc_gate.models.policy import Limits, Policy, Reference, Scoring
from mapqc_gate.models.result import Provenance
from mapqc_gate.report import text
from mapqc_gate.result import Result

UNPINNABLE = "A policy can pin only a file. Write one with `mapqc-gate pack`, and calibrate that."


@dataclass(frozen=True)
class HeldOut:
    """One dataset, judged against the rest of the reference."""

    name: str
    cells: int
    samples: int
    status: Literal["mixes", "outlier", "not measured"]
    distant_share: float | None = None
    interval: tuple[float, float] | None = None
    note: str = ""
    """Why it is an outlier, or was not measured."""


@dataclass(frozen=True)
class Calibration:
    datasets: tuple[HeldOut, ...]
    limit: float
    """For `limits.control_share`."""
    calibrated: bool
    """False where the datasets could not give a limit, so the earlier one stays."""
    summary: str
    findings: tuple[Finding, ...]
    policy: Policy
    """With the limit, and with absolute paths. It pins the reference if that is a file."""

    @property
    def outliers(self) -> tuple[str, ...]:
        return tuple(dataset.name for dataset in self.datasets if dataset.status == "outlier")

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        """Write the policy, with comments that say where its limit comes from."""
        if self.policy.reference is None:
            raise ValueError(UNPINNABLE)
        read = (self.policy.reference.data, self.policy.reference.sample_sheet)
        require_not_input(Path(path), [Path(place) for place in read if place])
        if os.path.lexists(path) and not overwrite:
            raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
        folder = real(Path(path).parent)
        policy = _with_paths(self.policy, lambda place: path_from(folder, place))
        rows = [
            f"{text.percent(each.distant_share):>6}  {each.status:<12}  {quoted(each.name)}" for each in self.datasets
        ]
        notes = [self.summary, "Distant share of each dataset, held out as a query:", *rows]
        with write_atomically(path) as temporary:
            temporary.write_text(_policy_yaml(policy, notes), encoding="utf-8")


def calibrate(
    reference: Data | None = None,
    *,
    policy: Policy | Location | None = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: Callable[[int, int], None] | None = None,
    **flags: Unpack[Flags],
) -> Calibration:
    """Calibrate on `reference`, or else on the policy's. Bad data raises `ValueError`. `progress` counts datasets."""
    loaded = load_reference(reference, policy=policy, **flags)
    cells, given = loaded.cells, loaded.policy
    if cells is None:
        raise InvalidInput(*loaded.findings)
    folder = Path() if policy is None or isinstance(policy, Policy) else Path(policy).parent
    given = _with_paths(given, lambda place: real(locate(place, folder, None)))
    pinned = _pinned(reference, loaded, given.reference, flags.get("sample_sheet"))

    # At the ceiling and with no waivers, the earlier policy's leniency cannot shape the new one.
    scoring = given.scoring if seed is None else Scoring(**dict(given.scoring) | {"seed": seed})
    trial = Policy(version=1, scoring=scoring, limits=Limits(control_share=CEILING, coverage=given.limits.coverage))
    names, datasets = list(dict.fromkeys(cells.samples["dataset"])), list[HeldOut]()
    for name in names:
        if progress:
            progress(len(datasets), len(names))
        datasets.append(_hold_out(cells, name, trial, threads))

    found = control_limit([each.distant_share for each in datasets if each.distant_share is not None])
    limit = given.limits.control_share if found is None else found
    datasets = [replace(each, status="outlier") if (each.distant_share or 0) > limit else each for each in datasets]
    datasets = [replace(each, note="") if each.status == "mixes" else each for each in datasets]
    limits = given.limits.model_copy(update={"control_share": limit})
    return Calibration(
        datasets=tuple(datasets),
        limit=limit,
        calibrated=found is not None,
        summary=_summary(datasets, limit, found is not None),
        findings=loaded.findings,
        policy=given.model_copy(update={"reference": pinned, "limits": limits}),
    )


def _hold_out(cells: Cells, name: str, policy: Policy, threads: int | None) -> HeldOut:
    chosen = (cells.samples["dataset"] == name).to_numpy()
    sizes = np.bincount(cells.sample)
    unmeasured = HeldOut(name, int(sizes[chosen].sum()), int(chosen.sum()), "not measured")
    problems = Findings()
    remaining = list(zip(cells.samples["dataset"][~chosen], sizes[~chosen].tolist(), strict=True))
    # One remaining dataset would do for a verdict, but its baseline is not the one that submissions meet.
    check_size(remaining, replace(Requirements.for_verdict(policy.scoring), verdict=False), problems)
    if problems:
        return replace(unmeasured, note=f"Too little would remain. {problems[0].message}")

    query = cells.of_samples(chosen)
    query = replace(query, samples=query.samples.assign(condition="control", control=True))
    mapping = MappedQuery(cells.of_samples(~chosen), query, pd.RangeIndex(len(query)))
    provenance = Provenance(parameters=policy.scoring, limits=policy.limits)
    return _outcome(unmeasured, judge(Prepared(name, None, policy, None, (), provenance, mapping), threads=threads))


def _outcome(dataset: HeldOut, result: Result) -> HeldOut:
    control, checks = result.control, {check.name: check for check in result.checks}
    rejected = result.verdict is Verdict.UNDER_INTEGRATED
    if not rejected and checks[CheckName.COVERAGE].status is not Status.PASSED:
        return replace(dataset, note=checks[CheckName.COVERAGE].message)
    worst = max(result.groups, key=lambda group: (group.control_share or 0) * group.control_cells)
    note = f"Most distant cells: {quoted(worst.name)}."
    if (control.stranded_share or 0) >= 0.02:
        note += f" {text.percent(control.stranded_share)} of its cells have no other dataset near them."
    return replace(
        dataset,
        status="outlier" if rejected else "mixes",
        distant_share=control.distant_share,
        interval=control.interval,
        note=note,
    )


def _summary(datasets: list[HeldOut], limit: float, calibrated: bool) -> str:
    within = sum(each.distant_share is not None and each.distant_share <= CEILING for each in datasets)
    if calibrated:
        summary = (
            f"The control limit is {limit:.0%}: the median share of the {within} datasets within {CEILING:.0%}, "
            f"plus {HEADROOM * 100:.0f} points, kept between {FLOOR:.0%} and {CEILING:.0%}."
        )
    else:
        summary = (
            f"The control limit is not calibrated and stays at {limit * 100:g}%: that takes {FEWEST} datasets within "
            f"{CEILING:.0%}, and over half of those measured; this reference has {within}."
        )
    if outliers := [each.name for each in datasets if each.status == "outlier"]:
        summary += (
            f" {counted(len(outliers), 'outlier')} would not pass as a query: {all_quoted(outliers)}. An outlier "
            "widens the baseline and so hides batch effects: integrate it again, or leave it out of the reference."
        )
    return summary


def _pinned(
    data: Data | None, loaded: PreparedReference, earlier: Reference | None, sheet: Location | None
) -> Reference | None:
    """The reference as it was read."""
    if data is None and earlier is not None:
        place, sha256 = earlier.data, earlier.sha256
    elif isinstance(data, str | os.PathLike) and Path(data).is_file():
        place, sha256 = str(real(Path(data).parent) / Path(data).name), sha256_of(Path(data))
    else:
        return None
    layout = {key: getattr(loaded.input, key) for key in ("modality", "embedding", "columns", "query_label", "control")}
    sample_sheet = str(real(Path(sheet))) if sheet else earlier.sample_sheet if earlier else None
    layout["sample_sheet_sha256"] = loaded.input.sample_sheet_sha256
    return Reference(data=place, sha256=sha256, sample_sheet=sample_sheet, **layout)


def _with_paths(policy: Policy, move: Callable[[str], Path]) -> Policy:
    """A policy's paths start from its folder, so they change when it is written elsewhere."""
    for name, keys in (("reference", ("data", "sample_sheet")), ("consortium", ("logo", "templates"))):
        if section := getattr(policy, name):
            paths = {key: getattr(section, key) for key in keys}
            moved = {key: move(path).as_posix() for key, path in paths.items() if path and not is_address(path)}
            policy = policy.model_copy(update={name: section.model_copy(update=moved)})
    return policy


FLOOR = 0.10  # the paper accepted a mapping with 9.3% of its controls distant
CEILING = 0.20  # it went on to improve one with 17.1%, and rejected one with 28.4%
HEADROOM = 0.10  # well integrated datasets lie up to about this far above the typical one
FEWEST = 3


def control_limit(shares: Sequence[float]) -> float | None:
    """The typical dataset's share plus headroom. None where too few datasets mix to say what is typical.

    The lower median of those within the ceiling, so that no one dataset, however bad, can set the limit.
    """
    within = [share for share in shares if share <= CEILING]
    if len(within) < FEWEST or 2 * len(within) <= len(shares):
        return None
    return min(max(round(median_low(within) + HEADROOM, 2), FLOOR), CEILING)


def _policy_yaml(policy: Policy, notes: Sequence[str]) -> str:
    """The settings that were made, and every limit with its meaning. `notes` stand above the limits."""
    settings = policy.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"limits"})
    if policy.reference:
        settings["reference"] = policy.reference.model_dump(mode="json", exclude_defaults=True)
    sections = [_yaml_comment("Written by `mapqc-gate calibrate`. Paths start from this file's folder.")]
    for key in Policy.model_fields:
        if key == "limits":
            limits = [
                _yaml_comment(Limits.model_fields[name].description or "") + _yaml_entry(name, value)
                for name, value in policy.limits
            ]
            sections.append("".join(map(_yaml_comment, notes)) + "limits:\n" + indent("".join(limits), "  "))
        elif settings.get(key):
            sections.append(_yaml_comment(Policy.model_fields[key].description or "") + _yaml_entry(key, settings[key]))
    return "\n".join(sections)


def _yaml_entry(key: str, value: object) -> str:
    return yaml.safe_dump({key: value}, sort_keys=False, allow_unicode=True, width=100)


def _yaml_comment(words: str) -> str:
    return "".join(f"# {line}\n" for line in wrap(words, 98))
