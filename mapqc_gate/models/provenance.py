"""What a result was computed from. It holds no absolute paths."""

from typing import Literal

from mapqc_gate.models.base import Model
from mapqc_gate.models.manifest import Columns
from mapqc_gate.models.policy import Limits, Scoring


class Input(Model):
    """The query or the reference, as declared and as found."""

    file: str | None = None
    """The file's name or address; None for data in memory."""
    sha256: str | None = None
    """The file's checksum, where one was declared and verified."""
    content_sha256: str | None = None
    """Checksum of the coordinates and labels that were used."""
    embedding: str | None = None
    columns: Columns = Columns()
    query_label: str | None = None
    control: tuple[str, ...] = ()
    cells: int | None = None
    dimensions: int | None = None
    samples: int | None = None
    datasets: int | None = None


class Provenance(Model):
    query: Input = Input()
    reference: Input = Input()
    manifest: str | None = None
    policy: str | None = None
    """The policy's file name; None where the built-in defaults applied."""
    policy_sha256: str | None = None
    overrides: tuple[str, ...] = ()
    """The flags that took the place of a value in the policy or the manifest."""
    parameters: Scoring = Scoring()
    """As resolved. Where sizes were derived, `k_min` is the smallest over the samples."""
    derived: tuple[str, ...] = ()
    """The parameters that were derived from the data."""
    limits: Limits = Limits()
    grouping: Literal["query labels", "transferred labels", "clusters"] | None = None
    projection: Literal["UMAP", "PCA"] | None = None
    """What the map shows."""
    versions: dict[str, str] = {}
    command: str | None = None
    """A shell command that gives this result again."""
