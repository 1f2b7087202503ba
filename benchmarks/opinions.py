"""Batch LISI and kBET beside scib-metrics, neighbor search included, each tool in a process of its own."""

import argparse
import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

SEPARATIONS = {"30 cell types": 2.5, "no clusters": 0}
K, WARM_UP_CELLS, RECALLED_CELLS = 90, 5000, 200


def ours(points, reference):
    """Both sides' cells, as scib-metrics scores them, although `explain` needs only the query's."""
    from unittest.mock import patch

    from mapqc_gate.explanation import graph, metrics

    values, last_neighbors = [], np.empty((RECALLED_CELLS, K), int)
    first_recalled = len(points) - reference - RECALLED_CELLS

    def search(sides, donor, k, collect, threads):
        def keep(batch, rows, distances):
            collect(batch, rows, distances)
            recalled = batch >= first_recalled
            last_neighbors[batch[recalled] - first_recalled] = rows[recalled]

        return graph.search(sides, donor, k, keep, threads)

    values.append(metrics.Spaces(points[reference:], points[:reference], np.zeros(reference, int)).batch_mixing)
    with patch.object(metrics, "search", search):
        spaces = metrics.Spaces(points[:reference], points[reference:], np.zeros(len(points) - reference, int))
        values.append(spaces.batch_mixing)
    return np.hstack(values), last_neighbors


def theirs(points, reference):
    import scib_metrics

    batch = np.arange(len(points)) >= reference
    neighbors = scib_metrics.nearest_neighbors.pynndescent(points, n_neighbors=K, n_jobs=-1)
    lisi, kbet = scib_metrics.lisi_knn(neighbors, batch) - 1, scib_metrics.kbet(neighbors.subset_neighbors(50), batch)
    return np.array([lisi, kbet[2]]), neighbors.indices[-RECALLED_CELLS:]


def recall(points, last_neighbors):
    """The share of the last cells' true neighbors that were found."""
    norms = np.square(points).sum(axis=1)
    truth = [np.argpartition(norms - 2 * (points @ point), K)[:K] for point in points[-RECALLED_CELLS:]]
    return np.mean([np.isin(true, found) for true, found in zip(truth, last_neighbors, strict=True)])


def run(tool: str, *files: str) -> None:
    """The first file is small, and pays for imports and compilation."""
    for file in files:
        data = np.load(file)
        points, reference = data["points"], int(data["reference"])
        start, cpu = time.perf_counter(), time.process_time()
        values, last_neighbors = {"ours": ours, "theirs": theirs}[tool](points, reference)
        times = {"seconds": time.perf_counter() - start, "cpu": time.process_time() - cpu}
        lisi = float(np.median(values[0, reference:]))
        print(json.dumps(times | {"recall": recall(points, last_neighbors), "lisi": lisi}), flush=True)


def compare(sizes: list[int], kinds: list[str], peer: Path | None) -> None:
    from benchmarks.speed.bench import header, measure, row
    from mapqc_gate.simulate import Scenario

    inputs = [(WARM_UP_CELLS, kinds[0]), *((cells, kind) for cells in sizes for kind in kinds)]
    with TemporaryDirectory() as folder:
        files = [Path(folder) / f"{number}.npz" for number in range(len(inputs))]
        for file, (cells, kind) in zip(files, inputs, strict=True):
            reference, shape = cells * 7 // 10, {"dimensions": 30, "cell_types": 30, "separation": SEPARATIONS[kind]}
            points = Scenario(reference_cells=reference, query_cells=cells - reference, **shape).build().obsm["X_emb"]
            np.savez(file, points=points, reference=reference)
        pythons = {"theirs": peer.absolute() / "bin" / "python" if peer else sys.executable, "ours": sys.executable}
        runs = [measure(python, "-P", __file__, "--run", tool, *files) for tool, python in pythons.items()]

    print("Pairs of figures are scib-metrics' and ours. The first row includes imports and compilation.\n")
    header("Cells x 30", "Time", "Ratio", "CPU time", "Recall of neighbors", "The query's median LISI")
    lines = [map(json.loads, each.output.splitlines()[-len(inputs) :]) for each in runs]
    for (cells, kind), slow, quick in zip(inputs, *lines, strict=True):
        styles = {"seconds": "{:.1f} s", "cpu": "{:.1f} s", "recall": "{:.1%}", "lisi": "{:.3f}"}
        pairs = [f"{style.format(slow[key])}, {style.format(quick[key])}" for key, style in styles.items()]
        row(f"{cells:,}, {kind}", pairs[0], f"{slow['seconds'] / quick['seconds']:.1f}x", *pairs[1:])
    print("\nPeak memory: {:.2f} GB and {:.2f} GB.".format(*(each.gigabytes for each in runs)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, nargs="+", default=[100_000])
    parser.add_argument("--kinds", nargs="+", choices=list(SEPARATIONS), default=list(SEPARATIONS))
    parser.add_argument("--peer", type=Path, help="an environment with scib-metrics (default: this one)")
    parser.add_argument("--run", nargs="+", help=argparse.SUPPRESS)
    args = parser.parse_args()
    run(*args.run) if args.run else compare(args.cells, args.kinds, args.peer)
