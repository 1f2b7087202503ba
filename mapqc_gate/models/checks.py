"""The checks: defined once here, and shown by the terminal, pytest, the reports and GitHub."""

from enum import StrEnum

from mapqc_gate.models.base import Model


class CheckName(StrEnum):
    """In the order they are shown."""

    SCHEMA = "schema"
    DATA = "data"
    REFERENCE = "reference"
    CONTROLS_PRESENT = "controls-present"
    COVERAGE = "coverage"
    CONTROL_TEST = "control-test"
    CONTROL_SAMPLES = "control-samples"
    CASE_TEST = "case-test"
    STRUCTURE = "structure"
    BATCH_LISI = "batch-lisi"
    DONOR_LISI = "donor-lisi"
    KBET = "kbet"
    KNN_CORRELATION = "knn-correlation"
    CLUSTER_PRESERVATION = "cluster-preservation"

    @property
    def on_input(self) -> bool:
        return self in INPUT_CHECKS

    @property
    def label(self) -> str:
        return _LABELS[self]


_LABELS = {
    CheckName.SCHEMA: "Manifest and policy",
    CheckName.DATA: "Query data",
    CheckName.REFERENCE: "Reference",
    CheckName.CONTROLS_PRESENT: "Controls present",
    CheckName.COVERAGE: "Coverage",
    CheckName.CONTROL_TEST: "Control test",
    CheckName.CONTROL_SAMPLES: "Control samples",
    CheckName.CASE_TEST: "Case test",
    CheckName.STRUCTURE: "Cell types kept",
    CheckName.BATCH_LISI: "Batch LISI",
    CheckName.DONOR_LISI: "Donor LISI",
    CheckName.KBET: "kBET",
    CheckName.KNN_CORRELATION: "Within-query kNN correlation",
    CheckName.CLUSTER_PRESERVATION: "Cluster preservation",
}
INPUT_CHECKS = tuple(CheckName)[:4]
MAPPING_CHECKS = tuple(CheckName)[4:9]
"""Every result has the input checks and these. A second opinion joins them only where the policy limits it."""


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    WAIVED = "waived"  # did not pass, and a waiver lets it through
    ADVISORY = "advisory"  # did not pass, and the policy does not require it
    SKIPPED = "skipped"  # does not apply, or an earlier check left nothing to test


class Check(Model):
    name: CheckName
    status: Status
    message: str
    """What was found, in a sentence or two."""
    fix: str | None = None
    """What to do next, where the check did not pass."""
    value: float | None = None
    interval: tuple[float, float] | None = None
    limit: float | None = None
    higher_is_better: bool = True
    percent: bool = True
    """Whether the value, interval and limit are shares, to be shown as percentages."""
    waiver: str | None = None
    """The reason given in the policy."""
