import re
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import yaml
from fake_github import FakeGitHub
from fake_hosting import Hosting
from fake_runner import Runner

from mapqc_gate import validate
from mapqc_gate.demo import write_repository
from mapqc_gate.github import publishing
from mapqc_gate.report.drawing import Drawing


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    """The example repository, where lab-a passes and lab-b is under-integrated."""
    folder = tmp_path_factory.mktemp("example")
    write_repository(folder)
    return folder


@pytest.fixture(scope="session")
def queries(example, small_scenario, tmp_path_factory):
    """A query file for each verdict, against the example's reference."""
    folder = tmp_path_factory.mktemp("queries")
    mapping = replace(small_scenario, case_effect=0, case_effect_before=6, before=True).build()
    query = mapping[mapping.obs["role"] == "query"]
    query.copy().write_h5ad(folder / "over-integrated")
    query[::60].copy().write_h5ad(folder / "inconclusive")
    (folder / "invalid").write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n")
    shutil.copy(example / "submissions/lab-a.h5ad", folder / "pass")
    shutil.copy(example / "submissions/lab-b.h5ad", folder / "under-integrated")
    return folder


class Consortium:
    """The example repository with no submission yet."""

    def __init__(self, folder, example, queries):
        self.folder, self.example, self.queries = folder, example, queries
        self.manifest = (example / "submissions/lab-a.mapqc.yaml").read_text()
        shutil.copytree(example, folder, ignore=shutil.ignore_patterns("lab-*", "rules"), dirs_exist_ok=True)
        # The example's own rules cost a process for each submission, so a test that wants some names its own.
        policy = (folder / "mapqc-policy.yaml").read_text()
        self.write("mapqc-policy.yaml", re.sub(r"(?m)^(rules|require):.*\n( .*\n)*", "", policy))

    def write(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def edit(self, path, old, new):
        text = (self.folder / path).read_text()
        assert old in text
        self.write(path, text.replace(old, new))

    def extend_policy(self, text):
        self.write("mapqc-policy.yaml", (self.folder / "mapqc-policy.yaml").read_text() + text + "\n")

    def waivers(self, name, verdict, checks, reason):
        """Lines for a policy, which waive checks for the query that gets this verdict."""
        with TemporaryDirectory() as folder:
            (manifest := Path(folder, "lab.mapqc.yaml")).write_text(self.manifest)
            shutil.copy(self.queries / verdict, manifest.with_name("lab-a.h5ad"))
            checksum = validate(manifest, policy=self.example / "mapqc-policy.yaml").provenance.query.content_sha256
        waivers = [{"submission": name, "check": check, "reason": reason, "sha256": checksum} for check in checks]
        return yaml.safe_dump({"waivers": waivers})

    def submit(self, name, verdict, folder="submissions"):
        self.write(f"{folder}/{name}.mapqc.yaml", self.manifest.replace("lab-a.h5ad", f"{verdict}.h5ad"))
        shutil.copy(self.queries / verdict, self.folder / folder / f"{verdict}.h5ad")


@pytest.fixture
def consortium(tmp_path, example, queries):
    return Consortium(tmp_path / "origin", example, queries)


@pytest.fixture
def no_reports(monkeypatch):
    """Drawing takes longer than judging, and most of these tests look at no report."""
    monkeypatch.setattr(Drawing, "add_result", lambda *_, **__: None)


@pytest.fixture
def waits(monkeypatch):
    """The seconds that the client asked to sleep."""
    asked = []
    monkeypatch.setattr(publishing, "sleep", asked.append)
    return asked


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with FakeGitHub() as server:
        yield server
    assert server.broken_rules == []


@pytest.fixture
def hosting(consortium, github, tmp_path, need, waits, no_reports):
    need(shutil.which("git") and shutil.which("bash"), "git or bash is not installed")
    return Hosting(consortium.folder, github, Runner(tmp_path / "runner", github.url))
