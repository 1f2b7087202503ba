"""A consortium's policy: the reference, the parameters, the limits and the waivers."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from mapqc_gate.models import Model, Share
from mapqc_gate.models.checks import CheckName, RuleName
from mapqc_gate.models.findings import suggestion
from mapqc_gate.models.manifest import LabelList, Sha256, Source

Metric = Literal["energy", "mean"]
Opinion = Literal["batch-lisi", "donor-lisi", "kbet", "knn-correlation", "cluster-preservation"]


class Reference(Source):
    """The atlas that every submission is judged against."""

    sha256: Sha256
    """Checksum of the data, which pins the reference."""


class Scoring(Model):
    """Parameters of the MapQC score. Those left out are derived from the data."""

    seed: int = Field(0, ge=0)
    n_neighborhoods: int | None = Field(None, ge=1, le=100_000)
    """Use exactly this many neighborhoods. By default they are added while that could change the control test."""
    max_neighborhoods: int = Field(8000, ge=1, le=100_000)
    """The most that are drawn."""
    k_min: int | None = Field(None, ge=2)
    """Cells in a neighborhood, at least."""
    k_max: int | None = Field(None, ge=2)
    """Cells in a neighborhood, at most."""
    min_cells: int = Field(10, ge=2)
    """Cells that a sample needs in a neighborhood to take part."""
    min_reference_samples: int = Field(3, ge=2)
    """Reference samples that a neighborhood needs."""
    metric: Metric = "energy"
    """Distance between two samples: energy distance, or the mean distance between their cells."""
    exclude_same_dataset: bool = True
    """Never compare two samples of one dataset, unless the reference has only one."""
    margin: float = Field(0.1, ge=0, le=1)
    """A neighborhood that has to grow ends up this much larger than it must be."""
    outlier_fence: float = Field(3.5, gt=0)
    """Interquartile ranges beyond which a reference sample is left out of the baseline."""

    @model_validator(mode="after")
    def _sizes_in_order(self) -> Self:
        if self.k_min and self.k_max and self.k_min > self.k_max:
            raise ValueError(f"k_min ({self.k_min}) must not be larger than k_max ({self.k_max})")
        return self


class Limits(Model):
    """The thresholds of the checks. Shares run from 0 to 1."""

    control_share: Share = 0.15
    """The control test passes when the median control donor's distant share is within this."""
    case_excess: Share = 0.6
    """A disease is claimed where the cases' separation from the controls is surely above this, or above 0.6 if less."""
    kept_share: Share = 0.75
    """The share of the cases' earlier separation that the mapping must keep."""
    set_aside: Share = 0.5
    """A cell type or a sample whose controls have a larger distant share does not mix."""
    coverage: Share = 0.5
    """The share of the control cells that must be judged, in all and of each large donor."""
    structure: Share = 0.3
    """How well the query's own cell types must hold together: 0 is chance and 1 is perfect."""


class Require(Model):
    """A consortium's own minimums. Each one that is set is a check."""

    control_donors: int | None = Field(None, ge=1)
    """Named donors among the controls."""
    case_donors: int | None = Field(None, ge=1)
    """Named donors among the cases, of all labels together."""
    cells_per_sample: int | None = Field(None, ge=1)
    """Cells in the smallest sample."""
    columns: LabelList = ()
    """Columns that a submission must name: `donor`, `cell_type`, or a covariate such as `assay`."""
    embedding_before: bool = False
    """Whether a submission must come with its embedding from before the mapping."""

    @property
    def checks(self) -> list[CheckName]:
        return [CheckName(f"require-{key.replace('_', '-')}") for key, value in self if value]


class Waiver(Model):
    """Lets one submission through one check."""

    submission: str = Field(min_length=1)
    """The manifest's file name, less `.mapqc.yaml`."""
    check: CheckName | RuleName
    reason: str = Field(pattern=r"\S")
    sha256: Sha256 | None = None
    """The query that the waiver holds for: its `content_sha256`, or its manifest's checksum. Without it, none."""

    @field_validator("check", mode="before")
    @classmethod
    def _names_a_check(cls, name: object) -> object:
        """Whether a rule of that name exists shows only once the rules file is read."""
        waivable = [str(check) for check in CheckName if not check.on_input]
        if name in list(CheckName) or (isinstance(name, str) and re.fullmatch(RuleName.PATTERN, name)):
            return name
        hint = suggestion(str(name), waivable)
        raise ValueError(f"{hint}The checks are {', '.join(waivable)}, and rule-has-title for a rule test_has_title")

    @model_validator(mode="after")
    def _judges_the_mapping(self) -> Self:
        if self.check.on_input:
            raise ValueError(f"the {self.check} check cannot be waived, since input that fails it cannot be scored")
        return self


class Consortium(Model):
    """How reports present the consortium. Paths start from the policy's folder."""

    name: str | None = None
    logo: str | None = None
    """A PNG, JPEG or SVG file."""
    templates: str | None = None
    """A folder of Jinja templates that take the place of the built-in ones of the same name."""


class Policy(Model):
    """A `mapqc-policy.yaml` file."""

    version: Literal[1]
    consortium: Consortium = Consortium()
    reference: Reference | None = None
    allowed_hosts: tuple[str, ...] = ()
    """The hosts that a manifest may fetch data from."""
    scoring: Scoring = Scoring()
    limits: Limits = Limits()
    case_test: Literal["required", "advisory"] = "required"
    """An advisory case test is reported, and does not decide the verdict."""
    untested_biology: Literal["inconclusive", "accepted"] = "inconclusive"
    """What becomes of a query in which nothing could show lost biology: no cases, earlier embedding or cell types."""
    second_opinions: dict[Opinion, Annotated[float, Field(gt=0, le=5)]] = {}
    """The lowest median allowed for a second opinion, which makes that opinion a check."""
    require: Require = Require()
    rules: str | None = None
    """A Python file of the consortium's own rules, by its path from the policy's folder. The gate runs it."""
    waivers: tuple[Waiver, ...] = ()

    @field_validator("rules")
    @classmethod
    def _names_a_python_file(cls, path: str | None) -> str | None:
        if path is not None and (not path.endswith(".py") or "://" in path or "\0" in path):
            raise ValueError("give the path of one Python file from the policy's folder, such as rules.py")
        return path

    @property
    def asked_checks(self) -> list[CheckName]:
        """The optional built-in checks that it turns on."""
        return [*map(CheckName, self.second_opinions), *self.require.checks]
