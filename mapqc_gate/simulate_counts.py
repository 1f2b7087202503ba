"""Seeded counts for a simulated mapping, with planted genes whose names say what they are."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

if TYPE_CHECKING:
    from anndata import AnnData

_PLANTED = 6
_COMMON = {"MALAT1": 40, "MT-CO1": 15, "MT-ND1": 10, "RPL13": 20, "RPS18": 20, "FOS": 0.3, "HSPA1A": 0.3}


def with_counts(
    mapping: AnnData, *, soup: float = 0.0, damaged: bool = False, other_genes: int = 300, seed: int = 0
) -> AnnData:
    """A copy of `Scenario.build()` with counts in `X`.

    `DISEASE0` and on rise in the diseased cells, and `TYPE2-0` and on mark `type 2`. With `soup`, every cell of a case
    sample gains that share of the markers of `type 0`. With `damaged`, the diseased cells are also stressed and have
    few counts, little MALAT1 and many mitochondrial reads.
    """
    from anndata import AnnData

    rng, obs = np.random.default_rng(seed), mapping.obs
    types, diseased = obs["cell_type"].cat.codes.to_numpy(), obs["diseased"].to_numpy()
    markers = [f"TYPE{code}-{i}" for code in range(types.max() + 1) for i in range(_PLANTED)]
    disease, others = [f"DISEASE{i}" for i in range(_PLANTED)], [f"GENE{i}" for i in range(other_genes)]
    genes = pd.Index([*markers, *disease, *_COMMON, *others])
    base = [*[0.05] * len(markers), *[0.1] * _PLANTED, *_COMMON.values(), *rng.lognormal(-1, 1.2, other_genes)]

    rates = np.tile(np.array(base, np.float32), (len(obs), 1))
    marker_rate = 20
    np.put_along_axis(rates, _PLANTED * types[:, None].astype(int) + np.arange(_PLANTED), marker_rate, axis=1)
    rates[np.ix_(diseased, genes.get_indexer(pd.Index(disease)))] = np.linspace(3, 1, _PLANTED)
    rates[(obs["condition"] != "healthy").to_numpy(), :_PLANTED] += soup * marker_rate
    if damaged:
        factors = {"MALAT1": 0.1, "MT-CO1": 4, "MT-ND1": 4, "FOS": 25, "HSPA1A": 25}
        rates[diseased] *= 0.35 * np.array([factors.get(gene, 1) for gene in genes], np.float32)
    samples = obs["sample"].cat.codes.to_numpy()
    rates *= rng.lognormal(0, 0.1, (samples.max() + 1, len(genes))).astype(np.float32)[samples]
    rates *= rng.lognormal(0, 0.3, (len(obs), 1))
    counts = csr_matrix(rng.poisson(rates), dtype=np.float32)
    return AnnData(counts, obs=obs.copy(), var=pd.DataFrame(index=genes), obsm=dict(mapping.obsm))
