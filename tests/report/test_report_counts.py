"""Every count and share on a page is the one that the cell table gives, and each output says the same."""

from dataclasses import replace
from io import StringIO
from itertools import pairwise

import made_up
import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from tinyhtml5 import parse

import mapqc_gate
from mapqc_gate import simulate
from mapqc_gate.report import methods, terminal


@pytest.fixture(scope="module")
def folder(small_scenario, tmp_path_factory):
    """A pass with something to leave out: a control sample that is shifted, and a type of a few cells."""
    data = replace(small_scenario, control_samples=5).build()
    obs = data.obs
    query = obs[simulate.COLUMNS["role"]] == simulate.COLUMNS["query_label"]
    controls = query & obs["condition"].isin(simulate.COLUMNS["control"])
    data.obsm[simulate.COLUMNS["embedding"]][obs["sample"] == obs["sample"][controls].iloc[0]] += 2
    obs["cell_type"] = obs["cell_type"].cat.add_categories("rare").mask(query & (query.cumsum() <= 7), "rare")
    obs["run"] = np.where(np.arange(len(obs)) % 3, "early", "late")
    result = mapqc_gate.check(data, covariate=["run"], **simulate.COLUMNS)
    assert result.verdict == "pass"
    result.save(path := tmp_path_factory.mktemp("counts"))
    return path


@pytest.fixture(scope="module")
def page(folder):
    return parse((folder / "report.html").read_text("utf-8"), namespace_html_elements=False)


@pytest.fixture(scope="module")
def cells(folder):
    return pd.read_csv(folder / "cells.csv.gz")


def words(element):
    return " ".join("".join(element.itertext()).split())


def table(page, section):
    """The section's first table, as a dict for each row."""
    head, *rows = ([words(cell) for cell in row] for row in page.find(f".//*[@id='{section}']//table").iter("tr"))
    return {row[0]: dict(zip(head, row, strict=True)) for row in rows}


def judged(cells):
    return cells[cells["state"] != "unjudged"]


def distant_share(cells):
    states = judged(cells)["state"]
    return f"{(states != 'close').mean():.1%}" if len(states) >= 10 else "\N{EN DASH}"


def by_side(cells):
    controls, cases = cells[cells["control"]], cells[~cells["control"]]
    return {
        "Control cells": f"{len(controls):,}",
        "Case cells": f"{len(cases):,}",
        "Distant share, controls": distant_share(controls),
        "Distant share, cases": distant_share(cases),
    }


def test_the_samples(page, cells):
    rows = table(page, "samples")
    assert rows.keys() == set(cells["sample"])
    for name, own in cells.groupby("sample"):
        expected = {"Cells": f"{len(own):,}", "Judged": f"{len(judged(own)):,}", "Distant share": distant_share(own)}
        expected |= {state.capitalize(): f"{(own['state'] == state).sum():,}" for state in ("distant", "stranded")}
        assert expected.items() <= rows[name].items()


def test_the_cell_types(page, cells):
    rows = table(page, "cell-types")
    assert rows.keys() == set(cells["cell_type"])
    kept_samples = set(cells["sample"][cells["usable"]])
    assert "leave out the samples that are set aside" in words(page.find(".//*[@id='cell-types']"))
    for name, own in cells.groupby("cell_type"):
        marked = {"Usable cells": f"{own['usable'].sum():,}", "Case-specific cells": f"{own['case_specific'].sum():,}"}
        marked["Distant share, controls"] = distant_share(own[own["control"] & own["sample"].isin(kept_samples)])
        assert (by_side(own) | marked).items() <= rows[name].items()


def test_the_covariates(page, cells):
    rows = table(page, "covariates")
    assert rows.keys() == {"early", "late"}
    for value, own in cells.groupby("covariate_run"):
        assert by_side(own).items() <= rows[value].items()


def test_the_controls(page, cells):
    controls = cells[cells["control"]]
    states, scores = judged(controls)["state"], controls["mapqc_score"].dropna()
    median = (states != "close").groupby(controls["donor"]).mean().median()
    fractions = [(states != "close", "judged"), (states == "stranded", "judged"), (scores > 2, "scored")]
    expected = [f"{each.mean():.1%} ({each.sum():,} of {len(each):,} {kind} cells)" for each, kind in fractions]
    shown = [words(cell) for cell in page.find(".//*[@id='tests']//table").iter("td")]
    assert shown[0].startswith(f"{median:.1%} (")
    assert shown[2:5] == expected
    checks = {words(row[1]): words(row[2]) for row in page.find(".//*[@id='checklist']//tbody")}
    assert checks["Control test"].startswith(f"{median:.1%} ")
    assert f"{median:.1%}" in words(page.find(".//*[@id='verdict']"))
    assert f"{median:.1%} of judged cells" in words(page.find(".//*[@id='methods']"))


@pytest.mark.parametrize("side", ["control", "case"])
def test_the_bars(page, cells, side):
    def bars(title):
        texts = [words(each) for each in page.find(f".//*[@aria-label='{title}']").findall(".//{*}text")]
        return {name: figure for name, figure in pairwise(texts) if figure.endswith("%)")}

    def counts(labels):
        return {name: f"{count:,} ({count / len(labels):.1%})" for name, count in labels.value_counts().items()}

    own = cells[cells["control"] == (side == "control")]
    assert bars(f"States of {side} cells") == counts(own["state"])
    scored = ("no score: " + own["reason"].fillna("")).where(own["mapqc_score"].isna(), "scored")
    assert bars(f"MapQC scores of {side} cells") == counts(scored)


def test_every_output_says_what_to_use_leave_out_and_look_at(folder, page, cells):
    terminal.show(result := mapqc_gate.Result.load(folder), Console(file=(screen := StringIO()), width=110))
    (shifted,) = set(cells["sample"]) - set(cells["sample"][cells["usable"]])
    expected = [
        f"{cells['usable'].sum():,} of {len(cells):,} query cells",
        f"{(~cells['usable']).sum():,} cells in all",
        "rare (7)",
        f"{shifted} ({(cells['sample'] == shifted).sum():,})",
        f"{cells['case_specific'].sum():,} case-specific cells",
        "mapqc_usable",
    ]
    in_notebook = result._repr_html_().partition("<iframe")[0]
    markdown = (folder / "summary.md").read_text("utf-8")
    for output in (words(page.find(".//*[@class='next']")), " ".join(screen.getvalue().split()), markdown, in_notebook):
        assert [each for each in expected if each not in output] == []


def test_the_methods_are_the_pages_own(folder, page):
    result = mapqc_gate.Result.load(folder)
    assert methods.paragraph(result, result.tables) == words(page.find(".//*[@class='methods']"))


def test_the_worst_of_many_distant_samples_is_named_first(tmp_path):
    result = made_up.result("under-integrated", samples=20)
    shares = {sample.name: sample.distant_share for sample in result.samples if sample.control}
    worst_last = sorted(shares, key=shares.get)
    control = result.control.model_copy(update={"driving_samples": tuple(worst_last)})
    result.model_copy(update={"control": control}).save(tmp_path)
    expected = f"10 of 10, from the worst down: {worst_last[-1]} ({max(shares.values()):.1%}), {worst_last[-2]} ("
    assert expected in (tmp_path / "report.html").read_text("utf-8")
