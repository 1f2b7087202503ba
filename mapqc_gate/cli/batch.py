"""From the command line's inputs to the submissions to judge, each with a result folder of its own."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from mapqc_gate import manifests as names
from mapqc_gate.cli.options import UsageError
from mapqc_gate.inputs.sources import submission_name
from mapqc_gate.io.files import real


@dataclass(frozen=True)
class Job:
    data: str
    name: str
    folder: Path
    namesakes: Sequence[str] = ()
    """The other manifests of its name, with which it would share its waivers."""


def is_folder_of_manifests(data: str) -> bool:
    return Path(data).is_dir() and not any(Path(data, mark).exists() for mark in ("zarr.json", ".zgroup"))


def expand(inputs: Iterable[str]) -> list[str]:
    """Each input once, with the manifests under a folder in the folder's place."""
    found = [each for data in inputs for each in (_manifests(data) if is_folder_of_manifests(data) else [data])]
    return list({(real(Path(data).parent), Path(data).name): data for data in found}.values())


def _manifests(top: str) -> list[str]:
    def fail(error: OSError) -> None:  # by default a folder that cannot be listed is passed over, with its manifests
        raise error

    found: list[str] = []
    for folder, subfolders, file_names in os.walk(top, onerror=fail):
        subfolders[:] = [name for name in subfolders if not name.startswith(".") and not name.endswith(".zarr")]
        found += [str(Path(folder, name)) for name in file_names if names.is_manifest(name) and name[:2] != "._"]
    if not found:
        raise UsageError(f"the folder {top} holds no *.mapqc.yaml. Name a data file, or a folder of manifests.")
    return sorted(found)


def plan(inputs: Sequence[str], out: Path) -> list[Job]:
    """Jobs for a run with an index. An input whose name recurs goes by its path, which no waiver for the name fits."""
    uses = Counter(submission_name(data).casefold() for data in inputs)
    shared = {data: Path(data).absolute() for data in inputs if uses[submission_name(data).casefold()] > 1}
    top = os.path.commonpath(list(shared.values()) or [Path()])
    paths = {data: path.relative_to(top).as_posix() for data, path in shared.items()}
    manifests = [path for path in paths.values() if names.is_manifest(path)]
    jobs = []
    for data in inputs:
        if path := paths.get(data):
            namesakes = names.namesakes(path, manifests) if path in manifests else []
            jobs.append(Job(data, path, out / names.folder_name(path, shared=True), namesakes))
        else:
            jobs.append(Job(data, submission_name(data), out / names.as_folder_name(submission_name(data))))
    return jobs
