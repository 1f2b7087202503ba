"""Fixtures for every test. Those that last a session are shared, so copy one before changing it."""

import gc
import os
from dataclasses import replace
from pathlib import Path

import anndata
import pytest
from hypothesis import HealthCheck, settings

from mapqc_gate.api.batch import Batch
from mapqc_gate.cli import main
from mapqc_gate.demo import fetch_lung
from mapqc_gate.io.download import DownloadError
from mapqc_gate.models.findings import InvalidInput
from mapqc_gate.results.result import Result
from mapqc_gate.simulate import Scenario

pytest_plugins = ["pytester"]
collect_ignore = ["stored"]  # our own plugin would judge the manifest there

gc.set_threshold(50_000)  # as the command does, since a worker holds the objects of every library

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, max_examples=30, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

SMALL = Scenario(reference_cells=6000, query_cells=3000, dimensions=10, cell_types=4, datasets=4, reference_samples=16)


def pytest_configure(config):
    """Where there is a worker for each core, each keeps to one, since its threads would only wait for each other."""
    worker = getattr(config, "workerinput", None)
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if worker and worker["workercount"] == len(cores):
        os.sched_setaffinity(0, [cores[int(worker["workerid"].removeprefix("gw")) % len(cores)]])


def need(available, reason):
    """Skip a test that lacks data or a system program. CI has everything, so there the test fails."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session", name="need")
def need_fixture():
    return need


def pytest_itemcollected(item):
    if "formats_dir" in getattr(item, "fixturenames", ()):
        item.add_marker("formats")
    if "real_dir" in getattr(item, "fixturenames", ()):
        item.add_marker("real")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Nothing may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def lung_path():
    try:
        return fetch_lung()
    except (DownloadError, InvalidInput) as error:
        need(False, f"no lung data; MAPQC_GATE_DATA may name a folder that holds it ({error})")


@pytest.fixture(scope="session")
def lung(lung_path):
    return anndata.read_h5ad(lung_path)


@pytest.fixture(scope="session")
def formats_dir():
    folder = os.environ.get("MAPQC_GATE_FORMATS")
    need(folder and Path(folder).is_dir(), "MAPQC_GATE_FORMATS names no folder of files from older anndata and R tools")
    return Path(folder)


@pytest.fixture(scope="session")
def real_dir():
    folder = os.environ.get("MAPQC_GATE_REAL")
    need(folder and Path(folder).is_dir(), "MAPQC_GATE_REAL names no folder of real mappings and donors")
    return Path(folder)


@pytest.fixture(scope="session")
def small_scenario():
    return SMALL


@pytest.fixture(scope="session")
def good_mapping():
    return SMALL.build()


@pytest.fixture(scope="session")
def under_integrated_mapping():
    return replace(SMALL, batch_effect=5).build()


@pytest.fixture(scope="session")
def over_integrated_mapping():
    return replace(SMALL, case_effect=0).build()


@pytest.fixture(scope="session")
def demo_folder(tmp_path_factory):
    """What `mapqc-gate demo` writes."""
    folder = tmp_path_factory.mktemp("demo") / "mapqc-demo"
    assert main(["demo", "--out", str(folder)]) == 0
    return folder


@pytest.fixture
def demo_verdicts(demo_folder, monkeypatch):
    """The demo's labs get their stored results, for tests of what becomes of a verdict."""
    monkeypatch.setattr(Batch, "judge", lambda _, job, *more: Result.load(demo_folder / "results" / job.name))
