"""The pytest plugin: a test for each check of each `*.mapqc.yaml`, and fixtures for a consortium's own rules.

Every pytest run in the environment loads this module, so it imports the rest only on meeting a submission.
"""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from mapqc_gate import manifests
from mapqc_gate.pytest_plugin.summary import Summary

if TYPE_CHECKING:
    from mapqc_gate.pytest_plugin.submissions import Submissions
    from mapqc_gate.result import Result

MARKERS = {
    "mapqc": "a built-in check of a mapqc-gate submission",
    "mapqc_input": "a check of a submission's manifest, data, reference or controls",
    "mapqc_mapping": "a check of how a submission is mapped",
    "mapqc_rule": "a test that takes mapqc_result or mapqc_manifest",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("mapqc", "mapqc-gate")
    policy = "the policy (default: the mapqc-policy.yaml in a manifest's folder or above it)"
    group.addoption("--mapqc-policy", metavar="FILE", help=policy)
    group.addoption("--mapqc-out", metavar="FOLDER", help="write each submission's result and report to a subfolder")
    group.addoption("--mapqc-force", action="store_true", help="replace files there that are not mapqc-gate's own")
    parser.addini("mapqc_policy", policy)


def pytest_configure(config: pytest.Config) -> None:
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    if config.getoption("mapqc_out") == "":
        raise pytest.UsageError("--mapqc-out must not be empty")
    if config.getoption("mapqc_policy") is not None:
        _submissions(config)  # a wrong path is reported at once
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(Summary(config), "mapqc-summary")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    found = manifests.examine(file_path)
    if not found:
        return None
    from mapqc_gate.pytest_plugin.items import ManifestFile

    # As with `mapqc-gate check`, naming a misnamed manifest is enough to have it judged.
    _submissions(parent.config).collected[file_path] = (
        None if parent.session.isinitpath(file_path) else found[file_path]
    )
    return ManifestFile.from_parent(parent, path=file_path)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """pytest passes over a link that leads nowhere, though it may stand for a manifest or a folder of them."""
    report = yield
    if isinstance(collector, pytest.Directory) and report.passed:
        for link in filter(manifests.is_dead_link, sorted(collector.path.iterdir())):
            concerns_us = manifests.is_manifest(link) or manifests.policies_above(collector.path)
            if concerns_us and not collector.ihook.pytest_ignore_collect(collection_path=link, config=collector.config):
                node = pytest_collect_file(link, collector)
                if node:
                    report.result.append(node)
    return report


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "mapqc_manifest" in metafunc.fixturenames:
        submissions = _submissions(metafunc.config)
        cases = [
            pytest.param(path, id=submissions.name(path), marks=pytest.mark.mapqc_rule)
            for path in submissions.for_rules(metafunc.definition.path)
        ]
        nothing = pytest.param(None, id="none", marks=pytest.mark.skip(reason="no *.mapqc.yaml was found"))
        metafunc.parametrize("mapqc_manifest", cases or [nothing], indirect=True)


@pytest.fixture
def mapqc_manifest(request: pytest.FixtureRequest) -> Path:
    """The path of a submission's manifest. A test that takes it runs once for each submission."""
    return Path(request.param)


@pytest.fixture
def mapqc_result(request: pytest.FixtureRequest, mapqc_manifest: Path) -> Result:
    """A submission's result. A test that takes it runs once for each submission."""
    return _submissions(request.config).valid_result(mapqc_manifest)


@pytest.fixture
def mapqc_results(request: pytest.FixtureRequest) -> dict[str, Result]:
    """Every submission's result by name, for rules that compare them."""
    submissions = _submissions(request.config)
    return {submissions.job(path).key: submissions.valid_result(path) for path in submissions.for_rules(request.path)}


def _submissions(config: pytest.Config) -> Submissions:
    from mapqc_gate.pytest_plugin.submissions import Submissions

    return Submissions.of(config)
