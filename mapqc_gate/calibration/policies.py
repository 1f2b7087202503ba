"""The policy that a calibration writes: its control limit, its pinned reference and its text."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median_low
from textwrap import indent, wrap

import yaml

from mapqc_gate.flags import Location
from mapqc_gate.inputs.prepare import Data, PreparedReference
from mapqc_gate.io.files import is_address, real, sha256_of
from mapqc_gate.models import field_docs
from mapqc_gate.models.policy import Limits, Policy, Reference

FLOOR = 0.10  # the paper accepted a mapping with 9.3% of its controls distant
CEILING = Limits().control_share
"""The default, at which the rule was tried on real mappings. An atlas that mixes badly must not let more pass."""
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


def pinned(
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


def with_paths(policy: Policy, move: Callable[[str], Path]) -> Policy:
    """A policy's paths start from its folder, so they change when it is written elsewhere."""
    for name, keys in (("reference", ("data", "sample_sheet")), ("consortium", ("logo", "templates"))):
        if section := getattr(policy, name):
            paths = {key: getattr(section, key) for key in keys}
            moved = {key: move(path).as_posix() for key, path in paths.items() if path and not is_address(path)}
            policy = policy.model_copy(update={name: section.model_copy(update=moved)})
    return policy.model_copy(update={"rules": move(policy.rules).as_posix()}) if policy.rules else policy


def policy_yaml(policy: Policy, notes: Sequence[str]) -> str:
    """The settings that were made, and every limit with its meaning. `notes` stand above the limits."""
    settings = policy.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"limits"})
    if policy.reference:
        settings["reference"] = policy.reference.model_dump(mode="json", exclude_defaults=True)
    sections = [_yaml_comment("Written by `mapqc-gate calibrate`. Paths start from this file's folder.")]
    docs, limit_docs = field_docs(Policy), field_docs(Limits)
    for key in Policy.model_fields:
        if key == "limits":
            limits = [
                _yaml_comment(limit_docs.get(name, "")) + _yaml_entry(name, value) for name, value in policy.limits
            ]
            sections.append("".join(map(_yaml_comment, notes)) + "limits:\n" + indent("".join(limits), "  "))
        elif settings.get(key):
            sections.append(_yaml_comment(docs.get(key, "")) + _yaml_entry(key, settings[key]))
    return "\n".join(sections)


def _yaml_entry(key: str, value: object) -> str:
    return yaml.safe_dump({key: value}, sort_keys=False, allow_unicode=True, width=100)


def _yaml_comment(words: str) -> str:
    return "".join(f"# {line}\n" for line in wrap(words, 98))
