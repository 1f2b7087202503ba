"""`validate` and `check` on a large joint file, with and without a count matrix. Both go in a temporary folder."""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.bench import gate, header, python, row

GENES, DETECTED = 30_000, 250
PLAIN, COUNTS = "without counts.h5ad", "with counts.h5ad"
FLAGS = (
    "--embedding X_emb --role role --query-label query --sample sample --dataset dataset "
    "--condition condition --control healthy --cell-type cell_type --donor donor"
)


def write(folder: Path, cells: int) -> None:
    import anndata
    import h5py
    import numpy as np
    from scipy import sparse

    from mapqc_gate.simulate import Scenario

    query = cells // 10
    joint = Scenario(
        reference_cells=cells - query, query_cells=query, dimensions=30, datasets=14, reference_samples=160
    ).build()
    anndata.AnnData(obs=joint.obs, obsm=dict(joint.obsm), var={"n": np.arange(GENES)}).write_h5ad(folder / PLAIN)
    rows, rng = min(cells, 20_000), np.random.default_rng(0)
    genes = np.tile(np.arange(DETECTED) * (GENES // DETECTED), rows)
    parts = rng.integers(1, 9, len(genes)).astype("f4"), genes, np.arange(rows + 1) * DETECTED
    block = sparse.csr_matrix(parts, shape=(rows, GENES))
    with h5py.File(shutil.copy(folder / PLAIN, folder / COUNTS), "r+") as file:
        anndata.io.write_elem(file, "X", block, dataset_kwargs={"indptr_dtype": "int64"})
        for start in range(rows, cells, rows):
            anndata.io.sparse_dataset(file["X"]).append(block[: cells - start])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=2_000_000, help="a tenth of them are the query")
    parser.add_argument("--repeats", type=int, default=3, help="the median run is shown")
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.write:
        write(args.write, args.cells)
        return
    with TemporaryDirectory() as name:
        folder = Path(name)
        python("-m", "benchmarks.large_file", "--cells", args.cells, "--write", folder)
        print(f"{args.cells:,} cells, 30 dimensions; the median of {args.repeats} cold processes.\n")
        header("File", "Size", "`validate`", "`check`")
        for path in (folder / PLAIN, folder / COUNTS):
            medians = []
            for command in (["validate"], ["check", "--out", folder / "results"]):
                runs = [gate(*command, path, *FLAGS.split()) for _ in range(args.repeats)]
                medians.append(sorted(runs, key=lambda run: run.seconds)[len(runs) // 2])
            row(path.stem, f"{path.stat().st_size / 1e9:.2f} GB", *medians)


if __name__ == "__main__":
    main()
