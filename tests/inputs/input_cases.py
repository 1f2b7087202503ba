"""A small valid mapping, and ways to compare what is read from its variants."""

import anndata
import numpy as np
import pandas as pd
import yaml
import zarr

from mapqc_gate.inputs.prepare import prepare
from mapqc_gate.simulate import COLUMNS, Scenario

JOINT = COLUMNS | {"donor": "donor"}
APART = {key: value for key, value in JOINT.items() if key not in ("role", "query_label")}
_CLEAN = Scenario(
    reference_cells=1500, query_cells=800, dimensions=6, cell_types=3, datasets=3, reference_samples=9, unevenness=0.2
).build()


def mapping():
    """A fresh copy, with columns that take any value."""
    return rebuilt(_CLEAN.obs.astype(object).drop(columns="diseased"), _CLEAN.obsm["X_emb"].copy())


def rebuilt(obs, embedding):
    return anndata.AnnData(obs=obs.set_axis(pd.Index(obs.index, dtype=object)), obsm={"X_emb": embedding})


def is_query(adata):
    return (adata.obs["role"] == "query").to_numpy()


def of_samples(adata, *numbers):
    """Samples 0 to 8 are the reference's, 9 to 12 the query's controls, and 13 to 16 its cases."""
    return adata.obs["sample"].isin([f"sample {number}" for number in numbers]).to_numpy()


def with_copy(adata, rows, change=lambda values: values, **labels):
    """With these rows a second time, under other labels."""
    obs = pd.concat([adata.obs, adata.obs[rows].assign(**labels)], ignore_index=True).rename(index=str)
    return rebuilt(obs, np.vstack([adata.obsm["X_emb"], change(adata.obsm["X_emb"][rows])]).astype("f4"))


def sides(adata=None):
    """The query and the reference, without a role column."""
    adata = mapping() if adata is None else adata
    obs = adata.obs.drop(columns="role")
    return [rebuilt(obs[rows], adata.obsm["X_emb"][rows]) for rows in (is_query(adata), ~is_query(adata))]


def written(adata, path, **options):
    adata = adata.copy()
    adata.obs = adata.obs.astype({name: "category" for name in adata.obs if adata.obs[name].dtype == object})
    path.parent.mkdir(parents=True, exist_ok=True)
    adata.write_zarr(path) if path.suffix == ".zarr" else adata.write_h5ad(path, **options)
    return path


def as_zarr(adata, folder, version, *, sharded=False):
    """`write_zarr` lets only some versions of anndata choose the format."""
    adata, path = adata.copy(), folder / "a.zarr"
    adata.strings_to_categoricals()
    group = zarr.open_group(path, mode="w", zarr_format=version)
    # anndata 0.12 and 0.13 go by their setting, whatever the group's format.
    setting = {"zarr_write_format": version} if hasattr(anndata.settings, "zarr_write_format") else {}
    with anndata.settings.override(**setting, auto_shard_zarr_v3=sharded):
        anndata.io.write_elem(group, "/", adata)
    zarr.consolidate_metadata(group.store)
    return path


def as_table(adata):
    coordinates = pd.DataFrame(adata.obsm["X_emb"], adata.obs.index).rename(columns=lambda i: f"X_emb_{i + 1}")
    return adata.obs.join(coordinates)


def source(data, flags=APART, **changes):
    """The keys of a manifest, or of a policy's reference, that say what `flags` say."""
    top = {key: flags[key] for key in ("embedding", "query_label", "control") if key in flags}
    return {"data": str(data), **top, "columns": {key: flags[key] for key in flags if key not in top}} | changes


def document(path, **keys):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump({"version": 1, **keys}, sort_keys=False), encoding="utf-8")
    return path


def codes(outcome, severity="error"):
    return sorted(found.code for found in outcome.findings if found.severity == severity)


def text(outcome, code):
    return " ".join(f"{found.message} {found.fix}" for found in outcome.findings if found.code == code)


def assert_clean(prepared, expected=None):
    """Everything that scoring will see equals what the clean file gives."""
    expected = expected or prepare(mapping(), **JOINT)
    assert prepared.mapping is not None, prepared.findings
    for side in ("query", "reference"):
        ours, theirs = getattr(prepared.mapping, side), getattr(expected.mapping, side)
        np.testing.assert_array_equal(ours.embedding, theirs.embedding)
        np.testing.assert_array_equal(ours.sample, theirs.sample)
        pd.testing.assert_frame_equal(ours.samples, theirs.samples)
        assert list(ours.cell_type) == list(theirs.cell_type)
        assert ours.embedding.dtype == np.float32
        assert ours.embedding.flags.c_contiguous
