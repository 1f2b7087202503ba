"""Submissions' names. Waivers, statuses and result folders go by name, so no two manifests may share one."""

import os
import re
from collections.abc import Iterable
from hashlib import sha256
from pathlib import PurePath

# `.yml` and capitals count, so that a slip in the ending cannot hide a submission from the gate.
_ENDING = re.compile(r"\.mapqc\.ya?ml\Z", re.IGNORECASE)
# GitHub refuses characters beyond U+FFFF, hides names that start with a dot, and an index lies beside the folders.
_UNFIT = re.compile(r"[^\w.-]|[^\x00-\uffff]|\A[.-]|\.\Z|\.(?=(html|md|json|txt)\Z)", re.IGNORECASE)
_LONGEST = 70


def is_manifest(path: str) -> bool:
    return bool(_ENDING.search(path))


def name_of(manifest: str) -> str:
    from mapqc_gate.inputs.sources import submission_name  # every pytest run imports this module, and that one is heavy

    return submission_name(PurePath(manifest))


def namesakes(manifest: str, manifests: Iterable[str]) -> list[str]:
    """The other manifests of the same name. Statuses and some file systems ignore letter case."""
    name = name_of(manifest).casefold()
    return sorted({other for other in manifests if other != manifest and name_of(other).casefold() == name})


def folder_name(manifest: str, *, shared: bool) -> str:
    """The submission's name, where that is its alone and can name a folder; else made so with a mark of its path."""
    name = name_of(manifest)
    return name if not shared and name == _fit(name) else _marked(name, manifest)


def as_folder_name(text: str) -> str:
    """Leaves what `folder_name` gave as it is, and turns any other text into such a name."""
    name = re.sub(r"~[0-9a-f]{8}\Z", "", text)
    return text if name == _fit(name) else _marked(text, text)


def _fit(name: str) -> str:
    return _UNFIT.sub("_", name[:_LONGEST]) or "_"


def _marked(name: str, source: str) -> str:
    return f"{_fit(name)}~{sha256(os.fsencode(source)).hexdigest()[:8]}"
