"""YAML as plain text, lists and mappings, with the line of each key. No value changes its type on the way in."""

from typing import Any, TypeAlias

import yaml

from mapqc_gate.io.limits import MAX_DOCUMENT_BYTES, MAX_NESTING
from mapqc_gate.models.findings import encodable

Place: TypeAlias = tuple[str | int, ...]
_NOTHING = ("", "~", "null")


class Tree:
    """A parsed document. Raises `yaml.YAMLError` on anything else."""

    def __init__(self, content: bytes) -> None:
        self.lines: dict[Place, int] = {}
        self.repeats: list[tuple[Place, int]] = []
        self._budget = MAX_DOCUMENT_BYTES  # aliases could otherwise multiply a small file without end
        depth = 0
        for event in yaml.parse(content, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise _problem(f"it is nested more than {MAX_NESTING} deep", event)
            if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
                raise _problem("tags, which start with `!`, are not allowed", event)
        root = yaml.compose(content, yaml.BaseLoader)
        self.value = None if root is None else self._convert(root, ())

    def _convert(self, node: yaml.Node, place: Place) -> Any:
        self._budget -= 1 + len(node.value)
        if self._budget < -MAX_DOCUMENT_BYTES or len(place) > MAX_NESTING:
            raise _problem("its aliases make it too large", node)
        if isinstance(node, yaml.ScalarNode):
            return encodable(node.value)
        if isinstance(node, yaml.SequenceNode):
            self.lines.update({(*place, i): item.start_mark.line + 1 for i, item in enumerate(node.value)})
            return [self._convert(item, (*place, i)) for i, item in enumerate(node.value)]
        mapping = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _problem("a key must be plain text", key)
            name, line = self._convert(key, place), key.start_mark.line + 1
            if (*place, name) in self.lines:
                self.repeats.append(((*place, name), line))
                continue
            self.lines[*place, name] = line
            empty = isinstance(value, yaml.ScalarNode) and value.style is None and value.value in _NOTHING
            mapping[name] = None if empty else self._convert(value, (*place, name))
        return mapping


def _problem(text: str, where: Any) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=where.start_mark)
