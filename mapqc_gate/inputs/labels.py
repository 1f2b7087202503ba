"""When two labels are the same, and when a label is none."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.io.cells import Labels, Rows, require_few_labels
from mapqc_gate.io.limits import MAX_CELL_TYPES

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


def spellings(counted: Iterable[tuple[str | None, int]]) -> dict[str | None, str | None]:
    """Maps each label to the spelling that most cells of the same meaning have."""
    cells = Counter[str]()
    for label, count in counted:
        if label is not None:
            cells[label] += count
    best: dict[str, str] = {}
    for label in sorted(cells, key=lambda label: (-cells[label], label)):
        best.setdefault(meaning(label), label)
    return {None: None} | {label: best[meaning(label)] for label in cells}


def as_rows(mask: NDArray[np.bool_]) -> Rows:
    start, count = int(mask.argmax()), int(np.count_nonzero(mask))
    return slice(start, start + count) if mask[start : start + count].all() else np.flatnonzero(mask)


def count_of(rows: Rows) -> int:
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)


def spelt_out(rows: Rows) -> NDArray[np.intp]:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def cell_types(labels: Labels, column: str) -> pd.Categorical | None:
    names = [None if name.strip().lower() == "unknown" else tidy(name) for name in labels.names]
    wide = labels.codes.astype(np.intp)
    seen = np.zeros(len(names) + 1, bool)
    seen[wide] = True
    used = sorted({name for name, is_seen in zip(names, seen.tolist(), strict=False) if is_seen and name is not None})
    if not used:
        return None
    require_few_labels(len(used), column, MAX_CELL_TYPES)
    places: dict[str | None, int] = {name: place for place, name in enumerate(used)}
    recoded: NDArray[np.int16] = np.array(
        [places.get(name, -1) for name in (*names, None)], np.int8 if len(used) < 127 else np.int16
    )
    return cast("pd.Categorical", pd.Categorical.from_codes(recoded.take(wide), pd.Index(used), validate=False))
