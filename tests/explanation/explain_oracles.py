"""scanpy and scib-metrics, each in a process without numba, which would spend a minute compiling for a small input."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np


def ask(oracle, folder, *arguments):
    path = folder / "exchange.pickle"
    path.write_bytes(pickle.dumps(arguments))
    subprocess.run(
        [sys.executable, __file__, oracle.__name__, path], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True
    )
    return pickle.loads(path.read_bytes())


def scib_mixing(joint_90, joint_50, batch, query_30, donor):
    """Batch LISI, kBET and donor LISI, from tables of neighbors and distances."""
    from scib_metrics import kbet, lisi_knn
    from scib_metrics.nearest_neighbors import NeighborsResults

    return (
        np.asarray(lisi_knn(NeighborsResults(*joint_90), batch)),
        np.asarray(kbet(NeighborsResults(*joint_50), batch)[2]),
        np.asarray(lisi_knn(NeighborsResults(*query_30), donor)),
    )


def scanpy_t_test(counts, genes, distant):
    import pandas as pd
    import scanpy

    adata = scanpy.AnnData(counts, var=pd.DataFrame(index=genes))
    adata.obs["side"] = pd.Categorical(np.where(distant, "distant", "close"))
    scanpy.pp.normalize_total(adata, target_sum=10_000)
    scanpy.pp.log1p(adata)
    scanpy.tl.rank_genes_groups(adata, "side", method="t-test", pts=True)
    return scanpy.get.rank_genes_groups_df(adata, "distant").set_index("names")


if __name__ == "__main__":
    exchange = Path(sys.argv[2])
    exchange.write_bytes(pickle.dumps(globals()[sys.argv[1]](*pickle.loads(exchange.read_bytes()))))
