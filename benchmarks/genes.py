"""The gene test and the whole of `explain` on a large sparse file, which is written to a temporary folder first."""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.bench import gate, header, python, row
from benchmarks.speed.suites import flags

PLANTED, DRAWS = 20, 2400  # about 2,000 detected genes a cell


def write(path: Path, cells: int, genes: int) -> None:
    """A query with counts, in which the first genes rise in diseased cells, and its reference beside it."""
    import anndata
    import h5py
    import numpy as np
    from scipy import sparse

    from mapqc_gate.simulate import Scenario

    joint = Scenario(reference_cells=cells, query_cells=cells, dimensions=30, case_effect=8).build()
    in_query = joint.obs["role"] == "query"
    joint[~in_query].copy().write_h5ad(path.with_name("reference.h5ad"))
    query, rng = joint[in_query].copy(), np.random.default_rng(0)
    anndata.AnnData(obs=query.obs, obsm=dict(query.obsm), var={"n": np.arange(genes)}).write_h5ad(path)
    programs = rng.lognormal(0, 1, genes) * rng.lognormal(0, 0.5, (8, genes))
    programs[:, :PLANTED] = 1
    pools = np.array([rng.choice(genes, 1_000_000, p=weights / weights.sum()) for weights in programs])
    with h5py.File(path, "r+") as file:
        for start in range(0, cells, 2000):
            obs = query.obs.iloc[start : start + 2000]
            drawn = pools[obs["cell_type"].cat.codes.to_numpy()[:, None], rng.integers(0, 10**6, (len(obs), DRAWS))]
            drawn[obs["diseased"].to_numpy(), :PLANTED] = rng.integers(0, PLANTED, (obs["diseased"].sum(), PLANTED))
            parts = np.ones(drawn.size, np.float32), drawn.ravel(), np.arange(len(obs) + 1) * DRAWS
            block = sparse.csr_matrix(parts, shape=(len(obs), genes))
            block.sum_duplicates()
            if start:
                anndata.io.sparse_dataset(file["X"]).append(block)
            else:
                anndata.io.write_elem(file, "X", block, dataset_kwargs={"indptr_dtype": np.int64})
        print(len(file["X/data"]))


def test(path: Path) -> None:
    """The gene test alone, with the diseased cells as the distant ones."""
    import anndata
    import h5py
    import numpy as np

    from mapqc_gate.explanation.genes import compare_genes
    from mapqc_gate.io.expression import read_expression
    from mapqc_gate.models.result import Group

    with h5py.File(path) as file:
        obs = anndata.io.read_elem(file["obs"])
    state = np.where(obs["diseased"], "distant", "close")
    cells = obs.assign(state=state, control=obs["condition"] == "healthy", case_specific=False)
    group = Group(name="type 2", status="case-specific", control_cells=0, case_cells=0)
    expression = read_expression(path, np.arange(len(obs)))
    (comparison,) = compare_genes(expression, cells, obs["donor"].cat.codes.to_numpy(), [group])
    print(json.dumps([gene.name for gene in comparison.genes]))


def planted(names: list[str]) -> str:
    return f"{sum(int(name) < PLANTED for name in names[:PLANTED])} of {PLANTED}"


def main(cells: int, genes: int) -> None:
    with TemporaryDirectory() as folder:
        path, out = Path(folder) / "query.h5ad", Path(folder) / "out"
        values = int(python("-m", "benchmarks.genes", "--write", path, "--cells", cells, "--genes", genes).output)
        size = f"{cells:,} cells x {genes:,} genes, {values:,} counts, {path.stat().st_size / 1e9:.1f} GB"
        header(size, "Cold process", "Times the gene test", "Planted genes on top")
        alone = python("-m", "benchmarks.genes", "--test", path)
        row("The gene test", alone, "", planted(json.loads(alone.output)))
        columns = flags("", role=None, query_label=None, embedding_before=None)
        data = path, "--reference", path.with_name("reference.h5ad"), *columns
        for title, extra in {
            "`explain`: the verdict, genes, a PCA and five opinions": (),
            "The same with `--layer X`, so that the verdict uses the PCA too": ("--layer", "X"),
        }.items():
            whole = gate("explain", *data, *extra, "--out", out)
            comparisons = json.loads((out / "result.json").read_text())["explanation"]["comparisons"]
            names = [gene["name"] for each in comparisons if each["group"] == "type 2" for gene in each["genes"]]
            row(title, whole, f"{whole.seconds / alone.seconds:.1f}", planted(names))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=200_000)
    parser.add_argument("--genes", type=int, default=20_000)
    parser.add_argument("--write", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--test", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.write:
        write(args.write, args.cells, args.genes)
    elif args.test:
        test(args.test)
    else:
        main(args.cells, args.genes)
