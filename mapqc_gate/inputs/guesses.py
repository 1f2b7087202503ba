"""What a file's columns and embeddings probably mean. Where that is open, the candidates, and no choice."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mapqc_gate.inputs import embedding, presets
from mapqc_gate.inputs.labels import labels_in_use, meaning
from mapqc_gate.io.cells import CellData
from mapqc_gate.models.findings import InvalidInput


@dataclass(frozen=True)
class Guess:
    chosen: tuple[str, ...]
    """One value, or none; for `control`, any number."""
    candidates: tuple[str, ...]
    presets: tuple[str, ...] = ()
    """Those that the choice comes from."""


def guess(data: CellData, given: Mapping[str, Any]) -> dict[str, Guess]:
    """By manifest key, less any `columns.`. What is `given` is taken as it is."""
    embeddings = embedding.candidates(data)
    names = [*data.columns, *embeddings]
    active = [preset for preset in presets.PRESETS if all(_matching(sign, names) for sign in preset.signs)]
    guesses = {"embedding": _embedding(embeddings, active)}
    for key, pattern in presets.USUAL_NAMES.items():
        guesses[key] = _column(key, _matching(pattern, data.columns), data.columns, active)
    guesses["role"] = _only([name for name in _matching(presets.ROLE_NAMES, data.columns) if _is_role(data, name)])
    guesses |= {key: Guess(value if isinstance(value, tuple) else (value,), ()) for key, value in given.items()}

    roles, conditions = (_labels(data, guesses[key].chosen) for key in ("role", "condition"))
    guesses.setdefault("query_label", Guess(_among(roles, presets.QUERY_LABELS)[:1], roles))
    guesses.setdefault("control", Guess(_among(conditions, presets.CONTROL_LABELS), conditions))
    return guesses


def _embedding(candidates: list[str], active: list[presets.Preset]) -> Guess:
    known = _offers("embedding", candidates, active)
    if len(set(known.values())) == 1:
        return Guess((next(iter(known.values())),), tuple(candidates), tuple(known))
    if set(candidates) <= set(presets.UNCORRECTED):
        return Guess((), tuple(candidates))
    return _only(candidates)


def _column(key: str, usual: list[str], columns: Sequence[str], active: list[presets.Preset]) -> Guess:
    for preset, name in _offers(key, columns, active).items():
        return Guess((name,), tuple(usual), (preset,))
    return _only(usual) if usual else Guess((), tuple(_matching(presets.POSSIBLE_NAMES.get(key, "$^"), columns)))


def _offers(key: str, present: Sequence[str], active: list[presets.Preset]) -> dict[str, str]:
    offers = ((preset.name, [name for name in preset.names.get(key, ()) if name in present]) for preset in active)
    return {preset: names[0] for preset, names in offers if names}


def _only(candidates: list[str]) -> Guess:
    return Guess(tuple(candidates) if len(candidates) == 1 else (), tuple(candidates))


def _matching(pattern: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, name[:200], re.IGNORECASE)]


def _labels(data: CellData, columns: Sequence[str]) -> tuple[str, ...]:
    with suppress(InvalidInput):
        if columns and (labels := data.labels(columns[0])) is not None:
            return tuple({meaning(name): name for name in labels_in_use(labels)}.values())
    return ()


def _among(labels: Iterable[str], known: Sequence[str]) -> tuple[str, ...]:
    return tuple(label for label in labels if meaning(label) in known)


def _is_role(data: CellData, column: str) -> bool:
    labels = _labels(data, [column])
    return bool(_among(labels, presets.REFERENCE_LABELS) or (_among(labels, presets.QUERY_LABELS) and len(labels) > 1))
