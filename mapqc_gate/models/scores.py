"""The `scores.json` file: what the paper's method found, with no verdict. Shares run from 0 to 1."""

from typing import Any, Literal

from mapqc_gate.models import Model, Share
from mapqc_gate.models.findings import Finding
from mapqc_gate.models.result import Provenance


class Evaluation(Model):
    """The paper's summary of a run. None means that there were no such cells."""

    neighborhoods_kept: Share
    cells_sampled: Share
    """The share of query cells that lie in a neighborhood."""
    sampled_cells_scored: Share | None
    above_cutoff: Share | None
    """The share of scored cells with a MapQC score above 2."""
    control_above_cutoff: Share | None
    """The same for the controls."""
    above_cutoff_by_condition: dict[str, Share | None]
    """The same for each condition."""


class ScoresRecord(Model):
    version: Literal[1] = 1
    name: str
    title: str | None = None
    summary: str
    """One sentence."""
    evaluation: Evaluation
    findings: tuple[Finding, ...] = ()
    provenance: Provenance

    def as_json(self) -> dict[str, Any]:
        """Less what only a verdict depends on."""
        return self.model_dump(mode="json", exclude={"provenance": {"limits", "settings", "grouping", "command"}})
