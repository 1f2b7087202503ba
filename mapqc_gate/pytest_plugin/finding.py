"""Finding manifests and their policy on disk."""

import os
from fnmatch import fnmatch
from pathlib import Path

import pytest

from mapqc_gate.manifests import is_manifest

POLICY = "mapqc-policy.yaml"


def is_collected(name: str) -> bool:
    return is_manifest(name) and not name.startswith("._")  # macOS leaves these beside files that it copies


def given_policy(config: pytest.Config) -> Path | None:
    if (option := config.getoption("mapqc_policy")) is not None:
        path = config.invocation_params.dir / Path(option).expanduser()
    elif setting := config.getini("mapqc_policy"):
        path = (config.inipath.parent if config.inipath else config.invocation_params.dir) / setting
    else:
        return None
    if not path.is_file():
        raise pytest.UsageError(f"The mapqc policy {path} is not a file. Correct --mapqc-policy or mapqc_policy.")
    return Path(os.path.normpath(path))


def policies_above(folder: Path) -> list[Path]:
    """Those in a folder and above it, up to the top of its git repository."""
    found = []
    for place in (folder, *folder.parents):
        if (place / POLICY).is_file():
            found.append(place / POLICY)
        if (place / ".git").exists():
            break
    return found


def manifests_under(path: Path, config: pytest.Config) -> list[Path]:
    """Those that pytest would collect if given the path."""
    if path.is_file():
        return [path] if is_collected(path.name) else []
    found, ignored = [], [*config.getini("norecursedirs"), "*.zarr"]
    for folder, subfolders, files in os.walk(path):
        subfolders[:] = [name for name in subfolders if not any(fnmatch(name, pattern) for pattern in ignored)]
        found += [Path(folder, name) for name in files if is_collected(name)]
    return sorted(found)
