"""Map counts with scvi-tools (scArches), in an environment of its own: `python train_scvi.py COUNTS OUT BATCH`."""

import sys

import anndata
import numpy as np
import scvi

if __name__ == "__main__":
    counts, out, batch = sys.argv[1:]
    scvi.settings.seed, scvi.settings.num_threads = 0, 1
    adata = anndata.read_h5ad(counts)
    in_query = (adata.obs["role"] == "query").to_numpy()
    reference, query = adata[~in_query].copy(), adata[in_query].copy()

    scvi.model.SCVI.setup_anndata(reference, batch_key=batch)
    model = scvi.model.SCVI(reference, use_layer_norm="both", use_batch_norm="none", encode_covariates=True, n_layers=2)
    model.train(max_epochs=100, enable_progress_bar=False)
    mapped = scvi.model.SCVI.load_query_data(query, model)
    mapped.train(max_epochs=50, plan_kwargs={"weight_decay": 0.0}, enable_progress_bar=False)

    latent = np.empty((adata.n_obs, model.module.n_latent), np.float32)
    latent[~in_query], latent[in_query] = model.get_latent_representation(), mapped.get_latent_representation()
    np.save(out, latent)
