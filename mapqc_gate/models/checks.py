"""The verdicts, and the checks that lead to them. The terminal, pytest, the reports and GitHub all show these."""

from collections.abc import Collection
from enum import Enum, StrEnum, auto
from typing import Self

from mapqc_gate.models import Model


class Verdict(StrEnum):
    PASS = "pass"
    UNDER_INTEGRATED = "under-integrated"
    OVER_INTEGRATED = "over-integrated"
    INVALID = "invalid"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_code(self) -> int:
        return {Verdict.PASS: 0, Verdict.INVALID: 2, Verdict.INCONCLUSIVE: 3}.get(self, 1)


class CheckKind(Enum):
    INPUT = auto()  # can the input be judged at all?
    MAPPING = auto()
    SECOND_OPINION = auto()  # a check only where the policy limits it


class CheckName(StrEnum):
    """In the order they are shown."""

    label: str
    kind: CheckKind
    consequence: Verdict  # the verdict that its failure gives
    passed_message: str  # for input checks, which have no figure to report

    SCHEMA = (
        "schema",
        "Manifest and policy",
        CheckKind.INPUT,
        Verdict.INVALID,
        "The settings are complete and well formed.",
    )
    DATA = "data", "Query data", CheckKind.INPUT, Verdict.INVALID, "The embedding and the columns are usable."
    REFERENCE = "reference", "Reference", CheckKind.INPUT, Verdict.INVALID, "The reference can give a baseline."
    CONTROLS_PRESENT = (
        "controls-present",
        "Controls present",
        CheckKind.INPUT,
        Verdict.INVALID,
        "The query has control samples.",
    )

    COVERAGE = "coverage", "Coverage", CheckKind.MAPPING, Verdict.INCONCLUSIVE
    BASELINE = "baseline", "Reference integrated", CheckKind.MAPPING, Verdict.INCONCLUSIVE
    CONTROL_TEST = "control-test", "Control test", CheckKind.MAPPING, Verdict.UNDER_INTEGRATED
    CONTROL_SAMPLES = "control-samples", "Control samples", CheckKind.MAPPING, Verdict.UNDER_INTEGRATED
    CASES_MAPPED = "cases-mapped", "Cases mapped", CheckKind.MAPPING, Verdict.UNDER_INTEGRATED
    COVARIATES = "covariates", "Covariates", CheckKind.MAPPING, Verdict.INCONCLUSIVE
    CASE_TEST = "case-test", "Case test", CheckKind.MAPPING, Verdict.OVER_INTEGRATED
    STRUCTURE = "structure", "Structure kept", CheckKind.MAPPING, Verdict.OVER_INTEGRATED
    SPREAD = "spread", "Spread kept", CheckKind.MAPPING, Verdict.OVER_INTEGRATED
    PLACEMENT = "placement", "Cell types in place", CheckKind.MAPPING, Verdict.OVER_INTEGRATED

    BATCH_LISI = "batch-lisi", "Batch LISI", CheckKind.SECOND_OPINION, Verdict.UNDER_INTEGRATED
    DONOR_LISI = "donor-lisi", "Donor LISI", CheckKind.SECOND_OPINION, Verdict.UNDER_INTEGRATED
    KBET = "kbet", "kBET", CheckKind.SECOND_OPINION, Verdict.UNDER_INTEGRATED
    KNN_CORRELATION = (
        "knn-correlation",
        "Within-query kNN correlation",
        CheckKind.SECOND_OPINION,
        Verdict.OVER_INTEGRATED,
    )
    CLUSTER_PRESERVATION = (
        "cluster-preservation",
        "Cluster preservation",
        CheckKind.SECOND_OPINION,
        Verdict.OVER_INTEGRATED,
    )

    # The defaults are for type checkers, which take a look-up such as `CheckName("kbet")` for a call of this method.
    def __new__(
        cls,
        value: str,
        label: str = "",
        kind: CheckKind = CheckKind.MAPPING,
        consequence: Verdict = Verdict.INCONCLUSIVE,
        passed_message: str = "",
    ) -> Self:
        member = str.__new__(cls, value)
        member._value_ = value
        member.label = label
        member.kind = kind
        member.consequence = consequence
        member.passed_message = passed_message
        return member

    @property
    def on_input(self) -> bool:
        return self.kind is CheckKind.INPUT

    @property
    def optional(self) -> bool:
        """Whether it is a check only where the policy or the submission asks for it."""
        return self.kind is CheckKind.SECOND_OPINION or self is CheckName.COVARIATES

    @classmethod
    def in_result(cls, asked: Collection[str] = ()) -> list[Self]:
        """The checks that every result holds, and those of the optional ones that were `asked` for."""
        return [name for name in cls if not name.optional or name in asked]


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


class GroupStatus(StrEnum):
    USABLE = "usable"
    DOUBTFUL = "doubtful"
    SET_ASIDE = "set-aside"
    CASE_SPECIFIC = "case-specific"
    TOO_THIN = "too-thin"
