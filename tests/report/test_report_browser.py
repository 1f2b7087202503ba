"""The pages in a real browser."""

import json
import os
import shutil

import made_up
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from mapqc_gate.result import save_index

FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
)
CLIPPED_LABELS = """
return [...document.querySelectorAll("svg.panel text")].filter((label) => {
  const [own, panel] = [label, label.closest("svg")].map((element) => element.getBoundingClientRect());
  return Math.max(panel.left - own.left, own.right - panel.right, panel.top - own.top, own.bottom - panel.bottom) > 2;
}).map((label) => label.textContent)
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
        result.save(folder / name)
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
