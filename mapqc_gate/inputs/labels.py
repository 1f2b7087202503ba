"""When two labels are the same, and when a label is missing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.io.cells import Labels, require_few_labels
from mapqc_gate.io.limits import MAX_CELL_TYPES
from mapqc_gate.models.findings import counted, listed, quoted

_MISSING = frozenset({"", "nan", "na", "<na>", "n/a", "#n/a"})
_BOOLEANS = {"true": "1", "false": "0"}


def _as_seen(label: str) -> str:
    """One spelling for what looks the same: no outer or non-breaking spaces, and accents in one form."""
    if not label.isascii():
        label = unicodedata.normalize("NFC", re.sub("[\u00a0\u202f]", " ", label))
    return label.strip()


def tidy(label: str) -> str | None:
    """None for the words that tools write in the place of a missing value."""
    label = _as_seen(label)
    return None if label.lower() in _MISSING else label


@lru_cache(maxsize=4096)
def meaning(label: str) -> str:
    """What is compared in the role, condition and dataset columns: `Healthy ` is `healthy`, and `0.0` is `False`."""
    folded = _as_seen(label).casefold()
    return _BOOLEANS.get(folded) or re.sub(r"^(\d+)\.0$", r"\1", folded)


def labels_in_use(labels: Labels) -> list[str]:
    used = {tidy(name) for name, count in zip(labels.names, labels.counts(), strict=False) if count}
    return sorted(filter(None, used))


def most_common_first(cells_by_label: Iterable[tuple[str | None, int]]) -> list[str]:
    cells = Counter[str]()
    for label, count in cells_by_label:
        if label is not None:
            cells[label] += count
    return sorted(cells, key=lambda label: (-cells[label], label))


def usual_spellings(cells_by_label: Iterable[tuple[str | None, int]]) -> dict[str | None, str]:
    """Maps each label to the spelling that most cells of the same meaning have."""
    usual: dict[str, str] = {}
    return {label: usual.setdefault(meaning(label), label) for label in most_common_first(cells_by_label)}


def with_counts(cells_by_label: Iterable[tuple[str | None, int]]) -> str:
    """Labels for a message, each with its number of cells, the largest first."""
    totals = Counter[str]()
    for label, count in cells_by_label:
        if count:
            totals[quoted(label) if label else "unnamed"] += count
    return listed([f"{label} ({counted(totals[label], 'cell')})" for label in most_common_first(totals.items())])


def cell_types(labels: Labels, column: str) -> pd.Categorical | None:
    """None if no cell has a type."""
    names = [None if name.strip().lower() == "unknown" else tidy(name) for name in labels.names]
    counts = labels.counts().tolist()
    used = sorted({name for name, count in zip(names, counts, strict=False) if count and name is not None})
    if not used:
        return None
    require_few_labels(len(used), column, MAX_CELL_TYPES)
    places: dict[str | None, int] = {name: place for place, name in enumerate(used)}
    recoded: NDArray[np.int16] = np.array(
        [places.get(name, -1) for name in (*names, None)], np.int8 if len(used) < 127 else np.int16
    )
    return cast("pd.Categorical", pd.Categorical.from_codes(recoded.take(labels.codes), pd.Index(used), validate=False))
