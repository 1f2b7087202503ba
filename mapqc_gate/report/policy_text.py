"""A policy as commented YAML."""

from collections.abc import Sequence
from textwrap import indent, wrap

import yaml

from mapqc_gate.models.policy import Limits, Policy


def render(policy: Policy, notes: Sequence[str]) -> str:
    """The settings that were made, and every limit with its meaning. `notes` stand above the limits."""
    settings = policy.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"limits"})
    if policy.reference:
        settings["reference"] = policy.reference.model_dump(mode="json", exclude_defaults=True)
    sections = [_comment("Written by `mapqc-gate calibrate`. Paths start from this file's folder.")]
    for key in Policy.model_fields:
        if key == "limits":
            limits = [
                _comment(Limits.model_fields[name].description or "") + _entry(name, value)
                for name, value in policy.limits
            ]
            sections.append("".join(map(_comment, notes)) + "limits:\n" + indent("".join(limits), "  "))
        elif settings.get(key):
            sections.append(_comment(Policy.model_fields[key].description or "") + _entry(key, settings[key]))
    return "\n".join(sections)


def _entry(key: str, value: object) -> str:
    return yaml.safe_dump({key: value}, sort_keys=False, allow_unicode=True, width=100)


def _comment(words: str) -> str:
    return "".join(f"# {line}\n" for line in wrap(words, 98))
