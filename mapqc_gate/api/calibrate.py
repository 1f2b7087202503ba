"""`calibrate`: audit a reference, or several integrations of it, and derive a policy from what that shows."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd

from mapqc_gate.calibration import page, policies
from mapqc_gate.calibration.auditing import audit
from mapqc_gate.calibration.composition import Atlas
from mapqc_gate.data.mapping import Cells
from mapqc_gate.engine.arrays import one_blas_thread
from mapqc_gate.flags import Flags, Location
from mapqc_gate.inputs.prepare import Data, PreparedReference, load_reference
from mapqc_gate.inputs.reader import Reader
from mapqc_gate.inputs.sources import GivenPolicy
from mapqc_gate.io.files import locate, path_from, real
from mapqc_gate.io.writing import require_not_input, write_atomically
from mapqc_gate.models import codes
from mapqc_gate.models.audit import AtlasType, Audit, HeldOut, Integration, PlantedShift, TypeInDataset
from mapqc_gate.models.findings import Finding, InvalidInput, quoted
from mapqc_gate.models.policy import Policy, Scoring
from mapqc_gate.models.result import Branding
from mapqc_gate.report import branding, text
from mapqc_gate.results.frames import frame
from mapqc_gate.verdict.survey import Progress

UNPINNABLE = "A policy can pin only a file. Write one with `mapqc-gate pack`, and calibrate that."
_COMPARED = ("name", "status", "between_datasets", "within_datasets", "label_agreement", "kept_structure", "limit")


@dataclass(frozen=True)
class Calibration:
    """All but `audit` and `by_integration` describe the first of the integrations, which is the best."""

    audit: Audit = field(repr=False)
    """Everything in `audit.json`."""
    summary: str
    policy: Policy | None = field(repr=False)
    """With the limit, and with absolute paths. It pins the reference if that is a file. None if that is refused."""
    _branding: Branding = field(repr=False)
    _inputs: tuple[Path, ...] = field(repr=False)

    @property
    def best(self) -> str | None:
        return self.audit.best

    @property
    def refused(self) -> bool:
        return self.audit.outcome == "refused"

    @property
    def calibrated(self) -> bool:
        """False where the datasets could not give a limit, so the earlier one stays."""
        return self.audit.outcome == "calibrated"

    @property
    def limit(self) -> float:
        """For `limits.control_share`."""
        return self.audit.limits.control_share

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.audit.findings

    @property
    def datasets(self) -> tuple[HeldOut, ...]:
        return self._first.datasets

    @property
    def outliers(self) -> tuple[str, ...]:
        return tuple(dataset.name for dataset in self.datasets if dataset.status == "outlier")

    @property
    def worst(self) -> tuple[str, ...]:
        return self._first.worst

    @property
    def by_dataset(self) -> pd.DataFrame:
        return frame(HeldOut, self.datasets).set_index("name")

    @property
    def by_cell_type(self) -> pd.DataFrame:
        return frame(AtlasType, self._first.cell_types).set_index("name")

    @property
    def by_dataset_and_type(self) -> pd.DataFrame:
        return frame(TypeInDataset, self._first.types_in_datasets)

    @property
    def by_shift(self) -> pd.DataFrame:
        return frame(PlantedShift, self._first.sensitivity.shifts if self._first.sensitivity else ())

    @property
    def by_integration(self) -> pd.DataFrame:
        """The best first."""
        table = frame(Integration, self.audit.integrations)[[*_COMPARED, "merged_types", "worst", "reason"]]
        return table.set_index("name")

    @property
    def _first(self) -> Integration:
        return self.audit.integrations[0]

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        """Write the policy, with comments that say where its limit comes from."""
        if self.policy is None:
            raise ValueError(self.summary)
        if self.policy.reference is None:
            raise ValueError(UNPINNABLE)
        require_not_input(Path(path), self._inputs)
        if os.path.lexists(path) and not overwrite:
            raise FileExistsError(f"{path} exists. Pass overwrite=True to replace it.")
        folder = real(Path(path).parent)
        policy = policies.with_paths(self.policy, lambda place: path_from(folder, place))
        rows = [
            f"{text.percent(each.distant_share):>6}  {each.status:<12}  {quoted(each.name)}" for each in self.datasets
        ]
        notes = [self.summary, "Distant share of each dataset, held out as a query:", *rows]
        with write_atomically(path) as temporary:
            temporary.write_text(policies.policy_yaml(policy, notes), encoding="utf-8")

    def save_report(self, folder: Location) -> None:
        """Write `report.html` and `audit.json`. Any file in their way but an earlier audit's raises `ValueError`."""
        require_not_input(Path(folder), self._inputs)
        page.write(Path(folder), self.audit, self._branding)


class _LoadedAtlas(NamedTuple):
    data: Data | None
    loaded: PreparedReference
    cells: Cells


@one_blas_thread()
def calibrate(
    reference: Data | list[Data] | tuple[Data, ...] | None = None,
    *,
    embeddings: Sequence[str] = (),
    policy: GivenPolicy | None = None,
    plant_shifts: bool = True,
    seed: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **flags: Unpack[Flags],
) -> Calibration:
    """Audit and calibrate `reference`, or else the policy's. Bad data raises `ValueError`.

    Several references or `embeddings` are compared as integrations of one atlas, and the policy is for the best.
    `plant_shifts=False` saves the time of measuring which batch effects would be caught. `progress` counts steps.
    """
    if isinstance(embeddings, str) or (embeddings and flags.get("embedding")):
        raise TypeError("Give one `embedding`, or a list of `embeddings`.")
    references = list(reference) if isinstance(reference, list | tuple) else [reference]
    candidates = _load(references or [None], [*dict.fromkeys(embeddings)] or [flags.get("embedding")], policy, flags)
    folder = Path(policy).parent if isinstance(policy, str | os.PathLike) else Path()
    given = next(iter(candidates.values())).loaded.policy
    consortium, unbranded = branding.read(given.consortium, folder)
    given = policies.with_paths(given, lambda place: real(locate(place, folder, None)))

    scoring = given.scoring if seed is None else Scoring(**dict(given.scoring) | {"seed": seed})
    atlases = {name: (Atlas.of(each.cells, scoring, threads), each.loaded.input) for name, each in candidates.items()}
    findings = dict.fromkeys([*(found for each in candidates.values() for found in each.loaded.findings), *unbranded])
    found = audit(atlases, given.limits, scoring, tuple(findings), plant_shifts, progress)

    calibrated, sheet = None, flags.get("sample_sheet")
    if found.best is not None:
        pinned = policies.pinned(candidates[found.best].data, candidates[found.best].loaded, given.reference, sheet)
        calibrated = given.model_copy(update={"reference": pinned, "limits": found.limits})
    named = [given.reference.data, given.reference.sample_sheet] if given.reference else []
    read = [each for each in (*references, sheet, *named) if isinstance(each, str | os.PathLike)]
    return Calibration(found, found.summary, calibrated, consortium, tuple(Path(each).absolute() for each in read))


def _load(
    references: Sequence[Data | None], embeddings: Sequence[str | None], policy: GivenPolicy | None, flags: Flags
) -> dict[str, _LoadedAtlas]:
    """Each embedding of each reference, named by what tells it from the others."""
    candidates: dict[str, _LoadedAtlas] = {}
    for number, data in enumerate(references, start=1):
        with Reader(embeddings) as reader:
            for embedding in embeddings:
                loaded = load_reference(data, policy=policy, reader=reader, **(flags | {"embedding": embedding}))
                if loaded.cells is None:
                    raise InvalidInput(*loaded.findings)
                name = loaded.input.embedding or "embedding"
                if len(references) > 1:
                    file = loaded.input.file or f"reference {number}"
                    name = f"{file}: {name}" if len(embeddings) > 1 else file
                name = f"{name} ({number})" if name in candidates else name
                candidates[name] = _LoadedAtlas(data, loaded, loaded.cells)
    (first_name, first), *others = candidates.items()
    for name, other in others:
        if not _same_cells(first.cells, other.cells):
            message = f"{quoted(first_name)} and {quoted(name)} differ in their cells, labels or order of rows."
            fix = "To compare integrations, store them in one file, and repeat --embedding."
            raise InvalidInput(codes.INTEGRATIONS_DIFFER(message, fix))
    return candidates


def _same_cells(one: Cells, other: Cells) -> bool:
    if not (one.samples.equals(other.samples) and np.array_equal(one.sample, other.sample)):
        return False
    if one.cell_type is None or other.cell_type is None:
        return one.cell_type is other.cell_type
    return bool(one.cell_type.equals(other.cell_type))
