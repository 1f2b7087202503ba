"""Run the example notebook in a real kernel, on the lung data."""

import shutil
import subprocess
from pathlib import Path

import anndata
import nbformat
from nbclient import NotebookClient
from PIL import Image

from mapqc_gate import Result

NOTEBOOK = Path(__file__).parents[2] / "examples/from_mappings_to_analysis.ipynb"


def test_it_is_committed_without_outputs():
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in nbformat.read(NOTEBOOK, 4).cells)


def test_it_goes_from_three_mappings_to_an_analysis(lung_path, need, tmp_path):
    need(shutil.which("pdftotext"), "pdftotext is not installed")
    notebook = nbformat.read(NOTEBOOK, 4)
    notebook.cells.append(nbformat.v4.new_code_cell("print(*ranking.table['verdict'].sort_index())"))
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert outputs[-1].text.split() == ["pass", "under-integrated", "over-integrated"]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 3  # each figure, once

    result, usable = Result.load(tmp_path / "ipf-result"), anndata.read_h5ad(tmp_path / "usable.h5ad")
    assert usable.uns["mapqc_run"]["embedding"] == result.provenance.query.embedding == "published"
    assert usable.obs_names.tolist() == result.cells.index[result.cells["usable"]].tolist()
    diseased = usable.obs[usable.obs["mapqc_case_specific"]]
    assert set(diseased["lung_condition"]) == {"IPF"}
    assert {"Pericytes", "Smooth muscle"} <= set(diseased["ann_level_4"])  # as the data's authors found
    with Image.open(tmp_path / "disease.png") as image:
        assert image.format == "PNG"
    first_page = subprocess.check_output(["pdftotext", "-l", "1", tmp_path / "ipf-result/report.pdf", "-"], text=True)
    assert "checklist" in first_page.lower()
