"""Every check that needs no scoring."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Unpack

from mapqc_gate.api.inputs import Data, Flags, Location, prepare
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.policy import Policy
from mapqc_gate.models.provenance import Provenance


@dataclass(frozen=True)
class Validation:
    """True if the input can be judged, which is not yet a pass."""

    name: str
    valid: bool
    findings: tuple[Finding, ...]
    provenance: Provenance

    def __bool__(self) -> bool:
        return self.valid


def validate(
    data: Data, *, reference: Data | None = None, policy: Policy | Location | None = None, **flags: Unpack[Flags]
) -> Validation:
    """Find every problem that would make `check` return `invalid`. It takes the same input and keywords."""
    prepared = prepare(data, reference=reference, policy=policy, **flags)
    return Validation(prepared.name, prepared.mapping is not None, prepared.findings, prepared.provenance)
