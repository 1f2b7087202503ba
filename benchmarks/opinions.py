"""Batch LISI and kBET beside scib-metrics, neighbor search included, each tool in a process of its own."""

import argparse
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np


def ours(points, reference):
    """Both sides' cells, as scib-metrics scores them, although `explain` needs only the query's."""
    from mapqc_gate.explanation.metrics import Spaces

    sides = points[:reference], points[reference:]
    found = [Spaces(other, side, np.zeros(len(side), int)).batch_mixing for side, other in (sides, sides[::-1])]
    return np.hstack(found)


def theirs(points, reference):
    import scib_metrics

    batch = np.arange(len(points)) >= reference
    neighbors = scib_metrics.nearest_neighbors.pynndescent(points, n_neighbors=90, n_jobs=-1)
    return np.array(
        [scib_metrics.lisi_knn(neighbors, batch) - 1, scib_metrics.kbet(neighbors.subset_neighbors(50), batch)[2]]
    )


def run(tool: str, folder: Path) -> None:
    """The first call pays for imports and compilation, and the second does not."""
    data, times = np.load(folder / "data.npz"), []
    for _ in range(2):
        start = time.perf_counter()
        values = {"ours": ours, "theirs": theirs}[tool](data["points"], int(data["reference"]))
        times.append(time.perf_counter() - start)
    np.save(folder / f"{tool}.npy", values)
    print(json.dumps(times))


def compare(cells: int, peer: Path | None) -> None:
    from benchmarks.speed.bench import header, measure, row
    from mapqc_gate.simulate import Scenario

    reference = cells * 7 // 10
    header(f"{cells:,} cells x 30", "scib-metrics", "mapqc-gate", "Ratio")
    for title, separation in (("30 cell types", 2.5), ("No clusters", 0)):
        shape = {"dimensions": 30, "cell_types": 30, "separation": separation}
        points = Scenario(reference_cells=reference, query_cells=cells - reference, **shape).build().obsm["X_emb"]
        with TemporaryDirectory() as name:
            folder = Path(name)
            np.savez(folder / "data.npz", points=points, reference=reference)
            pythons = {"theirs": peer.absolute() / "bin" / "python" if peer else sys.executable, "ours": sys.executable}
            runs = [measure(python, "-P", __file__, "--run", tool, folder) for tool, python in pythons.items()]
            errors = np.abs(np.load(folder / "ours.npy") - np.load(folder / "theirs.npy"))
        times = [json.loads(each.output.splitlines()[-1]) for each in runs]
        for call, slow, quick in zip(("first call", "second call"), *times, strict=True):
            row(f"{title}, {call}", f"{slow:.1f} s", f"{quick:.1f} s", f"{slow / quick:.1f}x")
        row(f"{title}, peak memory", *(f"{each.gigabytes:.2f} GB" for each in runs), "")
        agreeing = "LISI {:.1%}, kBET {:.1%}".format(*(errors < 1e-3).mean(axis=1))
        row(f"{title}, cells equal within 0.001", "pynndescent, approximate", "exact search", agreeing)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--peer", type=Path, help="an environment with scib-metrics (default: this one)")
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    run(args.run[0], Path(args.run[1])) if args.run else compare(args.cells, args.peer)
