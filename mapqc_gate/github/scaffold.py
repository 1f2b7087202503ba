"""Laying out a consortium's repository from `examples/consortium`, with simulated data."""

from dataclasses import replace
from pathlib import Path

from mapqc_gate.io.files import POLICY_NAME, sha256_of, write_atomically
from mapqc_gate.resources import resource
from mapqc_gate.simulate import Scenario

_REFERENCE = "reference/atlas.h5ad"
_GOOD = Scenario(reference_cells=6000, query_cells=3000, dimensions=10, cell_types=4, datasets=4, reference_samples=16)
_DATA = {
    _REFERENCE: (_GOOD, "reference"),
    "submissions/lab-a.h5ad": (_GOOD, "query"),
    "submissions/lab-b.h5ad": (replace(_GOOD, batch_effect=5), "query"),
}


def write_repository(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files written, and those that were there already and are left as they were."""
    example = resource("examples") / "consortium"
    files = (path.relative_to(example) for path in example.rglob("*") if path.is_file())
    names = [*_DATA, *sorted(path.as_posix() for path in files if not any("cache" in part for part in path.parts))]
    written, kept = [], []
    for name in names:
        target = folder / name
        if target.exists() or target.is_symlink():
            kept.append(target)
            continue
        with write_atomically(target) as path:
            if name in _DATA:
                _simulate(*_DATA[name], path)
            elif name == POLICY_NAME:
                checksum = sha256_of(folder / _REFERENCE).encode()
                path.write_bytes((example / name).read_bytes().replace(b"REFERENCE_SHA256", checksum))
            else:
                path.write_bytes((example / name).read_bytes())
        written.append(target)
    return written, kept


def _simulate(scenario: Scenario, role: str, path: Path) -> None:
    mapping = scenario.build()
    cells = mapping[mapping.obs["role"] == role].copy()
    cells.obs = cells.obs.drop(columns=["role", "diseased"])
    cells.write_h5ad(path, compression="gzip")
