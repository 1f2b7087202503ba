"""When a label is missing, and when two labels are the same. Data, sheets and flags are all read by these rules."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mapqc_gate.io.cells import MAX_CELL_TYPES, Labels, require_few_labels
from mapqc_gate.models.findings import counted, listed, quoted

_EMPTY = frozenset({"", "nan", "na", "<na>", "n/a", "#n/a"})
"""What programs write for an empty field. These are never labels."""
_PLACEHOLDERS = re.compile(
    r"na|nan|nacharacter|nainteger|none|null|nil|missing|tbd|unk|2147483648|"
    r"un(known|labell?ed|assigned|annotated|classified|defined|determined|identified|specified|available)|"
    r"(not|no)(available|applicable|assigned|collected|determined|known|provided|recorded|reported|specified|data|label)"
)
"""What people and annotation tools write for no label, as `letters_and_digits` gives it."""
_ONLY_SIGNS = re.compile(r"[-\u2013\u2014_.?/ ]*|#(value|ref|null|div/0|num)!|#name\?")
_NO_ONE_PERSON = re.compile(r"pool(ed)?|mixed|multiple|doublets?|multiplets?|negative|ambiguous")
"""CELLxGENE's word for a pool of donors, and what demultiplexing calls the cells that it cannot place."""
_NO_ONE_SAMPLE = re.compile(r"doublets?|multiplets?|ambiguous")
_BOOLEANS = {"true": "1", "false": "0"}


def tidy(label: str) -> str | None:
    """The spelling to show: no outer or non-breaking spaces, and accents in one form. None if it is empty."""
    if not label.isascii():
        label = unicodedata.normalize("NFC", re.sub("[\u00a0\u202f]", " ", label))
    label = label.strip()
    return None if label.lower() in _EMPTY else label


def as_it_looks(label: str) -> str:
    """Equal for two labels that nobody could have meant to differ: by invisible characters, or as `1.0` and `1`."""
    label = " ".join(label.split())
    if not (label.isascii() and label.isprintable()):
        label = re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", label))
        visible = (sign for sign in label if unicodedata.category(sign) not in ("Cf", "Cc"))
        label = " ".join(re.sub("[\u034f\ufe00-\ufe0f]", "", "".join(visible)).split())
    return re.sub(r"^(\d+)\.0+$", r"\1", label)


@lru_cache(maxsize=4096)
def meaning(label: str) -> str:
    """Equal for two spellings of one label: `Healthy ` is `healthy`, `001` is `1`, and `0.0` is `False`."""
    folded = as_it_looks(label).casefold()
    return _BOOLEANS.get(folded) or re.sub(r"^0+(\d+)$", r"\1", folded)


def outline(label: str) -> tuple[str, ...]:
    """Equal for ids that may or may not be the same, such as `P1`, `P_1` and `p01`."""
    parts = re.findall(r"\d+|[^\W\d_]+", meaning(label))
    return tuple(part.lstrip("0") for part in parts) or (meaning(label),)


def letters_and_digits(label: str) -> str:
    return re.sub(r"[\W_]", "", meaning(label))


def is_placeholder(label: str) -> bool:
    return bool(_ONLY_SIGNS.fullmatch(meaning(label)) or _PLACEHOLDERS.fullmatch(letters_and_digits(label)))


def understood(label: str, field: str, declared: Collection[str] = ()) -> str | None:
    """The spelling to show, or None if the label is missing.

    `declared` are the meanings of the labels that the user named, so that `--control None` makes `None` a label.
    """
    shown = tidy(label)
    if shown is None or meaning(shown) in declared:
        return shown
    nobody = {"donor": _NO_ONE_PERSON, "sample": _NO_ONE_SAMPLE}.get(field)
    return None if is_placeholder(shown) or (nobody and nobody.fullmatch(meaning(shown))) else shown


def meanings(labels: Iterable[str] | None) -> frozenset[str]:
    return frozenset(map(meaning, labels or ()))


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


def written_cell_types(labels: Labels, column: str) -> pd.Categorical | None:
    """The cell types as the content checksum has them, which is why only `Unknown` of the placeholders is missing."""
    names = [None if name.strip().lower() == "unknown" else tidy(name) for name in labels.names]
    in_use = [name if count else None for name, count in zip(names, labels.counts().tolist(), strict=False)]
    require_few_labels(len(set(in_use) - {None}), column, MAX_CELL_TYPES)
    return _categorical(labels.codes, in_use)


def understood_cell_types(written: pd.Categorical | None, known: Iterable[str] = ()) -> pd.Categorical | None:
    """Without placeholders, and each type in one spelling: that of `known`, or else the most common."""
    if written is None:
        return None
    names = written.categories.tolist()
    counts = Labels(written.codes, names).counts().tolist()
    usual = usual_spellings((understood(name, "cell_type"), count) for name, count in zip(names, counts, strict=False))
    preferred: Mapping[str, str] = {meaning(name): name for name in known}
    renamed = [preferred.get(meaning(name), usual[name]) if name in usual else None for name in names]
    return written if renamed == names else _categorical(written.codes, renamed)


def _categorical(codes: NDArray[np.signedinteger], names: list[str | None]) -> pd.Categorical | None:
    """With sorted categories, from codes into `names`, which may repeat. None if there are no names."""
    categories = sorted({name for name in names if name is not None})
    if not categories:
        return None
    places: dict[str | None, int] = {name: place for place, name in enumerate(categories)}
    recoded: NDArray[np.int16] = np.array(
        [places.get(name, -1) for name in (*names, None)], np.int8 if len(categories) < 127 else np.int16
    )
    return cast("pd.Categorical", pd.Categorical.from_codes(recoded.take(codes), pd.Index(categories), validate=False))
