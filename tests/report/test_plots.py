"""The notebook plots, read back from their matplotlib artists."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import made_up
import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image

import mapqc_gate
from mapqc_gate import plot, simulate

STORED = Path(__file__).parents[1] / "stored/v1/result"
OF_SCORES = ["cell_types", "embedding", "coverage", "neighborhoods", "z_scores"]
OF_A_RESULT = [*OF_SCORES, "limits", "samples"]


@pytest.fixture(autouse=True)
def closed_afterwards():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def adata(good_mapping):
    adata = good_mapping.copy()
    adata.obsm["X_umap"] = adata.obsm["X_emb"][:, :2]
    adata.obs["run"] = np.where(np.arange(adata.n_obs) % 3, "a", "b")
    adata.obs["depth"] = np.arange(adata.n_obs)
    return adata


@pytest.fixture(scope="module")
def result(adata):
    return mapqc_gate.check(adata, **simulate.COLUMNS)


@pytest.fixture(scope="module")
def scores(adata):
    columns = {key: simulate.COLUMNS[key] for key in ("embedding", "role", "query_label", "sample", "dataset")}
    return mapqc_gate.score(adata, **columns, cell_type="cell_type", n_neighborhoods=30)


def drawn_over_the_grey(figure):
    return {tuple(point) for point in figure.axes[0].collections[1].get_offsets().tolist()}


def places(adata, chosen):
    return {tuple(point) for point in adata[chosen].obsm["X_umap"].tolist()}


@pytest.mark.parametrize("name", OF_A_RESULT)
def test_a_plot_draws_on_the_callers_axes_alone(name, result, scores):
    for scored in (result, mapqc_gate.Result.load(STORED), *([scores] if name in OF_SCORES else [])):
        figure, (left, right) = pyplot.subplots(1, 2)
        before = pyplot.get_fignums()
        assert getattr(plot, name)(scored, ax=right) is figure
        assert right.has_data()
        assert not left.has_data()
        assert pyplot.get_fignums() == before
    with pytest.raises(ValueError, match="nothing to show"):
        getattr(plot, name)(made_up.result("invalid"))


@pytest.mark.parametrize("name", ["limits", "cell_types", "samples", "z_scores"])
def test_a_label_stays_text(name):
    label = "$\\no{$ <b>\x00"
    figure = getattr(plot, name)(made_up.result(label=label, cells=600))
    assert "$\\no{$ <b>" in "".join(ElementTree.fromstring(figure.svg).itertext())


def test_boxes_are_the_percentiles_of_any_column(result, adata):
    ax = plot.boxplot(result, "run", adata[::-1], order=["b", "a"]).axes[0]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["b", "a"]
    cells = result.cells.join(adata.obs["run"])
    sets = [cells[(cells["run"] == run) & (cells["control"] == side)] for run in "ba" for side in (True, False)]
    ends = [(box.get_path().vertices[:, 0].min(), box.get_path().vertices[:, 0].max()) for box in ax.patches]
    np.testing.assert_allclose(ends, [np.nanpercentile(each["mapqc_score"], [25, 75]) for each in sets], rtol=1e-6)


def test_a_label_in_obs_comes_before_its_namesake_in_the_cell_table(scores, adata):
    assert scores.cells["condition"].isna().all()
    ax = plot.boxplot(scores, "condition", adata).axes[0]
    assert {tick.get_text() for tick in ax.get_yticklabels()} == {"healthy", "disease"}


def test_the_map_shows_the_chosen_cells_and_names_their_types(result, adata):
    specific = result.cells[result.cells["case_specific"]]
    for data in (adata, None):
        figure = plot.embedding(result, data, show="case-specific", color="cell_type")
        assert drawn_over_the_grey(figure) == places(adata, specific.index) != set()
        assert {text.get_text() for text in figure.axes[0].texts} == set(specific["cell_type"])
        figure = plot.embedding(result, data, show="healthy", color="condition")
        assert drawn_over_the_grey(figure) == places(adata, result.cells.index[result.cells["control"]])
    assert len(plot.embedding(result, adata, color="depth").axes) == 2  # a number gets a colour bar


def test_neighborhoods_are_drawn_where_they_are(scores, adata):
    table = scores.neighborhoods
    assert drawn_over_the_grey(plot.centers(scores, adata)) == places(adata, table.index)
    center = table["k"].idxmax()
    figure = plot.neighborhood(scores, adata, center, color="dataset")
    inside = scores.neighborhood_cells(adata, center)
    assert len(drawn_over_the_grey(figure)) == table["k"].max()
    assert {text.get_text() for text in figure.axes[0].get_legend().texts} == set(adata.obs["dataset"][inside])


@pytest.mark.parametrize(
    ("draw", "said"),
    [
        (lambda result, adata: plot.boxplot(result, "run"), "pass `adata`"),
        (lambda result, adata: plot.boxplot(result, "runs", adata), "Did you mean 'run'"),
        (lambda result, adata: plot.boxplot(result, "run", adata, order=["c"]), "No scored cell has 'c'"),
        (lambda result, adata: plot.boxplot(result, "depth", adata), "no box has 10 scored cells"),
        (lambda result, adata: plot.boxplot(result, "depth", adata, min_cells=1), "Pick some with `order`"),
        (lambda result, adata: plot.embedding(result, color="run"), "Pass `adata`"),
        (lambda result, adata: plot.embedding(result, adata, basis="umap"), "Did you mean 'X_umap'"),
        (lambda result, adata: plot.embedding(result, show="ill"), "'healthy'"),
        (lambda result, adata: plot.limits(result).save("figure.tiff"), r"\.png, \.svg or \.pdf"),
    ],
)
def test_a_wrong_call_says_what_to_give(draw, said, result, adata):
    with pytest.raises(ValueError, match=said):
        draw(result, adata)


def test_a_png_is_replaced_only_if_unedited(result, tmp_path):
    figure, path = plot.limits(result), tmp_path / "figure.png"
    figure.save(path)
    figure.save(path)
    with Image.open(path) as image:
        image.rotate(180).save(path)
    with pytest.raises(FileExistsError):
        figure.save(path)


def test_nothing_else_imports_matplotlib():
    program = (
        "import sys, mapqc_gate; from mapqc_gate.report import drawing, scores_page;"
        "[getattr(mapqc_gate, name) for name in mapqc_gate.__all__]; sys.exit('matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
