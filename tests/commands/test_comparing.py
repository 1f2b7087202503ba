"""`mapqc_gate.compare`."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import mapqc_gate
from mapqc_gate.cli import main
from mapqc_gate.demo import LUNG_COLUMNS
from mapqc_gate.inputs import before, reading
from mapqc_gate.io.download import DownloadError
from mapqc_gate.report import trade_off
from mapqc_gate.simulate import COLUMNS

LABELS = {key: value for key, value in COLUMNS.items() if key != "embedding"}
FLAGS = ["--role=role", "--query-label=query", "--sample=sample", "--dataset=dataset", "--condition=condition"]
FLAGS += ["--control=healthy"]
HOSTILE = "<img src=x> $\\broken$"


@pytest.fixture(scope="module")
def candidates(small_scenario):
    adata = replace(small_scenario, before=True).build()
    adata.obsm["X_erased"] = replace(small_scenario, case_effect=0).build().obsm["X_emb"]
    adata.obsm[HOSTILE] = replace(small_scenario, batch_effect=5).build().obsm["X_emb"]
    return adata


@pytest.fixture(scope="module")
def ranking(candidates):
    keys = ["absent", "X_erased", "X_before", HOSTILE, "X_emb", "X_emb"]
    return mapqc_gate.compare(candidates, embeddings=keys, embedding_before="X_before", **LABELS)


def counted(monkeypatch, module, function):
    calls, original = [], getattr(module, function)
    monkeypatch.setattr(module, function, lambda *given, **named: calls.append(given) or original(*given, **named))
    return calls


def test_each_embedding_gets_its_verdict_and_the_pass_is_best(ranking):
    assert (ranking.best, bool(ranking), ranking.table.index[0]) == ("X_emb", True, "X_emb")
    assert ranking.table["verdict"].to_dict() == {
        "X_emb": "pass",
        "X_erased": "over-integrated",
        HOSTILE: "under-integrated",
        "absent": "invalid",
        "X_before": "invalid",
    }
    assert ranking.table["rank"].isna().sum() == ranking.table["overall"].isna().sum() == 2


def test_a_result_is_what_check_gives(ranking, candidates):
    alone = mapqc_gate.check(candidates, **COLUMNS, embedding_before="X_before", name="mapping (X_emb)")
    assert ranking.results["X_emb"].record == alone.record
    pd.testing.assert_frame_equal(ranking.results["X_emb"].cells, alone.cells)


def test_without_a_pass_there_is_no_best(candidates):
    ranking = mapqc_gate.compare(candidates, ["X_erased", "absent"], **LABELS)
    assert (ranking.best, bool(ranking), ranking.table["rank"].iloc[0]) == (None, False, 1)


def test_a_lung_mapping_that_erased_most_of_the_disease_is_not_chosen(lung):
    adata, query = lung.copy(), (lung.obs["r_or_q"] == "q").to_numpy()
    cells = pd.DataFrame(adata.X, index=adata.obs_names)
    types, samples = adata.obs["ann_level_4"].astype(str), adata.obs["sample"].astype(str)
    targets = cells[~query].groupby(types).mean().reindex(types).to_numpy()
    moves = np.nan_to_num(targets - cells.groupby([samples, types]).transform("mean").to_numpy())
    adata.obsm["centered"] = adata.X + moves * query[:, None]
    labels = {key: value for key, value in LUNG_COLUMNS.items() if key != "embedding"}
    ranking = mapqc_gate.compare(adata, ["centered", "X"], **labels | {"donor": "donor_id"})
    assert ranking.table["control_share"].idxmin() == "centered"
    assert ranking.best == "X"


def test_the_views_keep_a_key_as_text(ranking, tmp_path):
    ranking.save(tmp_path)
    for page in (ranking._repr_html_(), (tmp_path / "index.html").read_text()):
        assert "Batch removed against biology kept" in page
        assert ("&lt;img src=x&gt;" in page, "<img src=x" in page) == (True, False)
    assert mapqc_gate.Result.load(tmp_path / "X_erased").verdict == "over-integrated"


def test_the_plot_has_a_point_for_each_row_with_figures(ranking):
    figure = mapqc_gate.plot.ranking(ranking)
    figure.canvas.draw()
    drawn = [tuple(point) for marks in figure.axes[0].collections for point in marks.get_offsets()]
    assert sorted(drawn) == sorted(map(tuple, ranking.table[["batch_removed", "biology_kept"]].dropna().to_numpy()))


@pytest.mark.parametrize("kept", [0, 0.5, 1])
def test_names_of_points_in_one_place_stay_apart_and_beside_the_plot(kept):
    points = [trade_off.Point(str(number), "pass", 1, kept, 0.85) for number in range(trade_off.MOST_POINTS)]
    heights = [height for _, height in trade_off.name_heights(points, trade_off.axes(points, (0, 1), (280, 24))[1], 16)]
    assert (min(heights) >= 24, max(heights) <= 280, np.diff(heights).min()) == (True, True, pytest.approx(16))


def test_files_are_opened_once_and_a_reference_is_read_by_the_same_keys(candidates, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for role in ("query", "reference"):
        candidates[candidates.obs["role"] == role].copy().write_h5ad(f"{role}.h5ad")
    opened, earlier = counted(monkeypatch, reading, "open_cells"), counted(monkeypatch, before, "read")
    arguments = ["validate", "query.h5ad", "--reference=reference.h5ad", "--embedding-before=X_before", *FLAGS]
    assert main([*arguments, "--embedding=X_emb", "--embedding=X_erased"]) == 0
    assert (Counter(call[0].name for call in opened), len(earlier)) == ({"query.h5ad": 1, "reference.h5ad": 1}, 1)


def test_an_earlier_embedding_is_derived_once(candidates, monkeypatch):
    counts = np.random.default_rng(0).poisson(2, (candidates.n_obs, 60)).astype(np.float32)
    derived = counted(monkeypatch, before, "principal_components")
    genes = AnnData(counts, obs=candidates.obs[[]])
    ranking = mapqc_gate.compare(candidates, ["absent", "X_emb"], expression=genes, **LABELS)
    assert (len(derived), ranking.results["X_emb"].kept is not None) == (1, True)


def test_a_table_gives_all_its_embeddings(candidates, tmp_path):
    parts = [pd.DataFrame(candidates.obsm[key], candidates.obs_names).add_prefix(key) for key in ("X_emb", "X_erased")]
    pd.concat([candidates.obs, *parts], axis=1).to_parquet(tmp_path / "all.parquet")
    assert main(["validate", str(tmp_path / "all.parquet"), *FLAGS, "--embedding=X_emb", "--embedding=X_erased"]) == 0


def test_a_policy_holds_every_embedding_to_its_own_reference(demo_folder, monkeypatch):
    loaded = counted(monkeypatch, reading, "read_reference")
    manifest, policy = demo_folder / "submissions/lab-a.mapqc.yaml", demo_folder / "mapqc-policy.yaml"
    results = mapqc_gate.compare(manifest, ["absent", "X_before"], policy=policy).results.values()
    assert ([each.provenance.reference.embedding for each in results], len(loaded)) == (["X_emb", "X_emb"], 1)


def test_a_download_that_fails_is_tried_once(monkeypatch, tmp_path):
    tries = []

    def fail(*given):
        tries.append(given)
        raise DownloadError("The server is down.")

    monkeypatch.setattr(reading, "obtain", fail)
    assert main(["check", "a.h5ad", "--embedding=a", "--embedding=b", "--out", str(tmp_path)]) == 4
    assert len(tries) == 1


@pytest.mark.parametrize(
    ("keywords", "error"),
    [
        ({"embeddings": "X_emb"}, TypeError),
        ({"embeddings": [1]}, TypeError),
        ({"embeddings": []}, ValueError),
        ({"embeddings": ["a"], "embedding": "b"}, TypeError),
        ({"embeddings": ["a"], "name": ""}, ValueError),
    ],
)
def test_a_wrong_call_raises(keywords, error):
    with pytest.raises(error, match=r"embeddings|name"):
        mapqc_gate.compare("a.h5ad", **keywords)
