"""The pages in a real browser."""

import json
import os
import shutil
from pathlib import Path

import made_up
import pytest
from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from mapqc_gate.results.result import Result, save_index

FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)
CLIPPED_LABELS = """
return [...document.querySelectorAll("svg.panel text")].filter((label) => {
  const [own, panel] = [label, label.closest("svg")].map((element) => element.getBoundingClientRect());
  return Math.max(panel.left - own.left, own.right - panel.right, panel.top - own.top, own.bottom - panel.bottom) > 2;
}).map((label) => label.textContent)
"""
SMALLEST_TEXT = """
return Math.min(...[...document.querySelectorAll("svg.panel text")].filter((label) => label.getClientRects().length)
  .map((label) => parseFloat(getComputedStyle(label).fontSize) * label.closest("svg").getScreenCTM().a))
"""
PIXELS = """
const canvas = document.querySelector("canvas"), counts = {};
const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
for (let at = 0; at < data.length; at += 4) {
  const colour = `rgb(${data[at]}, ${data[at + 1]}, ${data[at + 2]})`;
  if (data[at + 3] === 255) counts[colour] = (counts[colour] ?? 0) + 1;
}
return [...document.querySelectorAll(".key button")]
  .filter((entry) => counts[entry.firstChild.style.backgroundColor] > 20).map((entry) => entry.textContent)
"""


@pytest.fixture(scope="module")
def browser(need, tmp_path_factory):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    need(chromium and driver, "Chromium and ChromeDriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    as_root = ["no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in (*FLAGS.split(), *as_root, f"user-data-dir={tmp_path_factory.mktemp('profile')}"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    results = {
        "plain": made_up.result(),
        "hostile #1": made_up.result("over-integrated", label=made_up.HOSTILE, waiver=made_up.HOSTILE),
        "large": made_up.result("under-integrated", label=made_up.LONG, types=80, samples=200, cells=8000, share=0.4),
        "invalid": made_up.result("invalid", label="W" * 90),
    }
    for name, result in results.items():
        result.save(folder / name, indexed=True)
    save_index(results, folder)
    return folder


def visit(browser, path, width=1280):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.get("about:blank")
    browser.get_log("performance")
    browser.get_log("browser")
    browser.get(path.as_uri())


def displayed(browser, selector):
    return [element for element in browser.find_elements(By.CSS_SELECTOR, selector) if element.is_displayed()]


def column(browser, table, place):
    return [cell.text for cell in browser.find_elements(By.CSS_SELECTOR, f"{table} tbody tr > :nth-child({place})")]


@pytest.mark.parametrize("page", ["hostile #1/report.html", "large/report.html", "invalid/report.html", "index.html"])
@pytest.mark.parametrize("width", [375, 1280])
def test_a_page_fits_is_quiet_and_asks_for_nothing(browser, site, page, width):
    visit(browser, site / page, width)
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    asked = [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert [url for url in asked if not url.startswith("data:")] == [(site / page).as_uri()]
    assert browser.get_log("browser") == []
    assert browser.execute_script("return document.documentElement.scrollWidth") <= width
    assert browser.execute_script(CLIPPED_LABELS) == []


def test_tables_sort_by_number_with_missing_values_last(browser, site):
    visit(browser, site / "plain/report.html")
    name, _, cells, share, *_ = browser.find_elements(By.CSS_SELECTOR, "#cell-types th button")
    cells.click()
    assert column(browser, "#cell-types", 3) == ["1,200", "300", "90", "5"]
    share.click()
    assert column(browser, "#cell-types", 4) == ["60.0%", "10.0%", "2.0%", "\N{EN DASH}"]
    share.click()
    assert column(browser, "#cell-types", 4) == ["2.0%", "10.0%", "60.0%", "\N{EN DASH}"]
    name.send_keys("\n")
    assert column(browser, "#cell-types", 1) == ["type 0", "type 1", "type 2", "type 3"]


def test_the_index_leads_to_a_report_where_labels_are_text(browser, site):
    visit(browser, site / "index.html")
    browser.find_element(By.LINK_TEXT, "hostile #1").click()
    assert column(browser, "#cell-types", 1)[0] == made_up.HOSTILE + "type 0"
    assert len(browser.find_elements(By.CSS_SELECTOR, "script, img")) == 2  # our code, and the map's data


def test_the_report_is_whole_without_scripts(browser, site):
    browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": True})
    try:
        visit(browser, site / "plain/report.html")
        assert displayed(browser, "button, select, canvas") == []
        assert len(displayed(browser, "#map svg")) == 4
        assert "type 3" in displayed(browser, "#map svg")[0].text
        assert browser.find_element(By.CSS_SELECTOR, "#verdict .word").text.endswith("pass")
        assert len(column(browser, "#samples", 1)) == 6
        assert len(displayed(browser, "svg.panel")) == 15
    finally:
        browser.execute_cdp_cmd("Emulation.setScriptExecutionDisabled", {"value": False})


def choose(browser, **choices):
    for name, value in choices.items():
        Select(browser.find_element(By.NAME, name)).select_by_visible_text(value)


def texts(browser, selector):
    return [element.text for element in displayed(browser, selector)]


def in_view(browser, element):
    """Whether it is on screen, with nothing over it."""
    script = """
    const box = arguments[0].getBoundingClientRect();
    return arguments[0].contains(document.elementFromPoint(box.left + 5, box.top + box.height / 2))
    """
    return browser.execute_script(script, element)


def test_the_map_is_coloured_as_asked(browser, site):
    visit(browser, site / "plain/report.html")
    types = [f"type {number}" for number in range(4)]
    assert displayed(browser, "#map svg") == []
    assert sorted(texts(browser, ".name")) == sorted(browser.execute_script(PIXELS)) == types
    choose(browser, colouring="state")
    assert browser.execute_script(PIXELS) == ["close", "distant", "stranded", "unjudged"]
    choose(browser, colouring="score")
    assert browser.execute_script(PIXELS)[:3] == ["up to 0", "0 to 2", "2 to 5"]
    choose(browser, colouring="sample", subset="case cells")
    assert browser.execute_script(PIXELS) == ["sample 1", "sample 3", "sample 5"]


@pytest.mark.parametrize("pointer", ["mouse", "touch"])
def test_pointing_at_a_patch_names_it(browser, site, pointer):
    visit(browser, site / "hostile #1/report.html", 390)
    for label in displayed(browser, ".name")[:2]:
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", label)
        actions = ActionBuilder(browser, mouse=PointerInput(pointer, pointer), duration=0)
        actions.pointer_action.move_to(label)
        if pointer == "touch":
            actions.pointer_action.pointer_down().pointer_up()
        actions.perform()
        (tip,) = texts(browser, ".tip")
        assert tip.startswith(f"{made_up.HOSTILE}type {label.text[-1]} (100%)\n")
        assert browser.execute_script("return document.documentElement.scrollWidth") <= 390


def test_a_name_in_a_table_is_shown_on_the_map(browser, site):
    points = made_up.result().tables.map.query("role != 'reference'")
    visit(browser, site / "plain/report.html")
    displayed(browser, "#cell-types .pick")[1].click()
    assert in_view(browser, browser.find_element(By.NAME, "colouring"))
    assert browser.execute_script(PIXELS) == texts(browser, ".name") == ["type 1"]
    assert texts(browser, ".shown") == [f"type 1: {(points['cell_type'] == 'type 1').sum()} query cells drawn."]

    displayed(browser, "#samples .pick")[0].click()
    choose(browser, colouring="sample")
    assert browser.execute_script(PIXELS) == ["sample 0"]
    browser.find_element(By.NAME, "unpick").click()
    assert len(browser.execute_script(PIXELS)) == 6

    browser.find_element(By.LINK_TEXT, "See them on the map.").click()
    assert texts(browser, ".shown") == [f"{points['case_specific'].sum()} case-specific cells drawn."]
    assert texts(browser, ".name") == ["type 2"]


def test_a_version_1_map_shows_its_states(browser, tmp_path):
    Result.load(Path(__file__).parents[1] / "stored/v1/result").save(tmp_path)
    visit(browser, tmp_path / "report.html")
    assert {"close", "distant"} <= set(browser.execute_script(PIXELS))
    assert browser.find_elements(By.CSS_SELECTOR, ".pick, .back") == []
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("name", ["plain", "large"])
def test_a_phone_gets_legible_figures_names_in_view_and_a_menu(browser, site, name):
    visit(browser, site / name / "report.html", 390)
    assert browser.execute_script(SMALLEST_TEXT) >= 9
    browser.find_element(By.CSS_SELECTOR, "nav summary").click()
    browser.find_element(By.CSS_SELECTOR, "nav details a[href='#samples']").click()
    assert in_view(browser, browser.find_element(By.CSS_SELECTOR, "#samples h2"))
    assert displayed(browser, "nav details a") == []

    table = browser.find_element(By.CSS_SELECTOR, "#samples .scroll")
    assert browser.execute_script(
        "arguments[0].scrollIntoView({block: 'center'}); arguments[0].scrollLeft = 999; return arguments[0].scrollLeft",
        table,
    )
    assert in_view(browser, table.find_element(By.CSS_SELECTOR, "tbody th"))
    browser.find_element(By.PARTIAL_LINK_TEXT, "All results").click()
    assert browser.current_url == (site / "index.html").as_uri()


def test_verdicts_sort_from_the_worst_down(browser, site):
    visit(browser, site / "index.html")
    browser.find_element(By.XPATH, "//th/button[.='Verdict']").click()
    verdicts = [status.split()[1] for status in texts(browser, ".ranking td > .status")]
    assert verdicts == ["invalid", "over-integrated", "under-integrated", "pass"]


def test_the_map_works_in_a_notebooks_frame(browser, tmp_path):
    (tmp_path / "notebook.html").write_text(f"<meta charset=utf-8>{made_up.result()._repr_html_()}", "utf-8")
    visit(browser, tmp_path / "notebook.html")
    browser.find_element(By.TAG_NAME, "summary").click()
    browser.switch_to.frame(0)
    try:
        browser.find_element(By.LINK_TEXT, "See them on the map.").click()
        assert browser.execute_script(PIXELS) == ["type 2"]
    finally:
        browser.switch_to.default_content()
