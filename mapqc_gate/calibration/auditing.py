"""The steps of an audit, in order: test each integration, hold out its datasets, plant shifts, and rank."""

from collections.abc import Callable, Iterator, Mapping
from itertools import compress

import numpy as np

from mapqc_gate import __version__
from mapqc_gate.calibration import advice, composition, policies, trials
from mapqc_gate.calibration.composition import Atlas
from mapqc_gate.calibration.integration import KeptBiology, Mixing, biology, ranked
from mapqc_gate.models.audit import Audit, HeldOut, Integration, TypeInDataset
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.policy import Limits, Scoring
from mapqc_gate.models.result import Input
from mapqc_gate.verdict.survey import Progress

_WORST_BY_OFFSET = 3


def audit(
    atlases: Mapping[str, tuple[Atlas, Input]],
    limits: Limits,
    scoring: Scoring,
    findings: tuple[Finding, ...],
    plant_shifts: bool,
    progress: Progress | None,
) -> Audit:
    """`atlases` are embeddings of the same cells, by name."""
    embeddings = [atlas for atlas, _ in atlases.values()]
    total = len(embeddings) * (len(embeddings[0].datasets) + (trials.TRIALS if plant_shifts else 0))
    done = iter(range(1, total + 1))

    def tick() -> None:
        if progress:
            progress(next(done), total)

    mixings = [Mixing.of(atlas) for atlas in embeddings]
    integrations = []
    for name, mixing, kept in zip(atlases, mixings, biology(embeddings, mixings, limits), strict=True):
        atlas, source = atlases[name]
        integrations.append(
            _with_details(_tested(name, atlas, source, mixing, kept), atlas, mixing, limits, plant_shifts, tick)
        )
    integrations = ranked(integrations)
    first = integrations[0]
    limits = _with_limit(limits, first.limit)
    return Audit(
        tool_version=__version__,
        outcome="refused" if first.refused else "not calibrated" if first.limit is None else "calibrated",
        summary=advice.summary(integrations, limits),
        advice=tuple(advice.steps(first, limits)),
        best=None if first.refused else first.name,
        integrations=tuple(integrations),
        limits=limits,
        scoring=scoring,
        findings=findings,
    )


def _tested(name: str, atlas: Atlas, source: Input, mixing: Mixing, kept: KeptBiology) -> Integration:
    return Integration(
        name=name,
        input=source,
        status="over-integrated" if kept.lost else mixing.status,
        reason=kept.lost or mixing.reason,
        between_datasets=mixing.between,
        within_datasets=mixing.within,
        label_agreement=kept.agreement,
        kept_structure=kept.kept,
        merged_types=kept.merged_types,
        has_labels=atlas.cells.cell_type is not None,
    )


def _with_details(
    tested: Integration, atlas: Atlas, mixing: Mixing, limits: Limits, plant_shifts: bool, tick: Callable[[], None]
) -> Integration:
    held_out = []
    for dataset in range(len(atlas.datasets)):
        if tested.refused:  # against a baseline like that, most datasets would seem to mix
            held_out.append(trials.DatasetTrial(""))
        else:  # at the ceiling, so that the earlier policy's limit cannot shape the new one
            held_out.append(trials.hold_out(atlas, dataset, _with_limit(limits, policies.CEILING)))
        tick()
    shares = [each.donors.median for each in held_out if each.donors]
    limit = policies.control_limit(shares) if tested.status == "integrated" else None
    limits = _with_limit(limits, limit)

    datasets = [
        trial.outcome(dataset, min(limits.control_share, policies.CEILING))
        for trial, dataset in zip(held_out, _datasets(atlas), strict=True)
    ]
    worst = _worst(datasets, by_offset=tested.status == "under-integrated")
    types, sensitivity = composition.atlas_types(atlas, mixing.no_baseline), None
    if plant_shifts:
        sensitivity, sizes = trials.plant(atlas, worst, limits, tick)
        types = [
            each.model_copy(update={"set_aside_from": trials.in_most(own), "trials": len(own)})
            for each, own in zip(types, sizes, strict=True)
        ]
    details = {
        "datasets": tuple(datasets),
        "worst": worst,
        "cell_types": tuple(compress(types, atlas.is_type)),
        "types_in_datasets": tuple(_types_in_datasets(atlas, held_out)),
        "sensitivity": sensitivity,
        "limit": limit,
    }
    return tested.model_copy(update=details)


def _with_limit(limits: Limits, control_share: float | None) -> Limits:
    return limits if control_share is None else limits.model_copy(update={"control_share": control_share})


def _datasets(atlas: Atlas) -> Iterator[HeldOut]:
    pairs = atlas.types_in_datasets
    for number, name in enumerate(atlas.datasets):
        own, measured = atlas.dataset == number, pairs[pairs["dataset"] == number].dropna()
        yield HeldOut(
            name=name,
            cells=int(atlas.sizes[own].sum()),
            samples=int(own.sum()),
            donors=len(set(atlas.cells.donor[own])),
            offset=np.average(measured["offset"], weights=measured["cells"]) if len(measured) else None,
        )


def _worst(datasets: list[HeldOut], *, by_offset: bool) -> tuple[str, ...]:
    if by_offset:
        furthest = sorted((each for each in datasets if each.offset), key=lambda each: -(each.offset or 0))
        return tuple(each.name for each in furthest[:_WORST_BY_OFFSET])
    unmixed = [each for each in datasets if each.status in ("outlier", "doubtful")]
    unmixed.sort(key=lambda each: (each.status != "outlier", -(each.distant_share or 0)))
    return tuple(each.name for each in unmixed)


def _types_in_datasets(atlas: Atlas, held_out: list[trials.DatasetTrial]) -> Iterator[TypeInDataset]:
    for dataset, code, cells, offset in atlas.types_in_datasets.itertuples(index=False):
        by_type = held_out[dataset].by_type
        yield TypeInDataset(
            dataset=atlas.datasets[dataset],
            cell_type=atlas.types.names[code],
            cells=cells,
            offset=None if np.isnan(offset) else offset,
            distant_share=None if by_type is None or np.isnan(by_type[code]) else by_type[code],
        )
