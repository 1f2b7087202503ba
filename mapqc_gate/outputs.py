"""What a run must make sure of before it writes results."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mapqc_gate.inputs.sources import is_manifest
from mapqc_gate.io.documents import read_manifest, read_policy
from mapqc_gate.io.download import is_address
from mapqc_gate.io.files import locate, real
from mapqc_gate.io.ownership import require_not_input
from mapqc_gate.models.findings import InvalidInput
from mapqc_gate.report import folder as files


def files_read(inputs: Iterable[str | Path | None], policy: str | Path | None) -> list[Path]:
    """These inputs and the policy, with the files that they name."""
    paths = [Path(data) for data in (*inputs, policy) if data]
    for path in list(paths):
        with suppress(InvalidInput):  # judging it will say what is wrong
            if policy and path == Path(policy):
                source = read_policy(path).reference
                named = [source.data, source.sample_sheet] if source else []
            elif is_manifest(path):
                submission = read_manifest(path).submission
                named = [submission.data, submission.sample_sheet]
            else:
                continue
            paths += [locate(name, path.parent, None) for name in named if name and not is_address(name)]
    return paths


def require_apart(folders: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse result folders whose files would take the place of an input, or land inside one."""
    # Few inputs can clash, and a run of many submissions must not compare every folder with every input.
    at_risk = [
        path for path in inputs if path.is_dir() or {path.name.lower(), real(path).name.lower()} & files.PROOFS.keys()
    ]
    for folder in folders:
        for name in files.PROOFS:
            require_not_input(folder / name, at_risk)
