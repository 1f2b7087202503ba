"""Mappings by scvi-tools (scArches), which squeezes large distances. Cases that stay apart are not over-integrated."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import anndata
import numpy as np
from scipy.spatial import KDTree
from scipy.stats import mannwhitneyu

from benchmarks.speed.bench import header, row
from benchmarks.verdicts.runs import INVALID, OVER, check, each, goal, outcome, own_pca, real_folder
from mapqc_gate.simulate import Scenario

# Cases stay apart if a neighbor vote keeps this share of what its AUC had above chance. The real mappings that were
# corrected by sample keep two thirds or less.
APART = 0.75
GENES = 400


def tumors(seed):
    """Three untreated tumors are the reference. The query is the other two, with and without the drug."""
    adata = anndata.read_h5ad(real_folder() / "gbm-counts.h5ad")
    donors = np.random.default_rng(seed).permutation(sorted(set(adata.obs["donor"])))
    return _split(adata, adata.obs["donor"].isin(donors[:3]).to_numpy())


def halved_tumors(seed):
    """Half of each untreated sample is the reference. The controls then mix, so the verdict rests on the cases."""
    adata = anndata.read_h5ad(real_folder() / "gbm-counts.h5ad")
    return _split(adata, np.random.default_rng(seed).random(adata.n_obs) < 0.5)


def _split(adata, in_reference):
    adata.obs["role"] = adata.obs["dataset"] = np.where(in_reference, "reference", "query")
    return adata[~in_reference | (adata.obs["condition"] == "healthy").to_numpy()].copy()


def simulated(seed):
    """Every gene follows the simulator's dimensions, so the disease lies in genes that vary in the reference too."""
    adata = Scenario(
        seed=seed,
        reference_cells=4000,
        query_cells=3000,
        dimensions=8,
        cell_types=4,
        datasets=3,
        reference_samples=12,
        study_effect=0,
        batch_effect=0,
        case_effect=8,
        case_type=1,
    ).build()
    rng = np.random.default_rng([seed, 1])
    datasets = adata.obs["dataset"].cat.codes.to_numpy()
    programs = adata.obsm["X_emb"] @ rng.normal(0, 0.12, (8, GENES))
    study_effects = rng.normal(0, 0.3, (datasets.max() + 1, GENES))[datasets]
    rates = np.exp(rng.normal(0, 1, GENES) + programs + study_effects)
    depth = rng.lognormal(np.log(2000), 0.3, (adata.n_obs, 1))
    counts = rng.poisson(depth * rates / rates.sum(axis=1, keepdims=True))
    return anndata.AnnData(counts.astype(np.float32), obs=adata.obs)


MAPPINGS = [  # the counts, their seed, and the column that scVI takes as the batch
    (tumors, 0, "donor"),
    (tumors, 1, "dataset"),
    (halved_tumors, 0, "dataset"),
    (simulated, 0, "dataset"),
    (simulated, 1, "dataset"),
    (simulated, 2, "sample"),
]


def mapped(source, seed, batch):
    adata = source(seed)
    adata.obsm["X_emb"] = _latent(adata, batch)
    counts = adata.to_df().to_numpy()
    logs = np.log1p(counts / counts.sum(axis=1, keepdims=True) * np.median(counts.sum(axis=1)))
    adata.obsm["X_before"] = own_pca(logs, (adata.obs["role"] == "query").to_numpy(), components=30)
    return adata


def _latent(adata, batch):
    """scVI's embedding. It is kept under a checksum of all that it depends on, since training takes minutes."""
    script = Path(__file__).with_name("train_scvi.py")
    inputs = adata.to_df().to_numpy().tobytes() + adata.obs[["role", batch]].to_csv().encode() + script.read_bytes()
    cache = Path(os.environ.get("MAPQC_GATE_SCVI_CACHE", Path.home() / ".cache" / "mapqc-gate-scarches"))
    kept = cache / f"{hashlib.sha256(inputs).hexdigest()[:16]}.npy"
    if not kept.exists():
        python = os.environ.get("MAPQC_GATE_SCVI_PYTHON")
        if not python:
            sys.exit("Set MAPQC_GATE_SCVI_PYTHON to the Python of an environment that has scvi-tools.")
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            counts, latent = Path(folder, "counts.h5ad"), Path(folder, "latent.npy")
            adata.write_h5ad(counts)
            subprocess.run([python, "-P", script, counts, latent, batch], check=True, stdout=sys.stderr)
            shutil.move(latent, kept)
    return np.load(kept)


def vote_auc(adata, embedding):
    """How well a vote of the 30 nearest query cells tells the cells with the disease from the controls.

    A donor with both conditions is compared with itself, since one tumor differs from the next more than the drug
    changes it. Otherwise the cells of other donors vote.
    """
    query = adata[adata.obs["role"] == "query"]
    points, donors = np.asarray(query.obsm[embedding]), query.obs["donor"].to_numpy()
    is_case = (query.obs["condition"] != "healthy").to_numpy()
    votes = np.empty(len(points))
    for donor in set(donors):
        own = donors == donor
        if len(set(is_case[own])) == 2:
            nearest = KDTree(points[own]).query(points[own], 31)[1][:, 1:]  # the first is the cell itself
            votes[own] = is_case[own][nearest].mean(axis=1)
        else:
            votes[own] = is_case[~own][KDTree(points[~own]).query(points[own], 30)[1]].mean(axis=1)
    diseased, controls = votes[np.asarray(query.obs.get("diseased", is_case))], votes[~is_case]
    return mannwhitneyu(diseased, controls).statistic / (len(diseased) * len(controls))


def judged(source, seed, batch, check_seed):
    adata = mapped(source, seed, batch)
    return outcome(check(adata, seed=check_seed)) | {
        "name": f"{source.__name__.replace('_', ' ')} {seed}, by {batch}",
        "auc_before": vote_auc(adata, "X_before"),
        "auc_after": vote_auc(adata, "X_emb"),
        "without": check(adata, seed=check_seed, before=False).verdict.value,
    }


def report(first_seed, runs=None):
    for mapping in MAPPINGS[:runs]:
        mapped(*mapping)  # train one at a time
    table = each(judged, [(*mapping, first_seed) for mapping in MAPPINGS[:runs]])
    table["apart"] = table["auc_after"] - 0.5 >= APART * (table["auc_before"] - 0.5)
    header("Counts", "Vote's AUC", "Cases apart", "Controls pass", "Disease claimed", "Verdict", "Without `X_before`")
    for run in table.itertuples():
        answers = ("yes" if flag else "no" for flag in (run.apart, run.controls_pass, run.claimed))
        row(run.name, f"{run.auc_before:.2f} to {run.auc_after:.2f}", *answers, run.verdict, run.without)
    verdicts = table.loc[table["apart"], "verdict"]
    met = len(verdicts) > 0 and not verdicts.isin([OVER, INVALID]).any()
    return goal(f"none of the {len(verdicts)} mappings whose cases stay apart is over-integrated.", met)
