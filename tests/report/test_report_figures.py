import base64
import html
import re
from collections import Counter
from dataclasses import replace
from io import BytesIO
from xml.etree import ElementTree

import made_up
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import mapqc_gate
from mapqc_gate import simulate
from mapqc_gate.report import figures, layout, maps
from mapqc_gate.results.result import Result


def picture(address):
    return Image.open(BytesIO(base64.b64decode(address.partition(",")[2]))).convert("RGB")


def colour(image, x, y):
    return "#" + bytes(image.getpixel((int(x), int(y)))).hex()


def test_each_figure_is_well_formed(tmp_path):
    made_up.result(label=made_up.HOSTILE + "\x00").save(tmp_path)
    panels = re.findall(r'<svg [^>]*class="panel".*?</svg>', (tmp_path / "report.html").read_text(), re.DOTALL)
    tags = {element.tag.rpartition("}")[2] for panel in panels for element in ElementTree.fromstring(panel).iter()}
    assert {"text"} < tags <= {"svg", "g", "rect", "path", "circle", "image", "text", "title"}


def test_a_result_shows_its_report_in_a_notebook():
    view = made_up.result("over-integrated", label=made_up.HOSTILE)._repr_html_()
    assert not {"script", "img", "style"} & set(re.findall(r"<(\w+)", view))
    without_frame, frame = map(html.unescape, view.split("<iframe"))
    assert all(words in without_frame for words in ("over-integrated", f"Map {made_up.HOSTILE}type 0 again.", "6.0%"))
    assert "</span> over-integrated" in frame


def test_boxes_are_the_quantiles_of_each_type_and_side():
    result = made_up.result()
    for row in figures.cell_type_scores(result, result.cells)[0].data["rows"]:
        for side in ("control", "case"):
            own = result.cells[(result.cells["cell_type"] == row["group"].name)]
            scores = own["mapqc_score"][own["control"] == (side == "control")]
            assert row[side] == pytest.approx(np.nanpercentile(scores, [5, 25, 50, 75, 95]))


def test_a_large_heat_map_shows_every_share_in_its_place():
    result = made_up.result(types=50, samples=70)
    samples, seen = {sample.name: sample for sample in result.samples}, set()
    for panel in figures.sample_heat_map(result):
        data, image = panel.data, picture(panel.data["image"])
        for y, row in enumerate(data["rows"]):
            for x, group in enumerate(data["columns"][1:], start=1):
                share = samples[row.label].by_group.get(group)
                expected = "#ffffff" if share is None else data["ramp"][min(int(share * 10), 9)]
                assert colour(image, x * data["across"] + 1, y * data["down"] + 1) == expected
                seen.add((row.label, group))
    assert len(seen) == 50 * 70


def test_the_map_puts_each_state_on_its_side_with_y_upwards():
    points = pd.DataFrame(
        [(0, 0, "reference", None), (0, 1, "control", "distant"), (1, 0, "case", "close")],
        columns=["x", "y", "role", "state"],
    )
    control, case = (np.asarray(picture(panel.data["image"])) for panel in maps.panels(points, "PCA"))

    def where(image, kind):
        found = np.argwhere((image == list(bytes.fromhex(layout.COLOURS[kind][1:]))).all(axis=2))
        return (found.mean(axis=0) / image.shape[:2]).round().tolist() if len(found) else None

    assert [where(control, kind) for kind in ("reference", "distant", "close")] == [[1, 0], [0, 0], None]
    assert [where(case, kind) for kind in ("reference", "distant", "close")] == [[1, 0], None, [1, 1]]


def test_diagnostics_account_for_every_cell_and_neighborhood():
    tables = made_up.result().tables
    assert sum(panel.data["total"] for panel in figures.coverage(tables.cells)) == 1200
    assert dict(figures.neighborhood_outcomes(tables.neighborhoods)[0].data["counts"])["kept"] == 32
    assert sum(count for *_, count in figures.neighborhood_sizes(tables.neighborhoods)[0].data["bins"]) == 32


@given(st.text(max_size=80), st.integers(20, 300))
def test_a_label_is_cut_to_its_room(label, room):
    assert layout.text_width(layout.fit(label, room), 12) <= room + 1e-6


@given(st.lists(st.floats(-1, 1).map(lambda value: round(value, 6)), min_size=1))
def test_an_axis_holds_every_value(values):
    axis = layout.linear_axis(values, 0, 100)
    assert axis.low <= min(values) <= max(values) <= axis.high
    assert 2 <= len(axis.ticks) <= 8


def test_scores_without_a_finite_value_leave_their_figures_out(tmp_path):
    result = made_up.result()
    cells, z_scores = result.cells.assign(mapqc_score=np.nan), result.tables.z_scores.assign(z=np.inf)
    Result.of(result, replace(result.tables, cells=cells, z_scores=z_scores)).save(tmp_path)
    titles = re.findall(r'role="img" aria-label="(.*?)"', (tmp_path / "report.html").read_text())
    assert "Control test" in titles
    assert not any("by cell type" in title or "z-scores" in title for title in titles)


@pytest.mark.parametrize("change", [{"batch_effect": 500}, {"case_samples": 0}, {"cell_types": 1, "case_type": 0}])
def test_odd_mappings_get_a_report_without_holes(small_scenario, change, tmp_path):
    quick = mapqc_gate.Policy(version=1, scoring={"n_neighborhoods": 30})
    result = mapqc_gate.check(replace(small_scenario, **change).build(), policy=quick, **simulate.COLUMNS)
    result.save(tmp_path)
    page = re.sub(r"data:[^\"]*|<script>.*", "", (tmp_path / "report.html").read_text(), flags=re.DOTALL)
    assert 'aria-label="Control test"' in page
    assert not re.search(r"\b(None|nan|inf)\b", page)


def test_a_label_lies_on_its_types_largest_island_and_over_no_other():
    rng = np.random.default_rng(0)
    islands = [("split", 0, 300), ("split", 100, 100), ("far", 50, 200), *((f"crowd {n}", 200, 50) for n in range(9))]
    points = pd.concat(
        pd.DataFrame({"cell_type": name, "x": rng.normal(0, 1, size), "y": rng.normal(y, 1, size)})
        for name, y, size in islands
    )
    labels = {label.name: label for label in maps.place_labels(points, (1, 1), first={"crowd 8"})}
    assert abs(labels["split"].y) < 3
    assert abs(labels["far"].y - 50) < 3
    assert "crowd 8" in labels
    assert len(labels) < 11
    assert np.diff(sorted(label.y for label in labels.values())).min() > 1


def test_each_point_has_the_colour_of_its_own_value():
    points = made_up.result().tables.map
    data = maps.script_data(points.assign(x=np.arange(len(points)) // 50, y=np.arange(len(points)) % 50))
    order = np.lexsort((-np.array(data["y"]), data["x"]))  # undoes the shuffle
    shown = {name: np.array([*each["values"], ""])[each["codes"]][order] for name, each in data["colourings"].items()}
    for name in ("cell type", "state", "sample"):
        assert list(shown[name]) == list(points[name.replace(" ", "_")].astype(object).fillna(""))
    assert list(np.isin(shown["score"], ["2 to 5", "5 to 10", "over 10"])) == list(points["mapqc_score"] > 2)
    assert list(np.array(list(data["subsets"]["case-specific"]))[order] == "1") == list(points["case_specific"])


def test_the_map_needs_neither_conditions_nor_states():
    points = made_up.result().tables.map.drop(columns=["state", "case_specific"])
    found = maps.context(points.assign(role=points["role"].where(points["role"] == "reference", "query")), "PCA")
    assert [panel.title for panel in found["panels"]] == ["Cell types", "MapQC score"]
    assert list(found["data"]["subsets"]) == ["query", "reference"]


def test_figures_of_very_many_types_and_samples_show_those_that_matter(tmp_path):
    result = made_up.result(types=120, samples=230)
    boxes = [row["group"] for panel in figures.cell_type_scores(result, result.cells) for row in panel.data["rows"]]
    assert Counter(group.status for group in boxes) == {"set-aside": 30, "case-specific": 30, "too-thin": 20}
    panels = figures.sample_heat_map(result)
    assert {name for panel in panels for name in panel.data["columns"][1:]} == {group.name for group in boxes}
    samples = result.frames.samples
    most_distant = samples.sort_values("distant_share").groupby("control").tail(100).index
    assert {row.label for panel in panels for row in panel.data["rows"]} == set(most_distant)
    result.save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "Of 120 cell types, 80 are shown" in page
    assert "Of 230 samples, 200 are shown" in page
    assert page.count('data-pick="sample"') == 230
