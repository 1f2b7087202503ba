"""The verdicts, and the checks that lead to them. The terminal, pytest, the reports and GitHub all show these."""

from collections.abc import Collection, Iterable
from enum import Enum, StrEnum, auto
from typing import Self

from pydantic import Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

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
    REQUIREMENT = auto()  # a minimum under the policy's `require`
    RULE = auto()  # a function in the policy's `rules` file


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

    # A submission that falls short of these may be mapped well, so they claim nothing about its integration.
    CONTROL_DONORS = "require-control-donors", "Enough control donors", CheckKind.REQUIREMENT, Verdict.INCONCLUSIVE
    CASE_DONORS = "require-case-donors", "Enough case donors", CheckKind.REQUIREMENT, Verdict.INCONCLUSIVE
    CELLS_PER_SAMPLE = "require-cells-per-sample", "Enough cells a sample", CheckKind.REQUIREMENT, Verdict.INCONCLUSIVE
    COLUMNS = "require-columns", "Required columns", CheckKind.REQUIREMENT, Verdict.INCONCLUSIVE
    EMBEDDING_BEFORE = "require-embedding-before", "Earlier embedding", CheckKind.REQUIREMENT, Verdict.INCONCLUSIVE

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
        return self.kind in (CheckKind.SECOND_OPINION, CheckKind.REQUIREMENT) or self is CheckName.COVARIATES

    @classmethod
    def in_result(cls, asked: Collection[str] = ()) -> list[Self]:
        """The checks that every result holds, and those of the optional ones that were `asked` for."""
        return [name for name in cls if not name.optional or name in asked]


class RuleName(str):
    """Names a consortium's own rule, and answers as a `CheckName` does. `test_has_title` is `rule-has-title`."""

    PREFIX = "rule-"
    PATTERN = rf"^{PREFIX}\S*$"
    kind = CheckKind.RULE
    consequence = Verdict.INCONCLUSIVE
    on_input = False

    @classmethod
    def of(cls, function: str) -> Self:
        return cls(cls.PREFIX + function.removeprefix("test_").replace("_", "-"))

    @property
    def label(self) -> str:
        words = self.removeprefix(self.PREFIX).replace("-", " ")
        return words[:1].upper() + words[1:]

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema(pattern=cls.PATTERN))


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"
    WAIVED = "waived"  # did not pass, and a waiver lets it through
    ADVISORY = "advisory"  # did not pass, and the policy does not require it
    SKIPPED = "skipped"  # does not apply, or an earlier check left nothing to test


class Check(Model):
    name: CheckName | RuleName
    title: str | None = Field(None, exclude_if=lambda title: title is None)
    """The first line of a rule's docstring."""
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

    @property
    def label(self) -> str:
        """For a rule, this is the consortium's own text."""
        return self.title or self.name.label

    @property
    def blocks(self) -> bool:
        """Whether it stands between the result and a pass."""
        return self.status in (Status.FAILED, Status.INCONCLUSIVE)

    @property
    def from_consortium(self) -> bool:
        return self.name.kind in (CheckKind.REQUIREMENT, CheckKind.RULE)


def deciding_check(checks: Iterable[Check], *, has_earlier: bool) -> Check | None:
    """The check that gives the verdict, or None on a pass. `has_earlier`: was there an earlier embedding?"""
    blocking = [check for check in checks if check.blocks]
    return min(blocking, key=lambda check: _precedence(check, has_earlier), default=None)


def verdict_of(checks: Iterable[Check], *, has_earlier: bool) -> Verdict:
    """The verdict that checks imply. For a record of either version, `has_earlier` is `record.kept is not None`."""
    deciding = deciding_check(checks, has_earlier=has_earlier)
    if deciding is None:
        return Verdict.PASS
    return deciding.name.consequence if deciding.status is Status.FAILED else Verdict.INCONCLUSIVE


def _precedence(check: Check, has_earlier: bool) -> int:
    """Of the checks that did not pass, the one with the lowest number gives the verdict."""
    name = check.name
    if check.from_consortium:
        return 6  # what is wrong with the mapping itself is never hidden behind them
    if check.status is Status.INCONCLUSIVE:
        return 5 if name.consequence is Verdict.OVER_INTEGRATED else 3
    if name.on_input or name is CheckName.SPREAD:
        return 0  # a collapsed query fails the control test too, but more correction would make it worse
    if name is CheckName.CASE_TEST and not has_earlier:
        return 4  # it means little until the controls are known to mix
    return 1 if name.consequence is Verdict.UNDER_INTEGRATED else 2


class GroupStatus(StrEnum):
    USABLE = "usable"
    DOUBTFUL = "doubtful"
    SET_ASIDE = "set-aside"
    CASE_SPECIFIC = "case-specific"
    TOO_THIN = "too-thin"
